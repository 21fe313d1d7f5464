package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/vfs"
)

// TopicsDir is the folder, in the data folder, that holds the partitions.
const TopicsDir = "topics"

// An ephemeral topic keeps its newest messages, in memory.
const (
	ephemeralBytes        = 16 << 20
	ephemeralSegmentBytes = 1 << 20
)

// Topic is a topic's partitions on this node.
type Topic struct {
	b        *Broker
	id       catalog.TopicID
	name     string
	fs       vfs.FS
	spec     atomic.Pointer[catalog.Topic] // as last given to the partitions
	replicas []atomic.Pointer[replica]

	settled bool // every partition has committed spec; guarded by the change lock

	mu   sync.Mutex
	subs map[*Subscription]struct{}
}

// replica is an open partition, or why it is not open.
type replica struct {
	*partition.Partition
	err error
}

func topicDir(id catalog.TopicID) string { return fmt.Sprintf("%s/%d", TopicsDir, id) }

func (b *Broker) newTopic(spec *catalog.Topic) *Topic {
	t := &Topic{
		b: b, id: spec.ID, name: spec.Name, fs: b.fs,
		replicas: make([]atomic.Pointer[replica], len(spec.Partitions)), subs: map[*Subscription]struct{}{},
	}
	if message.Ephemeral(spec.Name) {
		t.fs = vfs.NewMem()
	}
	t.spec.Store(spec)
	inParallel(len(t.replicas), func(i int) { t.open(spec, message.Partition(i)) })
	return t
}

func (t *Topic) open(spec *catalog.Topic, number message.Partition) {
	storage := partition.Storage{FS: t.fs, Dir: fmt.Sprintf("%s/%d", topicDir(t.id), number), SegmentBytes: t.b.config.SegmentBytes}
	if message.Ephemeral(t.name) {
		storage.SegmentBytes, storage.MaxBytes = ephemeralSegmentBytes, ephemeralBytes
	}
	p, err := partition.Open(t.b.env, storage, spec, number)
	next := &replica{Partition: p}
	if err != nil {
		next.err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	old := t.replicas[number].Swap(next)
	if err != nil && (old == nil || old.err == nil || old.err.Error() != next.err.Error()) {
		t.b.config.Logger.Error("cannot open a partition", "error", err)
	}
}

// Spec returns the topic as the catalog describes it.
func (t *Topic) Spec() *catalog.Topic { return t.spec.Load() }

func (t *Topic) partition(number message.Partition) (*partition.Partition, error) {
	if number < 0 || int(number) >= len(t.replicas) {
		return nil, fmt.Errorf("%w: topic %s has partitions 0 to %d, not %d", ErrBadPartition, t.name, len(t.replicas)-1, number)
	}
	r := t.replicas[number].Load()
	return r.Partition, r.err
}

// each asks every open partition to do something, and waits until all have
// committed it. A partition that is not open is an error.
func (t *Topic) each(ctx context.Context, ask func(*partition.Partition, Confirmer)) error {
	done := NewWaiter()
	all := join(len(t.replicas), done)
	for i := range t.replicas {
		if r := t.replicas[i].Load(); r.err != nil {
			all.Confirm(message.Receipt{}, r.err)
		} else {
			ask(r.Partition, all)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	if _, err := done.Wait(ctx); err != nil {
		return fmt.Errorf("topic %s: %w", t.name, errors.Join(err, t.b.disk.Err()))
	}
	return nil
}

func (t *Topic) close() error {
	errs := make([]error, len(t.replicas))
	inParallel(len(t.replicas), func(i int) {
		if r := t.replicas[i].Swap(&replica{err: ErrUnavailable}); r.err == nil {
			errs[i] = r.Close()
		}
	})
	return errors.Join(errs...)
}

// reconcile brings the partitions of the topic called name in line with the
// catalog. The caller holds its change lock. The topic is nil if there is none.
func (b *Broker) reconcile(ctx context.Context, name string) (*Topic, error) {
	spec, t := b.Catalog().Topic(name), b.running(name)
	if t != nil && (spec == nil || spec.ID != t.id) {
		b.mu.Lock()
		delete(b.topics, name)
		b.mu.Unlock()
		_ = t.close() // its files are about to go
		if err := b.bury(ctx, t.id); err != nil {
			return nil, err
		}
		t = nil
	}
	if spec == nil {
		return nil, nil
	}
	if t == nil {
		t = b.newTopic(spec)
		b.mu.Lock()
		closed := b.closed
		if !closed {
			b.topics[name] = t
		}
		b.mu.Unlock()
		if closed {
			return nil, errors.Join(ErrUnavailable, t.close())
		}
	}
	if t.settled && t.Spec() == spec {
		return t, nil
	}
	t.spec.Store(spec)
	err := t.each(ctx, func(p *partition.Partition, done Confirmer) { p.Configure(spec, done) })
	t.settled = err == nil
	return t, err
}

// bury deletes the files of a topic that has a tombstone.
func (b *Broker) bury(ctx context.Context, id catalog.TopicID) error {
	if err := b.fs.RemoveAll(topicDir(id)); err != nil {
		return fmt.Errorf("deleting a topic's files: %w", err)
	}
	return b.controller.Propose(ctx, catalog.ClearTombstone{Node: b.self.ID, Tombstone: catalog.Tombstone{Topic: id, Partition: message.AnyPartition}})
}
