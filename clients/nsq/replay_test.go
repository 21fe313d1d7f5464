package nsq_test

import (
	"fmt"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

func (p *peer) deliverKeyed(id message.ID, key, body string) {
	var b message.Batch
	b.Add(&message.Record{Key: []byte(key), Body: []byte(body)})
	run := message.Run{ID: id, Attempts: 1, Count: 1, Records: b.Records}
	p.send(append(wire.AppendRunHeader(nil, &run), run.Records...))
}

func TestAFinishedMessageThatIsInFlightAgainIsHandled(t *testing.T) {
	g := newGate(t)
	p := newMock(t).connect(newConsumer(t, 1, g.handle), 2)
	p.deliver(1, 1, "first")
	g.expect("first").result <- nil
	p.expectFins(1)
	p.push(partitions(1, 1)) // after which repeats are expected
	for attempts := range uint16(2) {
		p.deliver(1, attempts+1, "replayed")
		p.answerProbe(1, true)
		g.expect("replayed").result <- nil
		p.expectFins(1)
	}
}

func TestAReplayWaitsForItsKey(t *testing.T) {
	g := newGate(t)
	p := newMock(t).connect(newConsumer(t, 4, g.handle), 8)
	route := partitions(1, 1)
	route.Ordered = true
	p.push(route)
	p.deliverKeyed(2, "k", "k2")
	p.deliverKeyed(3, "j", "j1")
	turns := map[string]turn{}
	for range 2 {
		started := receive(t, g.started)
		turns[string(started.Body)] = started
	}

	p.deliverKeyed(1, "k", "k1 again")
	p.deliverKeyed(3, "j", "j1 again")
	p.deliverKeyed(4, "i", "i1")
	g.expect("i1").result <- nil
	p.expectFins(4)
	turns["k2"].result <- nil
	p.expectFins(2)
	g.expect("k1 again").result <- nil
	p.expectFins(1)

	turns["j1"].result <- nil
	again := g.expect("j1 again")
	p.sync() // an acknowledgement now would count for the replay
	again.result <- nil
	p.expectFins(3)
}

func TestSeekReplaysEachKeyInOrder(t *testing.T) {
	const keys, steps = 8, 20
	b := startBroker(t, 2, true)
	p, admin := newProducer(t, b.TCPAddress), b.Admin()
	done := make(chan *nsq.ProducerTransaction, keys*steps)
	for i := range keys * steps {
		must(t, p.PublishOrderedAsync("t", fmt.Append(nil, i%keys), []byte{byte(i / keys)}, done))
	}
	for range keys * steps {
		must(t, receive(t, done).Error)
	}
	got := make(chan *nsq.Message, 3*keys*steps)
	c := newConsumer(t, keys, func(m *nsq.Message) error { got <- m; return nil })
	must(t, c.ConnectToNSQLookupd(b.HTTPAddress))
	for round := range 3 {
		next := map[string]byte{}
		for range keys * steps {
			m := receive(t, got)
			equal(t, "step", m.Body[0], next[string(m.Key)])
			equal(t, "attempts", m.Attempts, 1)
			next[string(m.Key)]++
		}
		awaitCount(t, 0, admin.InFlight(t.Context(), "t", "c"))
		switch round {
		case 0:
			must(t, admin.Seek(t.Context(), "t", "c", nsq.AllPartitions, toStart()))
		case 1:
			must(t, admin.SeekTime(t.Context(), "t", "c", time.Now().Add(-time.Hour)))
		}
	}
}

func toStart() (o nsq.ConsumeOffset) {
	o.SetToStart()
	return o
}

func TestSetConsumeOffset(t *testing.T) {
	b := startBroker(t, 2, true)
	b.CreateChannel("t", "c")
	p := newProducer(t, b.TCPAddress)
	var offsets [2][]uint64 // by partition
	for i := 0; min(len(offsets[0]), len(offsets[1])) < 2; i++ {
		id, offset, _, err := p.PublishOrdered("t", fmt.Append(nil, i), []byte("old"))
		must(t, err)
		partition := message.ID(id).Partition()
		offsets[partition] = append(offsets[partition], offset)
	}
	got := make(chan *nsq.Message, 100)
	consumer := func(starts map[int]nsq.ConsumeOffset) *nsq.Consumer {
		c := newConsumer(t, 1, func(m *nsq.Message) error { got <- m; return nil })
		for partition, start := range starts {
			must(t, c.SetConsumeOffset(partition, start))
		}
		return c
	}
	var end, last nsq.ConsumeOffset
	end.SetToEnd()
	last.SetVirtualQueueOffset(int64(offsets[1][len(offsets[1])-1]))

	c := consumer(map[int]nsq.ConsumeOffset{0: end, 1: last})
	mentions(t, c.SetConsumeOffset(nsq.AllPartitions, end), "not both")
	mentions(t, c.SetConsumeOffset(0, nsq.ConsumeOffset{}), "invalid start offset")
	must(t, c.ConnectToNSQD(b.TCPAddress, -1))
	mentions(t, c.SetConsumeOffset(0, end), "before connecting")
	m := receive(t, got)
	equal(t, "place", fmt.Sprint(m.Partition, " ", m.Offset), fmt.Sprint(1, last.OffsetValue))

	isError(t, consumer(map[int]nsq.ConsumeOffset{nsq.AllPartitions: toStart()}).ConnectToNSQD(b.TCPAddress, -1), nsq.ErrConsumeOffset)
	isError(t, consumer(map[int]nsq.ConsumeOffset{1: toStart()}).ConnectToNSQD(b.TCPAddress, -1), nsq.ErrConsumeOffset)
	mentions(t, consumer(map[int]nsq.ConsumeOffset{2: end}).ConnectToNSQD(b.TCPAddress, -1), "no partition 2")
	must(t, c.StopContext(t.Context()))
	equal(t, "others", len(got), 0)

	c = consumer(map[int]nsq.ConsumeOffset{nsq.AllPartitions: toStart()})
	must(t, c.ConnectToNSQLookupd(b.HTTPAddress))
	for range len(offsets[0]) + len(offsets[1]) {
		receive(t, got)
	}
	awaitCount(t, 0, b.Admin().InFlight(t.Context(), "t", "c"))
	b.Restart()
	must(t, p.Publish("t", []byte("new")))
	equal(t, "after reconnecting", string(receive(t, got).Body), "new")
}
