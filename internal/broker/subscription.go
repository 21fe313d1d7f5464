package broker

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
)

// ErrStopped is what Next returns after Stop or Close.
var ErrStopped = errors.New("subscription is stopped")

// maxNextBytes is when Next stops asking further partitions.
const maxNextBytes = 256 << 10

// Subscription is one consumer of a channel, over one or more partitions and
// under one RDY. One goroutine takes its messages and withdrawals; any may call the rest.
type Subscription struct {
	topic     *Topic
	channel   catalog.Channel
	partition message.Partition
	client    *Client
	terms     partition.Terms

	// wiring is held while sources are attached and detached, and taken before mu.
	wiring  sync.Mutex
	rewound map[message.Partition]segment.Epoch

	// Partitions call the sink with their own lock held, so mu is never held
	// while calling one.
	mu        sync.Mutex
	changed   sync.Cond
	sources   map[message.Partition]*source
	wired     *catalog.Topic      // as of which it has every source, or nil
	rewiring  bool                // a timer will try again
	offers    []*source           // taken in turn, so that a low RDY starves none
	idle      bool                // Next is waiting
	owed      bool                // a partition was promised a Fetch
	withdrawn []message.Partition // lost, and not yet reported; nothing is fetched meanwhile
	ended     error
	detached  bool
	counts    Counts
}

// Counts is what a subscription has done.
type Counts struct {
	Ready, InFlight                        int
	Messages, Finishes, Requeues, Timeouts uint64 // a rejection counts as a requeue
}

func newSubscription(t *Topic, ch catalog.Channel, req Request) *Subscription {
	s := &Subscription{
		topic: t, channel: ch, partition: req.Partition, client: req.Client,
		terms: partition.Terms{
			Timeout: cmp.Or(req.Timeout, t.b.config.MsgTimeout), MaxTimeout: t.b.config.MaxMsgTimeout, Sequential: req.Sequential,
			Tag: req.Tag, Filter: req.Filter.String(), Host: req.Client.host(),
		},
		sources: map[message.Partition]*source{}, rewound: map[message.Partition]segment.Epoch{},
	}
	s.changed.L = &s.mu
	return s
}

func (s *Subscription) credit() int {
	if s.ended != nil {
		return 0
	}
	return max(s.counts.Ready-s.counts.InFlight, 0)
}

// Next waits for messages, puts them in flight and appends them to runs. The
// records must not be changed. It returns an error once none will come.
func (s *Subscription) Next(runs []message.Run) (_ []message.Run, err error) {
	for start := len(runs); len(runs) == start && err == nil; {
		runs, _, err = s.NextOrWithdrawn(runs)
	}
	return runs, err
}

// NextOrWithdrawn is Next, but whatever the credit it also returns the partitions
// on which the subscription has lost its hold. That voids their runs up to and
// including this call's, and no later ones.
func (s *Subscription) NextOrWithdrawn(runs []message.Run) (_ []message.Run, withdrawn []message.Partition, err error) {
	for start := len(runs); len(runs) == start && withdrawn == nil && err == nil; {
		s.Await()
		runs, withdrawn, err = s.Take(runs)
	}
	return runs, withdrawn, err
}

func (s *Subscription) offered() bool { return len(s.offers) > 0 && (s.credit() > 0 || s.owed) }

// Await waits until Take may have something. A door can then find the memory for it.
func (s *Subscription) Await() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.withdrawn) == 0 && s.ended == nil && !s.offered() {
		s.idle = true
		s.changed.Wait()
		s.idle = false
	}
}

