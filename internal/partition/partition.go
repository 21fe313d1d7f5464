// Package partition runs one replica of one partition: its log, the state
// folded from that log, and, while it leads, the channels that read it.
package partition

import (
	"errors"
	"fmt"
	"sync"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/replication"
	"example.com/strand/internal/segment"
)

// Errors that callers tell apart. A publish that ends in one of these, or in
// segment.ErrNoSpace, was not stored by that attempt.
var (
	ErrClosed      = errors.New("partition is closed")
	ErrNotLeader   = errors.New("this node does not lead the partition")
	ErrNotWritable = errors.New("partition takes no publishes just now")
	ErrSequence    = errors.New("batch is not its producer's next")
	ErrRegrown     = errors.New("topic has grown since the publish was routed")
	ErrChannelGone = errors.New("channel was deleted")
	ErrFull        = errors.New("channel is at its length limit")
	ErrFilter      = errors.New("channel has another filter")
	ErrBusy        = errors.New("partition is busy with those messages; try again")
)

// ErrInDoubt ends a publish that may or may not be stored, as segment.ErrFailed does.
var ErrInDoubt = errors.New("publish may or may not be stored")

// Partition is a replica while it leads, for one epoch.
type Partition struct {
	env      *Env
	number   message.Partition
	dir      string
	maxBytes int64
	epoch    segment.Epoch
	files    *segment.Log // for readers, who hold no lock
	index    *shelf       // likewise

	// writeMu is held across the log's writes, and taken before mu. Nothing
	// waits for a disk or a socket while it holds mu.
	writeMu sync.Mutex
	writer

	mu sync.Mutex
	journal
	topic    *catalog.Topic
	stopped  error // why nothing more is accepted
	leader   *replication.Leader
	channels []*liveChannel
	byID     map[catalog.ChannelID]*liveChannel
	early    []*Consumer // attached before their channel was live
	children []child
	tail     tail
	pipeline
	followers
	chores
	timer    Timer
	timerDue channel.Instant
}

// lead starts to lead on j, in the epoch that topic names.
func lead(env *Env, storage Storage, j *journal, topic *catalog.Topic, number message.Partition, bestOfBad bool) *Partition {
	placement := &topic.Partitions[number]
	p := &Partition{
		env: env, number: number, dir: storage.Dir, maxBytes: storage.MaxBytes, journal: *j, epoch: placement.Epoch, files: j.log, index: j.shelf,
		leader: replication.NewLeader(placement, j.end.Index, j.last()),
		tail:   tail{cache: env.Cache}, timerDue: channel.Never, pipeline: pipeline{flushDue: channel.Never},
		followers: followers{reviewDue: channel.Never, bestOfBad: bestOfBad},
	}
	p.configure(topic) // the epoch's first entry
	return p
}

// begin calls on the followers, once their answers can find the partition.
func (p *Partition) begin() {
	p.mu.Lock()
	p.askForHello(p.leader.Peers()...)
	p.advance()
	p.unlockAndConfirm()
}

func (p *Partition) placement() *catalog.Placement { return &p.topic.Partitions[p.number] }

// Err returns why the partition takes no more writes, or nil.
func (p *Partition) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stopped
}

// failed reports whether the log must be read again. Both locks are held.
func (p *Partition) failed() bool { return p.broken || errors.Is(p.stopped, segment.ErrFailed) }

// stop refuses all further work and drops the consumers.
func (p *Partition) stop(reason error) {
	if p.stopped == nil {
		p.stopped = reason
	}
	p.dropAllConsumers(reason)
	if p.timer != nil {
		p.timer.Stop()
	}
}

// breakDown stops a partition whose state can no longer be trusted. It is then read from its files again.
func (p *Partition) breakDown(err error) {
	p.logger.Error("partition stops taking writes", "error", err)
	p.stop(err)
	p.failAll(err)
}

// depose ends the leadership at once, whatever is being written.
func (p *Partition) depose() {
	p.mu.Lock()
	p.stop(ErrNotLeader)
	p.failAll(ErrNotLeader)
	p.unlockAndConfirm()
}

// yield returns the journal of a deposed leader, or nil if it must be read
// again, and whether the leader was ever established.
func (p *Partition) yield() (*journal, bool) {
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	p.mu.Lock()
	p.forget(p.last() - segment.Index(p.unwritten))
	p.unwritten = 0
	j, established := p.journal, p.leader.Established()
	p.state, p.uncommitted, p.ahead, p.damage, p.lost = state{}, nil, nil, nil, nil // consumers may still be at work
	failed := p.failed()
	if p.retire(ErrNotLeader); failed {
		_ = j.close() // it repeats the failure
		return nil, false
	}
	return &j, established
}

// close writes what is queued, acknowledgements included, and closes the log.
func (p *Partition) close() error {
	p.mu.Lock()
	p.stop(ErrClosed)
	p.mu.Unlock()

	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	p.settle()
	p.mu.Lock()
	p.retire(ErrClosed)
	return p.journal.close()
}

// retire lets go of the leader's memory, and releases mu. writeMu is held.
func (p *Partition) retire(reason error) {
	p.failAll(reason)
	for _, ch := range p.channels {
		ch.close()
	}
	p.retired, p.channels, p.byID = true, nil, nil
	p.tail.clear()
	p.unlockAndConfirm()
}

// resign asks for an election, once.
func (p *Partition) resign(why string) {
	if !p.resigned {
		p.resigned = true
		p.logger.Warn("giving up the lead", "reason", why)
		p.env.Propose(catalog.Resign{Ref: p.topic.Ref(p.number), Epoch: p.epoch})
	}
}

func inDoubt(cause error) error { return fmt.Errorf("%w: %s", ErrInDoubt, cause.Error()) }
