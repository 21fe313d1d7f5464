package cli

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestConfigFile(t *testing.T) {
	for _, c := range []struct{ file, args, want string }{
		{"", "", "[] 0 0s false"},
		{"\ufeff# a note\r\n\r\nport = 7\r\nreplace_after = '2m'\r\nfast = true\r\npeers = ['a', 'b']\r\n", "", "[a b] 7 2m0s true"},
		{"port = 7\npeers = ['a', 'b']", "--port 8 --peer c", "[c] 8 0s false"},
		{"peers = 'a'", "", "[a] 0 0s false"},
		{"prot = 7", "", `"prot" is not a setting; did you mean port?`},
		{"Replace-After = '1s'", "", "did you mean replace_after?"},
		{"", "--prt=1", "did you mean --port?"},
		{"peers = 'a, b'", "", "[a b] 0 0s false"},
		{"timeout = 1500", "", "[] 0 1.5s false"},
		{"timeout = '1500'", "", "timeout: want a duration"},
		{"port = 1.5", "", "port: want a string"},
		{"fast = 'yes'", "", "fast: want true or false"},
		{"old_port = 7", "", "[] 7 0s false"},
		{"old_port = 7", "--port 8", "[] 8 0s false"},
		{"port = 7", "--old-port 8", "[] 8 0s false"},
		{"port = 7\nold_port = 8", "", "the same setting"},
		{"tls = false", "", "[] 0 0s false"},
		{"[tls]\ncert = 'c'", "", "tls: want a string"},
		{"config = 'other'", "", "not a setting"},
		{"port = [7]", "", "port: want a string"},
		{"[port]", "", "port: want a string"},
		{"replace_after = 60", "", "replace_after: want a duration"},
		{"\nport 7", "", "line 2"},
		{strings.Repeat("\n", maxConfigBytes+1), "", "over 1MiB"},
	} {
		path := filepath.Join(t.TempDir(), "settings.toml")
		if err := os.WriteFile(path, []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		var (
			addresses []string
			port      int
			after     time.Duration
			fast      bool
		)
		f := NewFlags("test")
		f.ConfigFile()
		f.List(&addresses, "peer", "")
		f.Count(&port, "port", "")
		f.Period(&after, "replace-after", "")
		f.Toggle(&fast, "fast", "")
		f.NSQPeriod(&after, "timeout", "")
		f.Inert("tls?")
		f.Alias("old-port", "port", nil)
		err := f.Parse(append(strings.Fields(c.args), "--config", path))
		got := fmt.Sprint(addresses, port, after, fast)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%.80q gave %q, want %q", c.file, got, c.want)
		}
	}
}

func TestBroadcastInterface(t *testing.T) {
	devices, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	lo := devices[slices.IndexFunc(devices, func(d net.Interface) bool { return d.Flags&net.FlagLoopback != 0 })].Name
	for _, c := range []struct {
		device, args, want string
		warnings           int
	}{{lo, "", "127.0.0.1", 0}, {lo, "--broadcast-address typed", "typed", 0}, {"absent0", "", "filed", 1}} {
		path := filepath.Join(t.TempDir(), "settings.toml")
		if err := os.WriteFile(path, fmt.Appendf(nil, "broadcast_address = 'filed'\nbroadcast_interface = %q", c.device), 0o600); err != nil {
			t.Fatal(err)
		}
		var host string
		f := NewFlags("test")
		f.ConfigFile()
		f.Broadcast(&host, "")
		if err := f.Parse(append(strings.Fields(c.args), "--config", path)); err != nil || host != c.want || len(f.caveats) != c.warnings {
			t.Errorf("%+v gave %q, %v and %v", c, host, f.caveats, err)
		}
	}
}
