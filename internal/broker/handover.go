package broker

import (
	"context"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
)

const (
	// catchUpPatience is how long a stopping node waits for others to be able to do without it.
	catchUpPatience  = 20 * time.Second
	settlePatience   = time.Second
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
	ctx, cancel := context.WithTimeout(b.running, settlePatience)
	defer cancel()
	topics := b.allTopics()
	inParallel(len(topics), func(i int) { topics[i].settle(ctx) })
	if !b.awaitNone(handOverPatience, catalog.StopNode{Node: b.self.ID, Life: b.self.Life}, b.handingOver) {
		b.config.Logger.Warn("stopping without handing every partition over")
	}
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
