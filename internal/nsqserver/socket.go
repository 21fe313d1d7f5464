package nsqserver

import (
	"context"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// writeTimeout is how long a client may leave one write unread.
	writeTimeout = time.Minute
	// closeTimeout replaces it once the connection is winding down.
	closeTimeout = 2 * time.Second
	// lingerTimeout is the pause in unread input after which it is safe to close.
	lingerTimeout = 250 * time.Millisecond
)

// socket puts deadlines on a connection.
type socket struct {
	net.Conn
	ctx    context.Context // ends with windDown
	cancel context.CancelFunc
	// Only the reading goroutine uses these.
	patience   time.Duration // how long the client may be silent; zero for ever
	beforeRead func()

	mu      sync.Mutex
	closing bool
}

func (s *socket) Read(p []byte) (int, error) {
	s.beforeRead()
	var deadline time.Time
	if s.patience > 0 {
		deadline = time.Now().Add(s.patience)
	}
	s.mu.Lock()
	closing := s.closing
	_ = s.SetReadDeadline(deadline) // a closed socket fails the read as well
	s.mu.Unlock()
	if closing {
		return 0, os.ErrDeadlineExceeded
	}
	return s.Conn.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	timeout := writeTimeout
	if s.closing {
		timeout = closeTimeout
	}
	_ = s.SetWriteDeadline(time.Now().Add(timeout))
	s.mu.Unlock()
	return s.Conn.Write(p)
}

// windDown ends reading at once, and writing soon.
func (s *socket) windDown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = true
	s.cancel()
	_ = s.SetReadDeadline(time.Now())
	_ = s.SetWriteDeadline(time.Now().Add(closeTimeout))
}

// close lingers, because closing with input unread resets the connection, and
// the client would then lose our last answers.
func (s *socket) close() {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		const stepBytes = 8 << 10
		var err error
		for start := time.Now(); err == nil && time.Since(start) < closeTimeout; {
			_ = s.SetReadDeadline(time.Now().Add(lingerTimeout))
			_, err = io.CopyN(io.Discard, s.Conn, stepBytes)
		}
	}
	_ = s.Close()
}
