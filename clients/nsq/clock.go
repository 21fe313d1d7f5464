package nsq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// tickInterval is how late a deadline may be noticed. One clock serves all
// batches, and runs only while there are some.
const tickInterval = 20 * time.Millisecond

var (
	errPubTimeout = fmt.Errorf("not confirmed within PubTimeout: %w", context.DeadlineExceeded)
	errStalled    = errors.New("the node stopped answering")
)

func (p *TopicProducerMgr) startClock() {
	if !p.ticking {
		p.ticking = true
		p.clock.Reset(tickInterval)
	}
}

func (p *TopicProducerMgr) keepTime() {
	for {
		select {
		case <-p.clock.C:
			p.tick(time.Now())
		case <-p.ctx.Done():
			return
		}
	}
}

// tick fails overdue batches, and drops a connection that has gone quiet while
// there is still time to retry on another.
func (p *TopicProducerMgr) tick(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ticking = false
	for t := range p.busy {
		overdue := func(b *batch) error {
			if now.Before(b.deadline) {
				return nil
			}
			return gaveUp(errPubTimeout, t.trouble)
		}
		for _, l := range t.lanes {
			l.abort(overdue)
			p.dispatch(l)
		}
		p.keepWatch(t, now)
		if slices.ContainsFunc(t.lanes, func(l *lane) bool { return len(l.queue) > 0 }) {
			p.startClock()
		} else {
			delete(p.busy, t)
		}
	}
	for _, k := range p.links {
		if len(k.pending) > 0 {
			p.startClock()
			if now.Sub(k.heard) > max(p.cfg.PubTimeout/2, time.Second) {
				k.cancel(errStalled)
			}
		}
	}
}
