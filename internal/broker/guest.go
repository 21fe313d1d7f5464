package broker

import (
	"fmt"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
)

// guest is another node's consumer, on standby at a partition that this node leads.
type guest struct {
	relayKey
	peers    *peers
	consumer *partition.Consumer
}

func (p *peers) fromGuest(from catalog.NodeID, d *codec.Decoder) error {
	key, verb := relayKey{from, codec.Next[callID](d)}, codec.Next[relayVerb](d)
	p.relays.mu.Lock()
	g := p.relays.guests[key]
	p.relays.mu.Unlock()
	switch {
	case verb == verbAttach && g == nil:
		(&guest{relayKey: key, peers: p}).attach(d)
	case g == nil:
		return nil // it was turned away, and has yet to hear
	default:
		g.obey(verb, d)
	}
	if err := d.Close(); err != nil {
		return fmt.Errorf("request %d of a forwarded consumer: %w", verb, err)
	}
	return nil
}

func (g *guest) attach(d *codec.Decoder) {
	t, number := g.peers.b.withID(codec.Next[catalog.TopicID](d)), codec.Next[message.Partition](d)
	epoch, channel := codec.Next[segment.Epoch](d), codec.Next[catalog.ChannelID](d)
	terms := partition.Terms{
		Timeout: codec.Next[time.Duration](d), MaxTimeout: codec.Next[time.Duration](d), Sequential: d.Flag(), Standby: true,
		Tag: string(d.Bytes()), Filter: string(d.Bytes()), Host: string(d.Bytes()),
	}
	if t != nil && d.Close() == nil {
		g.consumer, _ = t.attach(number, epoch, channel, terms, g) // whatever the reason, the relay asks again
	}
	if g.consumer == nil {
		g.send(g.frame(verbDropped))
		return
	}
	g.peers.relays.mu.Lock()
	defer g.peers.relays.mu.Unlock()
	g.peers.relays.guests[g.relayKey] = g
}

func (g *guest) obey(verb relayVerb, d *codec.Decoder) {
	switch verb {
	case verbFetch:
		limit := codec.Next[int](d)
		g.peers.b.tasks.Go(func() { g.fetch(limit) }) // it may read the files
	case verbFinish:
		span := message.Span{First: codec.Next[message.ID](d), Count: uint32(codec.Next[uint16](d))}
		if n, _ := g.consumer.Finish([]message.Span{span}, nil); n > 0 {
			g.send(g.frame(verbFinished, uint64(n)))
		}
	case verbRequeue:
		if g.consumer.Requeue(codec.Next[message.ID](d), codec.Next[time.Duration](d)) {
			g.send(g.frame(verbRequeued))
		}
	case verbReject:
		id := codec.Next[message.ID](d)
		why := message.Rejection{Delay: codec.Next[time.Duration](d), Tentative: d.Flag(), Reason: message.Reason(d.Bytes()), Detail: string(d.Bytes())}
		if d.Close() == nil && g.consumer.Reject(id, why) {
			g.send(g.frame(verbRequeued))
		}
	case verbTouch:
		g.consumer.Touch(codec.Next[message.ID](d))
	case verbDetach:
		g.leave()
	default:
		d.Fail()
	}
}

func (g *guest) fetch(limit int) {
	runs, n := g.consumer.Fetch(nil, limit)
	parts := [][]byte{g.frame(verbRuns, uint64(n), uint64(len(runs)))}
	for _, r := range runs {
		head := codec.Append(nil, uint64(r.ID), uint64(r.Position), uint64(r.Time), uint64(r.Attempts), uint64(r.Count), uint64(len(r.Records)))
		parts = append(parts, head, r.Records)
	}
	g.send(parts...)
}

func (g *guest) send(parts ...[]byte) { g.peers.mesh.Send(g.node, kindHost, parts...) }

func (g *guest) leave() {
	g.peers.relays.mu.Lock()
	delete(g.peers.relays.guests, g.relayKey)
	g.peers.relays.mu.Unlock()
	g.consumer.Detach()
}

// Offer implements partition.Sink. It promises nothing, as the credit is not known here.
func (g *guest) Offer() bool {
	g.send(g.frame(verbOffer))
	return false
}

// TimedOut implements partition.Sink.
func (g *guest) TimedOut(n int) { g.send(g.frame(verbTimedOut, uint64(n))) }

// Withdrawn implements partition.Sink.
func (g *guest) Withdrawn(n int) { g.send(g.frame(verbWithdrawn, uint64(n))) }

// Dropped implements partition.Sink. The relay answers by detaching.
func (g *guest) Dropped(error) { g.send(g.frame(verbDropped)) }
