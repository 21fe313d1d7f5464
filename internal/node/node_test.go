package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/daemon"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func testConfig(t *testing.T) Config {
	c := DefaultConfig()
	c.DataPath, c.MinFreeDisk = filepath.Join(t.TempDir(), "new", "data"), 64<<10
	c.TCPAddress, c.HTTPAddress, c.LookupHTTPAddress = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	c.Broker.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustStart(t *testing.T, c Config) *Node {
	t.Helper()
	n, err := Start(t.Context(), c)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	return n
}

func refused(t *testing.T, c Config, want string) error {
	t.Helper()
	n, err := Start(t.Context(), c)
	if err == nil {
		t.Fatalf("started, and closed with %v; want %q", n.Close(), want)
	}
	if !strings.Contains(err.Error(), want) {
		t.Errorf("got %q, want %q", err, want)
	}
	return err
}

// listing changes with any write below dir.
func listing(t *testing.T, dir string) (entries []string) {
	t.Helper()
	must(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil {
			entries = append(entries, fmt.Sprint(path, info.Size(), info.ModTime()))
		}
		return err
	}))
	return entries
}

func TestRestartKeepsIdentityAndTopics(t *testing.T) {
	c := testConfig(t)
	n := mustStart(t, c)
	must(t, n.Broker().CreateTopic(t.Context(), broker.NewTopic("t")))
	id := n.Broker().Self().ID
	must(t, n.Close())

	b := mustStart(t, c).Broker()
	if b.Self().ID != id || b.Catalog().Topic("t") == nil {
		t.Errorf("node %d came back as %d with %v", id, b.Self().ID, b.Catalog().Topics())
	}
	if other := mustStart(t, testConfig(t)); other.Broker().Self().ID == id || other.LookupAddress() != "" {
		t.Errorf("another node is %+v, with lookups at %q", other.Broker().Self(), other.LookupAddress())
	}
}

func TestIncompleteFolderIsRefusedUntouched(t *testing.T) {
	for name, c := range map[string]struct {
		remove         []string
		identity, want string
	}{
		"no identity":          {remove: []string{"identity"}, want: "identity is missing although topics/"},
		"no catalog":           {remove: []string{"catalog"}, want: "catalog/raft.db is missing although topics/"},
		"no catalog log":       {remove: []string{"catalog/raft.db"}, want: "catalog/raft.db is missing"},
		"only topics":          {remove: []string{"identity", "catalog"}, want: "identity is missing"},
		"only a catalog":       {remove: []string{"identity", "topics"}, want: "identity is missing although catalog/"},
		"a later format":       {identity: `{"version":2,"node_id":"new"}`, want: "format version 2"},
		"garbled identity":     {identity: `{"vers`, want: "identity is damaged"},
		"identity with no id":  {identity: `{"version":1}`, want: "identity is damaged"},
		"identity, no version": {identity: `{"node_id":1}`, want: "identity is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			config := testConfig(t)
			n := mustStart(t, config)
			must(t, n.Broker().CreateTopic(t.Context(), broker.NewTopic("t")))
			must(t, n.Close())
			for _, path := range append(c.remove, "reserve") {
				must(t, os.RemoveAll(filepath.Join(config.DataPath, path)))
			}
			if c.identity != "" {
				must(t, os.WriteFile(filepath.Join(config.DataPath, identityFile), []byte(c.identity), 0o600))
			}
			before := listing(t, config.DataPath)
			_ = refused(t, config, c.want)
			if diff := cmp.Diff(before, listing(t, config.DataPath)); diff != "" {
				t.Errorf("the folder changed:\n%s", diff)
			}
		})
	}
}

func TestAnotherNodesIdentityIsRefused(t *testing.T) {
	c := testConfig(t)
	must(t, mustStart(t, c).Close())
	must(t, os.WriteFile(filepath.Join(c.DataPath, identityFile), []byte(`{"version":1,"node_id":7}`), 0o600))
	_ = refused(t, c, "not to node 7")
}

func TestInterruptedFirstStartCanBeRepeated(t *testing.T) {
	c := testConfig(t)
	must(t, os.MkdirAll(c.DataPath, 0o700))
	must(t, os.WriteFile(filepath.Join(c.DataPath, identityFile+".tmp"), []byte(strings.Repeat("torn", 99)), 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Start(ctx, c); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	mustStart(t, c)
}

func TestLostListenerIsReported(t *testing.T) {
	n := mustStart(t, testConfig(t))
	must(t, n.tcp.Close())
	if err := <-n.Failed(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestBadConfigNamesTheFlag(t *testing.T) {
	for want, edit := range map[string]func(*Config){
		"--data-path must":               func(c *Config) { c.DataPath = "" },
		"--tcp-address must":             func(c *Config) { c.TCPAddress = "4150" },
		"--http-address must":            func(c *Config) { c.HTTPAddress = "127.0.0.1:" },
		"--lookup-http-address must":     func(c *Config) { c.LookupHTTPAddress = "127.0.0.1:65536" },
		"with no port":                   func(c *Config) { c.BroadcastAddress = "queue.invalid:4150" },
		"--broadcast-address must":       func(c *Config) { c.BroadcastAddress = "0.0.0.0" },
		"--max-msg-size must":            func(c *Config) { c.Broker.MaxMsgSize = 0 },
		"--max-body-size":                func(c *Config) { c.Broker.MaxBodySize = 1<<28 + 1 },
		"at least --max-msg-size":        func(c *Config) { c.Broker.MaxMsgSize = c.Broker.MaxBodySize + 1 },
		"--max-rdy-count must":           func(c *Config) { c.Broker.MaxRdyCount = 0 },
		"--msg-timeout must be from 1ms": func(c *Config) { c.Broker.MsgTimeout = 0 },
		"at least --msg-timeout":         func(c *Config) { c.Broker.MsgTimeout = time.Hour },
		"--max-req-timeout must":         func(c *Config) { c.Broker.MaxReqTimeout = -1 },
		"--max-heartbeat-interval must":  func(c *Config) { c.TCP.MaxHeartbeatInterval = 0 },
		"--max-deflate-level must":       func(c *Config) { c.TCP.MaxDeflateLevel = 10 },
		"--max-bytes-per-file must":      func(c *Config) { c.Broker.SegmentBytes = 4095 },
		"--retention must":               func(c *Config) { c.Broker.Retention = -1 },
		"--min-free-disk must":           func(c *Config) { c.MinFreeDisk = -1 },
		"--cache-bytes must":             func(c *Config) { c.Broker.CacheBytes = -1 },
		"--max-connections must":         func(c *Config) { c.Quota.MaxConnections = 0 },
		"--max-sending-bytes must":       func(c *Config) { c.Quota.SendingBytes = 1 },
		"--max-held-messages must":       func(c *Config) { c.Broker.MaxHeldMessages = 0 },
	} {
		c := testConfig(t)
		edit(&c)
		if err := refused(t, c, want); !errors.Is(err, daemon.ErrConfig) {
			t.Errorf("%v is not ErrConfig", err)
		}
	}
}

func TestDefaultsStayOnThisMachine(t *testing.T) {
	c := DefaultConfig()
	must(t, c.check())
	for _, address := range []string{c.TCPAddress, c.HTTPAddress, c.LookupHTTPAddress, c.Security.HTTPSAddress} {
		if !strings.HasPrefix(address, "127.0.0.1:") {
			t.Errorf("%s is not on loopback", address)
		}
	}
}
