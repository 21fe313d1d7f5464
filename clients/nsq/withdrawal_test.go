package nsq_test

import (
	"fmt"
	"testing"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

func TestAWithdrawalDropsWhatWaitsOfItsPartition(t *testing.T) {
	g := newGate(t)
	p := newMock(t).connect(newConsumer(t, 1, g.handle, maxInFlight(5)), 5)
	other := message.NewID(1, 0)
	p.deliver(1, 1, "running", "withdrawn")
	p.deliver(other, 1, "of another partition")
	running := g.expect("running")
	p.send(wire.AppendWithdrawn(nil, 0))
	p.deliver(1, 1, "repeats the one that runs")
	p.deliver(3, 1, "next")
	p.sync() // no REQ
	running.result <- nil
	g.expect("of another partition").result <- nil
	g.expect("next").result <- nil
	p.expectFins(1, other, 3)
}

func TestNoRequeueCrossesTheNewLeadersDelivery(t *testing.T) {
	g, c := newGate(t), newCluster(t, 2, 1)
	p := c.nodes[0].connect(newConsumer(t, 1, g.handle), 2)
	p.push(c.from(0))
	p.deliver(1, 1, "running", "waiting")
	running := g.expect("running")
	c.elect(0)
	p.push(c.from(0))
	p.deliver(2, 1, "from the new leader")
	p.sync()
	running.result <- nil
	g.expect("from the new leader").result <- nil
	p.expectFins(1, 2)
}

func TestAReusedIDIsHandled(t *testing.T) {
	t.Run("after the old message was finished", func(t *testing.T) {
		g := newGate(t)
		p := newMock(t).connect(newConsumer(t, 1, g.handle), 2)
		p.send(runStoredAt(10, 1, 1, "lost"))
		g.expect("lost").result <- nil
		p.expectFins(1)
		p.push(partitions(1, 1))
		p.send(runStoredAt(20, 1, 1, "payment"))
		payment := g.expect("payment")
		p.sync()
		payment.result <- nil
		p.expectFins(1)
	})
	t.Run("while the old message runs", func(t *testing.T) {
		g := newGate(t)
		p := newMock(t).connect(newConsumer(t, 1, g.handle), 2)
		p.send(runStoredAt(10, 1, 1, "lost"))
		lost := g.expect("lost")
		p.send(runStoredAt(20, 1, 2, "payment"))
		p.sync()
		lost.result <- nil
		g.expect("payment")
	})
	t.Run("on another connection", func(t *testing.T) {
		g, m := newGate(t), newMock(t)
		p := m.connect(newConsumer(t, 2, g.handle), 4)
		p.send(runStoredAt(10, 1, 1, "lost"))
		g.expect("lost")
		p.hangUp()
		m.subscribed(4).send(runStoredAt(20, 1, 1, "payment"))
		g.expect("payment")
	})
}

func TestOrderHoldsWhenALeaderIsElectedAgain(t *testing.T) {
	const keys = 8
	g, n := newGate(t), startNode(t)
	b, p := n.Broker(), newProducer(t, n.TCPAddress())
	publish := func(key, step int) {
		_, _, _, err := p.PublishOrdered("t", fmt.Append(nil, key), fmt.Append(nil, step))
		must(t, err)
	}
	for i := range 2 * keys {
		publish(i%keys, 1+i/keys)
	}
	slow := newConsumer(t, 1, g.handle, maxInFlight(keys))
	must(t, slow.ConnectToNSQD(n.TCPAddress(), -1))
	running := g.expect("1")
	eventually(t, "every key waits", func() bool { return slow.Stats().MessagesReceived == keys })
	slow.ChangeMaxInFlight(0)
	eventually(t, "it has no credit", func() bool {
		ch, _ := b.Catalog().Topic("t").Channel("c")
		return b.Stats("t")[0].Consumers[ch.ID][0].Counts == broker.Counts{InFlight: keys, Messages: keys}
	})

	quick := newConsumer(t, 1, func(*nsq.Message) error { return nil })
	must(t, quick.ConnectToNSQD(n.TCPAddress(), -1))
	spec := b.Catalog().Topic("t")
	must(t, b.Propose(t.Context(), catalog.Resign{Ref: spec.Ref(0), Epoch: spec.Partitions[0].Epoch}))
	eventually(t, "every key has moved on", func() bool { return quick.Stats().MessagesFinished == 2*keys })
	must(t, quick.StopContext(t.Context()))

	// A later message shows that the slow consumer has read the withdrawal.
	publish(0, 3)
	slow.ChangeMaxInFlight(keys)
	eventually(t, "it arrives", func() bool { return slow.Stats().MessagesReceived > keys })
	running.result <- nil
	g.expect("3").result <- nil
}
