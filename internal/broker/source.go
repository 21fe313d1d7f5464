package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
)

// rewireAfter is the pause before a leader that turned a consumer away is asked
// again. It may not have heard of its election yet.
const rewireAfter = 50 * time.Millisecond

// consumer is a hold on one partition, local or a relay. It tells its source of the answers that count.
type consumer interface {
	Fetch(runs []message.Run, limit int) ([]message.Run, int)
	Finish(spans []message.Span, strays []message.ID) []message.ID
	Requeue(id message.ID, delay time.Duration) bool
	Reject(id message.ID, r message.Rejection) bool
	Touch(id message.ID) bool
	Detach()
}

// local is a hold on a partition that this node leads.
type local struct {
	*partition.Consumer
	source *source
}

func (l local) Finish(spans []message.Span, strays []message.ID) []message.ID {
	n, strays := l.Consumer.Finish(spans, strays)
	l.source.finished(n)
	return strays
}

func (l local) Requeue(id message.ID, delay time.Duration) bool {
	return l.returned(l.Consumer.Requeue(id, delay))
}

func (l local) Reject(id message.ID, r message.Rejection) bool {
	return l.returned(l.Consumer.Reject(id, r))
}

func (l local) returned(ok bool) bool {
	if ok {
		l.source.requeued()
	}
	return ok
}

// source is a subscription's hold on one partition, for one epoch. It is the
// partition's Sink. The subscription's mutex guards it.
type source struct {
	s        *Subscription
	number   message.Partition
	epoch    segment.Epoch
	consumer consumer // nil until it is attached
	offered  bool     // before then
	asked    bool     // for messages, so its end is news to the consumer
	inFlight int
	gone     bool
}

// rewire has the topic's subscriptions follow its leaders.
func (t *Topic) rewire() {
	for _, s := range t.subscriptions() {
		s.rewire()
	}
}

// rewire gives the subscription a source for each partition that it should have.
func (s *Subscription) rewire() {
	s.wiring.Lock()
	defer s.wiring.Unlock()
	spec := s.topic.Spec()
	s.mu.Lock()
	wired := s.wired == spec || s.ended != nil
	s.wired = spec
	s.mu.Unlock()
	if wired {
		return
	}
	if err := s.welcome(spec); err != nil {
		s.end(err)
		return
	}
	for i := range spec.Partitions {
		number, placement := message.Partition(i), &spec.Partitions[i]
		if s.partition != message.AnyPartition && s.partition != number {
			continue
		}
		// Ids can name other messages once a partition is rewound, so old answers must not get through.
		if old, seen := s.rewound[number]; seen && old != placement.Rewound {
			s.end(fmt.Errorf("%w: partition %d was recovered from a replica that was behind", ErrNotLeader, number))
			return
		}
		s.rewound[number] = placement.Rewound
		err := s.wire(number, placement)
		if err != nil && s.partition != message.AnyPartition {
			s.end(err)
		} else if err != nil {
			s.mu.Lock()
			s.wired = nil
			s.mu.Unlock()
		}
	}
}

// welcome says why the channel no longer takes the consumer. The node's own catalog
// decides that, as a leader that turns a forwarded consumer away may be behind it.
func (s *Subscription) welcome(spec *catalog.Topic) error {
	ch, ok := spec.ChannelByID(s.channel.ID)
	if !ok {
		return partition.ErrChannelGone
	}
	return checkFilter(ch, s.terms.Filter)
}

