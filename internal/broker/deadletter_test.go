package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs/crashfs"
)

func TestADeadLetterSaysWhereWhyAndWhen(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c", "other")
		r.post(r.headed("large", `{"n":1.50,"##key":"k","##trace_id":"9","##delay":1,"##ttl":2000}`))
		r.config.MaxMsgSize = 1
		r.restart()
		c := r.subscribe("c", 1)
		time.Sleep(leeway)
		c.requeue(0, c.expect("large")...)
		got, died := c.expect("large")[0], time.Now().UTC()
		same(t, "in flight", c.Reject(got.id, message.Rejection{Reason: message.Expired, Detail: strings.Repeat("é", 200)}), true)
		same(t, "in flight", c.Reject(got.id, message.Rejection{}), false)
		same(t, "credit in use", c.InFlight(), 0)
		time.Sleep(2 * ackDelay)
		r.wantTally("c", tally{})
		r.wantTally("other", tally{depth: 1})
		same(t, "dead letters", r.channelStats("c").DeadLetters, 1)
		if lot := r.Catalog().Topic(parking); lot.Ordered || !lot.Extended || len(lot.Partitions) != 1 || len(lot.Channels) != 0 {
			t.Fatalf("%+v", lot)
		}

		time.Sleep(short) // its TTL stays behind
		l := r.wantLetters(parking, message.Rejected, "large")[0]
		if l.key != "k" || l.traceID != 9 || !strings.HasPrefix(l.headers, strings.TrimSuffix(got.headers, "}")) {
			t.Fatalf("%+v", l)
		}
		same(t, "death", l.deaths()[0], message.Death{
			Topic: topic, Channel: "c", Reason: message.Rejected, Detail: strings.Repeat("é", 128), Time: died, Count: 1, ID: got.id, Attempts: 2,
		})
	})
}

func TestEveryKindOfFailureCountsTowardTheAttemptLimit(t *testing.T) {
	for name, fail := range map[string]func(*client, delivery){
		"requeue":      func(c *client, d delivery) { c.requeue(0, d) },
		"long requeue": func(c *client, d delivery) { c.requeue(long, d); time.Sleep(long + leeway) },
		"timeout":      func(c *client, _ delivery) { c.SetReady(0); time.Sleep(time.Minute + leeway) },
		"departure":    func(*client, delivery) {},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.govern(topic, "c", catalog.Policy{MaxAttempts: 3, DeadLetter: graveyard})
				r.publish("1")
				for attempt := range uint16(3) {
					c := r.subscribe("c", 1)
					got := c.expect("1")[0]
					same(t, "attempts", got.attempts, attempt+1)
					c.SetReady(0)
					fail(c, got)
					c.close()
					time.Sleep(2 * ackDelay)
					r.powerCut()
				}
				r.subscribe("c", 1).expect()
				same(t, "attempts", r.wantLetters(graveyard, message.AttemptLimit, "1")[0].deaths()[0].Attempts, 3)
				r.wantTally("c", tally{})
			}, nearIndex)
		})
	}
}

func TestATentativeRejectionYieldsToOrderAndPolicy(t *testing.T) {
	for _, tc := range []struct {
		ordered bool
		policy  catalog.Policy
		dies    bool
	}{{dies: true}, {ordered: true}, {policy: catalog.Policy{MaxAttempts: 5}}} {
		simulate(t, func(_ *testing.T, r *rig) {
			r.createTopic(1, tc.ordered)
			r.govern(topic, "c", tc.policy)
			c := r.subscribe("c", 1)
			r.publish("A1")
			c.Reject(c.expect("A1")[0].id, message.Rejection{Reason: message.AttemptLimit, Tentative: true, Delay: time.Hour})
			if tc.dies {
				r.wantLetters(parking, message.AttemptLimit, "A1")
			} else {
				c.expectAt(time.Now().Add(short), "A1")
			}
		}, func(c *broker.Config) { c.MaxReqTimeout = short })
	}
}

func TestALetterIsParkedIfItsTargetWillNotDo(t *testing.T) {
	for name, prepare := range map[string]func(*rig){
		"missing": func(r *rig) { r.Config().AutoCreate = false },
		"not extended": func(r *rig) {
			r.must(r.CreateTopic(r.t.Context(), catalog.CreateTopic{Name: graveyard, Partitions: 1}))
		},
		"full": func(r *rig) { r.govern(graveyard, "reader", catalog.Policy{MaxBytes: 1}) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.govern(topic, "c", catalog.Policy{DeadLetter: graveyard})
				prepare(r)
				c := r.subscribe("c", 5)
				r.publish("01", "02", "03")
				c.reject(c.expect("01", "02", "03")...)
				r.wantLetters(parking, message.Rejected, "01", "02", "03")
				same(t, "in the target", len(r.lettersIn(graveyard)), 0)
				r.wantTally("c", tally{})
			})
		})
	}
}

