package placement

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
)

func TestNewTopicsAreEven(t *testing.T) {
	for nodes := 1; nodes <= 7; nodes++ {
		for replicas := 1; replicas <= min(nodes, 3); replicas++ {
			for _, partitions := range []int{1, 2, 3, 4, 8, 25} {
				w := plain(t, nodes)
				for i := range 8 {
					w.create(fmt.Sprint("t", i), partitions, replicas)
					// On many nodes, a leader or two may have to move afterwards.
					if what := w.uneven(w.Nodes(), nodes <= 5); what != "" {
						t.Fatalf("%d nodes, %d replicas, %d topics of %d: %s", nodes, replicas, i+1, partitions, what)
					}
				}
			}
		}
	}
}

func TestGainsReplicasAndSpreadsToNewNodes(t *testing.T) {
	w := plain(t, 1)
	w.create("t", 60, 0)
	for id := catalog.NodeID(2); id <= 5; id++ {
		w.join(id, "")
		w.require(!w.stable(), "a join unsettles the cluster")
		w.settle()
		w.isEven()
		w.require(w.stable() && len(w.first().InSync) == min(int(id), 3) && w.first().MinInSync == 2, "it has what it wants")
	}
	if moves, least := planned[catalog.StartMove](w), 120+45+36; moves > least*11/10 {
		t.Errorf("%d copies were made, where %d would do", moves, least)
	}
}

func TestCatchUpsAreBounded(t *testing.T) {
	w := plain(t, 3)
	w.create("t", 100, 3)
	w.slow[4] = true
	w.join(4, "")
	w.run(time.Minute)
	w.require(planned[catalog.StartMove](w) == maxCatchUps && planned[catalog.CancelMove](w) == 0, "a slow node is left to it")
}

func TestLeadersReturnInTurnOnceANodeIsSteady(t *testing.T) {
	w := plain(t, 3)
	w.create("t", 300, 3)
	w.settle()
	w.kill(1)
	w.run(10 * time.Second)
	w.planned = nil
	for range 5 {
		w.restart(1)
		w.run(steadyAfter - tick)
	}
	w.require(len(w.planned) == 0 && !w.stable(), "a node that keeps restarting gets nothing")
	w.run(2 * tick)
	w.require(len(w.planned) == 2*catalog.ElectionsAtOnce, "each plan moves only some")
	w.run(4 * tick)
	w.isEven()
	w.settle()
	w.require(len(w.planned) == 100 && w.stable(), "each leader moves once")
}

func TestAnHeirThatKeepsLosingIsAskedEverLess(t *testing.T) {
	w := plain(t, 3)
	w.create("t", 1, 3)
	w.mute[2] = true
	w.do(catalog.MovePartition{Ref: w.Topic("t").Ref(0), To: 2, Lead: true})
	w.run(2 * time.Minute)
	w.require(planned[catalog.Resign](w) <= 6, "it backs off")
	w.mute[2] = false
	w.settle()
	w.require(w.first().LedBy(2), "the heir leads in the end")
}

func TestZoneRepair(t *testing.T) {
	w := newWorld(t, "a", "a", "b")
	w.create("t", 4, 3)
	w.join(4, "c")
	w.settle()
	w.each(func(_ *catalog.Topic, _ catalog.Ref, p *catalog.Placement) {
		w.require(p.Holds(3) && p.Holds(4) && len(p.Replicas) == 3, "each zone has a replica")
	})
}

func TestReplacingADeadNode(t *testing.T) {
	begin := func() *world {
		w := plain(t, 3)
		w.create("t", 1, 3)
		w.join(4, "")
		w.slow[4] = true
		w.kill(3)
		w.run(replaceAfter)
		w.holds(1, 2, 3)
		w.run(time.Minute)
		w.holds(1, 2, 3, 4)
		return w
	}
	w := begin()
	w.slow[4] = false
	w.run(tick)
	w.holds(1, 2, 4)
	w.require(len(w.Tombstones(3)) == 1 && w.stable(), "the old copy is to be deleted")

	w = begin()
	w.restart(3)
	w.run(tick)
	w.holds(1, 2, 3)
}

