package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// relayed runs test with a one-partition topic, and a node that has no replica of it.
func relayed(t *testing.T, test func(t *testing.T, c *cluster, far *member)) {
	t.Helper()
	simulateCluster(t, 4, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 3, false, "c")
		test(t, c, c.others(0)[2])
		for _, m := range c.nodes {
			for len(m.clients) > 0 {
				m.clients[0].close()
			}
		}
		c.wantNoTraffic()
	})
}

func (m *member) wantCounts(want broker.Counts) {
	m.t.Helper()
	ch, _ := m.state.Topic(topic).Channel("c")
	if got := m.Stats(topic)[0].Consumers[ch.ID][0].Counts; got != want {
		m.t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestForwardedConsumerStandsBy(t *testing.T) {
	relayed(t, func(_ *testing.T, c *cluster, far *member) {
		standby := far.subscribe("c", 10)
		far.publish("1")
		held := standby.await("1")

		direct := c.leader(0).subscribe("c", 1)
		far.publish("2", "3")
		direct.await("2")
		standby.finish(held...) // it may still answer for what it has
		standby.await()

		direct.close()
		standby.finish(standby.await("2", "3")...)
		standby.await()
		far.wantCounts(broker.Counts{Ready: 10, Messages: 3, Finishes: 3})
	})
}

func TestOnlyUnservedPartitionsAreForwarded(t *testing.T) {
	simulateCluster(t, 3, 1, func(_ *testing.T, c *cluster) {
		c.createTopic(3, 3, false, "c")
		publish := func(round string) {
			for number := range message.Partition(3) {
				m := c.leader(number)
				m.receipt(m.begin(m.NewPublisher(nil), number, fmt.Sprint(round, number)))
			}
		}
		first := c.leader(0).subscribe("c", 10)
		publish("a")
		first.finish(first.await("a0", "a1", "a2")...)

		second := c.leader(1).subscribe("c", 0)
		publish("b")
		first.finish(first.await("b0", "b2")...)
		second.SetReady(10)
		second.await("b1")
	})
}

func TestForwardedAnswersKeepRDYExact(t *testing.T) {
	relayed(t, func(_ *testing.T, _ *cluster, far *member) {
		far.publish("1", "2", "3", "4")
		s := far.subscribeTo(broker.Request{Topic: topic, Channel: "c", Timeout: 10 * lull}, 1)
		one := s.await("1")
		s.finish(one...)
		two := s.await("2")

		// Answers to what is not in flight earn no credit, even for a moment.
		s.Finish(message.AppendID(nil, one[0].id))
		s.await()
		s.Requeue(one[0].id, 0)
		s.await()
		far.wantCounts(broker.Counts{Ready: 1, InFlight: 1, Messages: 2, Finishes: 1})

		s.Requeue(two[0].id, time.Hour)
		three := s.await("3")
		for range 3 {
			s.Touch(three[0].id)
			time.Sleep(8 * lull)
		}
		s.await()
		s.SetReady(0)
		time.Sleep(2 * lull)
		s.Finish(message.AppendID(nil, three[0].id)) // too late
		s.await()
		far.wantCounts(broker.Counts{Messages: 3, Finishes: 1, Requeues: 1, Timeouts: 1})

		s.SetReady(2)
		s.await("3", "4")
		far.must(far.EmptyChannel(far.t.Context(), topic, "c"))
		s.await()
		far.wantCounts(broker.Counts{Ready: 2, Messages: 5, Finishes: 1, Requeues: 1, Timeouts: 1})
	})
}

func TestForwardedConsumerOutlastsItsLeaderAndLink(t *testing.T) {
	for name, upset := range map[string]func(c *cluster, via *member){
		"the lead moves on":   func(c *cluster, _ *member) { c.resign(0, c.others(0)[1]) },
		"the lead comes here": func(c *cluster, via *member) { c.resign(0, via) },
		"the lead stays":      func(c *cluster, _ *member) { c.resign(0, c.leader(0)) },
		"the link breaks":     func(c *cluster, via *member) { c.sever(via, c.leader(0)); time.Sleep(lull); c.mend() },
	} {
		t.Run(name, func(t *testing.T) {
			relayed(t, func(_ *testing.T, c *cluster, _ *member) {
				via := c.others(0)[0]
				via.publish("1", "2", "3")
				s := via.subscribe("c", 2)
				before := s.await("1", "2")
				upset(c, via)
				s.await("1", "2")
				via.wantCounts(broker.Counts{Ready: 2, InFlight: 2, Messages: 4})
				s.finish(before...)
				s.finish(s.await("3")...)
				s.await()
				via.wantCounts(broker.Counts{Ready: 2, Messages: 5, Finishes: 3})
			})
		})
	}
}

func TestCutOffConsumerLosesItsMessages(t *testing.T) {
	relayed(t, func(_ *testing.T, c *cluster, far *member) {
		far.publish("1")
		far.subscribe("c", 1).await("1")
		other := c.others(0)[0].subscribe("c", 1)
		other.await()
		c.sever(far, c.leader(0))
		other.await("1")
		far.wantCounts(broker.Counts{Ready: 1, Messages: 1})
	})
}

func TestDeletingAChannelEndsItsForwardedConsumers(t *testing.T) {
	relayed(t, func(t *testing.T, c *cluster, far *member) {
		s := far.subscribe("c", 1)
		far.must(c.leader(0).DeleteChannel(t.Context(), topic, "c"))
		<-s.done
		if s.err == nil {
			t.Fatal("the subscription ended with no reason")
		}
	})
}

func TestEphemeralChannelGoesWithItsLastConsumerAnywhere(t *testing.T) {
	const name = "look#ephemeral"
	relayed(t, func(t *testing.T, c *cluster, far *member) {
		clients := []*client{c.leader(0).subscribe(name, 5), far.subscribe(name, 0), far.subscribe(name, 5), c.others(0)[0].subscribe(name, 0)}
		clients[0].close()
		far.publish("1")
		clients[2].await("1")
		for i, s := range clients[1:] {
			s.close()
			if _, exists := c.state.Topic(topic).Channel(name); exists != (i < 2) {
				t.Fatalf("with %d consumers left, the channel's existence is %v", 2-i, exists)
			}
		}
	})
}

func TestFailedSubscriptionLeavesNoEphemeralChannel(t *testing.T) {
	relayed(t, func(t *testing.T, c *cluster, far *member) {
		c.sever(far, c.leader(0))
		_, err := far.Subscribe(t.Context(), broker.Request{Topic: topic, Channel: "look#ephemeral", Partition: message.AnyPartition})
		if channels := c.state.Topic(topic).Channels; err == nil || len(channels) != 1 {
			t.Fatalf("got the error %v and the channels %+v", err, channels)
		}
	})
}

func TestNewChannelMissesNothingConfirmedElsewhere(t *testing.T) {
	for seed := range uint64(4) {
		simulateCluster(t, 3, seed, func(t *testing.T, c *cluster) {
			c.createTopic(3, 3, false, "first")
			maker, late := c.nodes[seed%3], c.nodes[(seed+1)%3]
			late.setDeaf(true)
			time.AfterFunc(1500*time.Millisecond, func() { late.setDeaf(false) })
			if seed%2 == 1 {
				c.resign(0, late)
			}
			s := maker.subscribe("second", 0)
			p, bodies := late.NewPublisher(nil), numbered("", 0, 6)
			for _, body := range bodies {
				late.receipt(late.begin(p, message.AnyPartition, body))
			}
			s.SetReady(10)
			s.await(bodies...)
			if !slices.ContainsFunc(c.state.Topic(topic).Channels, func(ch catalog.Channel) bool { return ch.Name == "second" && ch.Settled }) {
				t.Fatal("the channel is not settled")
			}
		})
	}
}
