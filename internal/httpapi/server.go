package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"example.com/strand/internal/quota"
)

const (
	headerTimeout = 10 * time.Second
	readTimeout   = time.Minute
	// writeTimeout runs from the end of the headers, so it also covers reading
	// the body and committing a change.
	writeTimeout = 3 * time.Minute
	idleTimeout  = 2 * time.Minute
	// maxHeaderBytes has room for the largest ext parameter with every byte escaped.
	maxHeaderBytes = 128 << 10
	// closeGrace is how long Close lets requests finish.
	closeGrace = 2 * time.Second
)

// Server serves a handler, and drops clients that stall.
type Server struct {
	http  http.Server
	quota *quota.Node
	abort context.CancelFunc
	conns sync.WaitGroup
}

// NewServer returns a server for h, whose clients share node's quotas.
func NewServer(h http.Handler, node *quota.Node, logger *slog.Logger) *Server {
	ctx, abort := context.WithCancel(context.Background())
	s := &Server{quota: node, abort: abort}
	s.http = http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c := clientOf(r)
			c.begin(w)
			defer c.unconfirmed.Hold(0) // not kept for a client that leaves its answer unread
			h.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			c := clientAt(conn)
			c.ctx = context.WithValue(ctx, clientKey{}, c)
			return c.ctx
		},
		ConnState: s.track,
	}
	return s
}

func clientAt(conn net.Conn) *client { return conn.(interface{ base() *client }).base() }

func (s *Server) track(conn net.Conn, state http.ConnState) {
	switch c := clientAt(conn); state {
	case http.StateNew:
		s.conns.Add(1)
	case http.StateIdle:
		c.settle()
	case http.StateClosed, http.StateHijacked:
		c.settle()
		c.seat.Leave()
		s.conns.Done()
	}
}

// Serve answers requests on l. It returns nil after Close.
func (s *Server) Serve(l net.Listener) error {
	if err := s.http.Serve(clients{l, s.quota}); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close stops listening, gives requests a moment to finish, drops the rest,
// and waits for their handlers.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_ = s.http.Shutdown(ctx) // whatever it leaves is closed next
	_ = s.http.Close()
	s.abort()
	s.conns.Wait()
}
