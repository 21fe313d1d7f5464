package broker_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

func mortal(body string, ttl time.Duration) message.Record {
	return recordOf(body, message.Terms{TTL: ttl})
}

// wantExpiredAt has the count of channel c's expired messages rise to n at that time.
func (r *rig) wantExpiredAt(at time.Time, n uint64) {
	r.t.Helper()
	time.Sleep(time.Until(at) - time.Nanosecond)
	if early := r.channelStats("c").Expired; early >= n {
		r.t.Fatalf("%d expired early", early)
	}
	time.Sleep(2 * ackDelay)
	same(r.t, "expired", r.channelStats("c").Expired, n)
}

func TestAChannelsTTLActsWithNoConsumer(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c", "other")
		r.govern(topic, "c", catalog.Policy{TTL: 5 * time.Second})
		began := time.Now()
		r.publish(numbered("", 0, 100)...)
		time.Sleep(1500 * time.Millisecond)
		r.publish("later")
		r.wantExpiredAt(began.Add(5*time.Second), 100)
		r.wantTally("c", tally{depth: 1})
		r.powerCut()
		r.wantExpiredAt(began.Add(6500*time.Millisecond), 1)
		r.subscribe("c", 10).expect()
		r.wantTally("other", tally{depth: 101})
		same(t, "parked", len(r.lettersIn(parking)), 0)
	})
}

func TestAMessageExpiresOnTimeBehindOthers(t *testing.T) {
	eachDelay(t, func(t *testing.T, r *rig, ttl time.Duration) {
		r.govern(topic, "c", catalog.Policy{TTL: 3 * long, DeadLetter: graveyard})
		began, head := time.Now(), numbered("", 0, 100)
		r.publish(head...)
		r.post(mortal("second", ttl+1500*time.Millisecond), mortal("first", ttl), mortal("lasting", time.Hour))
		r.wantExpiredAt(began.Add(ttl), 1)
		r.wantTally("c", tally{depth: 102})
		r.powerCut()
		r.wantExpiredAt(began.Add(ttl+1500*time.Millisecond), 1)
		r.wantLetters(graveyard, message.Expired, "first", "second")

		c := r.subscribe("c", 100)
		c.SetReady(0)
		c.finish(c.expect(head...)...)
		r.wantExpiredAt(began.Add(3*long), 2) // the channel's is the shorter
		r.wantLetters(graveyard, message.Expired, "lasting")
		r.wantTally("c", tally{})
	})
}

func TestATTLRunsFromWhenAMessageIsFirstDue(t *testing.T) {
	eachDelay(t, func(t *testing.T, r *rig, delay time.Duration) {
		r.govern(topic, "c", catalog.Policy{TTL: 2 * time.Second})
		began := time.Now()
		r.post(recordOf("own", message.Terms{Delay: delay, TTL: time.Second}), delayed("channel's", delay))
		r.wantExpiredAt(began.Add(delay+time.Second), 1)
		r.wantExpiredAt(began.Add(delay+2*time.Second), 2)
		r.wantTally("c", tally{})
	})
}

func TestAMessageExpiresInADelayButNotInFlight(t *testing.T) {
	eachDelay(t, func(t *testing.T, r *rig, delay time.Duration) {
		c, began := r.subscribe("c", 3), time.Now()
		r.post(mortal("waits", delay/2), mortal("finished", time.Second), mortal("returned", time.Second))
		got := c.expect("waits", "finished", "returned")
		c.requeue(delay, got[0])
		r.wantExpiredAt(began.Add(delay/2), 1)
		c.finish(got[1])
		c.requeue(0, got[2])
		time.Sleep(delay)
		c.expect()
		same(t, "expired", r.channelStats("c").Expired, 2)
		r.wantTally("c", tally{})
	})
}

func TestAnIndexedMessageExpiresBehindUnconsumedOnes(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c")
		r.post(slices.Repeat([]message.Record{delayed("lasting", long)}, 200)...)
		r.post(recordOf("mortal", message.Terms{Delay: long + time.Second, TTL: short}))
		time.Sleep(long + time.Second + short + 2*upkeep)
		same(t, "expired", r.channelStats("c").Expired, 1)
		r.wantTally("c", tally{depth: 200})
	}, nearIndex)
}

func TestExpiryFreesAKey(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.createTopic(1, true)
		c, began := r.subscribe("c", 5), time.Now()
		r.post(mortal("A1", short), mortal("A2", time.Second), mortal("A3", 0))
		c.requeue(time.Minute, c.expect("A1")...)
		r.wantExpiredAt(began.Add(time.Second), 1)
		c.expectAt(began.Add(short), "A3")
	})
}

