package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/strand/internal/admin"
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

// Topic is a topic as this node has it: the replicas that it holds, if any, and
// its clients' ways to the leaders.
type Topic struct {
	b      *Broker
	id     catalog.TopicID
	name   string
	fs     vfs.FS
	view   atomic.Pointer[view]
	router router
	// leaving says that a LeaveChannel had no answer, and may yet take effect.
	leaving  atomic.Bool
	expiring atomic.Bool // expireChannels is at work

	mu       sync.Mutex
	closed   bool
	subs     map[*Subscription]struct{}
	watchers map[Watcher]struct{}
}

// view is a topic at one moment.
type view struct {
	spec     *catalog.Topic
	revision catalog.Revision     // of the catalog that spec was read from
	replicas []*partition.Replica // by number; nil for those that are not here
}

// dirOf returns the folder of a partition or, with message.AnyPartition, of the topic.
func dirOf(id catalog.TopicID, number message.Partition) string {
	if number == message.AnyPartition {
		return fmt.Sprintf("%s/%d", TopicsDir, id)
	}
	return fmt.Sprintf("%s/%d/%d", TopicsDir, id, number)
}

func (b *Broker) newTopic(spec *catalog.Topic) *Topic {
	t := &Topic{b: b, id: spec.ID, name: spec.Name, fs: b.fs, subs: map[*Subscription]struct{}{}, watchers: map[Watcher]struct{}{}}
	if t.router.topic = t; message.Ephemeral(spec.Name) {
		t.fs = vfs.NewMem()
	}
	t.view.Store(&view{spec: spec})
	return t
}

func (t *Topic) storage(number message.Partition) partition.Storage {
	s := partition.Storage{FS: t.fs, Dir: dirOf(t.id, number), SegmentBytes: t.b.config.SegmentBytes, OpenDelays: t.b.config.OpenDelays}
	if message.Ephemeral(t.name) {
		s.SegmentBytes, s.MaxBytes, s.OpenDelays = ephemeralSegmentBytes, ephemeralBytes, nil
	}
	return s
}

// NewTopic returns the settings of a topic whose maker chose none.
func NewTopic(name string) catalog.CreateTopic {
	return catalog.CreateTopic{Name: name, Partitions: 1, Extended: true, Fsync: true}
}

// CreateTopic is admin.Admin's, but a node whose disk is full makes no topic.
func (b *Broker) CreateTopic(ctx context.Context, cmd catalog.CreateTopic) error {
	if err := b.disk.Err(); err != nil && b.Catalog().Topic(cmd.Name) == nil {
		return err
	}
	return b.Admin.CreateTopic(ctx, cmd)
}

// IfMissing says what to do about a topic that does not exist.
type IfMissing uint8

// The choices of IfMissing. Creating also needs Config.AutoCreate.
const (
	Refuse IfMissing = iota
	CreatePlain
	CreateOrdered
)

// OnDemand is the choice for a publisher or consumer. One that names a
// partition creates nothing, since it expects a topic of some size.
func OnDemand(number message.Partition, ordered bool) IfMissing {
	switch {
	case number != message.AnyPartition:
		return Refuse
	case ordered:
		return CreateOrdered
	}
	return CreatePlain
}

func (m IfMissing) unless(forbidden bool) IfMissing {
	if forbidden {
		return Refuse
	}
	return m
}

// Topic returns the topic called name.
func (b *Broker) Topic(ctx context.Context, name string, ifMissing IfMissing) (*Topic, error) {
	if t := b.named(name); t != nil {
		return t, nil
	}
	if err := admin.CheckTopic(name); err != nil {
		return nil, err
	}
	t, err := b.reconcile(name)
	if t == nil && err == nil && ifMissing != Refuse && b.config.AutoCreate {
		cmd := NewTopic(name)
		cmd.Ordered = ifMissing == CreateOrdered
		if err = b.CreateTopic(ctx, cmd); err == nil || errors.Is(err, catalog.ErrTopicExists) {
			t, err = b.reconcile(name)
		}
	}
	if t == nil && err == nil {
		err = fmt.Errorf("%w: %s", catalog.ErrTopicNotFound, name)
	}
	return t, err
}

// Spec returns the topic as the catalog describes it.
func (t *Topic) Spec() *catalog.Topic { return t.view.Load().spec }

// SpecAt is Spec, with a revision of the catalog that had it. A later spec has a greater one, on any node.
func (t *Topic) SpecAt() (*catalog.Topic, catalog.Revision) {
	v := t.view.Load()
	return v.spec, v.revision
}

// replica returns nil if the node does not hold the partition.
func (t *Topic) replica(number message.Partition) *partition.Replica {
	if replicas := t.view.Load().replicas; number >= 0 && int(number) < len(replicas) {
		return replicas[number]
	}
	return nil
}

func checkPartition(spec *catalog.Topic, number message.Partition) error {
	if number < 0 || int(number) >= len(spec.Partitions) {
		return fmt.Errorf("%w: topic %s has partitions 0 to %d, not %d", ErrBadPartition, spec.Name, len(spec.Partitions)-1, number)
	}
	return nil
}

// leader returns a partition that this node leads.
func (t *Topic) leader(number message.Partition) (*partition.Partition, error) {
	if r := t.replica(number); r != nil {
		return r.Leader()
	}
	return nil, ErrNotLeader
}

// Watcher is told when a topic's leaders, or the cluster's nodes, may have changed.
type Watcher interface {
	// TopicChanged must not block.
	TopicChanged(*Topic)
}

// Watch has w told of changes until Unwatch, or until the topic is deleted.
func (t *Topic) Watch(w Watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchers[w] = struct{}{}
}

// Unwatch undoes Watch.
func (t *Topic) Unwatch(w Watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.watchers, w)
}

func (t *Topic) announce() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for w := range t.watchers {
		w.TopicChanged(t)
	}
}

func (t *Topic) subscriptions() []*Subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.subs))
}

func (t *Topic) close() error {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	for _, s := range t.subscriptions() {
		s.end(ErrUnavailable)
	}
	replicas := t.view.Load().replicas
	errs := make([]error, len(replicas))
	inParallel(len(replicas), func(i int) {
		if replicas[i] != nil {
			errs[i] = replicas[i].Close()
		}
	})
	t.router.close()
	return errors.Join(errs...)
}
