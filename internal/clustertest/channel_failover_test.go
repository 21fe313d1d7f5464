package clustertest

import (
	"errors"
	"slices"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
)

// Each case sets up a topic of its own under one leader, and returns what to check
// once that is killed. So they share a cluster and a failover.
func TestChannelsSurviveFailover(t *testing.T) {
	r := startRig(t, setup{nodeFlags: roomForDelays(delaysInMemory + 1)}) // and the held key
	leader := r.Nodes()[0]
	checks := []struct {
		name  string
		check func(*rig)
	}{
		{"policy", keepsPolicy(r, leader)},
		{"filter", keepsFilter(r, leader)},
		{"seek", keepsSeek(r, leader)},
		{"held key", keepsHeldKey(r, leader)},
		{"dead letters", resendsDeadLetters(r, leader)},
		{"trace", joinsTrace(r, leader)},
		{"delays", keepsDueTimes(r, leader)}, // last, so that its short delays are still pending
	}
	leader.Kill()
	r.await("others to lead", func(s stats) bool {
		for _, topic := range s.Topics {
			if p := topic.Partitions[0]; p.Leader == leader.ID() || !p.Writable {
				return false
			}
		}
		return true
	})
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) { c.check(r.in(t)) })
	}

	r.recover()
	t.Run("trace, with the old leader back", func(t *testing.T) { wantWholeTrace(r.in(t), leader) })
}

func (r *rig) publish(name string, bodies ...string) {
	r.t.Helper()
	producer := r.producer()
	for _, body := range bodies {
		must(r.t, producer.Publish(name, []byte(body)))
	}
}

func keepsPolicy(r *rig, leader *member) func(*rig) {
	const name = "policy"
	policy := nsq.Policy{MaxMessages: 2, Overflow: nsq.Refuse, MaxAttempts: 1, TTL: time.Hour}
	r.createLedBy(leader, name)
	must(r.t, r.admin().SetPolicy(r.t.Context(), name, work, policy))
	r.publish(name, "first", "second")

	return func(r *rig) {
		if got, err := r.admin().Policy(r.t.Context(), name, work); err != nil || got != policy {
			r.t.Errorf("the policy is %+v, %v", got, err)
		}
		if err := r.producer().Publish(name, []byte("one too many")); !errors.Is(err, nsq.ErrChannelFull) {
			r.t.Errorf("a publish past the limit got %v", err)
		}
		r.inbox(name, work).expect("first").Requeue(0)
		dead := r.awaitListed(r.admin().DeadLetters(r.t.Context(), name, work), "first")
		if deaths := dead["first"].Deaths; len(deaths) != 1 || deaths[0].Reason != nsq.DeathMaxAttempts {
			r.t.Errorf("the deaths are %+v", deaths)
		}
	}
}

func keepsFilter(r *rig, leader *member) func(*rig) {
	const name = "filter"
	r.createLedBy(leader, name)
	must(r.t, r.admin().SetFilter(r.t.Context(), name, work, nsq.FilterEqual("region", "eu")))
	publish := func(r *rig, body string) {
		for _, region := range []string{"us", "eu"} {
			_, _, _, err := r.producer().PublishWithJsonExt(name, []byte(region+body), &nsq.MsgExt{Custom: map[string]string{"region": region}})
			must(r.t, err)
		}
	}
	publish(r, " before")

	return func(r *rig) {
		publish(r, " after")
		in := r.inbox(name, work)
		in.expect("eu before")
		in.expect("eu after")
	}
}

func keepsSeek(r *rig, leader *member) func(*rig) {
	const name = "seek"
	r.createLedBy(leader, name)
	r.publish(name, "0", "1", "2")
	var end, second nsq.ConsumeOffset
	end.SetToEnd()
	second.SetCount(1)
	for _, to := range []nsq.ConsumeOffset{end, second} {
		must(r.t, r.admin().Seek(r.t.Context(), name, work, 0, to))
	}

	return func(r *rig) {
		in := r.inbox(name, work)
		in.expect("1")
		in.expect("2")
	}
}

func keepsHeldKey(r *rig, leader *member) func(*rig) {
	const name = "held"
	r.createLedBy(leader, name, "orderedmulti=true")
	producer, in := r.producer(), r.inbox(name, work)
	publish := func(key, body string) error {
		_, _, _, err := producer.PublishOrdered(name, []byte(key), []byte(body))
		return err
	}
	must(r.t, publish("stuck", "holder"))
	in.expect("holder").Requeue(time.Hour)
	r.awaitListed(r.admin().Delayed(r.t.Context(), name, work), "holder")
	r.outwaitProgress(func() error { return publish("stuck", "behind") })

	return func(r *rig) {
		in.t = r.t
		must(r.t, publish("free", "other key"))
		in.expect("other key").Finish()
		held := r.awaitListed(r.admin().Held(r.t.Context(), name, work), "holder")["holder"]
		if string(held.Key) != "stuck" || held.State != "delayed" || held.Attempts != 1 || held.Waiting != 2 || held.Reason != "requeued" {
			r.t.Errorf("key %q is held as %+v", held.Key, held.Standing)
		}
		_, err := r.admin().RetryHeld(r.t.Context(), name, work, nsq.ByKey(held.Key))
		must(r.t, err)
		for _, body := range []string{"holder", "behind", "behind"} {
			in.expect(body).Finish()
		}
	}
}

