package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// watch acts on each change of the catalog.
func (b *Broker) watch() {
	c := b.Catalog()
	w := c.Watch()
	defer w.Close()
	b.peers.setNodes(c.Nodes())
	b.background.Go(b.load)
	for {
		changed := c.Changed()
		changes := w.Take()
		for _, name := range changes.Topics {
			b.reconcileSoon(name)
		}
		if changes.Nodes {
			if err := b.superseded(); err != nil {
				b.failed <- err
				return
			}
			b.peers.setNodes(c.Nodes())
			for _, t := range b.allTopics() {
				t.announce()
			}
		}
		select {
		case <-changed:
		case <-b.running.Done():
			return
		}
	}
}

// load reads the logs, and lets the partitions that it leads write their first entries.
func (b *Broker) load() {
	defer close(b.loaded)
	// A partition that waits for disk space must not keep the rest from starting.
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(b.running, patience)
	defer cancel()
	topics := b.Catalog().Topics()
	inParallel(len(topics), func(i int) {
		if t, _ := b.reconcile(topics[i].Name); t != nil { // failures are logged, and shown by Health
			t.settle(ctx)
		}
	})
}

// superseded says why the catalog's placements are no longer meant for this process.
func (b *Broker) superseded() error {
	switch n, ok := b.Catalog().Node(b.self.ID); {
	case !ok:
		return fmt.Errorf("node %d was removed from the cluster", b.self.ID)
	case n.Life != b.self.Life:
		return fmt.Errorf("another process has started as node %d, at %s: was the data folder copied?", n.ID, n.TCPAddress())
	}
	return nil
}

// reconcileSoon gives each topic its own goroutine, so that one that is being
// read or deleted holds up no other's election.
func (b *Broker) reconcileSoon(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, queued := b.stale[name]; !queued && !b.closed {
		b.stale[name] = struct{}{}
		b.background.Go(func() { _, _ = b.reconcile(name) }) // failures are logged
	}
}

// reconcile brings the topic called name in line with the catalog. It is nil if there is none.
func (b *Broker) reconcile(name string) (*Topic, error) {
	defer b.reconciling.lock(name)()
	b.mu.Lock()
	delete(b.stale, name)
	t, closed := b.topics[name], b.closed
	b.mu.Unlock()
	spec, revision := b.Catalog().TopicAt(name)
	if closed || b.superseded() != nil {
		return nil, ErrUnavailable
	}
	if t != nil && (spec == nil || spec.ID != t.id) {
		b.mu.Lock()
		delete(b.topics, name)
		delete(b.byID, t.id)
		b.mu.Unlock()
		_ = t.close() // its files are about to go
		if err := b.bury(catalog.Tombstone{Topic: t.id, Partition: message.AnyPartition}); err != nil {
			return nil, err
		}
		t = nil
	}
	if spec == nil {
		return nil, nil
	}
	fresh := t == nil
	if fresh {
		t = b.newTopic(spec)
	} else if t.Spec() == spec {
		return t, nil
	}
	dropped := t.adopt(spec, revision)
	if fresh {
		b.mu.Lock()
		b.byID[t.id] = t // for the answers to what its replicas send
		b.mu.Unlock()
	}
	t.place(fresh)
	if fresh {
		b.mu.Lock()
		b.topics[name] = t
		b.mu.Unlock()
	}
	t.router.resume()
	t.announce()
	t.rewire()
	for _, r := range dropped {
		_ = r.Close() // its files are about to go
	}
	if len(dropped) > 0 {
		t.buryDropped()
	}
	return t, nil
}

// adopt makes spec the topic's, with a replica for each partition that it puts
// on this node. It returns the replicas that the node no longer has.
func (t *Topic) adopt(spec *catalog.Topic, revision catalog.Revision) (dropped []*partition.Replica) {
	next := view{spec, revision, make([]*partition.Replica, len(spec.Partitions))}
	copy(next.replicas, t.view.Load().replicas)
	for i, r := range next.replicas {
		switch here := spec.Partitions[i].Holds(t.b.self.ID); {
		case here && r == nil:
			next.replicas[i] = partition.NewReplica(t.b.env, t.storage(message.Partition(i)), spec, message.Partition(i))
		case !here && r != nil:
			next.replicas[i], dropped = nil, append(dropped, r)
		}
	}
	t.view.Store(&next)
	return dropped
}

// place gives each replica the spec. A topic's first placing reads its logs.
func (t *Topic) place(first bool) {
	v := t.view.Load()
	held := slices.DeleteFunc(slices.Clone(v.replicas), func(r *partition.Replica) bool { return r == nil })
	inParallel(len(held), func(i int) {
		if first {
			t.b.opening <- struct{}{}
			defer func() { <-t.b.opening }()
		}
		held[i].Place(v.spec)
	})
}

// buryDropped deletes the replicas that have been taken from this node. The
// caller holds the topic's turn, and a replica cannot return while it has a tombstone.
func (t *Topic) buryDropped() {
	for _, tombstone := range t.b.Catalog().Tombstones(t.b.self.ID) {
		if tombstone.Topic == t.id && tombstone.Partition != message.AnyPartition && t.replica(tombstone.Partition) == nil {
			_ = t.b.bury(tombstone) // it is logged, and tried again
		}
	}
}

// bury deletes the files that tombstone names, if the catalog has it.
func (b *Broker) bury(tombstone catalog.Tombstone) error {
	if !slices.Contains(b.Catalog().Tombstones(b.self.ID), tombstone) {
		return nil
	}
	if err := b.fs.RemoveAll(dirOf(tombstone.Topic, tombstone.Partition)); err != nil {
		b.config.Logger.Error("cannot finish deleting a topic's files", "id", tombstone.Topic, "error", err)
		return fmt.Errorf("deleting a topic's files: %w", err)
	}
	b.changes.add(catalog.ClearTombstone{Node: b.self.ID, Tombstone: tombstone})
	return nil
}
