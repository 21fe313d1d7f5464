package broker_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// indexed is how many of n messages with that delay wait in the index.
func indexed(delay time.Duration, n int) int {
	if delay == short {
		return 0
	}
	return n
}

// upkeep is long enough for work that waits for the node's next round.
const upkeep = time.Second + 2*ackDelay

func TestBadTermsAreRefused(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c")
		asIs := func(records ...message.Record) error {
			to, err := r.Topic(t.Context(), topic, broker.Refuse)
			r.must(err)
			return r.NewPublisher(nil).PublishAsIs(to, 0, batchWith(records...), broker.NewWaiter())
		}
		good := delayed("good", time.Hour)
		for _, publish := range []func(...message.Record) error{r.tryPost, asIs} {
			r.refused(publish(good, delayed("1", time.Hour+1)), broker.ErrDelay, "--max-req-timeout, which is 1h0m0s")
			r.refused(publish(good, r.headed("1", `{"##delay":3600001}`)), broker.ErrDelay, "--max-req-timeout")
			r.refused(publish(good, delayed("1", -1)), broker.ErrDelay, "-1ns")
			r.refused(publish(good, recordOf("1", message.Terms{TTL: message.MaxTTL + 1})), broker.ErrDelay, "ten years")
			r.refused(publish(good, recordOf("1", message.Terms{Channel: 1})), message.ErrMalformed, "channel")
		}
		for _, headers := range []string{`{"##delay":5}`, `{"##ttl":"5"}`} {
			r.refused(asIs(message.Record{Body: []byte("1"), Headers: []byte(headers)}), broker.ErrDelay, "the record lacks")
		}
		same(t, "stored", r.partitionStats().End, 0)
		r.post(good)

		r.must(r.DeleteTopic(t.Context(), topic))
		r.createTopic(1, true, "c")
		r.refused(r.tryPost(delayed("A1", 1)), broker.ErrDelay, "ordered")
		r.refused(asIs(delayed("A1", 1)), broker.ErrDelay, "ordered")
		r.post(recordOf("A1", message.Terms{TTL: time.Second}))
	}, func(c *broker.Config) { c.MaxReqTimeout = time.Hour })
}

func TestDelayedPublishComesOnTimeToEveryChannel(t *testing.T) {
	eachDelay(t, func(t *testing.T, r *rig, delay time.Duration) {
		r.createTopic(1, false, "c", "idle")
		c, began := r.subscribe("c", 10), time.Now()
		r.post(delayed("late", delay+time.Second), delayed("now", 0), delayed("soon", delay))
		c.finish(c.expect("now")...)
		time.Sleep(upkeep)
		r.wantTally("c", tally{deferred: 2, indexed: indexed(delay, 2)})
		r.wantTally("idle", tally{depth: 1, deferred: 2, indexed: indexed(delay, 2)})

		soon := c.expectAt(began.Add(delay), "soon")
		same(t, "attempts", soon[0].attempts, 1)
		same(t, "offset", soon[0].id.Offset(), 2)
		r.wantTally("c", tally{inFlight: 1, deferred: 1, indexed: indexed(delay, 1)})
		c.finish(soon...)
		c.finish(c.expectAt(began.Add(delay+time.Second), "late")...)
		time.Sleep(2 * upkeep)
		r.wantTally("c", tally{})
		r.wantTally("idle", tally{depth: 3})
		sameBodies(t, slices.Sorted(slices.Values(r.subscribe("idle", 1).drain())), []string{"late", "now", "soon"})

		time.Sleep(upkeep)
		r.powerCut()
		r.subscribe("c", 10).expect()
		r.subscribe("idle", 10).expect()
	})
}

func TestRequeuesKeepIDHeadersAndAttempts(t *testing.T) {
	eachDelay(t, func(t *testing.T, r *rig, delay time.Duration) {
		c := r.subscribe("c", 1)
		r.post(r.headed("1", `{"a":1,"##key":"k","##trace_id":"9"}`))
		got := c.expect("1")[0]
		for _, next := range []time.Duration{delay, short, 0, long, long} {
			want := got
			c.requeue(next, got)
			if next > 0 {
				got = c.expectAt(time.Now().Add(next), "1")[0]
			} else {
				got = c.expect("1")[0]
			}
			want.at, want.attempts = got.at, want.attempts+1
			same(t, "delivery", got, want)
		}
		c.close() // which hands it back
		c = r.subscribe("c", 1)
		c.expect("1")
		same(t, "attempts after a timeout", c.expectAt(time.Now().Add(time.Minute), "1")[0].attempts, got.attempts+2)
	})
}