// The dead-letter topic is led by another node throughout.
func resendsDeadLetters(r *rig, leader *member) func(*rig) {
	const name, target, bystander, traceID = "dying", "graveyard", "bystander", 7
	r.createLedBy(leader, name)
	r.createLedBy(r.Nodes()[1], target)
	must(r.t, r.admin().SetPolicy(r.t.Context(), name, work, nsq.Policy{DeadLetter: target}))
	must(r.t, r.admin().CreateChannel(r.t.Context(), name, bystander, nsq.Policy{}))
	producer, in := r.producer(), r.inbox(name, work)
	kill := func(r *rig, body string) {
		_, _, _, err := producer.PublishOrderedWithJsonExt(name, []byte("key"), []byte(body), &nsq.MsgExt{TraceID: traceID, Custom: map[string]string{"region": "eu"}})
		must(r.t, err)
		in.expect(body).Reject("no such card")
		m := r.awaitListed(r.admin().DeadLetters(r.t.Context(), name, work), body)[body]
		if m.Topic != target || string(m.Key) != "key" || m.TraceID != traceID || m.Headers["region"] != "eu" || len(m.Deaths) != 1 || m.Deaths[0].Detail != "no such card" {
			r.t.Errorf("the dead letter is %+v", m)
		}
	}
	kill(r, "before")
	r.persist(func() error {
		for m, err := range r.admin().MessagesFrom(r.t.Context(), name, 0, 0) {
			if err != nil || m.Channels[work].State != "finished" {
				return errors.Join(err, errors.New("the original is not finished"))
			}
		}
		return nil
	})
	r.outwaitProgress(func() error { return producer.DeferredPublish(name, time.Hour, []byte("later")) })

	return func(r *rig) {
		in.t = r.t
		r.pin(r.Nodes()[2], name)
		kill(r, "after")
		if n, err := r.admin().ResendDeadLetters(r.t.Context(), name, work, nsq.All()); n != 2 || err != nil {
			r.t.Fatalf("resent %d, %v", n, err)
		}
		in.expect("before").Finish()
		in.expect("after").Finish()
		r.publish(name, "last")
		other := r.inbox(name, bystander)
		for _, body := range []string{"before", "after", "last"} {
			other.expect(body)
		}
		if left := r.awaitListed(r.admin().DeadLetters(r.t.Context(), name, work)); len(left) > 0 {
			r.t.Errorf("%d letters are still dead", len(left))
		}
	}
}

const followedID = 42

// awaitSteps returns the timeline of the followed message once its last step is the one given.
func (r *rig) awaitSteps(last string) (timeline nsq.Timeline) {
	r.t.Helper()
	eventually(r.t, "the step "+last, func() bool {
		var err error
		timeline, err = r.admin().Trace(r.t.Context(), followedID)
		must(r.t, err)
		return len(timeline.Events) > 0 && timeline.Events[len(timeline.Events)-1].Step == last
	})
	return timeline
}

func joinsTrace(r *rig, leader *member) func(*rig) {
	const name = "traced"
	r.createLedBy(leader, name)
	_, _, _, err := r.producer().PublishAndTrace(name, followedID, []byte("followed"))
	must(r.t, err)
	in := r.inbox(name, work)
	in.expect("followed")
	r.awaitSteps("delivered") // a search writes out what a kill would lose

	return func(r *rig) {
		in.t = r.t
		in.expect("followed").Finish()
		if missing := r.awaitSteps("finished").Missing; !slices.Equal(missing, []string{leader.TCPAddress}) {
			r.t.Errorf("%q are said to be missing, want %s", missing, leader.TCPAddress)
		}
	}
}

func wantWholeTrace(r *rig, old *member) {
	var timeline nsq.Timeline
	eventually(r.t, "every node to answer", func() bool {
		timeline = r.awaitSteps("finished")
		return len(timeline.Missing) == 0
	})
	var steps []string
	for _, e := range timeline.Events {
		when := " after"
		if e.Node == old.TCPAddress {
			when = " before"
		}
		steps = append(steps, e.Step+when)
	}
	if want := []string{"published before", "delivered before", "delivered after", "finished after"}; !slices.Equal(steps, want) {
		r.t.Errorf("the steps are %q, want %q", steps, want)
	}
}
