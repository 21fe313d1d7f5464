package broker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// Publisher is one client's way to publish. What it publishes to a partition
// is stored in the order of the calls. It is safe for concurrent use.
type Publisher struct {
	b    *Broker
	home int // picks the partition for keyless messages on ordered topics

	mu     sync.Mutex
	client *Client
	turn   int
	counts map[string]uint64 // messages sent, by topic
}

// NewPublisher returns a publisher. With a client, the stats list it until it is closed.
func (b *Broker) NewPublisher(client *Client) *Publisher {
	home := rand.IntN(message.MaxPartitions)
	p := &Publisher{b: b, client: client, home: home, turn: home, counts: map[string]uint64{}}
	if client != nil {
		b.mu.Lock()
		b.publishers[p] = struct{}{}
		b.mu.Unlock()
	}
	return p
}

// Close takes the publisher out of the stats.
func (p *Publisher) Close() {
	p.b.mu.Lock()
	delete(p.b.publishers, p)
	p.b.mu.Unlock()
}

// Publish stores, and keeps, a batch that a door built, with any headers set
// by SetHeaders. A record with a key goes to its key's partition; the others go
// together to number. With message.AnyPartition the broker chooses, and creates
// a missing topic. Either it returns an error or done is confirmed.
func (p *Publisher) Publish(ctx context.Context, topic string, number message.Partition, batch message.Batch, done Confirmer) error {
	has, err := p.b.inspect(&batch, false)
	if err != nil {
		return err
	}
	t, err := p.b.Topic(ctx, topic, OnDemand(number, has.keys))
	if err != nil {
		return err
	}
	if err := t.admit(&batch, has); err != nil {
		return err
	}
	if turn := p.count(t, batch.Count); number == message.AnyPartition {
		number = message.Partition(turn % len(t.replicas))
	}
	if has.keys && len(t.replicas) > 1 {
		return t.scatter(number, batch, done)
	}
	return t.publish(number, batch, done)
}

// PublishAsIs stores, and keeps, a batch that a client encoded and routed.
// Either it returns an error or done is confirmed.
func (p *Publisher) PublishAsIs(t *Topic, number message.Partition, batch message.Batch, done Confirmer) error {
	has, err := p.b.inspect(&batch, true)
	if err != nil {
		return err
	}
	if err := t.admit(&batch, has); err != nil {
		return err
	}
	p.count(t, batch.Count)
	return t.publish(number, batch, done)
}

// contents is what the records of a batch have, beside bodies.
type contents struct{ keys, headers bool }

// inspect checks and counts a batch's records.
func (b *Broker) inspect(batch *message.Batch, checkHeaders bool) (has contents, err error) {
	if len(batch.Records) == 0 {
		return has, ErrEmpty
	}
	var r message.Record
	batch.Count = 0
	for rest := batch.Records; len(rest) > 0; batch.Count++ {
		size, err := r.Decode(rest)
		if err == nil && checkHeaders && len(r.Headers) > 0 {
			err = new(message.Record).SetHeaders(r.Headers)
		}
		if err == nil {
			err = b.checkRecord(&r)
		}
		if err != nil {
			return has, err
		}
		has, rest = contents{has.keys || len(r.Key) > 0, has.headers || len(r.Headers) > 0}, rest[size:]
	}
	return has, nil
}

// count notes n messages, and returns a number from which to pick a partition.
func (p *Publisher) count(t *Topic, n int) (turn int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.client != nil {
		p.counts[t.name] += uint64(n)
	}
	if t.Spec().Ordered {
		return p.home
	}
	p.turn++
	return p.turn
}

func (b *Broker) checkRecord(r *message.Record) error {
	switch {
	case len(r.Body) == 0:
		return ErrEmpty
	case len(r.Body) > b.config.MaxMsgSize:
		return fmt.Errorf("%w: %d bytes, and --max-msg-size is %d", ErrTooBig, len(r.Body), b.config.MaxMsgSize)
	case len(r.Key) > message.MaxKeyBytes:
		return fmt.Errorf("%w: its key has %d bytes, and the limit is %d", ErrTooBig, len(r.Key), message.MaxKeyBytes)
	}
	return nil
}

func (t *Topic) admit(batch *message.Batch, has contents) error {
	if has.headers && !t.Spec().Extended {
		return fmt.Errorf("%s: %w", t.name, ErrNotExtended)
	}
	if message.Ephemeral(t.name) {
		return nil
	}
	return t.b.disk.Admit(len(batch.Records))
}

func (t *Topic) publish(number message.Partition, batch message.Batch, done Confirmer) error {
	to, err := t.partition(number)
	if err == nil {
		to.Publish(batch, done)
	}
	return err
}

// scatter publishes one batch to each partition that the records' keys name.
func (t *Topic) scatter(keyless message.Partition, whole message.Batch, done Confirmer) error {
	batches := map[*partition.Partition]message.Batch{}
	for r := range message.Records(whole.Records) {
		number := keyless
		if len(r.Key) > 0 {
			number = message.PartitionOf(r.Key, len(t.replicas))
		}
		to, err := t.partition(number)
		if err != nil {
			return err
		}
		batch := batches[to]
		batch.Add(r)
		batches[to] = batch
	}
	all := join(len(batches), done)
	for to, batch := range batches {
		to.Publish(batch, all)
	}
	return nil
}
