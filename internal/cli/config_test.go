package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestConfigFile(t *testing.T) {
	for _, c := range []struct{ file, args, want string }{
		{"", "", "[] 0 0s false"},
		{"\ufeff# a note\r\n\r\nport = 7\r\nreplace_after = '2m'\r\nfast = true\r\ntcp_addresses = ['a', 'b']\r\n", "", "[a b] 7 2m0s true"},
		{"port = 7\ntcp_addresses = ['a', 'b']", "--port 8 --tcp-address c", "[c] 8 0s false"},
		{"tcp_addresses = 'a'", "", "[a] 0 0s false"},
		{"prot = 7", "", `"prot" is not a setting; the keys are fast, log_level, port,`},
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
		f.List(&addresses, "tcp-address", "")
		f.Count(&port, "port", "")
		f.Period(&after, "replace-after", "")
		f.Toggle(&fast, "fast", "")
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
