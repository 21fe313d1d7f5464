package nsq

import (
	"cmp"
	"slices"
	"time"

	"example.com/strand/internal/wire"
)

// dispatch gets a lane's batches moving, after anything has happened to it. The
// lock is held.
func (p *TopicProducerMgr) dispatch(l *lane) {
	t := l.topic
	if t.unsettled != nil && t.noteIfSettled(l) {
		p.steer(t)
		return
	}
	if l.closed {
		for _, other := range t.evacuate(l) {
			p.launch(other)
		}
	}
	p.launch(l)
}

func (p *TopicProducerMgr) launch(l *lane) {
	if l.stranded() {
		p.refresh(l.topic, l.rest.begin(time.Now()))
	} else if l.link != nil && !l.listed && l.flying < len(l.queue) {
		l.listed = true
		l.link.ready = append(l.link.ready, l)
		l.link.wake.raise()
	}
}

// follow acts on a route that k sent, asked or unasked. declared says that it
// answers a ROUTE with own-hash. The lock is held.
func (p *TopicProducerMgr) follow(t *topic, route wire.Route, k *link, declared bool) {
	sender := p.nameOf(k, route)
	nameSender(route.Leaders, sender)
	nameSender(route.Nodes, sender)
	same := t.lanes != nil && route.ID.Topic() == t.latest.ID.Topic()
	switch {
	case t.outdated(route):
		t.declared = t.declared || declared && same
	case t.ownsKeys() && !same && !declared:
		// This topic has yet to be told how its keys are placed.
		p.refresh(t, time.Now())
		return
	default:
		t.declared = t.declared || declared
		if len(route.Nodes) > 0 {
			p.nodes = route.Nodes
		}
		t.adopt(route, k.conn.features)
		p.checkOrdered(t) // it may have been made anew under calls that are queued
	}
	t.inquiry.end()
	if t.keepsCallersWaiting() {
		p.refresh(t, time.Now())
	}
	p.steer(t)
}

// nameOf returns what the other nodes call the sender of a route. The user may
// have another name for the seed, and changing between the two would look like
// a change of leader. It is the one known node that its own route does not name.
func (p *TopicProducerMgr) nameOf(k *link, route wire.Route) string {
	if k.address == p.node && len(p.nodes) > 1 && len(p.nodes) == len(route.Nodes) && !slices.Contains(p.nodes, p.node) {
		unnamed := slices.DeleteFunc(slices.Clone(p.nodes), func(n string) bool { return slices.Contains(route.Nodes, n) })
		if len(unnamed) == 1 {
			return unnamed[0]
		}
	}
	return k.address
}

// nameSender fills in the blanks that a node leaves for itself in a route.
func nameSender(addresses []string, sender string) {
	for i, address := range addresses {
		addresses[i] = cmp.Or(address, sender)
	}
}

// steer links to their leaders the lanes that have rested enough. The lock is held.
func (p *TopicProducerMgr) steer(t *topic) {
	now := time.Now()
	for _, l := range t.lanes {
		if l.link == nil && l.flying == 0 && l.rest.end(now) {
			l.link, l.listed = p.link(l.leader), false
		}
		p.dispatch(l)
	}
	p.ledger.changed.announce()
}

// takePush takes a FrameRoute.
func (p *TopicProducerMgr) takePush(k *link, data []byte) error {
	route, err := parseRoute(data, nil)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.topics[route.Topic]; t != nil {
		p.follow(t, route, k, false)
	}
	return nil
}
