package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/filter"
	"example.com/strand/internal/message"
)

// wanting asks for channel c, with a filter on the header "colour" unless that is empty.
func (r *rig) wanting(colour string) broker.Request {
	req := broker.Request{Topic: topic, Channel: "c"}
	if colour != "" {
		var err error
		req.Filter, err = filter.Parse(fmt.Appendf(nil, `{"type":1,"filter_ext_key":"colour","filter_data":%q}`, colour))
		r.must(err)
	}
	return req
}

// publishColours publishes messages whose body is their colour.
func (r *rig) publishColours(colours ...string) {
	r.t.Helper()
	for _, colour := range colours {
		r.post(r.headed(colour, `{"colour":"`+colour+`"}`))
	}
}

func (r *rig) turnsAway(req broker.Request, want error, text string) {
	r.t.Helper()
	_, err := r.trySubscribe(req)
	r.refused(err, want, text)
}

func (c *client) wantEnd(want error, text string) {
	c.r.t.Helper()
	c.take()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.r.refused(c.err, want, text)
}

func TestAFilterSkipsAndCountsWhatDoesNotMatch(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c, other := r.subscribeTo(r.wanting("red"), 1), r.subscribe("other", 500)
		r.publish(numbered("", 0, 100)...)
		r.publishColours("blue", "red", "blue", "red")
		r.post(r.headed("late red", `{"colour":"red","##delay":30000}`), r.headed("late blue", `{"colour":"blue","##delay":30000}`))
		sameBodies(t, c.drain(), []string{"red", "red"})
		c.finish(c.expectAt(time.Now().Add(long), "late red")...)
		c.expect()
		same(t, "filtered", r.channelStats("c").Filtered, 103)
		same(t, "the other channel's", len(other.drain()), 106)
		time.Sleep(upkeep)
		r.powerCut()
		r.wantTally("c", tally{})
	}, nearIndex)
}

func TestAFilterChangesOnlyWithNoConsumer(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		first, second := r.subscribeTo(r.wanting("red"), 0), r.subscribeTo(r.wanting("red"), 0)
		ordered := r.wanting("blue")
		ordered.Ordered = true
		r.turnsAway(ordered, broker.ErrFilter, `"filter_data":"red"`)
		r.turnsAway(r.wanting(""), broker.ErrFilter, `"filter_data":"red"`)
		same(t, "order", r.channelStats("c").Order, catalog.OrderNone)

		first.close()
		time.AfterFunc(300*time.Millisecond, second.Close) // it is slow to go
		blue := r.subscribeTo(r.wanting("blue"), 5)
		r.publishColours("red", "blue")
		blue.expect("blue")
		blue.close()

		plain := r.subscribeTo(r.wanting(""), 5)
		r.publishColours("green")
		plain.expect("blue", "green")
		r.turnsAway(r.wanting("red"), broker.ErrFilter, "no filter")
	})
}

func TestARestartDoesNotHandAChannelToAnotherFilter(t *testing.T) {
	for _, colour := range []string{"red", ""} {
		simulate(t, func(t *testing.T, r *rig) {
			c := r.subscribeTo(r.wanting(colour), 5)
			r.publishColours("red", "red")
			c.finish(c.expect("red", "red")[0])
			c.close()
			r.restart()
			r.turnsAway(r.wanting("blue"), broker.ErrFilter, "may yet return")
			c = r.subscribeTo(r.wanting(colour), 5)
			c.expect("red")
			c.close()
			r.subscribeTo(r.wanting("blue"), 5).close()

			r.restart()
			time.Sleep(2 * time.Minute)
			r.subscribeTo(r.wanting("green"), 5).close()
		})
	}
}