func TestALoopOfDeadLettersNeedsARejection(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.govern(topic, "c", catalog.Policy{TTL: time.Second, DeadLetter: "wait"})
		r.govern("wait", "c", catalog.Policy{TTL: time.Second, DeadLetter: topic})
		c := r.subscribe("c", 1)
		r.publish("1")
		got := c.expect("1")
		for range 3 {
			c.reject(got...)
			got = c.expectAt(time.Now().Add(time.Second), "1")
		}
		if deaths := got[0].deaths(); len(deaths) != 2 || deaths[0].Topic != "wait" || deaths[0].Count != 3 || deaths[1].Count != 3 {
			t.Fatalf("%+v", deaths)
		}
		c.close()
		time.Sleep(short)
		r.wantLetters(parking, message.Expired, "1")
		r.wantTally("c", tally{})
	})
}

func TestAnEphemeralChannelParksNothing(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c := r.subscribe("c#ephemeral", 1)
		r.publish("1", "2")
		c.reject(c.expect("1")...)
		c.expect("2")
		same(t, "topics", len(r.Catalog().Topics()), 1)
	})
}

func TestAKeyIsHeldUntilItsLetterIsStored(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, true)
		r.govern(parking, "reader", catalog.Policy{MaxBytes: 1})
		c := r.subscribe("c", 5)
		r.publish("A1", "A2", "B1", "B2")
		got := c.expect("A1", "B1")
		c.reject(got[0])
		c.finish(got[1])
		time.Sleep(2 * time.Minute)
		c.finish(c.take()[0])
		c.expect()
		r.refused(r.Health(r.Stats("")), broker.ErrFull, "channel c: dead letters are kept")

		r.govern(parking, "reader", catalog.Policy{})
		time.Sleep(long)
		c.expect("A2")
		r.wantLetters(parking, message.Rejected, "A1")
		r.wantHealthy()
	})
}

func TestALetterThatFailsDoesNotRepeatItsCompanions(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.govern(topic, "c", catalog.Policy{TTL: time.Second, DeadLetter: graveyard})
		r.govern(graveyard, "reader", catalog.Policy{MaxBytes: 50})
		r.govern(parking, "reader", catalog.Policy{MaxBytes: 50})
		large := strings.Repeat("2", 51)
		r.must(r.tryPublish(topic, "1", large))
		time.Sleep(long)
		r.govern(parking, "reader", catalog.Policy{})
		time.Sleep(short)
		r.wantLetters(graveyard, message.Expired, "1")
		r.wantLetters(parking, message.Expired, large)
		r.wantTally("c", tally{})
	})
}

func TestLettersAndDelaysWaitOutAFullDisk(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c, began := r.subscribe("c", 5), time.Now()
		r.publish("rejected", "requeued")
		space, err := r.fs.Space()
		r.must(err)
		r.fs.SetCapacity(space.Total - space.Free + minFree/4)
		time.Sleep(upkeep)
		got := c.expect("rejected", "requeued")
		c.reject(got[0])
		c.requeue(long-time.Since(began), got[1])
		c.finish(c.expectAt(began.Add(long), "requeued")...)
		r.refused(r.channelStats("c").DeadErr, broker.ErrDiskFull, parking)
		r.fs.SetCapacity(space.Total - space.Free + minFree*9/10) // room for letters, though not for publishes
		time.Sleep(short)
		r.wantLetters(parking, message.Rejected, "rejected")
		r.refused(r.Health(r.Stats("")), broker.ErrDiskFull, "--min-free-disk")
		r.fs.SetCapacity(space.Total)
		time.Sleep(upkeep)
		r.wantHealthy()
	}, nearIndex)
}

