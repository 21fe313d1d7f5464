package lookupd

import (
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/datadir"
	"example.com/strand/internal/loopback"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %q", err, text)
	}
}

func testConfig(t *testing.T) Config {
	c := DefaultConfig()
	c.DataPath, c.Logger = t.TempDir(), slog.New(slog.NewTextHandler(t.Output(), nil))
	c.TCPAddress, c.HTTPAddress = "127.0.0.1:0", "127.0.0.1:0"
	return c
}

func start(t *testing.T, c Config) *Lookupd {
	t.Helper()
	l, err := Start(c)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func ready(t *testing.T, l *Lookupd) *Lookupd {
	t.Helper()
	select {
	case <-l.Ready():
	case err := <-l.Failed():
		t.Fatal(err)
	case <-time.After(time.Minute):
		t.Fatal("not ready")
	}
	return l
}

func TestLookupsOutlastTheMajority(t *testing.T) {
	t.Parallel()
	a, b := testConfig(t), testConfig(t)
	must(t, loopback.Reserve(&a.TCPAddress, &b.TCPAddress))
	a.Peers = []string{a.TCPAddress, b.TCPAddress}
	b.Peers = a.Peers
	call := func(l *Lookupd, method, path string) error {
		_, err := loopback.Call(t.Context(), method, l.HTTPAddress(), path)
		return err
	}

	first := start(t, a)
	wantError(t, call(first, http.MethodGet, "/ping"), "503")
	wantError(t, call(first, http.MethodGet, "/lookup?topic=orders"), "503")
	second := ready(t, start(t, b))
	must(t, call(ready(t, first), http.MethodGet, "/ping"))

	node, err := controller.Join(t.Context(), controller.JoinConfig{Addresses: a.Peers, Node: 1, Logger: a.Logger})
	must(t, err)
	defer node.Close()
	self := catalog.Node{ID: 1, Life: 1, BroadcastAddress: loopback.Host}
	must(t, node.Propose(t.Context(), catalog.StartNode{Node: self}))
	must(t, node.Propose(t.Context(), catalog.CreateTopic{Name: "orders", Partitions: 1}))
	must(t, errors.Join(second.Close(), first.Close()))

	second = start(t, b)
	must(t, call(second, http.MethodGet, "/lookup?topic=orders"))
	wantError(t, call(second, http.MethodGet, "/ping"), "503")
	wantError(t, call(second, http.MethodPost, "/topic/pause?topic=orders"), "NO_QUORUM")
}

func TestFolder(t *testing.T) {
	t.Parallel()
	c := testConfig(t)
	first := ready(t, start(t, c))
	must(t, first.Close())
	again := ready(t, start(t, c)) // on other ports
	must(t, again.Close())
	if id := first.folder.Identity; id.Cluster == 0 || again.folder.Identity != id || again.self.ID != first.self.ID {
		t.Errorf("member %d of %+v came back as %d of %+v", first.self.ID, id, again.self.ID, again.folder.Identity)
	}

	identity := filepath.Join(c.DataPath, datadir.IdentityFile)
	for text, want := range map[string]string{
		`{"version":1,"node_id":7}`:                           "belongs to an nsqd",
		`{"version":1,"program":"nsqlookupd","cluster_id":7}`: "in a data folder of cluster 7",
	} {
		must(t, os.WriteFile(identity, []byte(text), 0o600))
		_, err := Start(c)
		wantError(t, err, want)
	}
	must(t, os.Remove(identity))
	_, err := Start(c)
	wantError(t, err, "identity is missing although catalog/")
}

func TestDefaultsStayOnThisMachine(t *testing.T) {
	c := DefaultConfig()
	must(t, c.check())
	if c.TCPAddress != "127.0.0.1:4160" || c.HTTPAddress != "127.0.0.1:4161" {
		t.Errorf("the defaults are %+v", c)
	}
}
