package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"sync"
)

const (
	// maxProofBytes is what the other side may send before it has proved the key. It needs under 3 KiB.
	maxProofBytes = 16 << 10
	// gatherBytes of TLS records share a write, where each 16 KiB would take its own.
	gatherBytes = 256 << 10
)

var errLongProof = errors.New("the TLS handshake is too long")

// seal runs the TLS handshake, as tls.Client or tls.Server.
func (k *Key) seal(ctx context.Context, socket net.Conn, as func(net.Conn, *tls.Config) *tls.Conn) (net.Conn, error) {
	under := &records{Conn: socket, allowance: maxProofBytes}
	conn := as(under, k.tls)
	err := conn.HandshakeContext(ctx)
	// The side that checks first can tell the other only by an alert, which has no exported type.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		err = errOtherSecret
	}
	if err != nil {
		return nil, err
	}
	under.allowance = math.MaxInt64
	return &sealed{conn, under}, nil
}

// sealed is a connection inside TLS. It closes as a socket does, with no alert:
// that could block, and frames tell by themselves when they are cut short.
type sealed struct {
	net.Conn
	under *records
}

func (s *sealed) Close() error { return s.under.Close() }

func (s *sealed) CloseWrite() error { return closeWrite(s.under.Conn) }

func (s *sealed) Write(p []byte) (int, error) {
	if err := s.writeAll(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// writeAll takes the place of a writev.
func (s *sealed) writeAll(pieces ...[]byte) error {
	s.under.gather()
	for _, piece := range pieces {
		if _, err := s.Conn.Write(piece); err != nil {
			return err // and so will every later write
		}
	}
	return s.under.release()
}

// records is the socket as TLS sees it.
type records struct {
	net.Conn
	allowance int64 // bytes that may still be read

	mu        sync.Mutex // TLS also writes while it reads
	gathering bool
	gathered  []byte
}

func (r *records) Read(p []byte) (int, error) {
	if r.allowance <= 0 {
		return 0, errLongProof
	}
	n, err := r.Conn.Read(p)
	r.allowance -= int64(n)
	return n, err
}

func (r *records) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.gathered = append(r.gathered, p...); r.gathering && len(r.gathered) < gatherBytes {
		return len(p), nil
	}
	return len(p), r.flush()
}

func (r *records) gather() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gathering = true
}

func (r *records) release() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gathering = false
	return r.flush()
}

func (r *records) flush() (err error) {
	if len(r.gathered) > 0 {
		_, err = r.Conn.Write(r.gathered)
		r.gathered = r.gathered[:0]
	}
	return err
}
