package replication

import (
	"slices"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/segment"
)

// rig is node 1 leading nodes 2 and 3 in epoch 2. It inherited three entries,
// of which it knows two to be committed.
type rig struct {
	*Leader
	t         *testing.T
	placement catalog.Placement
	log       epochs
}

func newRig(t *testing.T, inSync ...catalog.NodeID) *rig {
	r := &rig{t: t, log: epochs{1, 1, 1}}
	r.placement = catalog.Placement{Leader: 1, Epoch: 2, Replicas: []catalog.NodeID{1, 2, 3}, InSync: inSync, MinInSync: 2, Confirmed: 1}
	r.Leader = NewLeader(&r.placement, 2, 3)
	for _, node := range inSync[1:] {
		r.greet(node, r.log)
	}
	return r
}

func (r *rig) last() segment.Index { return segment.Index(len(r.log)) }

func (r *rig) greet(node catalog.NodeID, log epochs) *Peer {
	r.Greet(r.Peer(node), &Message{Session: 1, Life: 7, Log: *log.outline()}, r.log.outline(), false)
	return r.Peer(node)
}

// write adds an entry, which the leader and these followers sync.
func (r *rig) write(followers ...catalog.NodeID) {
	r.log = append(r.log, 2)
	r.Synced(r.last())
	r.copyTo(followers...)
}

func (r *rig) copyTo(followers ...catalog.NodeID) {
	for _, node := range followers {
		p := r.Peer(node)
		p.Shipped(r.last(), 1)
		p.Near()
		r.Acked(p, r.last())
	}
}

func (r *rig) place(inSync ...catalog.NodeID) {
	r.placement.InSync = inSync
	r.placement.Version++
	r.Place(&r.placement)
}

func (r *rig) tick(n int) {
	for range n {
		r.Tick(r.last())
	}
}

func (r *rig) wantCommitted(want segment.Index) {
	r.t.Helper()
	if got := r.Committed(); got != want {
		r.t.Fatalf("committed %d, want %d", got, want)
	}
}

func (r *rig) wantProposal(inSync ...catalog.NodeID) catalog.SetInSync {
	r.t.Helper()
	c, _ := r.Review()
	if !slices.Equal(c.InSync, inSync) {
		r.t.Fatalf("proposed %v, want %v", c.InSync, inSync)
	}
	return c
}

func TestInheritedEntriesCommitOnlyWithOneOfTheEpoch(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.write(2)
	if r.wantCommitted(2); r.Established() {
		t.Fatal("established with no entry committed")
	}
	r.copyTo(3)
	if r.wantCommitted(4); !r.Established() {
		t.Fatal("not established")
	}
}

func TestACommitWaitsForTheLeadersOwnSync(t *testing.T) {
	r := newRig(t, 1, 2)
	r.log = append(r.log, 2)
	r.copyTo(2)
	r.wantCommitted(2)
	if r.tick(diskTicks + 2); !r.DiskStuck() {
		t.Fatal("its disk is not found stuck")
	}
	r.Synced(4)
	r.wantCommitted(4)
}

func TestAnAckCountsOnlyForWhatWasSent(t *testing.T) {
	r := newRig(t, 1, 2)
	r.write()
	r.Acked(r.Peer(2), 4)
	r.wantCommitted(2)
}

func TestAFollowerIsAwaitedUntilItsRemovalIsCommitted(t *testing.T) {
	r := newRig(t, 1, 2)
	r.write()
	r.tick(lagTicks)
	r.wantProposal()
	r.tick(2)
	r.wantProposal(1)
	r.wantProposal() // it asks once
	if r.tick(stallTicks); !r.Stalled() {
		t.Fatal("not stalled")
	}
	r.wantCommitted(2)

	r.place(1)
	if r.wantCommitted(4); r.Stalled() || r.MayConfirm() {
		t.Fatal("alone, it should commit and not confirm")
	}
}