func TestDelaysKeepTheirDueTimesThroughRestarts(t *testing.T) {
	for name, restart := range map[string]func(*rig){"restart": (*rig).restart, "power cut": (*rig).powerCut} {
		t.Run(name, func(t *testing.T) {
			eachDelay(t, func(t *testing.T, r *rig, delay time.Duration) {
				c, began := r.subscribe("c", 10), time.Now()
				r.publish("overdue", "requeued")
				got := c.expect("overdue", "requeued")
				c.requeue(time.Second, got[0])
				c.requeue(delay, got[1])
				r.post(delayed("published", delay+time.Second))
				time.Sleep(2 * ackDelay)
				restart(r)
				r.wantTally("c", tally{deferred: 3, indexed: indexed(delay, 2)})
				time.Sleep(time.Second)
				restart(r)
				c = r.subscribe("c", 10)
				c.finish(c.expect("overdue")...)
				requeued := c.expectAt(began.Add(delay), "requeued")
				same(t, "attempts", requeued[0].attempts, 2)
				c.finish(requeued...)
				c.expectAt(began.Add(delay+time.Second), "published")

				time.Sleep(2 * ackDelay)
				restart(r) // with one in flight
				sameBodies(t, r.subscribe("c", 10).drain(), []string{"published"})
				r.wantHealthy()
			})
		})
	}
}

func TestDelaysPastTheMemoryBoundGoToTheIndex(t *testing.T) {
	const n, step, bound, allowance = 3000, time.Millisecond, 500, 1024
	simulate(t, func(t *testing.T, r *rig) {
		c, began := r.subscribe("c", n), time.Now()
		dueIn := func(body string) time.Duration {
			i, _ := strconv.Atoi(body)
			return short + time.Duration(i*7%n)*step
		}
		var records []message.Record
		for i := range n {
			body := strconv.Itoa(i)
			records = append(records, delayed(body, dueIn(body)*time.Duration(i%2)))
		}
		r.post(records...)
		for _, d := range c.take() {
			c.requeue(dueIn(d.body), d)
		}
		time.Sleep(upkeep)
		if s := r.channelStats("c"); s.Deferred != n || s.Deferred-s.Indexed > bound+allowance || s.Throttled {
			t.Fatalf("%+v", s)
		}
		r.publish("fresh")
		c.finish(c.expect("fresh")...)
		time.Sleep(short + n*step)
		got := c.take()
		same(t, "delivered", len(got), n)
		for _, d := range got {
			if late := d.at.Sub(began) - dueIn(d.body); late < 0 || late > leeway {
				t.Fatalf("%.4s came %v late", d.body, late)
			}
		}
	}, func(c *broker.Config) { c.MaxDelayedInMemory = bound })
}

func TestManyFallDueAtOnceFromTheIndex(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c")
		var records []message.Record
		var want []string
		for i := range 3000 {
			want = append(want, fmt.Sprintf("%04d", i))
			records = append(records, delayed(want[i], long))
		}
		r.post(records...)
		time.Sleep(long + 2*upkeep)
		r.wantTally("c", tally{depth: len(want)})
		sameBodies(t, r.subscribe("c", 70).drain(), want)
		time.Sleep(upkeep)
		r.wantTally("c", tally{})
	}, nearIndex)
}

func TestADelayHoldsOnlyItsKeyOnAnOrderedChannel(t *testing.T) {
	eachDelay(t, func(_ *testing.T, r *rig, delay time.Duration) {
		r.createTopic(1, false)
		req, began := broker.Request{Topic: topic, Channel: "c", Ordered: true}, time.Now()
		c := r.subscribeTo(req, 10)
		r.post(delayed("A1", delay), delayed("A2", 0), delayed("B1", 0), delayed("B2", 0), delayed("C1", 0))
		got := c.expect("B1", "C1")
		c.requeue(delay+time.Second, got[0])
		c.finish(got[1])
		time.Sleep(upkeep)
		r.powerCut()
		c = r.subscribeTo(req, 10)
		c.finish(c.expectAt(began.Add(delay), "A1")...)
		c.finish(c.expect("A2")...)
		c.finish(c.expectAt(began.Add(delay+time.Second), "B1")...)
		c.expect("B2")
	})
}

func TestEphemeralTopicsDelayInMemory(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		const name = "t#ephemeral"
		c := r.subscribeTo(broker.Request{Topic: name, Channel: "c"}, 1)
		r.must(r.tryPublish(name, "1"))
		c.requeue(long, c.expect("1")...)
		c.expectAt(time.Now().Add(long), "1")
		files, _ := r.fs.List(broker.TopicsDir)
		same(t, "folders", len(files), 0)
	}, nearIndex)
}

func quickRetention(c *broker.Config) { c.Retention = time.Second }

