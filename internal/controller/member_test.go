package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

func wantError(t *testing.T, err, target error, text string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %q with %q", err, target, text)
	}
}

func TestAnyMemberTakesChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	r.wantVoters(three...)
	n := r.join(1, "c:1")
	for address, m := range r.members {
		name := "via." + address[:1]
		check(t, create(t.Context(), m, name))
		if m.Catalog().Topic(name) == nil {
			t.Fatalf("%s answered before it had the topic", address)
		}
		wantError(t, create(t.Context(), m, name), catalog.ErrTopicExists, name)
		wantError(t, m.Propose(t.Context(), catalog.DeleteTopic{Topic: "none"}), catalog.ErrTopicNotFound, "none")
		check(t, m.Propose(t.Context(), catalog.CreateChannel{Topic: name, Channel: "c"}))
		stale := catalog.SetPolicy{Topic: name, Channel: "c", Old: catalog.Policy{MaxAttempts: 1}, New: catalog.Policy{MaxAttempts: 2}}
		wantError(t, m.Propose(t.Context(), stale), catalog.ErrConflict, "policy")

		// Sync is this request with a short deadline, which a busy machine could miss.
		check(t, create(t.Context(), n, name+".node"))
		if l, _ := m.client.current(); l != nil && l.ask(t.Context(), kindSync, nil) == nil && m.Catalog().Topic(name+".node") == nil {
			t.Fatalf("%s is behind a node after a sync", address)
		}
	}
}

func TestLeaderIsReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	first, _ := r.roles()
	n := r.join(1, first) // it must learn of the others
	check(t, create(t.Context(), n, "before"))
	r.kill(first)
	check(t, create(t.Context(), n, "after.kill"))
	r.start(first, three...)
	r.wantVoters(three...)

	second, _ := r.roles()
	r.members[second].term.Load().handOver()
	eventually(t, "a handover", func() bool { leader, _ := r.roles(); return leader != second })
	r.kill(second)
	check(t, create(t.Context(), n, "after.handover"))
	r.wantTopics("before", "after.kill", "after.handover")
	if r.logged("a node is down") > 0 || r.logged("level=ERROR") > 0 {
		t.Error("a change of leader was taken for worse")
	}
}

func TestNoMajority(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	n := r.join(1, three...)
	check(t, create(t.Context(), n, "orders"))
	r.wantTopics("orders")
	r.kill(three...)

	m := r.start("b:1", three...)
	m.Sync(t.Context())
	if m.Catalog().Topic("orders") == nil || isClosed(m.Ready()) {
		t.Fatalf("restarted alone with %v, and ready is %v", m.Catalog().Topics(), isClosed(m.Ready()))
	}
	for _, other := range m.Members(t.Context()) {
		if other.Leader || other.Reachable && other.Address != "b:1" {
			t.Errorf("alone, it lists %+v", other)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	for _, err := range []error{create(ctx, m, "x"), create(ctx, n, "x"), m.AddMember(ctx, "d:1"), m.RemoveMember(ctx, "a:1")} {
		wantError(t, err, ErrUnavailable, "majority")
	}

	r.start("c:1", three...)
	check(t, create(t.Context(), n, "later"))
	r.wantTopics("orders", "later")
	if m.Catalog().Topic("x") != nil {
		t.Error("a change was sent after its caller had gone")
	}
}

func TestAMemberAloneHasNoQuorum(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	leader, followers := r.roles()
	eventually(t, "a quorum", r.members[leader].HasQuorum)
	r.kill(followers...)
	eventually(t, "the quorum to be lost", func() bool { return !r.members[leader].HasQuorum() })
}

func TestFoundingWaitsForEveryPeer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b := r.start("a:1", three...), r.start("b:1", three...)
	r.awaitLog("c:1: connection refused")
	r.start("c:1", "c:1", "a:1")
	r.awaitLog("c:1: its --peer list differs")
	if a.raft.LastIndex()+b.raft.LastIndex() > 0 {
		t.Fatal("founded without c")
	}
	r.kill("c:1")
	r.start("c:1", three...)
	r.wantVoters(three...)
}

func TestFoundingCutShortIsRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	m := r.start("a:1", three...)
	check(t, m.store.SetUint64(termKey, 1))
	r.kill("a:1")
	r.start("a:1")
	r.ready("a:1")
}

func TestEveryMemberIsReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	n := r.join(1, "a:1")
	check(t, create(t.Context(), n, "orders"))
	wantError(t, r.members["a:1"].RemoveMember(t.Context(), "a:1"), catalog.ErrInvalid, "last member")
	check(t, r.members["a:1"].raft.Snapshot().Error())

	r.start("b:1", "a:1", "b:1")      // joins by itself
	c := r.start("c:1", "c:1", "z:1") // knows no live member
	r.ready("b:1")
	check(t, r.members["b:1"].AddMember(t.Context(), "c:1"))
	if c.raft.LastIndex() == 0 {
		t.Fatal("added before it had the log")
	}
	check(t, r.members["a:1"].AddMember(t.Context(), "c:1"))
	r.wantVoters(three...)
	wantError(t, c.AddMember(t.Context(), "z:1"), ErrMemberNotFound, "z:1")
	wantError(t, c.RemoveMember(t.Context(), "z:1"), ErrMemberNotFound, "z:1")

	a := r.members["a:1"]
	check(t, a.RemoveMember(t.Context(), "a:1"))
	wantFinal(t, failureOf(t, a.Failed()), "was removed")
	r.kill("a:1")
	wantFinal(t, failureOf(t, r.start("a:1", three...).Failed()), "was removed")
	wantError(t, c.AddMember(t.Context(), "a:1"), catalog.ErrInvalid, "was removed")
	r.kill("a:1")

	r.wantVoters("b:1", "c:1")
	check(t, create(t.Context(), n, "later"))
	r.wantTopics("orders", "later")
}

func TestRemovalKeepsTheMajority(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	leader, followers := r.roles()
	r.kill(followers[0])
	m := r.members[followers[1]]
	wantError(t, m.RemoveMember(t.Context(), followers[1]), catalog.ErrInvalid, "lose the quorum")
	wantError(t, m.RemoveMember(t.Context(), leader), catalog.ErrInvalid, "lose the quorum")
	check(t, m.RemoveMember(t.Context(), followers[0]))
	r.wantVoters(leader, followers[1])
}

func TestMemberMoves(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	id := r.members["c:1"].ID()
	r.kill("c:1")
	check(t, os.CopyFS(r.folder("d:1"), os.DirFS(r.folder("c:1"))))
	if r.start("c:2", "a:1", "b:1", "c:2").ID() != id {
		t.Error("its id has changed")
	}
	r.wantVoters("a:1", "b:1", "c:2")
	wantFinal(t, failureOf(t, r.start("d:1", "a:1", "b:1", "d:1").Failed()), "duplicate identity")
}

func TestLostFolderLosesNoTopic(t *testing.T) {
	for name, damage := range map[string]func(dir string) error{
		"empty":            remove("."),
		"log removed":      remove(LogFile),
		"log emptied":      overwrite(LogFile, ""),
		"entry changed":    misspell,
		"snapshot garbled": overwrite("snapshots/*/state.bin", "x"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, three...)
			n := r.join(1, three...)
			check(t, create(t.Context(), n, "early"))
			r.wantTopics("early")
			for _, m := range r.members {
				check(t, m.raft.Snapshot().Error())
			}
			check(t, create(t.Context(), n, "late"))
			r.wantTopics("late")

			old := r.members["a:1"].ID() // the one that would found a cluster
			r.kill("a:1")
			check(t, damage(r.folder("a:1")))
			if r.start("a:1", three...).ID() == old {
				t.Fatal("it kept its id")
			}
			r.wantVoters(three...)
			r.wantTopics("early", "late")
			if aside, _ := filepath.Glob(r.folder("a:1") + ".damaged-*"); (len(aside) == 1) == (name == "empty") {
				t.Errorf("set aside: %v", aside)
			}

			r.kill("a:1") // its log may start after a snapshot that it was sent
			r.start("a:1", three...)
			r.ready("a:1")
			if r.logged("set the damaged catalog aside") > 1 {
				t.Error("a sound folder was set aside")
			}
		})
	}
}