func TestAnOperatorsFilterHoldsForEveryConsumer(t *testing.T) {
	relayed(t, func(t *testing.T, c *cluster, far *member) {
		near := c.leader(0)
		local, forwarded := near.subscribeTo(near.wanting("blue"), 5), far.subscribeTo(far.wanting("blue"), 5)
		time.Sleep(lull)
		far.must(far.FixFilter(t.Context(), topic, "c", far.wanting("red").Filter.String()))
		time.Sleep(lull)
		for _, s := range []*client{local, forwarded} {
			s.wantEnd(broker.ErrFilter, "red")
			s.close()
		}
		far.turnsAway(far.wanting("blue"), broker.ErrFilter, "operator")
		for _, colour := range []string{"", "red"} {
			s := far.subscribeTo(far.wanting(colour), 5)
			far.publishColours("blue", "red")
			s.finish(s.await("red")...)
			s.await()
			s.close()
		}
	})
}

func TestAConsumerOnAnyPartitionKeepsItsFilter(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(3, 3, false, "c")
		on := func(number message.Partition, colour string) (*broker.Subscription, error) {
			req := c.leader(number).wanting(colour)
			req.Partition, req.Client = number, &broker.Client{}
			return c.leader(number).Subscribe(t.Context(), req)
		}
		m := c.leader(0)
		red, err := on(1, "red")
		m.must(err)
		_, err = on(2, "blue")
		m.refused(err, broker.ErrFilter, "red")
		red.Close()
		blue, err := on(2, "blue")
		m.must(err)
		blue.Close()
	})
}

func TestAForwardedConsumerOutwaitsALeaderThatLacksItsFilter(t *testing.T) {
	relayed(t, func(_ *testing.T, c *cluster, far *member) {
		req := far.wanting("red")
		c.leader(0).setDeaf(true)
		c.apply(catalog.SetFilter{Topic: topic, Channel: "c", New: req.Filter.String()})
		time.Sleep(lull)
		s := far.subscribeTo(req, 5)
		far.publishColours("blue", "red")
		s.await()
		c.leader(0).setDeaf(false)
		s.await("red")
	})
}

func TestTagsAndFiltersNeedAnExtendedTopic(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.must(r.CreateTopic(t.Context(), catalog.CreateTopic{Name: topic, Partitions: 1}))
		r.turnsAway(r.wanting("red"), broker.ErrNotExtended, "filter")
		r.turnsAway(withTag("a"), broker.ErrNotExtended, "tag")
		r.must(r.Change(t.Context(), topic, catalog.UpdateTopic{Topic: topic, ID: 1, Extend: true}))
		r.publishColours("blue", "red")
		r.subscribeTo(r.wanting("red"), 5).expect("red")
	})
}

func withTag(tag string) broker.Request { return broker.Request{Topic: topic, Channel: "c", Tag: tag} }

func (r *rig) publishTagged(tag string, bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		r.post(r.headed(body, `{"##client_dispatch_tag":"`+tag+`"}`))
	}
}

func TestATaggedMessageGoesToItsTagOrElseToTheUntagged(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		a, plain := r.subscribeTo(withTag("a"), 1), r.subscribe("c", 10)
		waiting := numbered("a", 0, 100)
		r.publishTagged("a", waiting...)
		r.publishTagged("b", "b1")
		r.publish("1")
		plain.finish(plain.expect("b1", "1")...) // those that wait for a stall nothing
		a.requeue(short, a.expect(waiting[0])...)
		a.finish(a.expect(waiting[1])...)
		a.expect(waiting[2])
		time.Sleep(short + leeway)
		plain.expect()
		a.close()
		sameBodies(t, slices.Sorted(slices.Values(plain.drain())), slices.Delete(waiting, 1, 2))
	})
}

func TestUntaggedMessagesDoNotStallATaggedConsumer(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		a, others := r.subscribeTo(withTag("a"), 5), numbered("", 0, 100)
		r.publish(others...)
		r.publishTagged("b", "b1")
		r.publishTagged("a", "a1")
		a.finish(a.expect("a1")...)
		time.Sleep(2 * upkeep)
		r.wantTally("c", tally{depth: 101})
		r.subscribeTo(withTag("b"), 5).expect("b1")
		sameBodies(t, r.subscribe("c", 7).drain(), others)
	})
}

