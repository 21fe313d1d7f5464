package clustertest

import (
	"slices"
	"testing"

	"example.com/strand/internal/segment"
)

var leaderLosses = map[string]func(*rig, *member){
	"killed":  func(_ *rig, m *member) { m.Kill() },
	"paused":  func(_ *rig, m *member) { m.Pause() },
	"cut off": func(r *rig, m *member) { r.Isolate(m) },
}

func TestPublishRetriedByOurClientIsStoredOnce(t *testing.T) {
	t.Parallel()
	for name, lose := range leaderLosses {
		t.Run("leader "+name, func(t *testing.T) {
			r := startRig(t, setup{})
			loseLeaderBeforeItAnswers(r, r.oneKeyPublisher(), nil, lose)
		})
	}
}

func TestStockPublishRetriedByAForwardingNodeIsStoredOnce(t *testing.T) {
	t.Parallel()
	for name, lose := range leaderLosses {
		t.Run("leader "+name, func(t *testing.T) {
			r := startRig(t, setup{nodes: 4})
			forwarder := r.nodeOutside(r.stable().Partitions(topic)[0].Replicas)
			loseLeaderBeforeItAnswers(r, r.stockPublisherAt(forwarder), forwarder, lose)
		})
	}
}

// loseLeaderBeforeItAnswers holds the leader's answers to a node, or with nil to
// clients, so that the next leader has a message whose sender must try again.
func loseLeaderBeforeItAnswers(r *rig, publish publishFunc, sender *member, lose func(*rig, *member)) {
	t := r.t
	must(t, publish("before"))
	leader, followers := r.roles()
	r.CutOneWay(leader, sender)
	answer := make(chan error, 1)
	go func() { answer <- publish("retried") }()
	for _, m := range followers {
		r.awaitReplica(m, "to hold the unanswered message", func(s stored) bool { return slices.Contains(s.bodies(), "retried") })
	}
	if len(answer) > 0 {
		t.Fatalf("the publish was answered through a cut link: %v", <-answer)
	}
	lose(r, leader)
	must(t, <-answer)
	r.awaitSuccessor(leader)
	must(t, publish("after"))
	r.verifyBodies("before", "retried", "after")
}

func TestLoadOutlivesEachLossOfALeader(t *testing.T) {
	r := startRig(t, setup{partitions: 3})
	l := r.startLoad()
	for name, lose := range leaderLosses {
		leader, _ := r.roles()
		t.Logf("%s is %s", leader, name)
		lose(r, leader)
		r.awaitSuccessor(leader)
		l.flows()
		r.recover()
	}
	r.verify()
}

func TestRestartedFollowerLeadsWithWhatItDidNotKnowWasCommitted(t *testing.T) {
	r := startRig(t, setup{})
	publish := r.oneKeyPublisher()
	must(t, publish("first"))
	must(t, publish("last"))
	leader, followers := r.roles()
	r.KillAll()
	for _, m := range followers {
		log := r.replicaOn(m)
		if last := log.entries[len(log.entries)-1]; last.Count == 0 || last.Commit >= last.Index {
			t.Fatalf("the log of %s says that its last message is committed: %+v", m, last.Header)
		}
	}
	r.revive(leader)
	successor := r.awaitSuccessor(leader)
	must(t, publish("after"))
	if got := r.replicaOn(successor).bodies(); !slices.Contains(got, "last") {
		t.Fatalf("%s leads with %q", successor, got)
	}
	r.verifyBodies("first", "last", "after")
}

// strand cuts a leader off under load, and kills it once it has been replaced.
// Its log then ends in entries that its successor has replaced by others.
func (r *rig) strand(leader *member) (successor *member) {
	r.t.Helper()
	r.Isolate(leader)
	successor = r.awaitSuccessor(leader)
	r.awaitReplica(leader, "to diverge", func(s stored) bool { return s.conflict(r.replicaOn(successor)) != 0 })
	leader.Kill()
	return successor
}

func TestTwoFailoversLeaveThreeDifferentLogs(t *testing.T) {
	r := startRig(t, setup{})
	l := r.startLoad()
	first, _ := r.roles()
	second := r.strand(first)
	l.flows()
	third := r.strand(second)
	if r.replicaOn(first).conflict(r.replicaOn(second)) == 0 {
		t.Fatal("the two stranded logs agree")
	}
	r.Heal()
	r.restart(first)
	r.awaitInSync(first, third)
	l.flows()
	r.verify()
}

// Neither replica ever sees the other's epoch, so they cannot find where they part by their last epochs alone.
func TestTwoReplicasLeadInTurnWithoutMeeting(t *testing.T) {
	r := startRig(t, setup{nodes: 2, copies: 2})
	r.startLoad()
	first, _ := r.roles()
	second := r.strand(first)
	second.Kill()
	r.Heal()
	r.restart(first)
	r.awaitSuccessor(second)
	between := r.replicaOn(second)
	log := r.awaitReplica(first, "to reach a third epoch", func(s stored) bool { return s.tip.Epoch > between.tip.Epoch })
	if slices.ContainsFunc(log.entries, func(e segment.Entry) bool { return e.Epoch == between.tip.Epoch }) || log.conflict(between) == 0 {
		t.Fatalf("%s has followed %s", first, second)
	}
	r.verify()
}

func TestLeaderAloneConfirmsNothingAndDies(t *testing.T) {
	r := startRig(t, setup{})
	l := r.startLoad()
	leader, followers := r.roles()
	stale, whole := followers[0], followers[1]
	stale.Kill()
	r.awaitInSync(leader, whole)
	l.flows()
	whole.Kill()
	if p := r.awaitInSync(leader); p.Writable {
		t.Errorf("one copy is shown as writable: %+v", p)
	}
	l.confirmsNothing("only the leader is in sync")
	leader.Kill()

	r.restart(stale)
	r.neverLed(stale)
	r.restart(whole)
	r.awaitInSync(stale, whole)
	l.flows()
	r.verify()
}

func TestLeaderAllowedToConfirmAloneIsWaitedFor(t *testing.T) {
	r := startRig(t, setup{})
	r.post("/topic/meta/update?replicator=3&min_in_sync=1&topic=" + topic)
	l := r.startLoad()
	leader, followers := r.roles()
	for _, m := range followers {
		m.Kill()
	}
	r.awaitInSync(leader)
	l.flows()
	leader.Kill()
	for _, m := range followers {
		if r.replicaOn(m).tip.Offset >= r.replicaOn(leader).tip.Offset {
			t.Fatalf("%s lacks no message", m)
		}
		r.restart(m)
	}
	r.neverLed(followers...)
	r.verify()
}

func TestCutOffLeaderMovesNoKeyOn(t *testing.T) {
	r := startRig(t, setup{})
	publish := r.oneKeyPublisher()
	must(t, publish("first"))
	must(t, publish("second"))
	leader, _ := r.roles()
	kept := r.handConsumerAt(leader)
	first := kept.expect("first")
	r.Isolate(leader)
	first.Finish()

	// The successor never heard of that answer, so the key is still at its first message.
	fresh := r.handConsumerAt(r.awaitSuccessor(leader))
	first = fresh.expect("first")
	r.awaitLogged(leader, "dropping consumers")
	if len(kept.messages) > 0 {
		t.Fatalf("the old leader delivered %q while the first was being handled", (<-kept.messages).Body)
	}
	first.Finish()
	fresh.expect("second").Finish()
	r.verify()
}
