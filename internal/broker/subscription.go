package broker

import (
	"errors"
	"slices"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// ErrStopped is what Next returns after Stop or Close.
var ErrStopped = errors.New("subscription is stopped")

// maxNextBytes is when Next stops asking further partitions.
const maxNextBytes = 256 << 10

// Subscription is one consumer of a channel, over one or more partitions and
// under one RDY. One goroutine calls Next; any may call the rest.
type Subscription struct {
	topic     *Topic
	channel   catalog.Channel
	partition message.Partition
	client    *Client
	consumers map[message.Partition]*partition.Consumer // fixed once subscribed

	// Partitions call the sink with their own lock held, so mu is never held
	// while calling one.
	mu      sync.Mutex
	changed sync.Cond
	offers  []*partition.Consumer // taken in turn, so that a low RDY starves none
	idle    bool                  // Next is waiting
	owed    bool                  // a partition was promised a Fetch
	ended   error
	counts  Counts
}

// Counts is what a subscription has done.
type Counts struct {
	Ready, InFlight                        int
	Messages, Finishes, Requeues, Timeouts uint64
}

func newSubscription(t *Topic, ch catalog.Channel, req Request) *Subscription {
	s := &Subscription{
		topic: t, channel: ch, partition: req.Partition, client: req.Client,
		consumers: map[message.Partition]*partition.Consumer{},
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
func (s *Subscription) Next(runs []message.Run) ([]message.Run, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start, bytes := len(runs), 0
	for turns := 0; ; turns++ {
		offered := len(s.offers) > 0 && (s.credit() > 0 || s.owed)
		// One turn each, so that a partition that must scan far holds back no messages.
		if len(runs) > start && (!offered || bytes >= maxNextBytes || turns >= len(s.consumers)) {
			return runs, nil
		}
		if !offered {
			if s.ended != nil {
				return runs, s.ended
			}
			s.idle = true
			s.changed.Wait()
			s.idle, turns = false, -1
			continue
		}
		c, credit, before := s.offers[0], s.credit(), len(runs)
		s.offers, s.owed = slices.Delete(s.offers, 0, 1), false
		s.mu.Unlock()
		var n int
		runs, n = c.Fetch(runs, credit)
		for i := before; i < len(runs); i++ {
			bytes += len(runs[i].Records)
		}
		s.mu.Lock()
		s.counts.InFlight += n
		s.counts.Messages += uint64(n)
	}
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
// flight to this subscription.
func (s *Subscription) Finish(spans []message.Span) (strays []message.ID) {
	finished := 0
	for len(spans) > 0 {
		number, n := spans[0].First.Partition(), 1
		for n < len(spans) && spans[n].First.Partition() == number {
			n++
		}
		if c := s.consumers[number]; c != nil {
			var done int
			done, strays = c.Finish(spans[:n], strays)
			finished += done
		} else {
			for _, span := range spans[:n] {
				strays = append(strays, span.First)
			}
		}
		spans = spans[n:]
	}
	s.update(func(c *Counts) { c.InFlight, c.Finishes = c.InFlight-finished, c.Finishes+uint64(finished) })
	return strays
}

// Requeue has a message delivered again after delay, and reports whether it was in flight.
func (s *Subscription) Requeue(id message.ID, delay time.Duration) bool {
	c := s.consumers[id.Partition()]
	if c == nil || !c.Requeue(id, min(delay, s.topic.b.config.MaxReqTimeout)) {
		return false
	}
	s.update(func(c *Counts) { c.InFlight, c.Requeues = c.InFlight-1, c.Requeues+1 })
	return true
}

// Touch restarts a message's timeout, and reports whether it was in flight.
func (s *Subscription) Touch(id message.ID) bool {
	c := s.consumers[id.Partition()]
	return c != nil && c.Touch(id)
}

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

// sink is a subscription as its partitions see it.
type sink Subscription

func (k *sink) Offer(c *partition.Consumer) bool {
	s := (*Subscription)(k)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offers = append(s.offers, c)
	if !s.idle || s.credit() == 0 {
		return false
	}
	s.idle, s.owed = false, true
	s.changed.Signal()
	return true
}

func (k *sink) TimedOut(n int) {
	(*Subscription)(k).update(func(c *Counts) { c.InFlight, c.Timeouts = c.InFlight-n, c.Timeouts+uint64(n) })
}

func (k *sink) Withdrawn(n int) { (*Subscription)(k).update(func(c *Counts) { c.InFlight -= n }) }

func (k *sink) Dropped(reason error) { (*Subscription)(k).end(reason) }
