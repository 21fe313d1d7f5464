package clustertest

import (
	"errors"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/vfs/crashfs"
)

func TestRemovalFromTheInSyncSetArrivesAfterTheLeaderDied(t *testing.T) {
	b := startBench(t)
	leader, followers := b.roles()
	b.delayChanges(true)
	followers[0].setCutOff(true)
	removal := b.awaitDelayed(2)
	b.confirmsNothing("a replica that may yet lead is cut off")

	b.lose(leader, followers[1])
	b.delayChanges(false)
	b.awaitInSync(followers[0])
	if err := b.Propose(t.Context(), removal); !errors.Is(err, catalog.ErrStale) {
		t.Errorf("the dead leader's change got %v, and left %+v", err, b.placed())
	}
	b.verify()
}

// rejoinWithDelay has a follower leave the in-sync set and catch up again, and
// returns the leader's request to take it back, which the catalog has not seen.
func (b *bench) rejoinWithDelay() (leader, late, other *benchNode, addition catalog.SetInSync) {
	leader, followers := b.roles()
	late, other = followers[0], followers[1]
	late.setCutOff(true)
	b.awaitInSync(leader, other)
	b.flows()
	b.delayChanges(true)
	late.setCutOff(false)
	return leader, late, other, b.awaitDelayed(3)
}

func TestAdditionToTheInSyncSetArrivesAsTheLeaderDies(t *testing.T) {
	b := startBench(t)
	leader, late, other, addition := b.rejoinWithDelay()
	late.setCutOff(true)
	b.confirmsNothing("a replica that may yet be marked in sync is cut off")

	must(t, b.Propose(t.Context(), addition))
	b.lose(leader, other)
	b.delayChanges(false)
	b.awaitInSync(late)
	b.verify()
}

func TestLateRequestDoesNotMarkAnEmptiedReplicaInSync(t *testing.T) {
	b := startBench(t)
	leader, late, other, addition := b.rejoinWithDelay()
	b.cutPower(1, late)
	late.fs = crashfs.New()
	late.setCutOff(true)
	late.start()

	if b.placed().Version != addition.Version {
		t.Fatal("the request is stale for another reason")
	}
	must(t, b.Propose(t.Context(), addition))
	if p := b.placed(); p.IsMember(late.self.ID) {
		t.Fatalf("a replica with an empty disk may lead: %+v", p)
	}
	b.lose(leader)
	b.delayChanges(false)
	b.awaitInSync(other)
	b.verify()
}
