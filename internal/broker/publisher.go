package broker

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// Publisher is one client's way to publish. What it publishes to a partition
// is stored in the order of the calls. It is safe for concurrent use.
type Publisher struct {
	b      *Broker
	client *Client
	host   string // for traces
	*habits
}

// habits is what a publisher remembers.
type habits struct {
	mu     sync.Mutex
	turn   int
	homes  map[catalog.TopicID]message.Partition // for keyless messages on ordered topics
	counts map[string]uint64                     // messages sent, by topic
}

// NewPublisher returns a publisher. With a client, the stats list it until it is closed.
func (b *Broker) NewPublisher(client *Client) *Publisher {
	p := &Publisher{b: b, client: client, habits: &habits{
		turn: rand.IntN(message.MaxPartitions), homes: map[catalog.TopicID]message.Partition{}, counts: map[string]uint64{},
	}}
	if client != nil {
		p.host = client.host()
		b.mu.Lock()
		b.publishers[p] = struct{}{}
		b.mu.Unlock()
	}
	return p
}

// From returns the same publisher, but with its messages traced to host. It needs no Close.
func (p *Publisher) From(host string) *Publisher {
	view := *p
	view.host = host
	return &view
}

// Close takes the publisher out of the stats.
func (p *Publisher) Close() {
	p.b.mu.Lock()
	delete(p.b.publishers, p)
	p.b.mu.Unlock()
}

// Publish stores, and keeps, a batch that a door built, with any headers set
// by SetHeaders. A record with a key goes to its key's partition; the others go
// together to number. A publisher with a client is refused a number that another
// node leads, so that it looks the topic up again. With message.AnyPartition the
// broker chooses, and creates a missing topic. The batch is forwarded as need be,
// and held through an election. Either it returns an error or done is confirmed.
func (p *Publisher) Publish(ctx context.Context, topic string, number message.Partition, batch message.Batch, done Confirmer) error {
	return p.publish(ctx, topic, number, batch, false, done)
}

// PublishExisting is Publish for a client that may not make the topic.
func (p *Publisher) PublishExisting(ctx context.Context, topic string, number message.Partition, batch message.Batch, done Confirmer) error {
	return p.publish(ctx, topic, number, batch, true, done)
}

func (p *Publisher) publish(ctx context.Context, topic string, number message.Partition, batch message.Batch, noCreate bool, done Confirmer) error {
	has, err := p.b.config.inspect(&batch, p.b.config.checkBuilt)
	if err != nil {
		return err
	}
	t, err := p.b.Topic(ctx, topic, OnDemand(number, has.keys).unless(noCreate))
	if err != nil {
		return err
	}
	spec := t.Spec()
	if err := has.suits(spec); err != nil {
		return err
	}
	e := errand{Batch: batch, number: number, scattered: has.keys, tracer: p.tracer(spec, has), done: done}
	if turn := p.count(t, batch.Count); number == message.AnyPartition {
		e.number = p.choose(spec, turn)
	} else if err := checkPartition(spec, number); err != nil {
		return err
	} else if !has.keys && p.client != nil {
		// Refused while the router is busy, it could be sent again and overtake an earlier one.
		if at := &spec.Partitions[number]; !at.Electing && at.Leader != p.b.self.ID && !t.router.busy.Load() {
			return fmt.Errorf("%w: topic %s partition %d is led by node %d", ErrNotLeader, topic, number, at.Leader)
		}
		e.sharded, e.born = true, p.client.Revision
	}
	return t.router.send(e)
}

// choose picks the partition for messages with no key. On an ordered topic a
// publisher keeps to one. On another it passes over those that are not writable.
func (p *Publisher) choose(spec *catalog.Topic, turn int) message.Partition {
	n := len(spec.Partitions)
	if spec.Ordered {
		p.mu.Lock()
		defer p.mu.Unlock()
		if home, ok := p.homes[spec.ID]; ok {
			return home
		}
		p.homes[spec.ID] = message.Partition(turn % n)
		return p.homes[spec.ID]
	}
	for i := range n {
		if spec.Partitions[(turn+i)%n].Writable() {
			return message.Partition((turn + i) % n)
		}
	}
	return message.Partition(turn % n)
}

// PublishAsIs stores, and keeps, a batch that a client encoded and routed to a
// partition that this node leads. Either it returns an error or done is confirmed.
func (p *Publisher) PublishAsIs(t *Topic, number message.Partition, batch message.Batch, done Confirmer) error {
	has, err := p.b.config.inspect(&batch, p.b.config.checkEncoded)
	if err != nil {
		return err
	}
	spec := t.Spec()
	if batch.Width > len(spec.Partitions) {
		return fmt.Errorf("%w: this node has yet to hear that the topic has grown", ErrNotWritable)
	}
	if err := cmp.Or(has.suits(spec), checkPartition(spec, number)); err != nil {
		return err
	}
	p.count(t, batch.Count)
	return t.store(number, batch, false, p.tracer(spec, has).before(done, batch.Records))
}

// count notes n messages, and returns a number from which to pick a partition.
func (p *Publisher) count(t *Topic, n int) (turn int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.client != nil {
		p.counts[t.name] += uint64(n)
	}
	p.turn++
	return p.turn
}

// store publishes to a partition that this node leads. Only a batch that a broker built is trusted to hold dead letters.
func (t *Topic) store(number message.Partition, batch message.Batch, trusted bool, done Confirmer) error {
	p, err := t.leader(number)
	if err == nil && !message.Ephemeral(t.name) {
		if err = t.b.disk.Admit(len(batch.Records)); err != nil && trusted && message.DeadLetters(batch.Records) {
			err = t.b.disk.AdmitLetters(len(batch.Records))
		}
	}
	if err != nil {
		return err
	}
	return p.Publish(batch, done)
}
