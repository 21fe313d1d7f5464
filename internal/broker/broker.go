// Package broker is a node: it publishes and subscribes by name, wherever a
// partition's leader is, and keeps its replicas in line with the catalog. The
// front doors share it, so every rule about queues is here or below.
package broker

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/peer"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/watermark"
)

// parallelOpens lets the syncs of many partitions overlap.
const parallelOpens = 8

// Broker is a running node.
type Broker struct {
	*admin.Admin
	config  Config
	self    catalog.Node
	started time.Time
	fs      vfs.FS
	disk    *watermark.Guard
	env     *partition.Env
	peers   *peers
	changes proposer
	own     *Publisher // of dead letters

	running    context.Context // ends at Close
	stop       context.CancelFunc
	background sync.WaitGroup
	tasks      sync.WaitGroup // of the replicas, relays and dead letters
	loaded     chan struct{}
	failed     chan error

	// Messages pass without any of these.
	reconciling locks
	resending   locks // by partition of a dead-letter topic
	ephemerals  turns
	opening     chan struct{} // a place for each log being read

	mu         sync.RWMutex
	closed     bool
	topics     map[string]*Topic
	byID       map[catalog.TopicID]*Topic
	stale      map[string]struct{} // topics whose reconciling is yet to begin
	publishers map[*Publisher]struct{}
}

// Open starts the node self on the partitions in fsys, which it goes on to load.
// One that cannot be opened is reported and tried again; the others are served.
func Open(ctx context.Context, config Config, self catalog.Node, controller admin.Controller, fsys vfs.FS, disk *watermark.Guard) (*Broker, error) {
	before, _ := controller.Catalog().Node(self.ID)
	self.Life = before.Life + 1
	if err := controller.Propose(ctx, catalog.StartNode{Node: self}); err != nil {
		return nil, fmt.Errorf("starting the node: %w", err)
	}
	b := &Broker{
		config: config, self: self, started: config.Wall(), fs: fsys, disk: disk,
		loaded: make(chan struct{}), failed: make(chan error, 1), opening: make(chan struct{}, parallelOpens),
		topics: map[string]*Topic{}, byID: map[catalog.TopicID]*Topic{}, stale: map[string]struct{}{}, publishers: map[*Publisher]struct{}{},
	}
	b.running, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.Admin = admin.New(guarded{controller, disk}, b.ask)
	b.changes.wake, b.changes.repeated = make(chan struct{}, 1), map[catalog.Command]struct{}{}
	b.ephemerals.init()
	b.peers, b.own = newPeers(b), b.NewPublisher(nil)
	origin := time.Now()
	b.env = &partition.Env{
		Node: self.ID, Life: self.Life, Logger: config.Logger, Throttle: partition.NewThrottle(config.CatchUpRate),
		Cache: partition.NewCache(config.CacheBytes), Budget: channel.NewBudget(config.MaxHeldMessages),
		Delays:    partition.NewDelays(config.ReqToEndThreshold, config.MaxDelayedInMemory, config.MaxConfirmWin),
		Now:       func() channel.Now { return readClocks(origin, config.Wall) },
		Nap:       nap,
		AfterFunc: func(d time.Duration, f func()) partition.Timer { return time.AfterFunc(d, f) },
		Go:        b.tasks.Go, Send: b.peers.replicate, Recycle: peer.Recycle, Propose: b.changes.add,
		Admit: disk.Admit, AdmitLetters: disk.AdmitLetters, NoSpace: disk.Starved,
		DeadLetter: b.deadLetter, Trace: config.Trace.Record,
	}
	b.background.Go(func() { b.changes.run(b.running, b.Controller, config.Logger) })
	b.background.Go(b.watch)
	b.background.Go(b.maintain)
	return b, nil
}

// nap sleeps in the kernel, as time.Sleep can take a millisecond at the least.
func nap() {
	moment := unix.NsecToTimeval(int64(30 * time.Microsecond))
	_, _ = unix.Select(0, nil, nil, nil, &moment) // a signal only shortens it
}

// Loaded is closed once the node has read its logs.
func (b *Broker) Loaded() <-chan struct{} { return b.loaded }

// Failed yields why the node can no longer be part of its cluster.
func (b *Broker) Failed() <-chan error { return b.failed }

// Config returns the node's configuration.
func (b *Broker) Config() *Config { return &b.config }

// Self returns the node as it registered.
func (b *Broker) Self() catalog.Node { return b.self }

// Started returns when the node started.
func (b *Broker) Started() time.Time { return b.started }

// locks lets work on one topic take turns.
type locks [256]sync.Mutex

var lockSeed = maphash.MakeSeed()

func slotOf(topic string) uint64 { return maphash.String(lockSeed, topic) % uint64(len(locks{})) }

func (l *locks) lock(topic string) (unlock func()) {
	mu := &l[slotOf(topic)]
	mu.Lock()
	return mu.Unlock
}

func (b *Broker) named(name string) *Topic {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.topics[name]
}

func (b *Broker) withID(id catalog.TopicID) *Topic {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.byID[id]
}

// placedTopics is allTopics with those whose logs are still being read.
func (b *Broker) placedTopics() []*Topic {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Collect(maps.Values(b.byID))
}

func (b *Broker) allTopics() []*Topic {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Collect(maps.Values(b.topics))
}

// Close writes what is queued and closes every partition.
func (b *Broker) Close() error {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.stop()
	b.peers.close() // first, so that no leader waits for these replicas
	b.background.Wait()

	topics := b.allTopics()
	errs := make([]error, len(topics))
	inParallel(len(topics), func(i int) {
		defer b.reconciling.lock(topics[i].name)()
		errs[i] = topics[i].close()
	})
	b.tasks.Wait()
	return errors.Join(errs...)
}

// inParallel calls f for each number below n, a few at a time.
func inParallel(n int, f func(int)) {
	if n == 1 {
		f(0)
		return
	}
	var g errgroup.Group
	g.SetLimit(parallelOpens)
	for i := range n {
		g.Go(func() error { f(i); return nil })
	}
	_ = g.Wait()
}
