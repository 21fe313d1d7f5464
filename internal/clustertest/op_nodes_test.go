package clustertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/workload"
)

func (l *load) finishWithNoErrors() {
	l.t.Helper()
	if counts := l.finish(); counts.Refused+counts.Unknown > 0 {
		l.t.Fatalf("publishes failed: %+v", counts)
	}
}

func (r *rig) verifyWithNoErrors(l *load, gone ...*member) {
	r.t.Helper()
	r.recover(gone...)
	l.flows()
	l.finishWithNoErrors()
	r.verify(gone...)
}

func (r *rig) wantRefusal(path, cause string) {
	r.t.Helper()
	if err := r.Post(r.t.Context(), path); err == nil || !strings.Contains(err.Error(), cause) {
		r.t.Errorf("%s: got %v, want a refusal about %q", path, err, cause)
	}
}

func (r *rig) addNode(flags ...string) *member {
	r.t.Helper()
	m, err := r.AddNode(r.t.Context(), flags...)
	must(r.t, err)
	return m
}

// awaitAll waits for a stable cluster in which every partition of the topic meets the condition.
func (r *rig) awaitAll(what string, met func(placement) bool) stats {
	r.t.Helper()
	return r.await(what, func(s stats) bool {
		all := s.Partitions(topic)
		return s.Stable && len(all) > 0 && !slices.ContainsFunc(all, func(p placement) bool { return !met(p) })
	})
}

func inSyncCount(n int) func(placement) bool {
	return func(p placement) bool { return len(p.Replicas) == n && len(p.InSync) == n }
}

func TestNewNodeTakesItsShare(t *testing.T) {
	r := startRig(t, setup{partitions: 4})
	l := r.startLoad()
	r.addNode()
	r.await("three replicas and one leader on each of four nodes", func(s stats) bool {
		return s.Stable && !slices.ContainsFunc(r.Nodes(), func(m *member) bool {
			return s.Node(m.ID()).Replicas != 3 || s.Node(m.ID()).Leaders != 1
		})
	})
	r.verifyWithNoErrors(l)
}

func TestDefaultTopicGainsReplicasAsNodesJoin(t *testing.T) {
	r := startRig(t, setup{nodes: 1, copies: 1})
	r.post("/topic/delete?topic=" + topic)
	r.post("/topic/create?orderedmulti=true&topic=" + topic)
	for _, path := range workload.SetupPaths(topic) {
		r.post(path)
	}
	l := r.startLoad()
	for _, copies := range []int{2, 3} {
		r.addNode()
		r.awaitAll(fmt.Sprint(copies, " replicas"), inSyncCount(copies))
	}
	first := r.Nodes()[0]
	first.Kill()
	l.flows()
	r.verifyWithNoErrors(l)
}

func TestReplicasSpreadOverZones(t *testing.T) {
	r := startRig(t, setup{nodes: 2, partitions: 2, copies: 2, nodeFlags: []string{"--zone=east"}})
	l := r.startLoad()
	west := r.addNode("--zone=west").ID()
	inBoth := func(p placement) bool { return len(p.Replicas) == 2 && slices.Contains(p.Replicas, west) }
	r.awaitAll("a replica in each zone", inBoth)
	must(t, r.CreateTopic(t.Context(), "later", 3, 2))
	s := r.await("the later topic", func(s stats) bool { return len(s.Partitions("later")) == 3 })
	for _, p := range s.Partitions("later") {
		if !inBoth(p) || s.Node(west).Zone != "west" {
			t.Errorf("%+v is not in both zones of %+v", p, s.Nodes)
		}
	}
	r.verifyWithNoErrors(l)
}

func TestNodeIsDrainedAndRemoved(t *testing.T) {
	r := startRig(t, setup{partitions: 3, copies: 2, died: func(error) {}}) // a removed node exits
	l := r.startLoad()
	leaving, _ := r.roles()
	id := leaving.ID()
	r.post(fmt.Sprint("/cluster/node/drain?node=", id))
	r.await("an empty node", func(s stats) bool { return s.Stable && s.Node(id).Draining && s.Node(id).Replicas == 0 })
	l.flows()
	r.post(fmt.Sprint("/cluster/node/undrain?node=", id))
	r.await("the node to be used again", func(s stats) bool { return s.Stable && s.Node(id).Replicas > 0 })
	l.flows()
	r.post(fmt.Sprint("/cluster/node/remove?remove_node=", id))
	r.await("the node to go", func(s stats) bool { return s.Stable && s.Node(id).ID == 0 })
	eventually(t, "the removed node to exit", func() bool { return !leaving.Running() })
	r.awaitLogged(leaving, "removed from the cluster")
	for _, m := range r.Members() {
		if m != leaving && !m.Running() {
			t.Fatalf("%s has ended too", m)
		}
	}
	r.awaitAll("two replicas", inSyncCount(2))
	r.verifyWithNoErrors(l, leaving)
}

