// Package partition runs one replica of one partition: its log, the state
// folded from that log, and the channels that read it.
package partition

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/replication"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs"
)

// Errors that callers tell apart. A publish can also end in segment.ErrNoSpace
// (not stored) or segment.ErrFailed (may or may not be stored).
var (
	ErrClosed      = errors.New("partition is closed")
	ErrSequence    = errors.New("batch is not its producer's next")
	ErrChannelGone = errors.New("channel was deleted")
)

// Env is what the partitions of a node share.
type Env struct {
	Node    catalog.NodeID
	Now     func() channel.Now
	Cache   *Cache
	Budget  *channel.Budget
	Logger  *slog.Logger
	NoSpace func() // called when a write finds the disk full; must not block
}

// Storage says where a partition's log is kept.
type Storage struct {
	FS           vfs.FS
	Dir          string
	SegmentBytes int64
	// MaxBytes, if set, bounds the log by dropping its oldest messages, read or not.
	MaxBytes int64
}

// Partition is the leading replica of a partition.
type Partition struct {
	env      *Env
	number   message.Partition
	dir      string
	fsync    bool
	maxBytes int64
	log      *segment.Log
	logger   *slog.Logger
	flusher  sync.WaitGroup

	// writeMu is held across the log's writes, and taken before mu. Nothing
	// waits for a disk or a socket while it holds mu.
	writeMu sync.Mutex
	writer

	mu       sync.Mutex
	topic    *catalog.Topic
	stopped  error // why nothing more is accepted
	leader   *replication.Leader
	state    state
	end      segment.Tip // after the last committed entry
	channels []*liveChannel
	byID     map[catalog.ChannelID]*liveChannel
	tail     tail
	damage   []*segment.Damage
	pipeline
	timer    *time.Timer
	timerDue channel.Instant
}

// Open recovers a partition from its log, creating that if need be, and starts
// to lead it in the epoch that topic names.
func Open(env *Env, storage Storage, topic *catalog.Topic, number message.Partition) (*Partition, error) {
	p := &Partition{
		env: env, number: number, dir: storage.Dir, fsync: topic.Fsync, maxBytes: storage.MaxBytes,
		logger: env.Logger.With("topic", topic.Name, "partition", number),
		state:  newState(), tail: tail{cache: env.Cache}, timerDue: channel.Never,
		pipeline: pipeline{ahead: map[message.ProducerID]message.Sequence{}, flushDue: channel.Never},
	}
	var err error
	p.log, err = segment.Open(storage.FS, storage.Dir,
		segment.Options{Sync: topic.Fsync, SegmentBytes: storage.SegmentBytes}, recovery{p})
	if err != nil {
		return nil, fmt.Errorf("topic %s partition %d: %w", topic.Name, number, err)
	}
	tip := p.log.Tip()
	if len(p.uncommitted) == 0 {
		p.end = tip
	}
	p.durable = tip.Index
	p.leader = replication.NewLeader(topic.Partitions[number], p.end.Index, tip.Index)
	p.Configure(topic, nil) // the epoch's first entry
	return p, nil
}

// Err returns why the partition takes no more writes, or nil.
func (p *Partition) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stopped
}

// stop refuses all further work and drops the consumers.
func (p *Partition) stop(reason error) {
	if p.stopped == nil {
		p.stopped = reason
	}
	for _, ch := range p.channels {
		p.dropConsumers(ch, reason)
	}
	if p.timer != nil {
		p.timer.Stop()
	}
}

// Close writes what is queued, acknowledgements included, and closes the log.
func (p *Partition) Close() error {
	p.mu.Lock()
	p.stop(ErrClosed)
	p.mu.Unlock()
	p.flusher.Wait()

	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	p.settle()

	p.mu.Lock()
	p.failAll(ErrClosed)
	for _, ch := range p.channels {
		ch.close()
	}
	p.channels, p.byID = nil, nil
	p.tail.clear()
	p.mu.Unlock()
	p.confirmAll()
	return p.log.Close()
}
