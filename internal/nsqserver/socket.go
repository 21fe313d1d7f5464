package nsqserver

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/strand/internal/quota"
	"example.com/strand/internal/wire"
)

const (
	// writeTimeout is how long a client may leave one write unread.
	writeTimeout = time.Minute
	// closeTimeout replaces it once the connection is winding down.
	closeTimeout = 2 * time.Second
	// lingerTimeout is the pause in unread input after which it is safe to close.
	lingerTimeout = 250 * time.Millisecond
)

// socket puts deadlines on a connection, and holds its share of the node's quotas.
type socket struct {
	net.Conn
	ctx    context.Context // ends with windDown
	cancel context.CancelFunc

	seat                            *quota.Seat
	receiving, unconfirmed, sending *quota.Account

	// Only the reading goroutine uses these.
	patience   time.Duration // how long the client may be silent; zero for ever
	beforeRead func()
	filled     bool // a read has filled its buffer

	mu     sync.Mutex
	ending error // what reads return, once the connection is winding down
}

// newSocket may wait a moment, if many connections have yet to log in.
func newSocket(netConn net.Conn, node *quota.Node, logger *slog.Logger) *socket {
	s := &socket{Conn: netConn}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	// A client that does not read cannot be told why.
	reset := func(reason error) {
		logger.Info("closing a connection", "client", netConn.RemoteAddr().String(), "error", reason)
		s.windDown()
		quota.Reset(netConn)
	}
	s.receiving, s.unconfirmed, s.sending = node.Receiving.Open(s.dismiss), node.Unconfirmed.Open(reset), node.Sending.Open(reset)
	s.seat = node.Arrive(s.dismiss)
	return s
}

// admit ends the handshake of a client that has logged in, unless the node is full.
func (s *socket) admit() error {
	err := s.seat.Admit()
	if err != nil {
		return quotaRefusal(err)
	}
	s.unconfirmed.Trust() // its publishes wait for the node, so there is nothing for it to prove
	return nil
}

func quotaRefusal(reason error) error {
	if errors.Is(reason, quota.ErrFull) || errors.Is(reason, quota.ErrCrowded) {
		return wire.Errorf(wire.TooManyConnections, "%v", reason)
	}
	return wire.Errorf(wire.Invalid, "%v", reason)
}

// affordCompression turns compression off if the node has no memory left for it.
func (c *conn) affordCompression(f *wire.Features) {
	const snappyBytes, deflateBytes = 320 << 10, 1440 << 10 // as measured, at the costliest level
	if f.Snappy != f.Deflate {                              // asking for both is an error
		f.Snappy = f.Snappy && c.socket.seat.Compress(snappyBytes)
		f.Deflate = f.Deflate && c.socket.seat.Compress(deflateBytes)
	}
}

func (s *socket) Read(p []byte) (int, error) {
	s.beforeRead()
	var deadline time.Time
	if s.patience > 0 {
		deadline = time.Now().Add(s.patience)
	}
	s.mu.Lock()
	ending := s.ending
	_ = s.SetReadDeadline(deadline) // a closed socket fails the read as well
	s.mu.Unlock()
	if ending != nil {
		return 0, ending
	}
	n, err := s.Conn.Read(p)
	s.filled = s.filled || n == len(p)
	if s.receiving.Moved(n); err != nil {
		err = s.endingOr(err)
	}
	return n, err
}

// endingOr returns why the connection is winding down, or else err.
func (s *socket) endingOr(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.ending, err)
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	timeout := writeTimeout
	if s.ending != nil {
		timeout = closeTimeout
	}
	_ = s.SetWriteDeadline(time.Now().Add(timeout))
	s.mu.Unlock()
	return s.sending.Write(s.Conn, p)
}

// awaitWritable waits until the kernel would take a good deal more, or the last write's deadline.
func (s *socket) awaitWritable() {
	if c, ok := s.Conn.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			// The next write finds whatever is wrong with the socket.
			_ = raw.Write(func(fd uintptr) bool {
				ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
				return ready != 0
			})
		}
	}
}

// windDown ends reading at once, and writing soon.
func (s *socket) windDown() { s.endWith(os.ErrDeadlineExceeded) }

// dismiss is windDown, but the client is told why.
func (s *socket) dismiss(reason error) { s.endWith(quotaRefusal(reason)) }

func (s *socket) endWith(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ending = cmp.Or(s.ending, err)
	s.cancel()
	_ = s.SetReadDeadline(time.Now())
	_ = s.SetWriteDeadline(time.Now().Add(closeTimeout))
	s.receiving.Abort()
	s.unconfirmed.Abort()
	s.sending.Abort()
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
