package controller

import (
	"testing"

	"example.com/strand/internal/catalog"
)

func TestWatchdogTellsHungFromSlowOrIdle(t *testing.T) {
	const limit = uint64(hungAfter / tickEvery)
	var idle, slow, hung watchdog
	for tick := range 10 * limit {
		ended := tick / (limit - 1)
		if idle.tick(3, 3) || slow.tick(ended+1, ended) {
			t.Fatalf("tripped at tick %d", tick)
		}
		if got := hung.tick(4, 3); got != (tick >= limit) {
			t.Fatalf("hung is %v at tick %d", got, tick)
		}
	}
	if hung.tick(5, 4) {
		t.Error("still tripped after the write ended")
	}
}

const hangs = "disk hangs; leaving"

func TestLeaderWithAHungDiskIsReplacedAndRejoins(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	n, victim := r.join(1, three...), r.join(2, three...)
	leader, _ := r.roles()
	release := r.disks[leader].hang(t)
	victim.kill()
	awaitDown(t, n, 2, true)
	check(t, n.Propose(t.Context(), catalog.Batch{}))
	awaitDown(t, r.members[leader], 2, true) // its lookups stay current

	release()
	r.awaitLog("rejoining the other members")
	successor, _ := r.roles()
	r.kill(successor) // which leaves no majority without it
	check(t, create(t.Context(), n, "orders"))
	r.wantTopics("orders")
	if got := r.logged(hangs); got != 1 {
		t.Errorf("logged the hang %d times", got)
	}
}

func TestLoneMemberWaitsForItsHungDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	n := r.join(1, "a:1")
	session, _ := n.current()
	r.disks["a:1"].stall.Store(int64(hungAfter + 4*tickEvery))
	check(t, create(t.Context(), n, "orders"))
	r.disks["a:1"].stall.Store(0)
	if r.logged(hangs) > 0 || isClosed(session.ended) {
		t.Error("it withdrew, with nobody to take over")
	}
}
