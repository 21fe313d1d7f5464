package peer

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sockets returns the two ends of a loopback connection.
func sockets(t testing.TB) (net.Conn, net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	near, err := TCP(t.Context(), listener.Addr().String())
	must(t, err)
	far, err := listener.Accept()
	must(t, err)
	t.Cleanup(func() {
		near.Close()
		far.Close()
	})
	return near, far
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func next[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(time.Minute):
		t.Fatal("nothing came in a minute")
		panic("unreachable")
	}
}

// start runs f in the background.
func start(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

func run(c *Conn, receive func(Kind, []byte) error) <-chan error {
	return start(func() error { return c.Run(receive) })
}

func ignore(Kind, []byte) error { return nil }

var noKey *Key

func acceptAll(Hello) error { return nil }

// welcome is Welcome with the reading of Magic before it.
func welcome(conn net.Conn, self Hello, check func(Hello) error) (Hello, error) {
	magic := make([]byte, len(Magic))
	if _, err := io.ReadFull(conn, magic); err != nil {
		return Hello{}, err
	}
	if string(magic) != Magic {
		return Hello{}, io.ErrUnexpectedEOF
	}
	_, hello, err := noKey.Welcome(conn, conn, self, check)
	return hello, err
}

func encodeFrame(kind Kind, payload []byte) []byte {
	var (
		q   queue
		out bytes.Buffer
	)
	q.add(kind, len(payload), payload)
	_ = new(encoder).write(&out, &q) // a Buffer takes everything
	return out.Bytes()
}
