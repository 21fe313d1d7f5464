package node

import (
	"encoding/json"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/datadir"
	"example.com/strand/internal/placement"
)

// startLookupd runs a lone member on dir, and points c at it.
func startLookupd(t *testing.T, dir string, c *Config) *controller.Member {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	m, err := controller.OpenMember(controller.MemberConfig{
		Dir: dir, Listener: l, Address: l.Addr().String(), Placement: placement.Config{ReplaceAfter: time.Hour}, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	select {
	case <-m.Ready():
	case err := <-m.Failed():
		t.Fatal(err)
	}
	c.Lookupds = []string{l.Addr().String()}
	return m
}

func savedMark(t *testing.T, c Config) catalog.Mark {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(c.DataPath, identityFile))
	must(t, err)
	var id datadir.Identity
	must(t, json.Unmarshal(data, &id))
	return id.Catalog
}

// The restored catalog would give the next topic the id of payments, and with it the messages.
func TestRestoredLookupdIsRefusedWithTheFolderUntouched(t *testing.T) {
	c, dir, backup := testConfig(t), t.TempDir(), t.TempDir()
	must(t, startLookupd(t, dir, &c).Close())
	must(t, os.CopyFS(backup, os.DirFS(dir)))
	m := startLookupd(t, dir, &c)
	n := mustStart(t, c)
	must(t, n.Broker().CreateTopic(t.Context(), broker.NewTopic("payments")))
	must(t, n.Close())
	must(t, m.Close())

	startLookupd(t, backup, &c)
	before := listing(t, c.DataPath)
	_ = refused(t, c, "restored from a backup")
	if diff := cmp.Diff(before, listing(t, c.DataPath)); diff != "" {
		t.Errorf("the folder changed:\n%s", diff)
	}

	startLookupd(t, dir, &c)
	if mustStart(t, c).Broker().Catalog().Topic("payments") == nil {
		t.Error("the topic is gone from the true catalog")
	}
}

func TestMarkIsSavedOnJoiningAfterChangesAndAtStop(t *testing.T) {
	c := testConfig(t)
	startLookupd(t, t.TempDir(), &c)
	n := mustStart(t, c)
	if savedMark(t, c).Term == 0 {
		t.Fatal("joined without saving a mark")
	}
	change := func() catalog.Revision {
		must(t, n.Broker().Propose(t.Context(), catalog.Batch{}))
		return n.Broker().Catalog().Revision()
	}
	for want, began := change(), time.Now(); savedMark(t, c).Revision < want; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatalf("revision %d is not saved", want)
		}
	}
	want := change()
	must(t, n.Close())
	if got := savedMark(t, c).Revision; got < want {
		t.Errorf("stopped with revision %d saved, want %d", got, want)
	}
}