func TestTagsKeepAKeysOrder(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.createTopic(1, true)
		a, plain := r.subscribeTo(withTag("a"), 0), r.subscribe("c", 5)
		r.publishTagged("a", "A1")
		r.publish("A2", "B1")
		r.publishTagged("a", "A3")
		plain.expect("B1")
		a.SetReady(5)
		a.finish(a.expect("A1")...)
		a.expect()
		plain.finish(plain.expect("A2")...)
		a.expect("A3")
	})
}

func TestAForwardedConsumerGetsItsTag(t *testing.T) {
	relayed(t, func(_ *testing.T, c *cluster, far *member) {
		a, plain := far.subscribeTo(withTag("a"), 5), c.leader(0).subscribe("c", 5)
		time.Sleep(lull)
		far.publishTagged("a", "a1")
		far.publish("1")
		a.await("a1")
		plain.await("1")
	})
}

func starting(kind message.StartKind, value int64) broker.Request {
	return broker.Request{Topic: topic, Channel: "c", Start: message.Start{Kind: kind, Value: value}}
}

func TestASoleConsumerChoosesItsStart(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		bodies := numbered("", 0, 100)
		r.publish(bodies[:60]...)
		time.Sleep(time.Second)
		then, position := time.Now().UnixNano(), int64(r.partitionStats().Bytes)
		r.must(r.tryPublish(topic, bodies[60:]...))
		for _, tc := range []struct {
			req  broker.Request
			from int
		}{
			{starting(message.StartOffset, 70), 70},
			{starting(message.StartOldest, 0), 0},
			{starting(message.StartTime, then), 60},
			{starting(message.StartPosition, position), 60},
			{starting(message.StartTime, then+1), 100},
			{starting(message.StartOffset, 99), 99},
			{starting(message.StartEnd, 0), 100},
		} {
			c := r.subscribeTo(tc.req, 100)
			for _, d := range c.expect(bodies[tc.from:]...) {
				same(t, "attempts", d.attempts, 1)
			}
			c.close()
		}
		r.turnsAway(starting(message.StartOffset, 101), message.ErrStart, "101")
		r.subscribe("c", 0)
		r.turnsAway(starting(message.StartOldest, 0), broker.ErrNotSole, "channel c")
		r.wantTally("c", tally{})
	})
}

func TestAStartMovesEveryPartitionFromAnyNode(t *testing.T) {
	simulateCluster(t, 3, 1, func(_ *testing.T, c *cluster) {
		c.createTopic(3, 2, true, "first")
		keys, m := keysByPartition(3), c.nodes[0]
		m.publish(keys...)
		m.subscribeTo(starting(message.StartOldest, 0), 5).await(slices.Sorted(slices.Values(keys))...)
		c.nodes[1].turnsAway(starting(message.StartEnd, 0), broker.ErrNotSole, "")
	})
}

func TestASeekLeavesConsumersAttachedAndLasts(t *testing.T) {
	eachDelay(t, func(t *testing.T, r *rig, delay time.Duration) {
		seek := func(kind message.StartKind, value int64) {
			r.must(r.Seek(t.Context(), topic, "c", 0, message.Start{Kind: kind, Value: value}))
		}
		c, began := r.subscribe("c", 3), time.Now()
		r.publish("0", "1", "2", "3")
		r.post(delayed("4", delay))
		got := c.expect("0", "1", "2")
		c.finish(got[0])
		c.requeue(short, got[1])
		c.expect("3")
		time.Sleep(upkeep)

		seek(message.StartOffset, 1)
		same(t, "attempts", c.expect("1", "2", "3")[0].attempts, 1)
		same(t, "credit in use", c.InFlight(), 3)
		r.powerCut()
		c = r.subscribe("c", 10)
		sameBodies(t, c.drain(), []string{"1", "2", "3"})
		c.finish(c.expectAt(began.Add(delay), "4")...) // once, and no sooner for the seek

		r.post(delayed("5", delay))
		time.Sleep(upkeep)
		seek(message.StartEnd, 0)
		r.wantTally("c", tally{})
		time.Sleep(delay)
		c.expect()
		seek(message.StartOldest, 0)
		sameBodies(t, slices.Sorted(slices.Values(c.drain())), []string{"0", "1", "2", "3", "4", "5"})
	})
}
