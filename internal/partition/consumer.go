package partition

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
)

// Sink is a consumer's owner. Its methods are called with the partition
// locked, so they must not block or call back.
type Sink interface {
	// Offer says that the consumer may have messages. The sink must call Fetch once it
	// has room, and returns true if it will call Fetch or Detach at once.
	Offer() bool
	// TimedOut says that n messages in flight were requeued for want of an answer.
	TimedOut(n int)
	// Withdrawn says that an operator removed n messages in flight.
	Withdrawn(n int)
	// Dropped says that the partition detached the consumer.
	Dropped(reason error)
}

// Terms is how a consumer wants to be served.
type Terms struct {
	Timeout    time.Duration
	MaxTimeout time.Duration
	// Sequential puts the channel in partition order while the consumer is
	// attached, for clients that check that offsets never fall.
	Sequential bool
	// Standby has the consumer served only while the channel has no other kind.
	Standby bool

	Tag    string // it gets the messages with this dispatch tag, and no others
	Filter string // as in catalog.Channel; it is served only while the channel has the same
	Host   string // for traces
}

// Consumer is one subscriber's hold on one channel of the partition.
type Consumer struct {
	p           *Partition
	sink        Sink
	channel     catalog.ChannelID
	sequential  bool
	standby     bool
	tag, filter string

	// Guarded by p.mu.
	ch      *liveChannel // nil until the channel is live, and once detached
	flight  channel.Consumer
	waiting bool
}

// Attach adds a consumer to a channel. It is served once the leader is
// established and the channel's creation is committed.
func (p *Partition) Attach(id catalog.ChannelID, terms Terms, sink Sink) (*Consumer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped != nil {
		return nil, p.stopped
	}
	if p.stalled {
		return nil, errStalled
	}
	spec, ok := p.topic.ChannelByID(id)
	if !ok {
		return nil, ErrChannelGone
	}
	c := &Consumer{
		p: p, sink: sink, channel: id, sequential: terms.Sequential, standby: terms.Standby, tag: terms.Tag, filter: terms.Filter,
		flight: channel.Consumer{Timeout: terms.Timeout, MaxTimeout: terms.MaxTimeout, Host: terms.Host},
	}
	if err := c.suits(&spec); err != nil {
		return nil, err
	}
	if p.early = append(p.early, c); p.leader.Established() {
		p.seatEarly()
		p.serve()
	}
	return c, nil
}

// suits says why c cannot be served by a channel: it would miss messages, or get ones that it did not ask for.
func (c *Consumer) suits(spec *catalog.Channel) error {
	if c.filter == spec.Filter || c.filter == "" && spec.FixedFilter {
		return nil
	}
	return fmt.Errorf("%w: that of %s is %s", ErrFilter, spec.Name, cmp.Or(spec.Filter, "none"))
}

// seatEarly gives the consumers that wait for a channel their answer, if there is one.
func (p *Partition) seatEarly() {
	p.early = slices.DeleteFunc(p.early, func(c *Consumer) bool {
		err := ErrChannelGone
		if spec, exists := p.topic.ChannelByID(c.channel); exists {
			err = c.suits(&spec)
		}
		ch := p.byID[c.channel]
		if err != nil {
			c.sink.Dropped(err)
		} else if ch != nil {
			c.join(ch)
		}
		return err != nil || ch != nil
	})
}

func (c *Consumer) join(ch *liveChannel) {
	c.ch, c.waiting, ch.consumers = ch, false, append(ch.consumers, c)
	if !c.standby {
		ch.regulars[c.tag]++
		ch.waiting = slices.DeleteFunc(ch.waiting, func(other *Consumer) bool {
			other.waiting = !other.benched()
			return !other.waiting
		})
	}
	if c.flight.Tag = ch.tagNamed(c.tag); c.tag != "" && c.flight.Tag == 0 {
		ch.setTags(append(ch.tags, c.tag))
	}
	if c.sequential {
		ch.applyOrder()
	}
	c.queueUp()
}

func (c *Consumer) benched() bool { return c.standby && c.ch.regulars[c.tag] > 0 }

func (c *Consumer) queueUp() {
	if !c.waiting && !c.benched() {
		c.waiting, c.ch.waiting = true, append(c.ch.waiting, c)
	}
}

// Detach removes the consumer and requeues what it has in flight.
func (c *Consumer) Detach() {
	p := c.p
	p.mu.Lock()
	defer p.mu.Unlock()
	ch := c.ch
	if ch == nil {
		p.early = slices.DeleteFunc(p.early, func(other *Consumer) bool { return other == c })
		return
	}
	c.part()
	p.serve()
}

