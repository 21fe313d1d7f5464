package partition

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/replication"
	"example.com/strand/internal/trace"
	"example.com/strand/internal/vfs"
)

// Env is what the replicas of a node share. Time, tasks and the network all
// come through it, so that a simulation can run replicas step by step.
type Env struct {
	Node     catalog.NodeID
	Life     catalog.Life
	Cache    *Cache
	Budget   *channel.Budget
	Throttle *Throttle
	Logger   *slog.Logger
	Delays   *Delays

	// Nap blocks for well under a millisecond.
	Nap func()

	// None of these may wait for long, or call back before it returns.
	Now       func() channel.Now
	Go        func(task func())
	AfterFunc func(time.Duration, func()) Timer
	// Send reports false if there is no link. It keeps none of m but its payloads.
	Send func(to catalog.NodeID, m *replication.Message) bool
	// Recycle is given the Data of a received message once nothing refers to it.
	Recycle func([]byte)
	// Propose goes on trying until the catalog has taken or refused the command.
	Propose func(catalog.Command)
	// Admit says whether the disk has room for a follower to store so many bytes of messages.
	Admit        func(bytes int) error
	AdmitLetters func(bytes int) error // the same for dead letters, which may have more
	NoSpace      func()                // called when a write finds the disk full
	// DeadLetter publishes the letters of a channel, in order, and later calls done once.
	// After an error they are sent again.
	DeadLetter func(t *catalog.Topic, ch catalog.Channel, letters []Letter, done func(error))
	// Trace keeps none of the events.
	Trace func([]trace.Event)

	sessions atomic.Uint64
}

// Timer is the part of a time.Timer that replicas use.
type Timer interface {
	Reset(time.Duration) bool
	Stop() bool
}

// Storage says where a replica's log is kept.
type Storage struct {
	FS           vfs.FS
	Dir          string
	SegmentBytes int64
	// MaxBytes, if set, bounds the log by dropping its oldest messages, read or not.
	MaxBytes int64
	// OpenDelays is given a name in FS. If it is nil, all delays wait in memory.
	OpenDelays delay.Opener
}

// Delays is how a node's replicas keep delayed messages.
type Delays struct {
	channel.Limits
	recalled *Cache // bounds what has been read back from the indexes
}

// NewDelays returns the Delays for a node. A message moves to the index if its delay
// is over threshold, or once inMemory others wait in memory. A channel is throttled
// only if at least looping of its messages keep being requeued.
func NewDelays(threshold time.Duration, inMemory, looping int) *Delays {
	return &Delays{channel.Limits{Threshold: threshold, Memory: channel.NewBudget(inMemory), Looping: looping}, NewCache(8 << 20)}
}

// Throttle paces what a node reads for followers that are far behind.
type Throttle struct {
	bytesPerSecond int64

	mu   sync.Mutex
	next channel.Instant
}

// NewThrottle returns a Throttle for all of a node's replicas.
func NewThrottle(bytesPerSecond int64) *Throttle { return &Throttle{bytesPerSecond: bytesPerSecond} }

// spend counts bytes that were read, and returns how long to wait before more.
func (t *Throttle) spend(now channel.Instant, bytes int) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.next = max(t.next, now).Add(time.Duration(bytes) * time.Second / time.Duration(t.bytesPerSecond))
	return time.Duration(t.next - now)
}
