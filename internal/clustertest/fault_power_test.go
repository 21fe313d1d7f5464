package clustertest

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/strand/internal/vfs/crashfs"
)

// stallDisks holds up one kind of change to the nodes' segments, and waits until
// one is held up. release may be called again.
func (b *bench) stallDisks(kind crashfs.OpKind, nodes ...*benchNode) (release func()) {
	b.t.Helper()
	var stalled atomic.Bool
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	b.t.Cleanup(release)
	for _, n := range nodes {
		n.fs.SetHook(func(op crashfs.Op) error {
			if op.Kind == kind && strings.HasSuffix(op.Name, ".seg") {
				stalled.Store(true)
				<-released
			}
			return nil
		})
	}
	eventually(b.t, "a node to reach its disk", stalled.Load)
	return release
}

func TestAllNodesLosePowerAtOnce(t *testing.T) {
	b := startBench(t)
	for seed, losses := uint64(1), 0; losses < 4; seed++ {
		if seed > 40 {
			t.Fatal("the power cuts lose no entries")
		}
		release := b.stallDisks(crashfs.OpSync, b.nodes...)
		var before []*crashfs.FS
		for _, n := range b.nodes {
			before = append(before, n.fs)
		}
		b.cutPowerThen(release, seed, b.nodes...)
		for i, n := range b.nodes {
			if b.logIn(n.fs).tip.Index < b.logIn(before[i]).tip.Index {
				losses++
				break
			}
		}
		b.recover()
		b.flows()
	}
	b.verify()
}

// The leader sends entries while it writes them, so its followers can have some that it has lost.
func TestLeaderRestartsBehindItsFollowersBeforeAnyElection(t *testing.T) {
	b := startBench(t)
	leader, followers := b.roles()
	release := b.stallDisks(crashfs.OpWrite, leader)
	eventually(t, "a follower to be ahead", func() bool { return b.logIn(followers[0].fs).tip.Index > b.logIn(leader.fs).tip.Index })
	b.cutPowerThen(release, 1, leader)
	before := b.placed()
	if !before.LedBy(leader.self.ID) {
		t.Fatalf("there was an election: %+v", before)
	}
	leader.start()
	if after := b.placed(); after.Epoch <= before.Epoch {
		t.Errorf("the leader may write other entries in the same epoch: %+v", after)
	}
	b.verify()
}