func TestANewNodeAtADeadOnesAddressReplacesItAtOnce(t *testing.T) {
	w := plain(t, 3)
	w.create("t", 1, 3)
	w.kill(3)
	w.do(catalog.StartNode{Node: catalog.Node{ID: 4, Life: 1, TCPPort: 3}})
	w.run(2 * tick)
	w.holds(1, 2, 4)
}

func TestRescuingAShortPartition(t *testing.T) {
	begin := func() *world {
		w := plain(t, 5)
		w.create("t", 1, 2)
		w.holds(1, 2)
		w.settle()
		return w
	}
	w := begin()
	w.kill(2)
	w.run(rescueDownAfter)
	w.holds(1, 2)
	w.run(2 * tick)
	w.holds(1, 3)

	w = begin()
	w.cut[2] = true
	w.run(rescueUpAfter)
	w.holds(1, 2)
	w.run(2 * tick)
	w.holds(1, 3)

	w = begin()
	w.cut[2], w.slow[3], w.slow[4] = true, true, true
	w.run(replaceAfter)
	w.holds(1, 2, 3)
	w.run(time.Hour)
	w.holds(1, 2, 3, 4) // one rival, and no more
	w.slow[4] = false
	w.settle()
	w.holds(1, 4)
}

func TestDrainAndRemove(t *testing.T) {
	w := plain(t, 4)
	w.create("t", 8, 0)
	w.create("single", 8, 1)
	w.create("e#ephemeral", 4, 0)
	w.do(catalog.DrainNode{Node: 1, Draining: true})
	w.settle()
	w.require(w.loads()[""].Replicas[1] == 1 && len(w.first().Replicas) == 3 && w.stable(), "only the ephemeral partition stays")

	for id := catalog.NodeID(1); id <= 3; id++ {
		w.do(catalog.RemoveNode{Node: id})
		w.settle()
		w.require(w.View().Removed.Has(id) && w.first().Writable() && w.stable(), "the node is gone")
	}
	w.holds(4)
	w.require(w.Topic("e#ephemeral") == nil && len(w.Tombstones(1)) == 0, "nothing is left of the nodes")
}

func TestDrainWaitsForARestartingSpare(t *testing.T) {
	w := plain(t, 4)
	w.create("t", 1, 0)
	w.kill(4)
	w.do(catalog.DrainNode{Node: 3, Draining: true})
	w.run(replaceAfter / 2)
	w.holds(1, 2, 3)
	w.restart(4)
	w.settle()
	w.holds(1, 2, 4)
}

func TestUndrainCancelsMoves(t *testing.T) {
	w := plain(t, 4)
	w.create("t", 1, 0)
	w.slow[4] = true
	w.do(catalog.RemoveNode{Node: 3})
	w.run(time.Second)
	w.holds(1, 2, 3, 4)
	w.do(catalog.DrainNode{Node: 3})
	w.settle()
	w.holds(1, 2, 3)
}

func TestRemovingDeadNodesWithNoSpare(t *testing.T) {
	w := plain(t, 3)
	w.create("t", 1, 3)
	w.kill(2, 3)
	w.settle()
	w.do(catalog.RemoveNode{Node: 2})
	w.settle()
	w.require(w.first().Short(), "node 3 is still counted on")
	w.do(catalog.RemoveNode{Node: 3})
	w.settle()
	w.holds(1)
	w.require(w.first().Writable() && len(w.Nodes()) == 1 && !w.stable(), "it goes on with fewer than it chose")
	w.join(4, "")
	w.join(5, "")
	w.settle()
	w.require(w.first().MinInSync == 2 && w.stable(), "it is whole again")
}

func TestRemovingADeadNodeEndsAnElectionThatWaitsForIt(t *testing.T) {
	w := plain(t, 2)
	w.create("t", 1, 2)
	w.kill(1, 2)
	w.restart(2)
	w.settle()
	w.require(w.first().Electing, "an unproven log does not lead alone")
	w.do(catalog.RemoveNode{Node: 1})
	w.settle()
	w.require(w.first().LedBy(2) && w.first().Writable() && len(w.Nodes()) == 1, "the survivor leads")
}

