// Package workload keeps an ordered or a delayed load on a topic with our client, and
// counts what becomes of every message. Tests and tools use it.
package workload

import (
	"context"
	"log/slog"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/strand/clients/nsq"
)

// The channels that a load reads.
const (
	WorkChannel  = "work"  // during the load
	AuditChannel = "audit" // afterwards, to see what is stored
)

const (
	consumers = 2
	handlers  = 16 // for each consumer
	// A key sends in bursts, so that its messages have to wait for one another.
	maxBurst = 16
	maxWork  = 4 * time.Millisecond

	// patience is how long a healed cluster may make no progress.
	patience = 45 * time.Second
	// quiet is how long the audit reads on for second copies.
	quiet = time.Second

	// lookAfter gives a requeue the time to be committed.
	lookAfter   = 200 * time.Millisecond
	lookTimeout = time.Second
	maxLooks    = 64 // at once

	rejection  = "as scripted"
	bodyFormat = "%d %d %d" // key, sequence, nanoseconds since the run began
)

// SetupPaths returns the POST requests that make both channels, which must come
// before the load. The audit reads in no order, so that it does not depend on what it checks.
func SetupPaths(topic string) []string {
	query := "?topic=" + url.QueryEscape(topic) + "&channel="
	return []string{
		"/channel/create" + query + WorkChannel,
		"/channel/create" + query + AuditChannel,
		"/channel/setorder" + query + AuditChannel + "&order=none",
	}
}

// Config describes a load.
type Config struct {
	Topic           string
	Lookups         []string // HTTP addresses
	Producers, Keys int      // the keys are "0", "1" and so on
	// Rate bounds the messages a second, and so the disk and memory of a long run.
	Rate       int
	PubTimeout time.Duration
	// AuditAtOnce reads the audit channel during the load, so that it does not hold retention up.
	AuditAtOnce bool
	// Delays makes it a load for a plain topic, with no keys and no order. Some publishes and some
	// requeues are then delayed, each by between half and all of one of these. Keep them under 45 s.
	Delays []time.Duration
	// Rejects has the handlers reject some messages, which must then be found in the parking topic.
	Rejects bool
	Logger  *slog.Logger
	// Waited, if set, is told of each wait, on any goroutine.
	Waited func(Wait)
}

func (c *Config) ordered() bool { return len(c.Delays) == 0 }

// Wait is how long something took.
type Wait struct {
	Confirm  time.Duration // from a key's first unconfirmed publish to its next answer
	Delivery time.Duration // from a publish, or the end of its delay, to its first handler
}

// Load publishes and consumes, and tells its checker all that it sees.
type Load struct {
	config      Config
	pace        time.Duration // between a key's messages, on average
	began       time.Time
	checker     *checker
	admins      []*nsq.Admin
	confirms    []atomic.Int64 // by key
	lastAudited atomic.Int64   // when the audit last got a message

	running context.Context
	abandon context.CancelFunc
	healed  chan struct{}
	writers errgroup.Group
	looks   errgroup.Group
	stops   []func()
}

// Start begins a load that lasts until Finish, Close or the end of ctx.
func Start(ctx context.Context, config Config) (*Load, error) {
	if config.Waited == nil {
		config.Waited = func(Wait) {}
	}
	w := &Load{
		config: config, pace: time.Duration(config.Keys) * time.Second / time.Duration(config.Rate), began: time.Now(),
		checker: newChecker(config.Keys, config.ordered()), confirms: make([]atomic.Int64, config.Keys), healed: make(chan struct{}),
	}
	w.running, w.abandon = context.WithCancel(ctx)
	if err := w.start(); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Load) start() error {
	w.looks.SetLimit(maxLooks)
	for _, address := range w.config.Lookups {
		admin, err := nsq.NewAdmin(address)
		if err != nil {
			return err
		}
		w.admins = append(w.admins, admin)
	}
	for range consumers {
		if err := w.consume(w.config.Topic, WorkChannel, 0, w.work); err != nil {
			return err
		}
	}
	if w.config.AuditAtOnce {
		if err := w.startAudit(); err != nil {
			return err
		}
	}
	return w.startWriters()
}

func (w *Load) clientConfig() *nsq.Config {
	config := nsq.NewConfig()
	config.Logger, config.PubTimeout = w.config.Logger, w.config.PubTimeout
	return config
}

// Confirms returns how many messages of each key have been confirmed.
func (w *Load) Confirms() []int {
	confirms := make([]int, len(w.confirms))
	for key := range confirms {
		confirms[key] = int(w.confirms[key].Load())
	}
	return confirms
}

// Unhandled returns how many confirmed messages the work channel has yet to bring.
func (w *Load) Unhandled() int {
	unhandled, _, _ := w.checker.missing()
	return unhandled
}

// Counts returns what has been seen so far.
func (w *Load) Counts() Counts { return w.checker.counts() }

// Finish is for a healed cluster. It has each key confirm one more message, drains
// the work channel, reads the audit channel and the dead letters, and closes the load.
// Counts then has the verdict.
func (w *Load) Finish() error {
	defer w.Close()
	close(w.healed)
	for _, step := range []func() error{w.writers.Wait, w.drainWork, w.drainAudit, w.drainDead} {
		if err := step(); err != nil {
			return err
		}
	}
	w.checker.drained()
	return nil
}

// Close stops the producers and consumers. It may be called again.
func (w *Load) Close() {
	w.abandon()
	_ = w.writers.Wait() // Finish reports it
	for _, stop := range slices.Backward(w.stops) {
		stop()
	}
	w.stops = nil
	_ = w.looks.Wait() // faults make them fail
}
