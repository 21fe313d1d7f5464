package auth

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// Session is a client that has been let in. It follows the catalog, and is safe for concurrent use.
// One that outlasts a request must Connect, or an auth server's grant is never renewed.
type Session struct {
	guard    *Guard
	origin   Origin
	vhost    message.Vhost
	verifier verifier // of an external session only, as it holds the secret

	identity atomic.Pointer[identity]
	memo     atomic.Pointer[memo]
}

// memo is the latest needs that were allowed, and all that this depended on.
type memo struct {
	access   *catalog.Access
	identity *identity
	needs    []Need
}

const memoNeeds = 8

func (g *Guard) newSession(o Origin, vhost message.Vhost, id identity, v verifier) *Session {
	s := &Session{guard: g, origin: o, vhost: vhost}
	if id.kind == external {
		s.verifier = v
	}
	s.identity.Store(&id)
	return s
}

// Name returns the user's name, catalog.Guest, catalog.Anonymous, or the identity that an auth server gave.
func (s *Session) Name() string { return s.identity.Load().name }

// Vhost returns the vhost that the secret named, or the default.
func (s *Session) Vhost() message.Vhost { return s.vhost }

// Role returns the client's present role.
func (s *Session) Role() catalog.Role { return s.identity.Load().role(s.guard.catalog.Access()) }

// IdentityURL returns what an auth server gave as identity_url, if anything.
func (s *Session) IdentityURL() string {
	if g := s.identity.Load().grant; g != nil {
		return g.identityURL
	}
	return ""
}

// PermissionCount returns how many authorizations an auth server gave, or 1 for any other client.
func (s *Session) PermissionCount() int {
	if g := s.identity.Load().grant; g != nil {
		return len(g.rules)
	}
	return 1
}

// Err returns an error once the login has lapsed, or if the session's vhost is not open to it.
func (s *Session) Err() error {
	return s.identity.Load().may(s.guard.catalog.Access(), Need{Act: Discover, Vhost: s.vhost})
}

// May returns nil if the client may do what it needs to, and otherwise ErrForbidden, the reason
// why its login has lapsed, or catalog.ErrVhostNotFound. It never waits.
func (s *Session) May(n Need) error {
	access, id := s.guard.catalog.Access(), s.identity.Load()
	n.Vhost = cmp.Or(n.Vhost, s.vhost)
	if id.kind == guest && n.Vhost == message.DefaultVhost && n.Act.known() {
		return nil // without a memo, however many topics it uses
	}
	var known []Need
	if m := s.memo.Load(); m != nil && m.access == access && m.identity == id {
		if known = m.needs; slices.Contains(known, n) {
			return nil
		}
	}
	if err := id.may(access, n); err != nil {
		return err
	}
	// Replacing a memo costs more than deciding, so a client that goes round many topics seldom does.
	if len(known) < memoNeeds || rand.N(32) == 0 {
		s.memo.Store(&memo{access, id, slices.Concat([]Need{n}, known[:min(len(known), memoNeeds-1)])})
	}
	return nil
}