func TestDeadNodeIsReplacedUnaided(t *testing.T) {
	r := startRig(t, setup{nodes: 4, partitions: 2, lookupdFlags: []string{"--replace-after=2s"}})
	l := r.startLoad()
	dead, _ := r.roles()
	dead.Kill()
	r.awaitAll("three replicas elsewhere", func(p placement) bool { return inSyncCount(3)(p) && !slices.Contains(p.Replicas, dead.ID()) })
	l.flows()
	r.verifyWithNoErrors(l) // which has it come back, and give up its old copies
}

func TestTwoCopiesSurviveOneLoss(t *testing.T) {
	r := startRig(t, setup{nodes: 2, copies: 2, lookupdFlags: []string{"--replace-after=2s"}})
	l := r.startLoad()
	r.post(pauseWork)
	l.flows()
	dead, _ := r.roles()
	dead.Kill()
	r.awaitPlacement("the other to lead alone", func(p placement) bool { return !p.Electing && p.Leader != dead.ID() && !p.Writable })
	if l.Unhandled() == 0 {
		t.Fatal("there is no backlog to deliver")
	}
	r.post(unpauseWork)
	eventually(t, "the backlog to be delivered", func() bool { return l.Unhandled() == 0 })
	confirms := l.Confirms()
	r.awaitPlacement("the partition to stay closed", func(p placement) bool { return !p.Writable })
	if now := l.Confirms(); !slices.Equal(now, confirms) {
		t.Fatalf("one copy confirmed publishes: %v became %v", confirms, now)
	}
	spare := r.addNode()
	l.flows()
	r.awaitAll("the replacement", func(p placement) bool { return inSyncCount(2)(p) && slices.Contains(p.InSync, spare.ID()) })
	r.verify()
}

func TestPartitionIsMoved(t *testing.T) {
	r := startRig(t, setup{copies: 2})
	l := r.startLoad()
	for _, moveLeader := range []bool{false, true} {
		leader, followers := r.roles()
		from, kept := followers[0], leader
		if moveLeader {
			from, kept = kept, from
		}
		to := r.Nodes()[slices.IndexFunc(r.Nodes(), func(m *member) bool { return m != from && m != kept })]
		r.post(fmt.Sprintf("/topic/partition/move?topic=%s&partition=0&move_from=%d&move_to=%d&move_leader=%t", topic, from.ID(), to.ID(), moveLeader))
		want := slices.Sorted(slices.Values([]catalog.NodeID{kept.ID(), to.ID()}))
		r.awaitAll("the move", func(p placement) bool {
			return slices.Equal(slices.Sorted(slices.Values(p.Replicas)), want) && (!moveLeader || p.Leader == to.ID())
		})
		l.flows()
	}
	r.verifyWithNoErrors(l)
}

func TestReplicaCountRisesAndFalls(t *testing.T) {
	r := startRig(t, setup{partitions: 2, copies: 1})
	l := r.startLoad()
	for _, copies := range []int{3, 2, 1, 2} {
		r.post(fmt.Sprintf("/topic/meta/update?topic=%s&replicator=%d", topic, copies))
		r.awaitAll(fmt.Sprint(copies, " replicas"), inSyncCount(copies))
		l.flows()
	}
	r.verifyWithNoErrors(l)
}

func TestRollingRestartCausesNoError(t *testing.T) {
	r := startRig(t, setup{partitions: 3})
	l := r.startLoad(func(c *workload.Config) { c.PubTimeout = patience })
	for _, m := range r.Nodes() { // with no wait for a stable cluster, as a careless script would do it
		must(t, m.Terminate(t.Context()))
		r.restart(m)
	}
	r.verifyWithNoErrors(l)
}

func TestImpossibleOperationsAreRefused(t *testing.T) {
	r := startRig(t, setup{copies: 2})
	l := r.startLoad()
	leader, followers := r.roles()
	const nobody = 12345
	move := func(name string, partition int, from, to catalog.NodeID) string {
		return fmt.Sprintf("/topic/partition/move?topic=%s&partition=%d&move_from=%d&move_to=%d", name, partition, from, to)
	}
	for path, cause := range map[string]string{
		"/topic/create?topic=wide&replicator=4":                 "nodes (3)",
		"/topic/meta/update?replicator=4&topic=" + topic:        "nodes (3)",
		"/topic/meta/update?replicator=2&topic=missing":         "missing",
		"/topic/partition/expand?partition_num=2&topic=missing": "missing",
		move("missing", 0, leader.ID(), followers[0].ID()):      "missing",
		move(topic, 7, leader.ID(), followers[0].ID()):          "partition",
		move(topic, 0, leader.ID(), nobody):                     "12345",
		move(topic, 0, nobody, leader.ID()):                     "12345",
		"/cluster/node/drain?node=12345":                        "12345",
		"/cluster/node/undrain?node=12345":                      "12345",
		"/cluster/node/remove?remove_node=12345":                "12345",
	} {
		r.wantRefusal(path, cause)
	}
	if s := r.stable(); len(s.Topics) != 1 || len(s.Nodes) != 3 || !inSyncCount(2)(s.Partitions(topic)[0]) {
		t.Fatalf("a refusal changed the cluster: %+v", s)
	}
	r.verifyWithNoErrors(l)
}
