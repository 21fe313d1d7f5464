package nsq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/strand/internal/message"
)

// publish queues c and waits for its outcome.
func (p *TopicProducerMgr) publish(ctx context.Context, topic string, c call) (NewMessageID, uint64, uint32, error) {
	return p.await(ctx, p.submit(ctx, topic, &c))
}

func (p *TopicProducerMgr) await(ctx context.Context, t ticket) (NewMessageID, uint64, uint32, error) {
	for t.batch != nil {
		if cancelled := ctx.Done(); cancelled == nil {
			<-t.batch.done
		} else {
			select {
			case <-t.batch.done:
			case <-cancelled:
				if err := p.withdraw(t, ctx.Err()); err != nil {
					return 0, 0, 0, err
				}
			}
		}
		if t.batch.moved == nil {
			break
		}
		if t = t.batch.moved[t.part]; t.pieces != nil {
			return 0, 0, 0, p.awaitPieces(ctx, *t.pieces)
		}
	}
	return t.outcome()
}

// awaitPieces returns the outcome of a call that was split. It is refused only
// if every piece is.
func (p *TopicProducerMgr) awaitPieces(ctx context.Context, pieces []ticket) (failure error) {
	stored := false
	for _, piece := range pieces {
		_, _, _, err := p.await(ctx, piece)
		stored = stored || err == nil || errors.Is(err, ErrOutcomeUnknown)
		failure = cmp.Or(failure, err)
	}
	if failure == nil || !stored {
		return failure
	}
	return unknown(fmt.Errorf("the topic grew, the call was split, and a part failed: %s", failure.Error()))
}

// submit checks c and puts it in a batch.
func (p *TopicProducerMgr) submit(ctx context.Context, name string, c *call) ticket {
	err := c.measure()
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return ticket{err: refused(err)}
	}
	c.deadline = time.Now().Add(p.cfg.PubTimeout)

	p.mu.Lock()
	defer p.mu.Unlock()
	t, err := p.topic(name)
	if err == nil {
		t.keyed = t.keyed || c.keyed
		if !p.admits(t, c) {
			err = p.awaitAdmission(ctx, t, c)
		}
	}
	if err != nil {
		return ticket{err: refused(err)}
	}
	queued := t.add(c)
	if queued.err != nil {
		p.refresh(t, time.Now()) // the limits that refused it may be out of date
		return queued
	}
	if c.keyed {
		p.checkOrdered(t)
	}
	if c.txn != nil {
		p.ledger.unreported++
	}
	if queued.part == 0 {
		p.busy[t] = struct{}{}
		p.startClock()
		p.dispatch(queued.batch.lane)
	}
	return queued
}

// checkOrdered warns, once, that a topic which is given keys is not ordered.
// The lock is held, so another goroutine does the logging.
func (p *TopicProducerMgr) checkOrdered(t *topic) {
	if t.keyed && !t.route.Ordered && !t.warned {
		t.warned = true
		p.wg.Go(func() {
			p.log(LogLevelWarning, "keyed messages are going to a topic that is not ordered; "+
				"their order holds only on channels that ask for it", "topic", t.name)
		})
	}
}

func (p *TopicProducerMgr) topic(name string) (*topic, error) {
	if p.stopped {
		return nil, ErrClosed
	}
	t := p.topics[name]
	if t == nil {
		if err := message.CheckName(name); err != nil {
			return nil, fmt.Errorf("topic %w", err)
		}
		t = &topic{name: name, cfg: &p.cfg, ledger: &p.ledger, ownHash: p.ownHash, waiters: map[*waiter]struct{}{}}
		t.inquiry = inquiry{watchers: map[*link]time.Time{}, wake: newSignal()}
		p.topics[name] = t
	}
	return t, nil
}

func (p *TopicProducerMgr) admits(t *topic, c *call) bool {
	return t.routes(c.keyed) && p.ledger.queuedBytes < p.cfg.MaxQueuedBytes &&
		(c.txn == nil || p.ledger.hasRoomFor(c.txn.done))
}

func (p *TopicProducerMgr) awaitAdmission(ctx context.Context, t *topic, c *call) error {
	ctx, cancel := context.WithDeadline(ctx, c.deadline)
	defer cancel()
	w := &waiter{call: *c}
	t.waiters[w] = struct{}{}
	defer delete(t.waiters, w)
	if !t.routes(c.keyed) {
		p.refresh(t, time.Now())
	}
	for {
		err := p.awaitChange(ctx)
		switch {
		case p.stopped:
			return ErrClosed
		case w.err != nil:
			return w.err
		case err != nil && !t.routes(c.keyed):
			return gaveUp(fmt.Errorf("found no route to topic %s: %w", t.name, err), t.trouble)
		case err != nil:
			return gaveUp(fmt.Errorf("the queue stayed full of unconfirmed messages or unread outcomes: %w", err), t.trouble)
		case p.admits(t, c):
			return nil
		}
	}
}

// withdraw gives up on a call, and takes it back if it cannot have been stored.
// It returns nil if the batch has ended, which leaves the outcome to the ticket.
func (p *TopicProducerMgr) withdraw(t ticket, cause error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	b, l := t.batch, t.batch.lane
	if b.ended {
		return nil
	}
	cause = gaveUp(cause, l.topic.trouble)
	if b.inDoubt || b.numbered() && l.flying > 0 {
		return unknown(cause)
	}
	b.parts[t.part].err, b.withdrawn = cause, true
	if l.steady() {
		l.settle()
		p.dispatch(l)
	}
	return refused(cause)
}
