package partition

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/replication"
	"example.com/strand/internal/segment"
)

// Replica is a node's copy of a partition. It leads, follows or votes, as the
// catalog says. Receive and LinkChanged never wait for the disk.
type Replica struct {
	env     *Env
	storage Storage
	number  message.Partition
	logger  *slog.Logger
	leader  atomic.Pointer[Partition] // changed under workMu

	// turn is held by whatever may change the role, and taken before workMu.
	turn sync.Mutex

	// workMu is held across the disk's work, and taken before mu.
	workMu  sync.Mutex
	journal *journal // nil while the leader has it, or if it is not open
	proven  bool     // as in catalog.Vote
	led     segment.Epoch
	voted   segment.Epoch // the latest in which it voted
	vouched segment.Epoch // the latest in which it voted that its log is sound
	untidy  bool          // its trouble is that Maintain failed
	following
	scrub scrub

	mu       sync.Mutex
	topic    *catalog.Topic
	closed   bool
	trouble  error // why it is not open, or cannot follow
	follower replication.Follower
	inbox    []*replication.Message
	greet    bool // a Hello is due
	working  bool
}

// NewReplica returns a replica that does nothing until it is placed.
func NewReplica(env *Env, storage Storage, topic *catalog.Topic, number message.Partition) *Replica {
	return &Replica{env: env, storage: storage, number: number, topic: topic, logger: env.Logger.With("topic", topic.Name, "partition", number)}
}

// Leader returns the partition if this replica leads it. The error is
// ErrNotLeader, or ErrClosed if the replica should lead and cannot.
func (r *Replica) Leader() (*Partition, error) {
	if p := r.leader.Load(); p != nil {
		return p, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.trouble != nil && r.topic.Partitions[r.number].LedBy(r.env.Node) {
		return nil, fmt.Errorf("%w: topic %s partition %d: %w", ErrClosed, r.topic.Name, r.number, r.trouble)
	}
	return nil, ErrNotLeader
}

// Place brings the replica in line with topic. Calls must come in the catalog's order.
func (r *Replica) Place(topic *catalog.Topic) {
	r.turn.Lock()
	defer r.turn.Unlock()
	r.mu.Lock()
	r.topic = topic
	moved := r.follower.Place(&topic.Partitions[r.number])
	if moved {
		r.inbox = nil
	}
	r.mu.Unlock()

	if p := r.leader.Load(); p != nil && moved {
		p.depose()
	} else if p != nil {
		p.configure(topic)
	}
	if moved {
		r.workMu.Lock()
		defer r.workMu.Unlock()
		r.assume()
	}
}

func (r *Replica) placed() (*catalog.Topic, *catalog.Placement, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.topic, &r.topic.Partitions[r.number], r.closed
}

// assume takes the role that the placement gives. workMu is held.
func (r *Replica) assume() {
	topic, placement, closed := r.placed()
	if closed {
		return
	}
	if p := r.leader.Swap(nil); p != nil {
		p.depose()
		var established bool
		r.journal, established = p.yield()
		r.proven = r.proven || established
	}
	r.following = following{}
	err := r.open(topic)
	switch {
	case placement.Electing:
		// A log that may yet open could be the only whole one, so it is not called damaged.
		if placement.IsMember(r.env.Node) && (err == nil || errors.Is(err, segment.ErrUnreadable)) {
			vote := r.vote()
			if r.voted = placement.Epoch; !vote.Damaged {
				r.vouched = placement.Epoch
			}
			r.env.Propose(catalog.CastVote{Ref: topic.Ref(r.number), Epoch: placement.Epoch, Life: r.env.Life, Vote: vote})
		}
	case placement.Leader != r.env.Node:
		r.sayHello()
	case err == nil && r.led < placement.Epoch:
		r.led = placement.Epoch
		bestOfBad := len(r.journal.damage) > 0 && len(placement.Members()) > 1 && r.vouched != placement.Epoch
		p := lead(r.env, r.storage, r.journal, topic, r.number, bestOfBad)
		r.journal = nil
		r.leader.Store(p)
		p.begin()
	}
}

// open reads the log, unless that is done.
func (r *Replica) open(topic *catalog.Topic) (err error) {
	if r.journal != nil {
		return nil
	}
	r.proven, r.scrub = false, scrub{}
	if r.journal, err = openJournal(r.storage, topic.Fsync, r.restocking, r.logger); err == nil {
		r.scrub.plan(r.journal.log)
	}
	r.complain("cannot open a partition", err)
	return err
}

// complain sets the replica's trouble, and logs it if it is news.
func (r *Replica) complain(what string, err error) {
	r.mu.Lock()
	before := r.trouble
	r.trouble = err
	r.mu.Unlock()
	if err != nil && (before == nil || before.Error() != err.Error()) {
		r.logger.Error(what, "error", err)
	}
}

func (r *Replica) vote() catalog.Vote {
	j := r.journal
	if j == nil {
		return catalog.Vote{Node: r.env.Node, Damaged: true}
	}
	tip := j.log.Tip()
	return catalog.Vote{Node: r.env.Node, LastEpoch: tip.Epoch, Last: tip.Index, Committed: j.end.Index, Proven: r.proven, Damaged: len(j.damage) > 0}
}

// Maintain applies retention, lets go of what an idle replica does not need,
// and tries again whatever has failed. Its owner calls it every second or so.
func (r *Replica) Maintain(retention time.Duration) {
	if p := r.leader.Load(); p != nil {
		p.maintain(retention)
		return
	}
	if !r.turn.TryLock() {
		return
	}
	defer r.turn.Unlock()
	r.workMu.Lock()
	defer r.workMu.Unlock()
	topic, placement, closed := r.placed()
	switch {
	case closed || r.leader.Load() != nil || !r.follower.Placed():
	case r.journal != nil:
		r.maintainCopy(topic, retention)
	case placement.Electing:
		if r.voted < placement.Epoch || r.open(topic) == nil {
			r.assume() // its first vote, or a better one
		}
	case placement.Leader == r.env.Node:
		if r.assume(); r.leader.Load() == nil && len(placement.InSync) > 1 {
			r.env.Propose(catalog.Resign{Ref: topic.Ref(r.number), Epoch: placement.Epoch})
		}
	case r.open(topic) == nil:
		r.sayHello()
	}
}

// Stats describes the replica. One that does not lead has no channels.
func (r *Replica) Stats() Stats {
	p, err := r.Leader()
	if err == nil {
		return p.Stats()
	}
	if errors.Is(err, ErrNotLeader) {
		r.mu.Lock()
		defer r.mu.Unlock()
		err = r.trouble
	}
	return Stats{Err: err}
}

// Close writes what a leader has queued, and closes the log.
func (r *Replica) Close() error {
	r.mu.Lock()
	r.closed, r.inbox = true, nil
	r.follower.SetSession(0)
	r.mu.Unlock()

	r.workMu.Lock()
	defer r.workMu.Unlock()
	if p := r.leader.Swap(nil); p != nil {
		r.mu.Lock()
		r.trouble = ErrClosed
		r.mu.Unlock()
		return p.close()
	}
	return r.closeJournal()
}

func (r *Replica) closeJournal() error {
	j := r.journal
	if r.journal = nil; j == nil {
		return nil
	}
	return j.close()
}
