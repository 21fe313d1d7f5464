package nsq

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
)

// gatherBytes is the most ciphertext that waits to share a system call.
const gatherBytes = 128 << 10

// encrypt puts TLS under the connection.
func (c *conn) encrypt() error {
	host, _, err := net.SplitHostPort(c.address)
	if err != nil {
		return err
	}
	settings := cmp.Or(c.cfg.TlsConfig.Clone(), new(tls.Config))
	settings.ServerName = cmp.Or(settings.ServerName, host)
	settings.DynamicRecordSizingDisabled = true // a frame is of no use until it is whole
	c.records = &recordSocket{Conn: c.tcp, r: c.r, w: bufio.NewWriterSize(c.tcp, gatherBytes)}
	c.tls = tls.Client(c.records, settings)
	c.r, c.w = bufio.NewReaderSize(c.tls, readBufferBytes), c.tls
	return nameTLSFailure(expectOK(c.ask(nil))) // the first read shakes hands
}

// nameTLSFailure marks the errors that only other settings or certificates will mend.
func nameTLSFailure(err error) error {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%w: give the server's --https-address: %w", ErrTLS, err)
	case unverified || notTLS || op != nil && op.Op == "remote error": // how crypto/tls reports an alert
		return fmt.Errorf("%w: %w", ErrTLS, err)
	}
	return err
}

// recordSocket lies under TLS, which would make a system call for each record
// of 16 KiB. It has a lock because reading can make TLS write too.
type recordSocket struct {
	net.Conn
	r io.Reader

	mu        sync.Mutex
	w         *bufio.Writer
	gathering bool
}

func (s *recordSocket) Read(p []byte) (int, error) { return s.r.Read(p) }

func (s *recordSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.w.Write(p)
	if err == nil && !s.gathering {
		err = s.w.Flush()
	}
	return n, err
}

// gather holds back what is written until flush.
func (s *recordSocket) gather() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gathering = true
}

func (s *recordSocket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gathering = false
	return s.w.Flush()
}
