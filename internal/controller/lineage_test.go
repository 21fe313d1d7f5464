package controller

import (
	"os"
	"testing"

	"example.com/strand/internal/catalog"
)

const wentBack = "were they restored from a backup?"

// backUp stops a member for as long as it takes to copy its folder.
func (r *rig) backUp(address string, peers ...string) (restore func()) {
	r.t.Helper()
	backup := r.t.TempDir()
	r.kill(address)
	check(r.t, os.CopyFS(backup, os.DirFS(r.folder(address))))
	r.start(address, peers...)
	r.ready(address)
	return func() {
		check(r.t, os.RemoveAll(r.folder(address)))
		check(r.t, os.CopyFS(r.folder(address), os.DirFS(backup)))
	}
}

func TestNodeRefusesALoneMemberRestoredFromABackup(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	n := r.join(1, "a:1")
	restore := r.backUp("a:1")
	check(t, create(t.Context(), n, "payments"))
	seen := n.Catalog().Mark()
	n.cutOff.Store(true)
	r.kill("a:1")
	restore()
	m := r.start("a:1")
	r.ready("a:1")
	for m.Catalog().Revision() <= seen.Revision { // so that revisions alone give nothing away
		check(t, m.Propose(t.Context(), catalog.Batch{}))
	}

	n.cutOff.Store(false)
	wantFinal(t, failureOf(t, n.Failed()), wentBack)
	if n.Catalog().Topic("payments") == nil {
		t.Error("the node's catalog went back")
	}
	_, err := Join(t.Context(), JoinConfig{Addresses: []string{"a:1"}, Node: 1, Seen: seen, Dial: r.dial, Logger: r.logger("node")})
	wantFinal(t, err, wentBack)
}

func TestNodeRefusesAMajorityOfARestoredAndALaggingMember(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	n := r.join(1, three...)
	restore := r.backUp("b:1", three...)
	r.kill("c:1")
	check(t, create(t.Context(), n, "payments"))
	r.kill("a:1", "b:1")
	restore()
	r.start("b:1", three...)
	r.start("c:1", three...)
	wantFinal(t, failureOf(t, n.Failed()), wentBack)
}

// A leader that has been deposed, and does not know it, is behind the nodes too.
func TestLeaderWithNoMajorityRefusesNobodyForGood(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	var stale *term
	var followers []string
	for stale == nil {
		var leader string
		leader, followers = r.roles()
		stale = r.members[leader].term.Load()
	}
	r.kill(followers...)
	wantError(t, stale.checkLineage(catalog.Mark{Term: 1, Revision: 99}), ErrUnavailable, "majority")
}

func TestMemberWithUncommittedEntriesRejoins(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	leader, followers := r.roles()
	m := r.members[leader]
	r.kill(followers...)
	data, err := catalog.Encode(catalog.BeginTerm{Term: 1})
	check(t, err)
	if m.raft.ApplyLog(newEntry(data), 0).Error() == nil {
		t.Fatal("committed with no majority")
	}
	r.kill(leader)
	for _, address := range followers {
		r.start(address, three...)
	}
	r.ready(followers...)
	m = r.start(leader, three...)
	r.ready(leader)
	if m.Catalog().Mark().Term == 1 {
		t.Error("it kept what was never committed")
	}
}
