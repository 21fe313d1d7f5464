package broker

import (
	"context"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const (
	// catchUpPatience is how long a stopping node waits for others to be able to do without it.
	catchUpPatience  = 20 * time.Second
	resignPatience   = 5 * time.Second
	handOverPatience = 3 * time.Second
)

// HandOver gives the partitions that the node leads to other replicas, so that
// it can stop without a stall. It does its best within a bounded time.
func (b *Broker) HandOver() {
	if b.config.Dial == nil || b.superseded() != nil {
		return
	}
	if !b.awaitNone(catchUpPatience, nil, b.neededForNow) {
		b.config.Logger.Warn("stopping although other replicas have yet to catch up")
	}
	b.resignInTurn()
	if !b.awaitNone(handOverPatience, catalog.StopNode{Node: b.self.ID, Life: b.self.Life}, b.handingOver) {
		b.config.Logger.Warn("stopping without handing every partition over")
	}
}

// resignInTurn hands partitions over a few at a time. Each election costs every
// replica a sync, so a thousand at once would all take as long as the last.
func (b *Broker) resignInTurn() {
	ctx, cancel := context.WithTimeout(b.running, resignPatience)
	defer cancel()
	topics := b.allTopics()
	inParallel(len(topics), func(n int) {
		t := topics[n]
		var led []message.Partition
		for i, p := range t.Spec().Partitions {
			if b.handingOver(p) {
				led = append(led, message.Partition(i))
			}
		}
		for few := range slices.Chunk(led, catalog.ElectionsAtOnce) {
			if t.resign(ctx, few) != nil {
				return
			}
		}
	})
}

func (t *Topic) resign(ctx context.Context, numbers []message.Partition) error {
	_, _ = t.settleEach(ctx, numbers) // which logs the latest acknowledgements
	spec, c := t.Spec(), t.b.Catalog()
	var batch catalog.Batch
	for _, number := range numbers {
		if p := &spec.Partitions[number]; p.LedBy(t.b.self.ID) {
			batch.Commands = append(batch.Commands, catalog.Resign{Ref: spec.Ref(number), Epoch: p.Epoch})
		}
	}
	if err := t.b.Propose(ctx, batch); err != nil {
		return err
	}
	return c.Await(ctx, func() bool {
		now := c.Topic(t.name)
		return now == nil || now.ID != t.id || !slices.ContainsFunc(numbers, func(n message.Partition) bool { return now.Partitions[n].Electing })
	})
}

// awaitNone proposes cmd, if there is one, and reports whether in time no partition matches.
func (b *Broker) awaitNone(patience time.Duration, cmd catalog.Command, matches func(catalog.Placement) bool) bool {
	ctx, cancel := context.WithTimeout(b.running, patience)
	defer cancel()
	if cmd != nil && b.Propose(ctx, cmd) != nil {
		return false
	}
	return b.Catalog().Await(ctx, func() bool {
		return !slices.ContainsFunc(b.Catalog().Topics(), func(t *catalog.Topic) bool { return slices.ContainsFunc(t.Partitions, matches) })
	}) == nil
}

func (b *Broker) staying(id catalog.NodeID) bool {
	n, _ := b.Catalog().Node(id)
	return id != b.self.ID && !n.Down && !n.Stopping
}

// neededForNow reports whether p would be short without this node, but will not
// be once a replica has caught up. That makes a restart of each node in turn safe.
func (b *Broker) neededForNow(p catalog.Placement) bool {
	staying := slices.DeleteFunc(slices.Clone(p.Replicas), func(id catalog.NodeID) bool { return !b.staying(id) })
	return p.Synced(b.self.ID) && len(p.InSync) <= p.MinInSync && len(staying) >= p.MinInSync
}

func (b *Broker) handingOver(p catalog.Placement) bool {
	return p.Leader == b.self.ID && slices.ContainsFunc(p.InSync, b.staying)
}
