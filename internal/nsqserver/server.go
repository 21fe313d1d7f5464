// Package nsqserver is the NSQ TCP door. One port speaks the classic dialect,
// the partitioned one, and Strand's batch commands.
package nsqserver

import (
	"errors"
	"net"
	"sync"
	"time"

	"example.com/strand/internal/broker"
)

// Server serves one broker on one listener.
type Server struct {
	broker  *broker.Broker
	limits  *broker.Config
	config  Config
	serving sync.WaitGroup

	mu       sync.Mutex
	closed   bool
	listener net.Listener
	conns    map[*conn]struct{}
}

// New returns a server for b.
func New(b *broker.Broker, config Config) *Server {
	return &Server{broker: b, limits: b.Config(), config: config, conns: map[*conn]struct{}{}}
}

// Serve takes connections from l until Close, and then returns nil.
func (s *Server) Serve(l net.Listener) error {
	if !s.whileOpen(func() { s.listener = l }) {
		_ = l.Close()
		return nil
	}
	for {
		socket, err := l.Accept()
		switch {
		case err == nil:
			s.start(socket)
		case !s.whileOpen(func() {}):
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			// Most likely out of file descriptors, which passes as clients leave.
			s.limits.Logger.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (s *Server) whileOpen(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		f()
	}
	return !s.closed
}

func (s *Server) start(netConn net.Conn) {
	socket := newSocket(netConn, s.config.Quota, s.limits.Logger)
	c := newConn(s, socket)
	if !s.whileOpen(func() {
		s.conns[c] = struct{}{}
		s.serving.Go(func() {
			c.serve()
			socket.seat.Leave()
			s.whileOpen(func() { delete(s.conns, c) })
		})
	}) {
		socket.seat.Leave()
		_ = socket.Close()
	}
}

// Close stops reading, answers the publishes already read, and closes every connection.
func (s *Server) Close() {
	s.whileOpen(func() {
		s.closed = true
		if s.listener != nil {
			_ = s.listener.Close()
		}
		for c := range s.conns {
			c.socket.windDown()
		}
	})
	s.serving.Wait()
}