func TestPowerCutsLoseNoDelayOrDeadLetter(t *testing.T) {
	type cut struct {
		moment
		at time.Duration
	}
	var cuts []cut
	bodies := []string{"rejected", "exhausted", "expired", "delayed", "requeued"}
	simulate(t, func(t *testing.T, r *rig) {
		r.govern(topic, "c", catalog.Policy{MaxAttempts: 2, DeadLetter: graveyard})
		began := time.Now()
		r.post(mortal("rejected", 0), mortal("exhausted", 0), mortal("requeued", 0), delayed("delayed", long), mortal("expired", short))
		var mu sync.Mutex
		r.fs.SetHook(func(op crashfs.Op) error {
			mu.Lock()
			defer mu.Unlock()
			for range 2 {
				cuts = append(cuts, cut{moment{op: op, fs: r.fs.Crash(uint64(len(cuts))), keeper: r.keeper.clone()}, time.Since(began)})
			}
			return nil
		})
		c := r.subscribe("c", 5)
		got := c.expect("rejected", "exhausted", "requeued", "expired")
		c.reject(got[0])
		c.requeue(0, got[1])
		c.requeue(long, got[2], got[3], c.expect("exhausted")[0])
		time.Sleep(long + leeway)
		c.reject(c.take()...)
		time.Sleep(short)
		r.fs.SetHook(nil)
		same(t, "letters", len(r.lettersIn(graveyard)), len(bodies))
		same(t, "the log's start", r.partitionStats().Start, 5)
	}, nearIndex, quickRetention)

	for i, m := range cuts {
		simulate(t, func(t *testing.T, r *rig) {
			began := time.Now() // as it was in the first run
			r.stop()
			time.Sleep(m.at)
			r.fs, r.keeper = m.fs, m.keeper
			r.start()
			c := r.subscribe("c", 5)
			time.Sleep(time.Until(began.Add(long + time.Second)))
			got := c.take()
			for _, d := range got {
				if d.body == "delayed" && d.at.Before(began.Add(long)) {
					t.Fatalf("cut %d, before %v: the delayed message came early", i, m.op)
				}
			}
			found := bodiesOf(append(got, r.lettersIn(graveyard)...))
			for _, body := range bodies {
				if !slices.Contains(found, body) {
					t.Fatalf("cut %d, before %v: %s is lost; %v are left", i, m.op, body, found)
				}
			}
			r.wantHealthy()
		}, nearIndex)
	}
}

func TestLettersReachAnotherNodeThroughAnElection(t *testing.T) {
	simulateCluster(t, 4, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 3, false, "c") // the target, as the rig's elections are for this topic
		far := c.others(0)[2]
		source := broker.NewTopic("source")
		source.Replicas = 1
		far.must(far.CreateTopic(t.Context(), source))
		same(t, "the source's leader", c.state.Topic("source").Partitions[0].Leader, far.id)
		far.govern("source", "c", catalog.Policy{DeadLetter: topic})
		bodies := numbered("", 0, 30)
		far.must(far.tryPublish("source", bodies...))
		for _, m := range c.nodes {
			m.Config().MaxMsgSize = 1
		}
		s := c.leader(0).subscribeTo(broker.Request{Topic: "source", Channel: "c"}, 100) // forwarded
		got, slow := s.await(bodies...), c.stallElection()
		for _, d := range got {
			s.Reject(d.id, message.Rejection{Reason: message.AttemptLimit, Detail: d.body[:4]})
		}
		time.Sleep(lull)
		same(t, "credit in use", s.InFlight(), 0)
		slow.setDeaf(false)
		time.Sleep(lull)
		for _, l := range c.leader(0).subscribe("c", 100).expect(bodies...) {
			if d := l.deaths()[0]; d.Detail != l.body[:4] || d.Reason != message.AttemptLimit {
				t.Fatalf("%.4s: %+v", l.body, d)
			}
		}
	})
}

func TestFailoverLosesNoDeadLetter(t *testing.T) {
	for pause := time.Duration(0); pause < 80*lagTick; pause += 10 * lagTick {
		simulateCluster(t, 3, uint64(pause), func(t *testing.T, c *cluster) {
			c.createTopic(1, 3, true, "c")
			old, via := c.leader(0), c.others(0)[0]
			via.publish("A1", "A2")
			s := old.subscribe("c", 5)
			s.reject(s.await("A1")...)
			s.SetReady(0)
			time.Sleep(pause)
			c.lose(old)
			time.Sleep(5 * lull)
			s = via.subscribe("c", 5)
			time.Sleep(lull)
			found := fmt.Sprint(bodiesOf(s.take()), bodiesOf(via.lettersIn(parking)))
			if !slices.Contains([]string{"[A1] []", "[A1] [A1]", "[A2] [A1]"}, found) {
				t.Fatalf("after %v, the channel and the parking topic have %s", pause, found)
			}
		})
	}
}

func TestCloseDoesNotWaitForALetter(t *testing.T) {
	relayed(t, func(t *testing.T, c *cluster, _ *member) {
		m := c.leader(0)
		m.publish("1")
		s := m.subscribe("c", 1)
		c.away.Store(true) // so the parking topic cannot be made
		s.reject(s.await("1")...)
		time.Sleep(lull)
		began := time.Now()
		if m.stop(); time.Since(began) > time.Second {
			t.Fatalf("it took %v", time.Since(began))
		}
	})
}