// Only a and b have the topic. If b voted with an empty disk, c would be elected without it.
func TestEmptyMemberHasNoVote(t *testing.T) {
	t.Parallel()
	r := newRig(t, three...)
	n := r.join(1, three...)
	r.kill("c:1")
	check(t, create(t.Context(), n, "orders"))
	r.kill("a:1", "b:1")
	check(t, os.RemoveAll(r.folder("b:1")))
	r.start("b:1", three...)
	r.start("c:1", three...)
	r.awaitLog(`msg="waiting for an nsqlookupd to lead" at=c:1`)
	r.start("a:1", three...)
	r.wantVoters(three...)
	r.wantTopics("orders")
}

func TestLoneMemberRefusesDamage(t *testing.T) {
	t.Parallel()
	for _, damage := range []func(string) error{remove("."), overwrite(LogFile, ""), overwrite(LogFile, "x")} {
		r := newRig(t, "a:1")
		cluster := r.members["a:1"].Catalog().Cluster()
		r.kill("a:1")
		check(t, damage(r.folder("a:1")))
		c := r.config("a:1")
		c.Cluster = cluster
		_, err := r.open(c)
		wantError(t, err, errDamaged, c.Dir)
	}
}

func TestAnotherCluster(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	r.start("x:1")
	r.ready("x:1")
	ours, theirs := r.members["a:1"].Catalog().Cluster(), r.members["x:1"].Catalog().Cluster()
	reason := fmt.Sprintf("this is cluster %d, not cluster %d", ours, theirs)

	_, err := Join(t.Context(), JoinConfig{Addresses: []string{"a:1"}, Node: 1, Cluster: theirs, Dial: r.dial, Logger: r.logger("node")})
	wantFinal(t, err, reason)
	wantError(t, r.members["x:1"].AddMember(t.Context(), "a:1"), catalog.ErrInvalid, reason)

	n := r.join(2, "x:1")
	r.kill("x:1")
	r.route("x:1", r.members["a:1"].config.Listener.Addr().String())
	wantFinal(t, failureOf(t, n.Failed()), reason)
	wantFinal(t, create(t.Context(), n, "orders"), reason)

	c := r.config("x:1", "a:1", "x:1")
	c.Cluster = theirs
	_, err = r.open(c)
	wantFinal(t, err, reason)

	c = r.config("x:1", "a:1", "x:1", "z:1") // z is away, so only the log can tell that a is a stranger
	c.Cluster = theirs
	x, err := r.open(c)
	check(t, err)
	wantFinal(t, failureOf(t, x.Failed()), reason)
	r.kill("x:1")
	r.wantVoters("a:1")
}

func TestGarbageOnThePort(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	m := r.members["a:1"]
	for text, want := range map[string]string{
		"  V1":                          "E_BAD_PROTOCOL",
		peer.Magic + "\xff\xff\xff\xff": "not a Strand hello",
		peer.Magic + "\x00\x00\x00\x0d" + `{"version":9}`: "not version 9",
		peer.Magic + "\x00\x00\x00\x0d" + `{"version":1}`: "this is an nsqlookupd",
	} {
		socket, err := r.dial(t.Context(), "a:1")
		check(t, err)
		_, err = io.WriteString(socket, text)
		check(t, err)
		if got, _ := io.ReadAll(socket); !strings.Contains(string(got), want) {
			t.Errorf("%q got %q, want %q", text, got, want)
		}
		socket.Close()
	}
	for _, purpose := range []peer.Purpose{peer.Raft, peer.Session, peer.Call} {
		socket, _, err := peer.Greet(t.Context(), r.dial, "a:1", peer.Hello{Purpose: purpose, From: 9, To: m.ID()})
		check(t, err)
		_, _ = io.WriteString(socket, strings.Repeat("garbage", 9))
		_, _ = io.Copy(io.Discard, socket) // until it hangs up
		socket.Close()
	}

	n := r.join(1, "a:1")
	l, _ := n.current()
	wantError(t, l.ask(t.Context(), kindPropose, []byte(`{"version":1,"kind":"fold_topic","body":{}}`)), catalog.ErrInvalid, "fold_topic")
	l.conn.Send(kindPropose, []byte("x"))
	<-l.ended
	check(t, create(t.Context(), n, "orders"))
}
