package broker_test

import (
	"slices"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

func TestLinkLossWithdrawsOnceAndBetweenRuns(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 1, true, "c")
		leader, via := c.leader(0), c.others(0)[0]
		s, err := via.Subscribe(t.Context(), broker.Request{Topic: topic, Channel: "c", Partition: message.AnyPartition, Client: &broker.Client{}})
		via.must(err)
		defer s.Close()
		next := func(wantRuns int, wantWithdrawn ...message.Partition) []message.Run {
			t.Helper()
			runs, withdrawn, err := s.NextOrWithdrawn(nil)
			if err != nil || len(runs) != wantRuns || !slices.Equal(withdrawn, wantWithdrawn) {
				t.Fatalf("got %d runs, withdrawals %v and error %v", len(runs), withdrawn, err)
			}
			return runs
		}
		flap := func() {
			c.sever(leader, via)
			time.Sleep(lull)
			c.mend()
			time.Sleep(2 * lull)
		}
		leader.publish("K1", "K2")
		s.SetReady(1)
		first := next(1)
		flap()
		if kept := s.DropOutdated(first); len(kept) > 0 {
			t.Fatalf("%+v outlasted its link", kept)
		}
		next(0, 0) // although the next source has an offer
		next(1)

		s.SetReady(0)
		flap()
		flap()
		next(0, 0)
	})
}

func TestNodeThatMissedARewindIsNotForwardedReusedIDs(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 2, false, "c")
		leader, follower, deaf := c.leader(0), c.others(0)[0], c.others(0)[1]
		s := deaf.subscribe("c", 10)
		time.Sleep(lull)
		deaf.setDeaf(true)
		defer deaf.setDeaf(false)
		c.sever(leader, follower)
		held, err := leader.Topic(t.Context(), topic, broker.Refuse)
		leader.must(err)
		batch := batchOf("lost")
		batch.Width = 1
		leader.must(leader.NewPublisher(nil).PublishAsIs(held, 0, batch, broker.NewWaiter()))
		s.finish(s.await("lost")...)
		time.Sleep(lull)

		leader.stop()
		c.apply(catalog.SetDown{Node: leader.id, Life: 1, Down: true})
		time.Sleep(lull)
		c.apply(catalog.CloseBallot{Ref: c.state.Topic(topic).Ref(0), Epoch: c.placement(0).Epoch, Patience: catalog.AwaitNone})
		time.Sleep(lull)
		if c.placement(0).Rewound == 0 {
			t.Fatalf("not rewound: %+v", c.placement(0))
		}
		c.mend()
		leader.join()
		time.Sleep(2 * lull)
		follower.publish("payment")
		c.resign(0, leader)
		time.Sleep(lull)
		s.await()

		deaf.setDeaf(false)
		<-s.done
		deaf.subscribe("c", 10).await("payment")
	})
}
