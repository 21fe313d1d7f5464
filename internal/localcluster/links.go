package localcluster

import (
	"context"
	"sync"
)

// Cut makes a black hole of the link between a and b. Bytes are held until Heal,
// not refused, so new connections hang too. Like the other cuts, it needs
// Config.Proxied, and does not affect HTTP.
func (c *Cluster) Cut(a, b *Member) {
	c.CutOneWay(a, b)
	c.CutOneWay(b, a)
}

// CutOneWay holds what from sends to to, whichever of them dialled.
func (c *Cluster) CutOneWay(from, to *Member) {
	if !c.config.Proxied {
		panic("localcluster: cutting a link needs Config.Proxied")
	}
	c.links.cut(link{from, to})
}

// Isolate cuts m off from every other member. Clients still reach it.
func (c *Cluster) Isolate(m *Member) {
	for _, other := range c.Members() {
		if other != m {
			c.Cut(m, other)
		}
	}
}

// CutClients cuts m off from whatever is not a member.
func (c *Cluster) CutClients(m *Member) { c.Cut(m, nil) }

// Heal ends every cut. What was held arrives.
func (c *Cluster) Heal() { c.links.heal() }

// link is one direction between two members. Nil stands for the clients.
type link struct{ from, to *Member }

// links knows which are cut.
type links struct {
	mu     sync.Mutex
	healed map[link]chan struct{} // has those that are cut
}

func (l *links) cut(k link) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.healed == nil {
		l.healed = map[link]chan struct{}{}
	}
	if l.healed[k] == nil {
		l.healed[k] = make(chan struct{})
	}
}

func (l *links) heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, healed := range l.healed {
		close(healed)
	}
	clear(l.healed)
}

// touch reports whether a link between m and another member is cut.
func (l *links) touch(m *Member) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for k := range l.healed {
		if k.from == m && k.to != nil || k.to == m && k.from != nil {
			return true
		}
	}
	return false
}

// pass waits while k is cut. It is false if ctx ends meanwhile.
func (l *links) pass(ctx context.Context, k link) bool {
	l.mu.Lock()
	healed := l.healed[k]
	l.mu.Unlock()
	if healed == nil {
		return true
	}
	select {
	case <-healed:
		return true
	case <-ctx.Done():
		return false
	}
}