func TestOperatorsMovesStand(t *testing.T) {
	w := plain(t, 4)
	w.create("t", 2, 2)
	ref := w.Topic("t").Ref(0)
	w.do(catalog.MovePartition{Ref: ref, From: 1, To: 3, Lead: true})
	w.settle()
	w.holds(2, 3)
	w.kill(3)
	w.slow[1], w.slow[4] = true, true
	w.run(5 * time.Second)
	w.restart(3)
	w.run(tick)
	clear(w.slow)
	w.settle()
	w.holds(2, 3)
	w.require(w.first().LedBy(3) && w.stable(), "the pinned leader is back")

	w.do(catalog.DrainNode{Node: 3, Draining: true})
	w.settle()
	w.require(!w.first().Holds(3) && w.first().PinnedLeader == 0, "a drain outranks a pin")
}

func TestChangingCounts(t *testing.T) {
	w := plain(t, 5)
	w.create("t", 10, 3)
	for _, step := range []struct{ replicas, minInSync, wantReplicas, wantMin int }{
		{5, 0, 5, 2}, {0, 4, 5, 4}, {3, 0, 3, 3}, {0, 1, 3, 1}, {1, 0, 1, 1}, {2, 2, 2, 2},
	} {
		w.do(catalog.SetReplicas{Topic: "t", ID: 1, Replicas: step.replicas, MinInSync: step.minInSync})
		w.require(!w.stable(), "there is work to do")
		w.settle()
		w.isEven()
		w.each(func(_ *catalog.Topic, _ catalog.Ref, p *catalog.Placement) {
			w.require(len(p.Replicas) == step.wantReplicas && p.MinInSync == step.wantMin && p.Writable(), fmt.Sprint(step))
		})
	}
}

func TestOverdueElections(t *testing.T) {
	w := plain(t, 3)
	w.create("t", 1, 3)
	w.mute[3] = true
	w.kill(1)
	w.run(awaitInSyncAfter)
	w.require(w.first().Electing, "it waits for node 3")
	w.run(tick)
	w.require(w.first().LedBy(2), "one in sync leads")

	w = plain(t, 2)
	w.create("t", 1, 2)
	w.cut[2] = true
	w.run(tick)
	w.kill(1)
	w.run(awaitNoneAfter)
	w.require(w.first().Electing && len(w.planned) == 0, "it waits for node 1")
	w.run(tick)
	w.require(w.first().LedBy(2), "the eligible one leads")
}

func TestTenThousandTopics(t *testing.T) {
	w := plain(t, 4)
	for i := range 10_000 {
		w.create(fmt.Sprint("t", i), 1, 0)
	}
	w.settle()
	cluster := w.loads()[""]
	w.require(len(w.planned) == 0 && spread(cluster.Replicas, w.Nodes()) == 0 && spread(cluster.Leaders, w.Nodes()) == 0, "they are even from the start")
	w.require(testing.AllocsPerRun(10, func() { w.planner.Plan(w.State, w.now) }) == 0, "an idle plan does no work")
	w.do(catalog.DrainNode{Node: 1, Draining: true})
	w.require(len(w.planner.Plan(w.State, w.now)) == maxSteps, "a plan is bounded")
	if err := w.Apply(catalog.ForgetNode{Node: 1}); !errors.Is(err, catalog.ErrStale) {
		t.Error(err)
	}
}

func BenchmarkPlan(b *testing.B) {
	for _, nodes := range []int{3, 12} {
		b.Run(fmt.Sprintf("topics=10000/nodes=%d", nodes), func(b *testing.B) {
			w := plain(b, nodes)
			for i := range 10_000 {
				w.create(fmt.Sprint("t", i), 1, 0)
			}
			w.settle()
			for b.Loop() {
				w.do(catalog.Batch{})
				w.planner.Plan(w.State, w.now)
			}
		})
	}
}