// part is leave for a channel that goes on with its other consumers.
func (c *Consumer) part() {
	ch := c.ch
	if c.leave(); !c.standby && ch.regulars[c.tag] == 0 {
		for _, other := range ch.consumers {
			other.queueUp()
		}
	}
	if c.sequential {
		ch.applyOrder()
	}
}

func (c *Consumer) leave() {
	ch, now, same := c.ch, c.p.env.Now(), func(other *Consumer) bool { return other == c }
	ch.requeues += uint64(c.flight.InFlight())
	ch.window.Abandon(&c.flight, now)
	if c.ch = nil; !c.standby {
		if ch.regulars[c.tag]--; ch.regulars[c.tag] == 0 {
			delete(ch.regulars, c.tag)
		}
	}
	ch.consumers, ch.waiting, ch.idleSince = slices.DeleteFunc(ch.consumers, same), slices.DeleteFunc(ch.waiting, same), now.Mono
	ch.awaitedTo = 0
	if c.tag != "" && !slices.ContainsFunc(ch.consumers, func(other *Consumer) bool { return other.tag == c.tag }) {
		ch.setTags(slices.DeleteFunc(ch.tags, func(tag string) bool { return tag == c.tag }))
	}
}

func (p *Partition) dropConsumers(ch *liveChannel, reason error) {
	for _, c := range slices.Clone(ch.consumers) {
		c.leave()
		c.sink.Dropped(reason)
	}
	p.traceSteps(ch)
}

func (p *Partition) dropAllConsumers(reason error) {
	for _, ch := range p.channels {
		p.dropConsumers(ch, reason)
		ch.applyOrder()
	}
	for _, c := range p.early {
		c.sink.Dropped(reason)
	}
	p.early = nil
}

// with runs f on the consumer's channel, if it still has one, and follows up.
func (c *Consumer) with(f func(*liveChannel)) {
	c.p.mu.Lock()
	defer c.p.mu.Unlock()
	if ch := c.ch; ch != nil {
		f(ch)
		c.p.answered(ch)
	}
}

// answered sees to the logging, timer, chores and deliveries that a change to ch calls for.
func (p *Partition) answered(ch *liveChannel) {
	p.planChores(ch)
	ch.window.SetLimit(min(p.limitOf(ch), ch.sifted))
	p.traceSteps(ch)
	p.logSoon(ch)
	p.wakeBy(ch.window.NextDue())
	ch.wake()
}

func (p *Partition) logSoon(ch *liveChannel) {
	if some, urgent := ch.unlogged(); urgent {
		p.kick()
	} else if some && p.flushDue == channel.Never {
		p.flushBy(p.env.Now().Mono.Add(progressDelay))
	}
}

// Finish acknowledges spans of this partition's messages. It returns how many
// were in flight, and appends the others to strays.
func (c *Consumer) Finish(spans []message.Span, strays []message.ID) (int, []message.ID) {
	finished := 0
	c.with(func(ch *liveChannel) {
		for _, s := range spans {
			for id := s.First; id != s.First+message.ID(s.Count); id++ {
				if id.Partition() == c.p.number && ch.window.Finish(&c.flight, id.Offset()) {
					finished++
				} else {
					strays = append(strays, id)
				}
			}
		}
	})
	return finished, strays
}

// Requeue has a message delivered again after delay, and reports whether it was in flight.
func (c *Consumer) Requeue(id message.ID, delay time.Duration) (ok bool) {
	c.with(func(ch *liveChannel) {
		if ok = ch.window.Requeue(&c.flight, id.Offset(), delay, c.p.env.Now()); ok {
			ch.requeues++
		}
	})
	return ok
}

// Reject makes a message a dead letter, and reports whether it was in flight.
func (c *Consumer) Reject(id message.ID, r message.Rejection) (ok bool) {
	c.with(func(ch *liveChannel) {
		if ok = ch.window.Reject(&c.flight, id.Offset(), r, c.p.env.Now()); ok {
			ch.explain(id.Offset(), r.Detail)
		}
	})
	return ok
}

// Touch restarts a message's timeout, and reports whether it was in flight.
func (c *Consumer) Touch(id message.ID) (ok bool) {
	c.with(func(ch *liveChannel) { ok = ch.window.Touch(&c.flight, id.Offset(), c.p.env.Now().Mono) })
	return ok
}