// outliveTheLog leaves "published" and "requeued" delayed until the time that it returns, with their segments gone.
func (r *rig) outliveTheLog(filler []string) time.Time {
	r.t.Helper()
	c, due := r.subscribe("c", 1000), time.Now().Add(2*time.Minute)
	defer c.close()
	r.post(delayed("published", time.Until(due)))
	r.publish("requeued")
	time.Sleep(ackDelay)
	c.requeue(time.Until(due)+time.Second, c.expect("requeued")...)
	r.publish(filler...)
	c.consume(ackDelay)
	time.Sleep(5 * time.Second)
	if start := r.partitionStats().Start; start < 2 {
		r.t.Fatalf("the log still starts at %d", start)
	}
	return due
}

func TestALongDelayDoesNotPinTheLog(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		due := r.outliveTheLog(numbered("", 0, 100))
		r.powerCut()
		r.wantTally("c", tally{deferred: 2, indexed: 2})
		c := r.subscribe("c", 10)
		c.requeue(short, c.expectAt(due, "published")...) // it has nowhere to wait but the index
		c.finish(c.expectAt(due.Add(time.Second), "requeued")...)
		time.Sleep(2 * ackDelay)
		r.powerCut()
		r.subscribe("c", 10).expectAt(due.Add(leeway/2+short), "published")
		r.wantHealthy()
	}, nearIndex, quickRetention)
}

// indexFile returns the name of the partition's delayed index.
func (r *rig) indexFile() string {
	r.t.Helper()
	names := slices.DeleteFunc(r.files(""), func(name string) bool { return !strings.Contains(name, "delay") })
	if len(names) != 1 {
		r.t.Fatalf("no one index among %v", r.files(""))
	}
	return names[0]
}

func TestABadIndexIsRebuiltFromTheLog(t *testing.T) {
	for name, harm := range map[string]func(r *rig, stale []byte){
		"missing": func(r *rig, _ []byte) { r.must(r.fs.Remove(r.indexFile())) },
		"stale":   func(r *rig, stale []byte) { r.write(r.indexFile(), stale) },
		"damaged": func(r *rig, stale []byte) { r.write(r.indexFile(), make([]byte, len(stale))) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				c, began := r.subscribe("c", 1000), time.Now()
				r.post(delayed("done", long), delayed("old", 2*long))
				time.Sleep(upkeep)
				stale := r.read(r.indexFile())
				r.post(delayed("new", 2*long))
				c.finish(c.expectAt(began.Add(long), "done")...)
				r.publish(numbered("", 0, 100)...) // so that they are in earlier segments
				c.drain()
				time.Sleep(upkeep)
				r.stop()
				harm(r, stale)
				r.start()
				c = r.subscribe("c", 10)
				c.finish(c.expectAt(began.Add(2*long), "old")...)
				c.finish(c.expectAt(began.Add(2*long+upkeep), "new")...)
				r.wantHealthy()
			}, nearIndex)
		})
	}
}

func TestALostIndexIsReportedUntilItIsRestoredOrGivenUp(t *testing.T) {
	for _, restore := range []bool{false, true} {
		t.Run(fmt.Sprint("restore=", restore), func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				due := r.outliveTheLog(numbered("", 0, 100))
				r.stop()
				name := r.indexFile()
				saved := r.read(name)
				r.must(r.fs.Remove(name))
				for range 2 {
					r.restart()
					time.Sleep(upkeep)
					same(t, "lost", r.channelStats("c").LostDelayed, 2)
					if err := r.Health(r.Stats("")); err == nil || !strings.Contains(err.Error(), "2 delayed messages are missing") {
						t.Fatalf("health: %v", err)
					}
				}
				r.publish("fresh")
				sameBodies(t, r.subscribe("c", 10).drain(), []string{"fresh"})
				if !restore {
					r.must(r.SkipDamaged(t.Context(), topic, "c"))
					r.wantHealthy()
					r.restart()
					r.wantTally("c", tally{})
					r.wantHealthy()
					return
				}
				r.stop()
				r.write(name, saved)
				r.start()
				r.subscribe("c", 10).expectAt(due, "published")
				r.wantHealthy()
			}, nearIndex, quickRetention)
		})
	}
}

func TestEmptyingOrDeletingAChannelDropsItsDelays(t *testing.T) {
	eachDelay(t, func(t *testing.T, r *rig, delay time.Duration) {
		r.createTopic(1, false, "emptied", "deleted", "kept")
		r.post(delayed("1", delay))
		time.Sleep(upkeep)
		r.must(r.EmptyChannel(t.Context(), topic, "emptied"))
		r.must(r.DeleteChannel(t.Context(), topic, "deleted"))
		r.wantTally("emptied", tally{})
		r.powerCut()
		emptied, deleted, kept := r.subscribe("emptied", 1), r.subscribe("deleted", 1), r.subscribe("kept", 1)
		time.Sleep(delay)
		emptied.expect()
		deleted.expect()
		kept.expect("1")
	})
}