// eachLimit runs test with a channel that has room for three bodies of two bytes.
func eachLimit(t *testing.T, policy catalog.Policy, test func(*testing.T, *rig)) {
	byCount, byBytes := policy, policy
	byCount.MaxMessages, byBytes.MaxBytes = 3, 7
	for name, policy := range map[string]catalog.Policy{"messages": byCount, "bytes": byBytes} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.createTopic(1, false, "c", "other")
				r.govern(topic, "c", policy)
				test(t, r)
			}, nearIndex)
		})
	}
}

func TestAFullChannelDropsItsOldest(t *testing.T) {
	for _, target := range []string{"", graveyard} {
		eachLimit(t, catalog.Policy{Overflow: catalog.DropOldest, DeadLetter: target}, func(t *testing.T, r *rig) {
			c := r.subscribe("c", 1)
			r.post(delayed("00", 0), delayed("zz", long))
			held := c.expect("00") // neither of these counts
			r.publish("01", "02", "03", "04")
			r.must(r.tryPublish(topic, "05", "06"))
			time.Sleep(upkeep)
			r.wantTally("c", tally{depth: 3, inFlight: 1, deferred: 1, indexed: 1})
			same(t, "overflowed", r.channelStats("c").Overflowed, 3)
			c.SetReady(0)
			c.finish(held...)
			time.Sleep(2 * ackDelay)
			r.powerCut()
			r.publish("07")
			time.Sleep(2 * ackDelay)
			sameBodies(t, r.subscribe("c", 5).drain(), []string{"05", "06", "07"})
			same(t, "the other channel's", len(r.subscribe("other", 5).drain()), 8)
			if target != "" {
				r.wantLetters(target, message.LengthLimit, "01", "02", "03", "04")
			}
			same(t, "parked", len(r.lettersIn(parking)), 0)
		})
	}
}

func TestAFullChannelRefuses(t *testing.T) {
	for _, overflow := range []catalog.Overflow{"", catalog.Refuse, catalog.RefuseAndDeadLetter} {
		eachLimit(t, catalog.Policy{Overflow: overflow}, func(t *testing.T, r *rig) {
			r.publish("01", "02")
			r.refused(r.tryPublish(topic, "x1", "x2"), broker.ErrFull, "") // whole, though one would fit
			r.publish("03")
			r.refused(r.tryPublish(topic, "x3"), broker.ErrFull, "")
			same(t, "refused", r.channelStats("c").Refused, 3)
			time.Sleep(2 * ackDelay)
			r.powerCut()
			r.refused(r.tryPublish(topic, "x4"), broker.ErrFull, "")

			c := r.subscribe("c", 1)
			c.requeue(long, c.expect("01")...)
			c.expect("02") // neither of these counts
			r.publish("04", "05")
			r.refused(r.tryPublish(topic, "x5"), broker.ErrFull, "")
			r.subscribe("other", 10).expect("01", "02", "03", "04", "05")
			if overflow != catalog.RefuseAndDeadLetter {
				same(t, "parked", len(r.lettersIn(parking)), 0)
				return
			}
			same(t, "id", r.wantLetters(parking, message.LengthLimit, "x1", "x2", "x3", "x4", "x5")[0].deaths()[0].ID, 0)
		})
	}
}

func TestALimitCountsWhatIsNotYetCommitted(t *testing.T) {
	eachLimit(t, catalog.Policy{}, func(t *testing.T, r *rig) {
		var waiters []*broker.Waiter
		for n := range message.Sequence(6) {
			waiters = append(waiters, r.send(n+1, fmt.Sprint("0", n)))
		}
		for i, w := range waiters {
			_, err := w.Wait(t.Context())
			if want := []error{nil, nil, nil, broker.ErrFull, broker.ErrSequence, broker.ErrSequence}[i]; !errors.Is(err, want) {
				t.Fatalf("batch %d: %v, want %v", i, err, want)
			}
		}
		same(t, "the offset of a retry", r.receipt(r.send(3, "02")).ID.Offset(), 2)
		r.subscribe("c", 1).expect("00")
		r.receipt(r.send(4, "03")) // a refusal uses up no number
	})
}

func TestLoweringALimitDropsTheBacklog(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		bodies := numbered("", 0, 200)
		r.publish(bodies...)
		r.govern(topic, "c", catalog.Policy{MaxBytes: 1000, Overflow: catalog.DropOldest})
		time.Sleep(upkeep)
		sameBodies(t, r.subscribe("c", 5).drain(), bodies[190:])
	})
}

