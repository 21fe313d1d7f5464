package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const maintainEvery = time.Second

// maintain does the node's periodic work, so that no partition needs a ticker.
func (b *Broker) maintain(ctx context.Context) {
	ticker := time.NewTicker(maintainEvery)
	defer ticker.Stop()
	for {
		b.buryTombstones(ctx)
		low := b.disk.Check()
		for _, t := range b.runningTopics() {
			if !t.maintain(low) {
				b.repair(ctx, t)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// buryTombstones finishes the deletions that a crash or an error interrupted.
func (b *Broker) buryTombstones(ctx context.Context) {
	for _, tombstone := range b.Catalog().Tombstones(b.self.ID) {
		id := tombstone.Topic
		if slices.ContainsFunc(b.runningTopics(), func(t *Topic) bool { return t.id == id }) {
			continue // reconcile closes it first
		}
		if err := b.bury(ctx, id); err != nil && ctx.Err() == nil {
			b.config.Logger.Error("cannot finish deleting a topic", "id", id, "error", err)
		}
	}
}

// maintain applies retention, and reports whether all is in order.
func (t *Topic) maintain(diskLow bool) (sound bool) {
	spec := t.Spec()
	retention := cmp.Or(spec.Retention, t.b.config.Retention)
	if diskLow || message.Ephemeral(t.name) {
		retention = 0
	}
	sound = spec == t.b.Catalog().Topic(t.name)
	for i := range t.replicas {
		r := t.replicas[i].Load()
		sound = r.err == nil && r.Maintain(retention) == nil && sound
	}
	return sound
}

// repair catches a topic up with the catalog, and recovers each failed
// partition from its files, in a new epoch.
func (b *Broker) repair(ctx context.Context, t *Topic) {
	mu := b.lockOf(t.name)
	if !mu.TryLock() {
		return // a change is under way
	}
	defer mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, maintainEvery)
	defer cancel()
	if now, _ := b.reconcile(ctx, t.name); now != t {
		return
	}
	var reopened []*replica
	for i := range t.replicas {
		number, r := message.Partition(i), t.replicas[i].Load()
		if r.err == nil {
			if r.Err() == nil {
				continue
			}
			if b.controller.Propose(ctx, catalog.Resign{Ref: t.Spec().Ref(number), Epoch: t.Spec().Partitions[i].Epoch}) != nil {
				continue
			}
			_ = r.Close() // it repeats the failure
			b.config.Logger.Info("reopening a failed partition", "topic", t.name, "partition", number)
		}
		t.open(b.Catalog().Topic(t.name), number)
		t.settled, reopened = false, append(reopened, t.replicas[i].Load())
	}
	_, _ = b.reconcile(ctx, t.name) // its first write shows whether it works
	if !slices.ContainsFunc(reopened, func(r *replica) bool { return r.err == nil && r.Err() == nil }) {
		return
	}
	for _, subs := range t.subscriptions() {
		for _, s := range subs {
			if s.partition == message.AnyPartition {
				s.end(fmt.Errorf("%w: it was reopened, so subscribe again", ErrUnavailable))
			}
		}
	}
}
