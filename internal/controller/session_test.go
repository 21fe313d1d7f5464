package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
)

func TestCopiesAgreeThroughReconnects(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	nodes := []*testNode{r.join(1, "a:1"), r.join(2, "b:1")}
	var wg sync.WaitGroup
	for g := range 16 {
		wg.Go(func() {
			n := nodes[g%2]
			for i, seen := 0, catalog.Revision(0); i < 8; i++ {
				name := fmt.Sprintf("t%d.%d", g, i)
				if err := create(t.Context(), n, name); err != nil && !errors.Is(err, catalog.ErrTopicExists) || n.Catalog().Topic(name) == nil {
					t.Errorf("%s is missing after %v", name, err)
				}
				now := n.Catalog().Revision()
				if now <= seen {
					t.Errorf("revision %d came after %d", now, seen)
				}
				if seen = now; g == 0 {
					n.disconnect()
				}
			}
		})
	}
	wg.Wait()
	eventually(t, "the copies to agree", func() bool {
		want, _ := r.members["a:1"].fsm.state.Snapshot()
		one, _ := nodes[0].Catalog().Snapshot()
		two, _ := nodes[1].Catalog().Snapshot()
		return bytes.Equal(one, want) && bytes.Equal(two, want)
	})
}

func TestJoinWaitsAndSaysWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		_, err := Join(ctx, JoinConfig{Addresses: []string{"a:1"}, Node: 1, Dial: r.dial, Logger: r.logger("node")})
		failed <- err
	}()
	r.awaitLog("a:1: connection refused")
	cancel()
	wantError(t, <-failed, context.Canceled, "join")
}

func TestKilledNodeIsMarkedDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	one, two := r.join(1, three...), r.join(2, three...)
	r.awaitLog("address=node2:1")
	two.kill()
	awaitDown(t, one, 2, true)
	r.awaitLog(`reason="connection refused"`)

	r.join(2, three...).kill()
	two = r.join(2, three...) // at once, which is no duplicate
	if n, _ := two.Catalog().Node(2); n.Down || n.Life != 3 {
		t.Fatalf("restarted as %+v", n)
	}

	leader, _ := r.roles()
	r.kill(leader)
	two.kill()
	awaitDown(t, one, 2, true)
	if r.logged("has not found the new leader") > 0 {
		t.Error("a refused probe waited for the grace period")
	}
}

func TestPausedNodeHoldsUpNobody(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	one, two := r.join(1, "a:1"), r.join(2, "a:1")
	two.frozen.Lock()
	check(t, create(t.Context(), one, "orders"))
	r.awaitLog(`node=2 address=node2:1 reason="it fell silent"`)
	awaitDown(t, one, 2, true)
	two.frozen.Unlock()
	awaitDown(t, one, 2, false)
	if n := r.logged("a node is down"); n != 1 {
		t.Errorf("logged %d nodes as down", n)
	}
}

func TestNodeWithNoSessionIsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	n, m := r.join(1, "a:1"), r.members["a:1"]
	n.cutOff.Store(true)
	n.disconnect()
	awaitDown(t, m, 1, true)
	check(t, create(t.Context(), r.join(2, "a:1"), "missed"))
	n.cutOff.Store(false)
	awaitDown(t, m, 1, false)
	eventually(t, "the node to catch up", func() bool { return n.Catalog().Topic("missed") != nil })
}

func TestDuplicateIdentity(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	n := r.join(1, "a:1")
	_, err := r.tryJoin(1, "twin", "a:1")
	wantFinal(t, err, "duplicate identity")

	r.route("node1:1", "") // no probe finds it, but its session lives
	_, err = r.tryJoin(1, "twin", "a:1")
	wantFinal(t, err, "duplicate identity")
	check(t, create(t.Context(), n, "orders"))

	// One that took its place while it was cut off keeps it.
	n.cutOff.Store(true)
	n.disconnect()
	_, err = r.tryJoin(1, "twin", "a:1")
	check(t, err)
	n.cutOff.Store(false)
	wantFinal(t, failureOf(t, n.Failed()), "started later at twin:1")
}

func TestLeaderEndsAnOverdueElection(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	one, two := r.join(1, "a:1"), r.join(2, "a:1")
	check(t, one.Propose(t.Context(), catalog.CreateTopic{Name: "orders", Partitions: 1, Replicas: 2}))
	topic := one.Catalog().Topic("orders")
	ref, epoch := catalog.Ref{Topic: "orders", ID: topic.ID}, topic.Partitions[0].Epoch
	check(t, one.Propose(t.Context(), catalog.Resign{Ref: ref, Epoch: epoch}))
	check(t, two.Propose(t.Context(), catalog.CastVote{Ref: ref, Epoch: epoch + 1, Life: 1, Vote: catalog.Vote{Node: 2, Proven: true}}))
	eventually(t, "the planner to close the ballot", func() bool { return one.Catalog().Topic("orders").Partitions[0].LedBy(2) })
}

func TestOutageFailsOnlyCallersWithADeadline(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	n := r.join(1, "a:1")
	r.kill("a:1")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	patient := make(chan error, 2)
	go func() { patient <- create(t.Context(), n, "patient") }()
	go func() { patient <- startNode(ctx, n, n.self) }()
	for range 2 { // one that sees the outage begin, and one that comes during it
		wantError(t, create(ctx, n, "hurried"), ErrUnavailable, "majority")
		check(t, ctx.Err())
	}

	r.start("a:1")
	check(t, errors.Join(<-patient, <-patient))
	check(t, create(ctx, n, "hurried"))
}
