package auth

import (
	"context"
	"fmt"
	"time"

	"example.com/strand/internal/catalog"
)

// connection is a session that a door holds open.
type connection struct {
	session  *Session
	onChange func()
	seen     footing // guarded by Guard.mu
}

// footing is all in the catalog that a session's rights in its vhost depend on.
type footing struct {
	user        *catalog.User
	vhostExists bool
}

func (s *Session) footing(a *catalog.Access) footing {
	_, err := a.Vhost(s.vhost)
	f := footing{vhostExists: err == nil}
	if id := s.identity.Load(); id.kind == user {
		f.user = a.User(id.name)
	}
	return f
}

// Connect counts a connection against the limit of the session's vhost, until release. It fails as Err
// does, or with ErrTooManyConnections.
//
// onChange runs when the session's rights may have shrunk, and the door then asks Err and May again. It
// runs on a goroutine that others share, so it must not block. It may call release, and may run once after it.
func (s *Session) Connect(onChange func()) (release func(), err error) {
	g := s.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	access := g.catalog.Access()
	if err := s.Err(); err != nil {
		return nil, err
	}
	if v, _ := access.Vhost(s.vhost); v.MaxConnections > 0 && len(g.connections[s.vhost]) >= v.MaxConnections {
		return nil, fmt.Errorf("%w: vhost %q allows %d on each node (its max_connections)", ErrTooManyConnections, v.Name, v.MaxConnections)
	}
	c := &connection{s, onChange, s.footing(access)}
	if g.connections[s.vhost] == nil {
		g.connections[s.vhost] = map[*connection]struct{}{}
	}
	g.connections[s.vhost][c] = struct{}{}

	if s.identity.Load().kind != external || g.running.Err() != nil {
		return c.release, nil
	}
	ctx, cancel := context.WithCancel(g.running)
	g.tasks.Go(func() { c.renew(ctx) })
	return func() { cancel(); c.release() }, nil
}

func (c *connection) release() {
	g, vhost := c.session.guard, c.session.vhost
	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(g.connections[vhost], c); len(g.connections[vhost]) == 0 {
		delete(g.connections, vhost)
	}
}

// renew asks the auth server again whenever the grant expires. The old one holds while it asks, and no longer.
func (c *connection) renew(ctx context.Context) {
	s := c.session
	for id := s.identity.Load(); id.lost == nil && sleep(ctx, time.Until(id.grant.expires)) == nil; id = s.identity.Load() {
		asking, cancel := context.WithTimeoutCause(ctx, LoginTimeout, s.verifier.late)
		next, err := s.guard.establish(asking, s.verifier)
		cancel()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			s.guard.logFailure(s.origin, id.name, err)
			next, next.lost = *id, err
		}
		s.identity.Store(&next)
		c.onChange()
	}
}

// watch tells connections of the changes to users and vhosts that concern them.
func (g *Guard) watch() {
	var seen *catalog.Access
	for g.catalog.Await(g.running, func() bool { return g.catalog.Access() != seen }) == nil {
		var concerned []*connection
		g.mu.Lock()
		seen = g.catalog.Access()
		for _, connections := range g.connections {
			for c := range connections {
				if now := c.session.footing(seen); now != c.seen {
					c.seen, concerned = now, append(concerned, c)
				}
			}
		}
		g.mu.Unlock()
		for _, c := range concerned {
			c.onChange()
		}
	}
}
