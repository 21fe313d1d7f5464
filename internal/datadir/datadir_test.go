package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/strand/internal/catalog"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, dir string, program Program, text string) {
	t.Helper()
	if _, err := Open(dir, program); err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("%s got %v, want %q", program, err, text)
	}
}

func TestFolderKeepsItsOwner(t *testing.T) {
	for owner, other := range map[Program]Program{Nsqd: Nsqlookupd, Nsqlookupd: Nsqd} {
		dir := t.TempDir()
		f, err := Open(dir, owner)
		must(t, err)
		wantRefusal(t, dir, owner, "in use")
		want := Identity{Node: 7, Cluster: 9, Catalog: catalog.Mark{Term: 3, Revision: 4}}
		must(t, errors.Join(f.Save(Identity{Node: 7}), f.Save(want), f.Close()))

		wantRefusal(t, dir, other, "belongs to an "+string(owner))
		f, err = Open(dir, owner)
		must(t, err)
		if must(t, f.Close()); f.Identity != want {
			t.Errorf("read %+v, want %+v", f.Identity, want)
		}
	}
}

func TestIdentityWithNoProgramIsAnNsqds(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, IdentityFile), []byte(`{"version":1,"node_id":7}`), 0o600))
	wantRefusal(t, dir, Nsqlookupd, "belongs to an nsqd")
	f, err := Open(dir, Nsqd)
	must(t, err)
	if must(t, f.Close()); f.Identity != (Identity{Node: 7}) {
		t.Errorf("read %+v", f.Identity)
	}
}
