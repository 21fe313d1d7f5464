package nsq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"example.com/strand/internal/wire"
)

// tickInterval is how late a deadline may be noticed. One clock serves all
// batches, and runs only while there are some.
const tickInterval = 20 * time.Millisecond

var (
	errPubTimeout = fmt.Errorf("not confirmed within PubTimeout: %w", context.DeadlineExceeded)
	errStalled    = errors.New("the node stopped answering")
)

// dispatch gets a lane's batches moving. The lock is held.
func (p *TopicProducerMgr) dispatch(l *lane) {
	if l.stranded() {
		p.refresh(l.topic)
	} else if l.link != nil && !l.listed && l.flying < len(l.queue) {
		l.listed = true
		l.link.ready = append(l.link.ready, l)
		l.link.wake.raise()
	}
}

// refresh fetches t's route in the background. The lock is held.
func (p *TopicProducerMgr) refresh(t *topic) {
	if !t.resolving && p.ctx.Err() == nil {
		t.resolving = true
		p.wg.Go(func() { p.resolve(t) })
	}
}

// resolve asks for t's route until no call is held up. Every retry passes
// through here, and so through its pause.
func (p *TopicProducerMgr) resolve(t *topic) {
	for again, first := true, true; again; first = false {
		p.mu.Lock()
		tries := t.tries
		t.tries++
		p.mu.Unlock()
		if !pause(p.ctx, tries) {
			return
		}
		route, home, err := p.askRoute(t)

		p.mu.Lock()
		switch code := codeOf(err); {
		case err == nil:
			p.follow(t, route, home)
		case code == wire.TopicNotExist || code == wire.BadTopic || incompatible(err) || errors.Is(err, ErrNotConnected):
			t.abort(err)
		case p.ctx.Err() == nil:
			t.trouble = err
		}
		again = t.stranded()
		t.resolving = again
		p.mu.Unlock()
		if err != nil && p.ctx.Err() == nil {
			p.log(retryLevel(first), "cannot reach the topic", "topic", t.name, "error", err)
		}
	}
}

func (p *TopicProducerMgr) askRoute(t *topic) (wire.Route, *link, error) {
	address, err := p.anyNode()
	if err != nil {
		return wire.Route{}, nil, err
	}
	answer := make(chan reply, 1)
	p.mu.Lock()
	home := p.link(address)
	home.questions = append(home.questions, request{command: routeCommand(t.name, t.keyed), answer: answer})
	home.wake.raise()
	p.mu.Unlock()
	r := <-answer // a link answers all its questions before it goes
	route, err := parseRoute(r.data, r.err)
	return route, home, err
}

// anyNode prefers a node that is connected.
func (p *TopicProducerMgr) anyNode() (string, error) {
	address := p.node
	p.mu.Lock()
	for _, k := range p.links {
		if k.conn != nil {
			address = k.address
		}
	}
	p.mu.Unlock()
	if address != "" {
		return address, nil
	}
	nodes, err := p.directory.nodes(p.ctx)
	if err != nil {
		return "", err
	}
	return nodes[rand.N(len(nodes))], nil
}

// follow links t's lanes to the leaders that home named. The lock is held.
func (p *TopicProducerMgr) follow(t *topic, route wire.Route, home *link) {
	if !t.adopt(route, home.conn.features) {
		return
	}
	p.checkOrdered(t) // it may have been made anew under calls that are queued
	for i, l := range t.lanes {
		if l.flying == 0 {
			if k := p.link(cmp.Or(route.Leaders[i], home.address)); k != l.link {
				l.link, l.listed = k, false
			}
			p.dispatch(l)
		}
	}
	p.ledger.changed.announce()
}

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
		idle := true
		for _, l := range t.lanes {
			l.abort(overdue)
			p.dispatch(l)
			idle = idle && len(l.queue) == 0
		}
		if idle {
			delete(p.busy, t)
		} else {
			p.startClock()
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
