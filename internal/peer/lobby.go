package peer

import (
	"net"
	"slices"
	"sync"
)

// maxWaiting bounds the memory that callers hold before they are welcomed, at some tens of KiB each.
const maxWaiting = 512

// Lobby bounds the handshakes under way. When it is full, the host with the most
// loses its oldest, so that a flood keeps out nobody else. The zero value is ready.
type Lobby struct {
	mu      sync.Mutex
	waiting []*caller // oldest first
	byHost  map[string]int
}

type caller struct {
	conn net.Conn
	host string
}

// Enter may close conn at any time until leave, which may be called again.
func (l *Lobby) Enter(conn net.Conn) (leave func()) {
	c := &caller{conn: conn, host: hostOf(conn.RemoteAddr().String())}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byHost == nil {
		l.byHost = map[string]int{}
	}
	l.waiting = append(l.waiting, c)
	if l.byHost[c.host]++; len(l.waiting) > maxWaiting {
		loser := slices.MaxFunc(l.waiting, func(a, b *caller) int { return l.byHost[a.host] - l.byHost[b.host] })
		loser.conn.Close()
		l.remove(loser)
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.remove(c)
	}
}

func (l *Lobby) remove(c *caller) {
	if i := slices.Index(l.waiting, c); i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
		if l.byHost[c.host]--; l.byHost[c.host] == 0 {
			delete(l.byHost, c.host)
		}
	}
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // a pipe has none
	return host
}