// Take is NextOrWithdrawn, but returns nothing rather than wait.
func (s *Subscription) Take(runs []message.Run) ([]message.Run, []message.Partition, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start, bytes := len(runs), 0
	for turns := 0; ; turns++ {
		if len(s.withdrawn) > 0 && !s.owed {
			return runs, s.takeWithdrawn(), nil
		}
		offered := s.offered()
		// One turn each, so that a partition that must scan far holds back no messages.
		if len(runs) > start && (!offered || bytes >= maxNextBytes || turns >= len(s.sources)) {
			return runs, nil, nil
		}
		if !offered {
			return runs, nil, s.ended
		}
		src, credit, before := s.offers[0], s.credit(), len(runs)
		s.offers, s.owed = slices.Delete(s.offers, 0, 1), false
		if src.outdated() {
			continue
		}
		if len(s.withdrawn) > 0 {
			credit = 0 // only to keep the promise
		} else {
			src.asked = true
		}
		s.mu.Unlock()
		var n int
		runs, n = src.consumer.Fetch(runs, credit)
		for i := before; i < len(runs); i++ {
			bytes += len(runs[i].Records)
		}
		s.mu.Lock()
		src.fly(n)
		s.counts.Messages += uint64(n)
	}
}

func (s *Subscription) takeWithdrawn() (withdrawn []message.Partition) {
	withdrawn, s.withdrawn = s.withdrawn, nil
	return withdrawn
}

// AwaitWithdrawn takes over from NextOrWithdrawn after Stop, when messages can
// still be in flight. It returns nil after Close.
func (s *Subscription) AwaitWithdrawn() []message.Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.withdrawn) == 0 && !s.detached {
		s.changed.Wait()
	}
	return s.takeWithdrawn()
}

// DropOutdated removes, from the runs last returned, those whose withdrawal is sure to follow.
func (s *Subscription) DropOutdated(runs []message.Run) []message.Run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(runs, func(run message.Run) bool {
		src := s.sources[run.ID.Partition()]
		return src == nil || !src.asked || src.outdated()
	})
}

// update changes the counts, and wakes Next if it then has work.
func (s *Subscription) update(change func(*Counts)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.counts)
	if s.idle && len(s.offers) > 0 && s.credit() > 0 {
		s.idle = false
		s.changed.Signal()
	}
}

// InFlight counts the messages that await an answer.
func (s *Subscription) InFlight() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts.InFlight
}

// SetReady caps the messages in flight at n.
func (s *Subscription) SetReady(n int) { s.update(func(c *Counts) { c.Ready = n }) }

// Finish acknowledges messages, and returns ids of those that were not in
// flight to this subscription. Forwarded answers are all taken to be good.
func (s *Subscription) Finish(spans []message.Span) (strays []message.ID) {
	for len(spans) > 0 {
		number, n := spans[0].First.Partition(), 1
		for n < len(spans) && spans[n].First.Partition() == number {
			n++
		}
		if _, c := s.sourceOf(number); c != nil {
			strays = c.Finish(spans[:n], strays)
		} else {
			for _, span := range spans[:n] {
				strays = append(strays, span.First)
			}
		}
		spans = spans[n:]
	}
	return strays
}

// Requeue has a message delivered again after delay, and reports whether it was in flight.
func (s *Subscription) Requeue(id message.ID, delay time.Duration) bool {
	_, c := s.sourceOf(id.Partition())
	return c != nil && c.Requeue(id, min(delay, s.topic.b.config.MaxReqTimeout))
}

// Reject makes a message a dead letter, and reports whether it was in flight.
func (s *Subscription) Reject(id message.ID, r message.Rejection) bool {
	if r.Reason != message.AttemptLimit {
		r.Reason = message.Rejected // the other reasons are the broker's to give
	}
	r.Detail, r.Delay = message.CutDetail(r.Detail), min(max(r.Delay, 0), s.topic.b.config.MaxReqTimeout)
	_, c := s.sourceOf(id.Partition())
	return c != nil && c.Reject(id, r)
}

// Touch restarts a message's timeout, and reports whether it was in flight.
func (s *Subscription) Touch(id message.ID) bool {
	_, c := s.sourceOf(id.Partition())
	return c != nil && c.Touch(id)
}

// Topic returns the topic that is consumed.
func (s *Subscription) Topic() *Topic { return s.topic }

// Stop ends deliveries. Messages in flight can still be answered.
func (s *Subscription) Stop() { s.end(ErrStopped) }

func (s *Subscription) end(reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended == nil {
		s.ended, s.idle = reason, false
		s.changed.Signal()
	}
}

func (s *Subscription) err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended
}
