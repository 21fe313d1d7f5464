package quota

import (
	"fmt"
	"slices"
	"time"
)

const (
	// lobbySize bounds the connections that have yet to log in. They do not count
	// against MaxConnections, so strangers crowd out no client, and a full node
	// still hears its cluster.
	lobbySize = 1024
	// leastStay is how long one is safe from being pushed out by later ones.
	leastStay = 500 * time.Millisecond
)

// Seat is one connection's place on the node.
type Seat struct {
	node    *Node
	cut     func(reason error)
	arrived time.Time
	timer   *time.Timer

	// Guarded by node.mu.
	seated      bool
	ousted      error
	compression int64
}

// Arrive puts a new connection in the lobby. If that is full, it waits a moment
// and then pushes out the oldest. cut must end the connection without blocking;
// it is called at most once, and not after Admit or Leave.
func (n *Node) Arrive(cut func(reason error)) *Seat {
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(n.lobby) >= lobbySize {
		left := leastStay - time.Since(n.lobby[0].arrived)
		if left <= 0 {
			n.lobby[0].oust(ErrCrowded)
			break
		}
		n.mu.Unlock()
		select {
		case <-n.vacancy:
		case <-time.After(left):
		}
		n.mu.Lock()
	}
	s := &Seat{node: n, cut: cut, arrived: time.Now()}
	n.lobby = append(n.lobby, s)
	s.timer = time.AfterFunc(n.config.HandshakeTimeout, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		s.oust(fmt.Errorf("%w (%v)", ErrHandshake, n.config.HandshakeTimeout))
	})
	return s
}

func (s *Seat) oust(reason error) {
	if s.leaveLobby() {
		s.ousted = reason
		s.cut(reason)
	}
}

// leaveLobby reports whether s was in it.
func (s *Seat) leaveLobby() bool {
	n := s.node
	i := slices.Index(n.lobby, s)
	if i < 0 {
		return false
	}
	n.lobby = slices.Delete(n.lobby, i, i+1)
	s.timer.Stop()
	select {
	case n.vacancy <- struct{}{}:
	default:
	}
	return true
}

// Admit ends the handshake of a connection that has logged in, or says why it
// must close. It may be called again.
func (s *Seat) Admit() error {
	n := s.node
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case s.seated || s.ousted != nil:
		return s.ousted
	case n.seated >= n.config.MaxConnections:
		return fmt.Errorf("%w (%d)", ErrFull, n.config.MaxConnections)
	}
	if s.seated = s.leaveLobby(); s.seated {
		n.seated++
	}
	return nil
}

// Compress reports whether the connection may keep so many bytes of a compressor's state.
func (s *Seat) Compress(bytes int64) bool {
	n := s.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.compression+bytes > n.config.CompressionBytes {
		return false
	}
	n.compression, s.compression = n.compression+bytes, s.compression+bytes
	return true
}

// Leave gives up the seat. It may be called again.
func (s *Seat) Leave() {
	n := s.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.seated {
		n.seated--
	} else {
		s.leaveLobby()
	}
	n.compression -= s.compression
	s.seated, s.compression = false, 0
}
