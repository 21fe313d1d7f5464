// Package broker is a node: it publishes and subscribes by name, and keeps its
// partitions in line with the catalog. The front doors share it, so every rule
// about queues is here or below.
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

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/watermark"
)

const (
	// changeTimeout bounds the wait for a change to be committed.
	changeTimeout = 30 * time.Second
	// parallelOpens lets the syncs of many partitions overlap.
	parallelOpens = 8
)

// Controller keeps the catalog.
type Controller interface {
	Catalog() *catalog.State
	Propose(ctx context.Context, cmd catalog.Command) error
}

// Broker is a running node.
type Broker struct {
	config     Config
	self       catalog.Node
	started    time.Time
	controller Controller
	fs         vfs.FS
	disk       *watermark.Guard
	env        *partition.Env

	stop       context.CancelFunc
	background sync.WaitGroup

	// Changes to one topic take turns. Publishing and consuming take no such lock.
	changeLocks [256]sync.Mutex
	lockSeed    maphash.Seed

	mu         sync.RWMutex
	closed     bool
	topics     map[string]*Topic
	publishers map[*Publisher]struct{}
}

// Open starts the node self on the partitions in fsys. A partition that cannot
// be opened is reported and tried again; the others are served meanwhile.
func Open(ctx context.Context, config Config, self catalog.Node, controller Controller, fsys vfs.FS, disk *watermark.Guard) (*Broker, error) {
	origin := time.Now()
	b := &Broker{
		config: config, self: self, started: config.Wall(), controller: controller, fs: fsys, disk: disk,
		lockSeed: maphash.MakeSeed(), topics: map[string]*Topic{}, publishers: map[*Publisher]struct{}{},
		env: &partition.Env{
			Node: self.ID, Logger: config.Logger, NoSpace: disk.Starved,
			Cache: partition.NewCache(config.CacheBytes), Budget: channel.NewBudget(config.MaxHeldMessages),
			Now: func() channel.Now {
				return channel.Now{Mono: channel.Instant(time.Since(origin)), Wall: config.Wall().UnixNano()}
			},
		},
	}
	before, _ := b.Catalog().Node(self.ID)
	b.self.Life = before.Life + 1
	if err := controller.Propose(ctx, catalog.StartNode{Node: b.self}); err != nil {
		return nil, fmt.Errorf("starting the node: %w", err)
	}

	// A partition that waits for disk space must not keep the rest from starting.
	const startWait = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	topics := b.Catalog().Topics()
	inParallel(len(topics), func(i int) {
		defer b.lock(topics[i].Name)()
		_, _ = b.reconcile(ctx, topics[i].Name) // failures are logged, and shown by Health
	})

	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	b.stop = stop
	b.background.Go(func() { b.maintain(background) })
	return b, nil
}

// Config returns the node's configuration.
func (b *Broker) Config() *Config { return &b.config }

// Self returns the node as the catalog knows it.
func (b *Broker) Self() catalog.Node { return b.self }

// Started returns when the node started.
func (b *Broker) Started() time.Time { return b.started }

// Catalog returns the catalog, for reading.
func (b *Broker) Catalog() *catalog.State { return b.controller.Catalog() }

func (b *Broker) lockOf(topic string) *sync.Mutex {
	return &b.changeLocks[maphash.String(b.lockSeed, topic)%uint64(len(b.changeLocks))]
}

// lock takes a topic's turn for changes, and returns how to give it back.
func (b *Broker) lock(topic string) (unlock func()) {
	mu := b.lockOf(topic)
	mu.Lock()
	return mu.Unlock
}

func (b *Broker) running(name string) *Topic {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.topics[name]
}

func (b *Broker) runningTopics() []*Topic {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Collect(maps.Values(b.topics))
}

// Close writes what is queued and closes every partition.
func (b *Broker) Close() error {
	b.stop()
	b.background.Wait()
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()

	topics := b.runningTopics()
	errs := make([]error, len(topics))
	inParallel(len(topics), func(i int) {
		defer b.lock(topics[i].name)()
		errs[i] = topics[i].close()
	})
	return errors.Join(errs...)
}

// inParallel calls f for each number below n, a few at a time.
func inParallel(n int, f func(int)) {
	var g errgroup.Group
	g.SetLimit(parallelOpens)
	for i := range n {
		g.Go(func() error { f(i); return nil })
	}
	_ = g.Wait()
}