func (s *Subscription) wire(number message.Partition, placement *catalog.Placement) error {
	t := s.topic
	if old, c := s.sourceOf(number); old != nil && old.epoch == placement.Epoch {
		return nil
	} else if old != nil {
		old.Dropped(ErrNotLeader)
		c.Detach()
	}
	src := &source{s: s, number: number, epoch: placement.Epoch}
	var c consumer
	var err error
	switch {
	case placement.LedBy(t.b.self.ID):
		l := local{source: src}
		l.Consumer, err = t.attach(number, src.epoch, s.channel.ID, s.terms, src)
		c = l
	case placement.Electing || s.partition != message.AnyPartition:
		err = ErrNotLeader
	default:
		c, err = t.b.peers.relay(placement.Leader, t.id, s.channel.ID, s.terms, src)
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if src.consumer = c; !src.gone {
		if s.sources[number] = src; src.offered {
			src.offer()
		}
	}
	return nil
}

// attach refuses a consumer that knows of another epoch: it may have missed a
// rewind, after which its ids name other messages.
func (t *Topic) attach(number message.Partition, epoch segment.Epoch, id catalog.ChannelID, terms partition.Terms, sink partition.Sink) (*partition.Consumer, error) {
	p, err := t.leader(number)
	if err != nil {
		return nil, err
	}
	// The spec changes before the replica does, so p is of no later epoch than this.
	if t.Spec().Partitions[number].Epoch != epoch {
		return nil, ErrNotLeader
	}
	return p.Attach(id, terms, sink)
}

func (s *Subscription) sourceOf(number message.Partition) (*source, consumer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if src := s.sources[number]; src != nil {
		return src, src.consumer
	}
	return nil, nil
}

// detach lets go of every partition, for a subscription that has ended.
func (s *Subscription) detach() {
	s.wiring.Lock()
	defer s.wiring.Unlock()
	s.mu.Lock()
	sources := slices.Collect(maps.Values(s.sources))
	s.detached = true
	s.changed.Signal()
	s.mu.Unlock()
	for _, src := range sources {
		src.consumer.Detach()
	}
}

// outdated reports whether src is gone, or is about to go. The subscription's mutex is held.
func (src *source) outdated() bool {
	return src.gone || src.epoch != src.s.topic.Spec().Partitions[src.number].Epoch
}

// fly adds n to the messages in flight. The subscription's mutex is held.
func (src *source) fly(n int) {
	if !src.gone {
		src.inFlight += n
		src.s.counts.InFlight += n
	}
}

// Offer implements partition.Sink.
func (src *source) Offer() bool {
	src.s.mu.Lock()
	defer src.s.mu.Unlock()
	if src.consumer == nil {
		src.offered = true
		return false
	}
	return src.offer()
}

func (src *source) offer() bool {
	s := src.s
	s.offers = append(s.offers, src)
	if !s.idle || s.credit() == 0 {
		return false
	}
	s.idle, s.owed = false, true
	s.changed.Signal()
	return true
}

func (src *source) finished(n int) {
	src.s.update(func(c *Counts) { src.fly(-n); c.Finishes += uint64(n) })
}

func (src *source) requeued() { src.s.update(func(c *Counts) { src.fly(-1); c.Requeues++ }) }

// TimedOut implements partition.Sink.
func (src *source) TimedOut(n int) {
	src.s.update(func(c *Counts) { src.fly(-n); c.Timeouts += uint64(n) })
}

// Withdrawn implements partition.Sink.
func (src *source) Withdrawn(n int) { src.s.update(func(*Counts) { src.fly(-n) }) }

// Dropped implements partition.Sink. A subscription to any partition outlasts a
// leader that fails or is replaced: what it had in flight is delivered again by the next.
func (src *source) Dropped(reason error) {
	s := src.s
	s.update(func(*Counts) {
		if src.asked && !src.gone {
			s.withdrawn, s.idle = append(s.withdrawn, src.number), false
			s.changed.Signal()
		}
		src.fly(-src.inFlight)
		if src.gone, s.wired = true, nil; s.sources[src.number] == src {
			delete(s.sources, src.number)
		}
		if !s.rewiring && s.ended == nil {
			s.rewiring = true
			time.AfterFunc(rewireAfter, func() {
				s.update(func(*Counts) { s.rewiring = false })
				s.rewire()
			})
		}
	})
	if s.partition != message.AnyPartition || !errors.Is(reason, ErrNotLeader) && !errors.Is(reason, segment.ErrFailed) {
		s.end(reason)
	}
}
