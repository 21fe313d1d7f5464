package clustertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestLinkBetweenTwoNodesFails(t *testing.T) {
	r := startRig(t, setup{})
	l := r.startLoad()
	for name, cut := range map[string]func(leader, follower *member){
		"from the leader": r.CutOneWay,
		"to the leader":   func(leader, follower *member) { r.CutOneWay(follower, leader) },
		"both ways":       r.Cut,
	} {
		t.Log(name)
		leader, followers := r.roles()
		cut(leader, followers[0])
		r.awaitInSync(leader, followers[1])
		l.flows()
		r.await("the controller to hear both ends", func(s stats) bool { return s.Node(leader.ID()).Up && s.Node(followers[0].ID()).Up })
		r.recover()
	}
	r.verify()
}

func TestLinkBetweenLeaderAndControllerFailsOneWay(t *testing.T) {
	r := startRig(t, setup{})
	l := r.startLoad()
	controller := r.Lookupds()[0]
	for name, cut := range map[string]func(leader *member){
		"from the leader": func(leader *member) { r.CutOneWay(leader, controller) },
		"to the leader":   func(leader *member) { r.CutOneWay(controller, leader) },
	} {
		t.Log(name)
		leader, _ := r.roles()
		cut(leader)
		r.awaitSuccessor(leader)
		l.flows()
		r.recover()
	}
	r.verify()
}

func TestLeaderThatReachesTheControllerButNoFollowerIsReplaced(t *testing.T) {
	r := startRig(t, setup{})
	l := r.startLoad()
	leader, followers := r.roles()
	for _, m := range followers {
		r.Cut(leader, m)
	}
	r.awaitInSync(followers...)
	l.flows()
	r.verify()
}

func TestNodesAreAddedDrainedAndRemovedDuringANetworkPartition(t *testing.T) {
	deaths := make(chan error, 8)
	r := startRig(t, setup{lookupds: 3, nodes: 4, partitions: 4, died: func(err error) { deaths <- err }})
	l := r.startLoad()
	removed, followers := r.roles()
	drained, minority := followers[0], []*member{removed, r.Lookupds()[2]}
	split := func() {
		for _, m := range r.Members() {
			if !slices.Contains(minority, m) {
				r.Cut(m, minority[0])
				r.Cut(m, minority[1])
			}
		}
	}
	split()
	r.await("the cut-off node to be down", func(s stats) bool { return !s.Node(removed.ID()).Up })
	added, err := r.AddNode(t.Context())
	must(t, err)
	split()
	r.post(fmt.Sprint("/cluster/node/remove?remove_node=", removed.ID()))
	r.post(fmt.Sprint("/cluster/node/drain?node=", drained.ID()))
	r.await("all replicas to move while the network is split", func(s stats) bool {
		return s.Stable && s.Node(removed.ID()).ID == 0 && s.Node(drained.ID()).Replicas == 0 && s.Node(added.ID()).Replicas == 4
	})
	l.flows()

	r.Heal()
	eventually(t, "the removed node to exit", func() bool { return len(deaths) > 0 })
	if err := <-deaths; removed.Running() || !strings.Contains(r.logOf(removed), "removed from the cluster") {
		t.Fatalf("want %s to exit and say that it was removed: %v", removed, err)
	}
	r.verify(removed)
	if len(deaths) > 0 {
		t.Error(<-deaths)
	}
}