func TestDelaysSurviveFailover(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 3, false, "c")
		via, began := c.others(0)[0], time.Now()
		s := via.subscribe("c", 10)
		via.post(delayed("8s", 8*time.Second), delayed("20s", 20*time.Second))
		via.publish("9s", "21s")
		for _, d := range s.await("21s", "9s") {
			due, _ := time.ParseDuration(d.body)
			s.requeue(due-time.Since(began), d)
		}
		time.Sleep(upkeep)
		c.lose(c.leader(0))
		time.Sleep(20 * time.Second)
		for _, d := range s.await("20s", "21s", "8s", "9s") {
			due, _ := time.ParseDuration(d.body)
			if late := d.at.Sub(began) - due; late < 0 || late > 100*time.Millisecond {
				t.Errorf("%s came %v late", d.body, late)
			}
		}
	}, nearIndex)
}

func TestARebuiltFollowerGetsDelaysWhoseSegmentsAreGone(t *testing.T) {
	for name, harm := range map[string]func(*member){
		"emptied":    func(m *member) { m.must(m.fs.RemoveAll(partitionDir)) },
		"index lost": func(m *member) { m.must(m.fs.Remove(m.indexFile())) },
	} {
		t.Run(name, func(t *testing.T) {
			simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
				c.createTopic(1, 3, false, "c")
				heir := c.others(0)[0]
				due := c.leader(0).outliveTheLog(numbered("", 0, 100))
				c.lose(heir)
				harm(heir)
				heir.join()
				time.Sleep(5 * lull)
				c.resign(0, heir)
				time.Sleep(lull)
				same(t, "leader", c.leader(0).id, heir.id)
				s := heir.subscribe("c", 10)
				time.Sleep(time.Until(due) - time.Nanosecond)
				s.expect()
				s.await("published", "requeued")
				heir.wantHealthy()
			}, nearIndex, quickRetention, func(c *broker.Config) { c.SegmentBytes = 4 << 10 })
		})
	}
}

// requeueAll answers every delivery with a requeue for a while, and returns how many were first attempts.
func (c *client) requeueAll(delay, lasting time.Duration) (fresh int) {
	for end := time.Now().Add(lasting); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		for _, d := range c.take() {
			if c.requeue(delay, d); d.attempts == 1 {
				fresh++
			}
		}
	}
	return fresh
}

func TestOnlyALoopOfShortRequeuesThrottles(t *testing.T) {
	const n = 600
	tweak := func(c *broker.Config) { c.MaxConfirmWin = 20 }
	simulate(t, func(t *testing.T, r *rig) {
		r.must(r.tryPublish(topic, numbered("", 0, n)...))
		c := r.subscribe("c", 20)
		fresh := c.requeueAll(500*time.Millisecond, 5*time.Second)
		if s := r.channelStats("c"); !s.Throttled || s.Looping < 20 || fresh > n/2 {
			t.Fatalf("%d fresh messages went out: %+v", fresh, s)
		}
		same(t, "delivered once the loop ends", c.consume(time.Second), n)
		same(t, "throttled", r.channelStats("c").Throttled, false)
	}, nearIndex, tweak)
	simulate(t, func(t *testing.T, r *rig) {
		r.must(r.tryPublish(topic, numbered("", 0, 100)...))
		c := r.subscribe("c", 100)
		same(t, "fresh", c.requeueAll(long, 4*long+time.Second), 100)
		r.publish("fresh")
		c.expect("fresh")
		same(t, "throttled", r.channelStats("c").Throttled, false)
	}, nearIndex, tweak)
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.govern(topic, "c", catalog.Policy{Backoff: 4 * time.Second, MaxBackoff: 20 * time.Second})
		c := r.subscribeTo(broker.Request{Topic: topic, Channel: "c", Timeout: time.Second}, 1)
		r.publish("1")
		got := c.expect("1")
		for _, seconds := range []int{4, 8, 16, 20} {
			c.requeue(time.Second, got...)
			got = c.expectAt(time.Now().Add(time.Duration(seconds)*time.Second), "1")
		}
		c.requeue(long, got...) // a consumer may ask for more
		got = c.expectAt(time.Now().Add(long), "1")
		c.expectAt(got[0].at.Add(21*time.Second), "1") // a timeout is a failure too
	}, nearIndex)
}