func TestARemovalNamesAllThatWasConfirmedWithTheFollower(t *testing.T) {
	r := newRig(t, 1, 2)
	r.write(2)
	r.log = append(r.log, 2)
	r.copyTo(2)
	r.Peer(2).Lose()
	if change, ok := r.Review(); ok {
		t.Fatalf("proposed %+v, though the write under way will commit more", change)
	}
	r.Synced(r.last())
	if change, ok := r.Review(); !ok || change.Committed != r.last() {
		t.Errorf("proposed %+v, %v; want it committed up to %d", change, ok, r.last())
	}
}

func TestAFollowerIsAwaitedFromTheMomentThatItIsProposed(t *testing.T) {
	r := newRig(t, 1, 2)
	r.write(2)
	r.greet(3, r.log[:1])
	r.wantProposal()
	r.copyTo(3)
	if c := r.wantProposal(1, 2, 3); c.Lives[3] != 7 || c.Committed != 4 {
		t.Fatalf("proposed %+v", c)
	}

	// The first command may still take effect, until the version moves on.
	r.Peer(3).Lose()
	r.wantProposal(1, 2)
	r.write(2)
	r.wantCommitted(4)
	r.place(1, 2)
	r.wantCommitted(5)
}

func TestAFollowerReturnsAfterALateRemoval(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.write(2, 3)
	r.Peer(3).Lose()
	r.wantProposal(1, 2)
	r.greet(3, r.log)
	r.wantProposal(1, 2, 3)
	r.place(1, 2)
	r.wantProposal(1, 2, 3)
}

func TestAFollowerThatHasLostCommittedEntriesIsRemoved(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.write(2, 3)
	r.greet(3, nil)
	r.wantProposal(1, 2)
	r.wantCommitted(4)
}

func TestAnEligibleMemberThatLostDataIsDisownedBeforeItIsSentAny(t *testing.T) {
	r := newRig(t, 1)
	r.placement.Eligible = []catalog.NodeID{2}
	r.place(1)
	r.write()
	p := r.greet(2, nil)
	if change, ok := r.Review(); !p.Barred() || !ok || !slices.Equal(change.Unfit, []catalog.NodeID{2}) {
		t.Fatalf("barred %v; proposed %+v, %v", p.Barred(), change, ok)
	}
	r.placement.Eligible = nil
	if r.place(1); p.Barred() {
		t.Error("it is still barred")
	}
}

func TestAReplicaThatWasRemovedAndAddedAgainStartsFromNothing(t *testing.T) {
	r := newRig(t, 1, 2)
	r.greet(3, r.log)
	r.write(2, 3)
	r.placement.Version, r.placement.Evicted = 5, 4
	r.place(1, 2)
	if change, ok := r.Review(); ok {
		t.Errorf("proposed %+v on the word of a replica that may have been deleted", change)
	}
	if p := r.Peer(3); r.Admits(p, &Message{Version: 3}) || !r.Admits(p, &Message{Version: 4}) {
		t.Error("a Hello counts only if its sender knew of the removal")
	}
}

func TestWhoIsRebuilt(t *testing.T) {
	for _, c := range []struct {
		name                string
		first, ownFirst     segment.Index
		damaged, ownDamaged bool
		want                bool
	}{
		{"a diverged follower", 1, 1, false, false, false},
		{"one whose next entry is the leader's oldest", 1, 3, false, false, false},
		{"one whose next entry the leader has deleted", 1, 4, false, false, true},
		{"one that has deleted where they part", 4, 1, false, false, true},
		{"a damaged one", 1, 1, true, false, true},
		{"a damaged one, by a damaged leader", 1, 1, true, true, false},
	} {
		r := newRig(t, 1)
		theirs, own, p := epochs{1, 1, 2, 2}.outline(), epochs{1, 1, 1, 3}.outline(), r.Peer(2)
		theirs.First, own.First = c.first, c.ownFirst
		r.Greet(p, &Message{Session: 1, Log: *theirs, Damaged: c.damaged}, own, c.ownDamaged)
		if p.Rebuild != c.want || !c.want && p.Sent != 2 {
			t.Errorf("%s: rebuilt: %v, matched up to %d", c.name, p.Rebuild, p.Sent)
		}
	}
}
