package catalog

import "testing"

func TestPlacingInZones(t *testing.T) {
	s := New()
	for i, zone := range []string{"a", "a", "a", "b", "b", "c"} {
		apply(t, s, StartNode{Node{ID: NodeID(i + 1), Life: 1, Zone: zone}})
	}
	load := NewLoad()
	load.AddTopic(apply(t, s, CreateTopic{Name: "t", Partitions: 6}).Topic("t"), 1)
	equal(t, load.Replicas, map[NodeID]int{1: 2, 2: 2, 3: 2, 4: 3, 5: 3, 6: 6})
}

func TestPlacingWithNodesDown(t *testing.T) {
	s := apply(t, cluster(t, 3, 3), down(3), CreateTopic{Name: "u", Partitions: 1, Replicas: 3})
	equal(t, len(s.Topic("u").Partitions[0].Replicas), 2)
	refuses(t, s, CreateTopic{Name: "v", Partitions: 1, MinInSync: 3}, ErrTooFewNodes, "only 2 of the cluster's 3 nodes are up")
	refuses(t, apply(t, s, down(2)), CreateTopic{Name: "v", Partitions: 1}, ErrTooFewNodes, "needs 2 in sync")
	refuses(t, s, GrowTopic{"t", 2}, ErrTooFewNodes, "needs 2 in sync")
	apply(t, s, CreateTopic{Name: "v", Partitions: 1, MinInSync: 1})
}

func TestAMove(t *testing.T) {
	s, move := cluster(t, 4, 2), Move{1, 3, ReasonBalance}
	finish := func() Command { return FinishMove{ref, first(s).Version, move} }
	refuses(t, s, StartMove{ref, 0, Move{To: 2}}, ErrInvalid, "already has")
	refuses(t, s, StartMove{ref, 0, Move{From: 4, To: 3}}, ErrInvalid, "no replica")
	refuses(t, s, StartMove{ref, 0, Move{To: 9}}, ErrNodeNotFound, "9")
	refuses(t, apply(t, s, down(4)), StartMove{ref, 0, Move{To: 4}}, ErrInvalid, "down")

	refuses(t, apply(t, s, StartMove{ref, 0, move}), StartMove{ref, 0, move}, ErrStale, "version")
	refuses(t, s, finish(), ErrStale, "not in sync")
	refuses(t, inSync(t, s, 1, 3), finish(), ErrStale, "leads")
	apply(t, s, Resign{ref, 1, 3}, CastVote{ref, 2, 1, proven(1, 10)})
	refuses(t, s, finish(), ErrStale, "no leader")
	refuses(t, apply(t, s, CastVote{ref, 2, 1, proven(3, 10)}), finish(), ErrStale, "1 would be in sync of the 2 needed")
	refuses(t, inSync(t, s, 3), finish(), ErrStale, "of the 2 needed")
	apply(t, inSync(t, s, 1, 2, 3), finish())
	equal(t, first(s).Members(), ids{2, 3})

	back := StartMove{ref, first(s).Version, Move{2, 1, ReasonBalance}}
	refuses(t, s, back, ErrStale, "yet to delete")
	apply(t, s, ClearTombstone{1, Tombstone{1, 0}}, back, CancelMove{ref, back.Version + 1, back.Move})
	equal(t, first(s).Replicas, ids{2, 3})
	equal(t, s.Tombstones(1), []Tombstone{{1, 0}})
}

func TestAnOperatorsMove(t *testing.T) {
	s := apply(t, cluster(t, 4, 2), CreateTopic{Name: "e#ephemeral", Partitions: 1})
	refuses(t, s, MovePartition{Ref{"e#ephemeral", 2, 0}, 0, 1, 2, false}, ErrInvalid, "ephemeral")
	refuses(t, s, MovePartition{ref, 0, 0, 3, true}, ErrInvalid, "must be moved from another")
	refuses(t, s, MovePartition{ref, 0, 1, 2, false}, ErrInvalid, "already has")
	moved := first(apply(t, s, MovePartition{ref, 0, 1, 3, true}))
	equal(t, first(apply(t, s, MovePartition{ref, moved.Version, 1, 3, true})), moved)
	refuses(t, s, MovePartition{ref, moved.Version, 2, 4, false}, ErrStale, "still on its way")
}

func TestDropsNeedAReason(t *testing.T) {
	s := cluster(t, 4, 0)
	refuses(t, s, DropReplica{ref, 0, 3}, ErrStale, "needs another replica")
	refuses(t, apply(t, s, DrainNode{3, true}), DropReplica{ref, 0, 3}, ErrStale, "needs another replica")
	equal(t, first(apply(t, s, DrainNode{4, true}, DropReplica{ref, 0, 3})).Replicas, ids{1, 2})
}

func TestALowerMinimumWaitsForALeader(t *testing.T) {
	s := apply(t, inSync(t, cluster(t, 2, 2), 1), down(1), SetReplicas{"t", 1, 1, 0})
	refuses(t, s, FitMinInSync{ref, first(s).Version}, ErrStale, "no leader")
	refuses(t, s, DropReplica{ref, first(s).Version, 2}, ErrStale, "no leader")
}

func TestDrainRefusals(t *testing.T) {
	refuses(t, cluster(t, 3, 3), DrainNode{3, true}, ErrInvalid, "replicas of t/0")
	refuses(t, cluster(t, 3, 3), RemoveNode{3}, ErrInvalid, "replicas of t/0")
	refuses(t, apply(t, cluster(t, 4, 3), DrainNode{3, true}), DrainNode{4, true}, ErrInvalid, "t/0")
	refuses(t, apply(t, cluster(t, 2, 0), down(2)), DrainNode{1, true}, ErrInvalid, "t/0")
	refuses(t, apply(t, cluster(t, 2, 0), SetReplicas{"t", 1, 0, 2}), DrainNode{1, true}, ErrInvalid, "t/0")
	refuses(t, apply(t, withTopic(t), GrowTopic{"t", 12}), DrainNode{1, true}, ErrInvalid, "t/9 and 2 more")
	refuses(t, apply(t, New(), start(1)), RemoveNode{1}, ErrInvalid, "last")
}

func TestRemovingANode(t *testing.T) {
	s := apply(t, inSync(t, cluster(t, 3, 3), 1, 2), down(1), down(2), RemoveNode{2})
	refuses(t, s, RemoveNode{1}, ErrInvalid, "only complete copy of t/0")
	refuses(t, s, ForgetNode{2}, ErrStale, "still holds t/0")
	equal(t, apply(t, s, startIn(2, 2)).Nodes()[1].Removing, true)

	apply(t, s, DeleteTopic{Topic: "t"}, ForgetNode{2}, RemoveNode{2})
	equal(t, s.Tombstones(2), nil)
	refuses(t, s, startIn(2, 3), ErrInvalid, "was removed")
}
