package controller

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"example.com/strand/internal/catalog"
)

func TestPlacementChangesMakeOneBoundedLine(t *testing.T) {
	type ids = []catalog.NodeID
	whole := catalog.Placement{Leader: 1, Epoch: 1, Replicas: ids{1, 2}, InSync: ids{1, 2}, MinInSync: 2}
	leaderless, short, moving, moved := whole, whole, whole, whole
	leaderless.Electing = true
	short.Leader, short.Epoch, short.InSync = 2, 2, ids{2}
	moving.Replicas, moving.Moves = ids{1, 2, 3}, []catalog.Move{{From: 2, To: 3, Reason: catalog.ReasonDrain}}
	moved.Replicas, moved.InSync = ids{1, 3}, ids{1, 3}
	topic := func(p catalog.Placement, n int) []*catalog.Topic {
		return []*catalog.Topic{{ID: 1, Name: "t", Partitions: slices.Repeat([]catalog.Placement{p}, n)}}
	}
	for _, tc := range []struct {
		was, now []*catalog.Topic
		want     string
	}{
		{topic(whole, 1), topic(whole, 1), ""},
		{topic(whole, 900), topic(leaderless, 900), `electing="900: t/0, t/1, t/2, ..." unwritable="900: t/0, t/1, t/2, ..."`},
		{topic(leaderless, 1), topic(short, 1), `elected="1: t/0 led by 2 in epoch 2" in_sync="1: t/0 from [1 2] to [2]"`},
		{topic(leaderless, 1), topic(whole, 1), `elected="1: t/0 led by 1 in epoch 1" writable="1: t/0"`},
		{topic(whole, 1), topic(moving, 1), `moves_begun="1: t/0 to 3 (drain)"`},
		{topic(moving, 1), topic(whole, 1), `moves_called_off="1: t/0 to 3"`},
		{topic(moving, 1), topic(moved, 1), `in_sync="1: t/0 from [1 2] to [1 3]" moves_finished="1: t/0 to 3" replicas_dropped="1: t/0 on 2"`},
		{topic(whole, 1), topic(whole, 4), `grown="1: t from 1 to 4 partitions"`},
	} {
		var log strings.Builder
		c := chronicle{slog.New(slog.NewTextHandler(&log, nil)), catalog.View{Topics: tc.was}}
		c.logPlacements(tc.now)
		if _, got, _ := strings.Cut(strings.TrimSpace(log.String()), `msg="placements changed" `); got != tc.want {
			t.Errorf("got %s, want %s", got, tc.want)
		}
	}
}

func TestTheLeaderLogsOperations(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	n := r.join(1, "a:1")
	check(t, create(t.Context(), n, "orders"))
	r.join(2, "a:1")
	for _, step := range []struct {
		cmd  catalog.Command
		want string
	}{
		{catalog.DrainNode{Node: 2, Draining: true}, `"draining a node"`},
		{catalog.DrainNode{Node: 2}, `"a node is undrained"`},
		{catalog.RemoveNode{Node: 2}, `"a node is removed"`},
	} {
		check(t, n.Propose(t.Context(), step.cmd))
		r.awaitLog(step.want + " at=a:1 node=2")
	}
	check(t, n.Propose(t.Context(), catalog.GrowTopic{Topic: "orders", Partitions: 64}))
	r.awaitLog(`grown="1: orders from `)
}