func TestARefusalAtTheLeaderSparesThePublishesThatFit(t *testing.T) {
	relayed(t, func(t *testing.T, c *cluster, far *member) {
		far.govern(topic, "c", catalog.Policy{MaxBytes: 100, Overflow: catalog.RefuseAndDeadLetter})
		p := far.NewPublisher(nil)
		var waiters []*broker.Waiter
		var fit, tooBig []string
		for i := range 40 {
			body := fmt.Sprintf("%02d", i)
			if i%3 == 1 {
				body += strings.Repeat("x", 100)
				tooBig = append(tooBig, body)
			} else {
				fit = append(fit, body)
			}
			waiters = append(waiters, far.begin(p, message.AnyPartition, body))
		}
		for i, w := range waiters {
			if i%3 == 1 {
				far.wantFailure(w, broker.ErrFull)
			} else {
				far.receipt(w)
			}
		}
		time.Sleep(lull)
		c.leader(0).subscribe("c", 100).expect(fit...)
		far.wantLetters(parking, message.LengthLimit, tooBig...)
	})
}

func TestABatchThatIsRefusedInPartIsInDoubt(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.createTopic(2, false)
		r.govern(topic, "c", catalog.Policy{MaxMessages: 1})
		keys := keysByPartition(2)
		r.publish(keys[0] + "1")
		r.refused(r.tryPublish(topic, keys[0]+"2", keys[1]+"1"), broker.ErrInDoubt, "only some refused")
		r.refused(r.tryPublish(topic, keys[0]+"2", keys[1]+"2"), broker.ErrFull, "")
	})
}

// keysByPartition returns a key for each of n partitions.
func keysByPartition(n int) []string {
	keys := make([]string, n)
	for key := 'A'; key <= 'Z'; key++ {
		keys[message.PartitionOf([]byte{byte(key)}, n)] = string(key)
	}
	return keys
}

func TestAnUnusedChannelExpires(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(3, 3, false, "c", "kept")
		m := c.leader(1)
		m.govern(topic, "c", catalog.Policy{Expires: 10 * time.Second})
		exists := func(name string) bool { _, ok := c.state.Topic(topic).Channel(name); return ok }
		sub, err := m.Subscribe(t.Context(), broker.Request{Topic: topic, Channel: "c", Partition: 1, Client: &broker.Client{}})
		m.must(err)
		time.Sleep(15 * time.Second)
		sub.Close()
		time.Sleep(9 * time.Second)
		same(t, "kept for a consumer of one partition", exists("c"), true)
		time.Sleep(3 * time.Second)
		same(t, "kept with none", exists("c"), false)
		same(t, "kept with no policy", exists("kept"), true)
	})
}

func TestExpiryCountsFromWhenItWasSet(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(2, false, "c")
		exists := func() bool { _, ok := r.Catalog().Topic(topic).Channel("c"); return ok }
		time.Sleep(time.Minute)
		for _, expires := range []time.Duration{20 * time.Second, 10 * time.Second} {
			r.govern(topic, "c", catalog.Policy{Expires: expires})
			time.Sleep(expires - time.Second)
			same(t, "kept", exists(), true)
		}
		time.Sleep(3 * time.Second)
		same(t, "kept when it is overdue", exists(), false)
	})
}

func TestRetentionBySizeTakesOnlyWhatIsFinished(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		const limit = 16 << 10
		r.createTopic(1, false, "c")
		r.must(r.Change(t.Context(), topic, catalog.UpdateTopic{Topic: topic, ID: 1, RetentionBytes: new(int64(limit))}))
		bodies := numbered("", 0, 400)
		r.publish(bodies...)
		c := r.subscribe("c", 100)
		c.SetReady(0)
		c.finish(c.expect(bodies[:100]...)...)
		time.Sleep(2 * upkeep)
		if start := r.partitionStats().Start; start < 50 || start > 100 {
			t.Fatalf("the log starts at %d, and the channel is at 100", start)
		}
		c.SetReady(100)
		sameBodies(t, c.drain(), bodies[100:])
		time.Sleep(2 * upkeep)
		if s := r.partitionStats(); s.DiskBytes > limit+r.config.SegmentBytes || s.DiskBytes < limit/2 {
			t.Fatalf("%d bytes are kept, from offset %d", s.DiskBytes, s.Start)
		}
	})
}
