package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const secret = "Zm9yIHRlc3RzIG9ubHksIGFuZCBub3QgcmFuZG9tIGF0IGFsbA=="

func keyOf(t testing.TB, secret string) *Key {
	key, err := NewKey([]byte(secret))
	must(t, err)
	return key
}

// tap is the answering side's socket.
type tap struct {
	*net.TCPConn
	caller net.Addr
	writes atomic.Int64
	sent   bytes.Buffer
}

func (c *tap) RemoteAddr() net.Addr { return c.caller }

func (c *tap) Write(p []byte) (int, error) {
	if c.writes.Add(1) < 100 {
		c.sent.Write(p)
	}
	return c.TCPConn.Write(p)
}

type meeting struct {
	near, far       net.Conn
	dialled, served error
	tap             *tap
}

// meet has dial call a holder of key, to whom the call seems to come from the address from.
func meet(t testing.TB, dial Dialer, key *Key, from string) (m meeting) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	served := start(func() error {
		socket, err := listener.Accept()
		if err != nil {
			return err
		}
		t.Cleanup(func() { socket.Close() })
		m.tap = &tap{TCPConn: socket.(*net.TCPConn), caller: &net.TCPAddr{IP: net.ParseIP(from)}}
		_, _ = io.CopyN(io.Discard, socket, int64(len(Magic))) // Welcome meets any error again
		m.far, _, err = key.Welcome(m.tap, socket, Hello{Cluster: 987654, From: 2}, acceptAll)
		return err
	})
	if m.near, _, m.dialled = Greet(t.Context(), dial, listener.Addr().String(), Hello{Purpose: Link, From: 1}); m.dialled == nil {
		t.Cleanup(func() { m.near.Close() })
	}
	m.served = <-served
	return m
}

func TestWhoMeets(t *testing.T) {
	const here, away = "127.0.0.1", "192.0.2.1"
	key, other := keyOf(t, secret), keyOf(t, secret+"2")
	for name, c := range map[string]struct {
		dialler, answerer *Key
		from              string
		want              error
	}{
		"plain, here":        {nil, nil, here, nil},
		"plain, away":        {nil, nil, away, errNotLoopback},
		"same secret, away":  {keyOf(t, secret), key, away, nil},
		"as Windows saves":   {keyOf(t, "\ufeff"+secret[:20]+"\r\n"+secret[20:]+" \r\n\r\n"), key, here, nil},
		"other secret":       {other, key, here, errOtherSecret},
		"caller has none":    {nil, key, here, errCallerHasNone},
		"answerer has none":  {key, nil, here, errAnswererHasNone},
		"and caller is away": {key, nil, away, errAnswererHasNone},
	} {
		t.Run(name, func(t *testing.T) {
			m := meet(t, c.dialler.Dial, c.answerer, c.from)
			if !errors.Is(m.served, c.want) {
				t.Fatalf("the answerer got %v, want %v", m.served, c.want)
			}
			if c.want == nil {
				must(t, m.dialled)
			} else {
				wantError(t, m.dialled, c.want.Error())
			}
			if plain := c.want == nil && c.answerer == nil; strings.Contains(m.tap.sent.String(), "987654") != plain {
				t.Errorf("the answerer sent %q", &m.tap.sent)
			}
		})
	}
}

func TestCallerMustHoldTheKey(t *testing.T) {
	key, other := keyOf(t, secret), keyOf(t, secret+"2").tls.Certificates[0]
	borrowed := tls.Certificate{Certificate: key.tls.Certificates[0].Certificate, PrivateKey: other.PrivateKey}
	for name, shown := range map[string][]tls.Certificate{"none": nil, "another": {other}, "the public half": {borrowed}} {
		careless := &Key{&tls.Config{InsecureSkipVerify: true, Certificates: shown}}
		if m := meet(t, careless.Dial, key, "127.0.0.1"); m.served == nil || m.dialled == nil {
			t.Errorf("%s: got %v and %v", name, m.dialled, m.served)
		}
	}
}

func TestUnprovenRefusalIsNotObeyed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	served := start(func() error {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		defer conn.Close()
		_, _ = io.CopyN(io.Discard, conn, int64(len(Magic)))
		_, err = answerHello(conn, conn, Hello{}, func(Hello) error { return &Refusal{"no", true, "127.0.0.1:1"} })
		return err
	})
	_, _, err = Greet(t.Context(), keyOf(t, secret).Dial, listener.Addr().String(), Hello{})
	if refusal, ok := errors.AsType[*Refusal](err); !ok || *refusal != (Refusal{Reason: "no"}) {
		t.Errorf("got %#v: %v", refusal, err)
	}
	wantError(t, <-served, "no")
}

func TestPlainDialsStayOnLoopback(t *testing.T) {
	for address, want := range map[string]error{"127.0.0.9:1": nil, "[::1]:1": nil, "192.0.2.1:1": errNotLoopback, "0.0.0.0:1": errNotLoopback, ":1": errNotLoopback} {
		if err := onlyLoopback("tcp", address, nil); !errors.Is(err, want) {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestStrangersCostLittle(t *testing.T) {
	longHello := append([]byte{1, 0, 0xff, 0xff}, make([]byte, 16<<10-4)...)
	record := append([]byte{22, 3, 1, 0x40, 0}, longHello...)
	for _, sent := range [][]byte{nil, record[:9], bytes.Repeat(record, 3)} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			began, written := time.Now(), 0
			calling := start(func() error {
				_, _, err := Greet(t.Context(), func(context.Context, string) (net.Conn, error) { return near, nil }, "", Hello{Purpose: startTLS})
				written, _ = near.Write(sent)
				return err
			})
			_, _ = io.CopyN(io.Discard, far, int64(len(Magic)))
			_, _, err := keyOf(t, secret).Welcome(far, far, Hello{}, acceptAll)
			far.Close()
			must(t, <-calling)
			if !errors.Is(err, errStranger) || time.Since(began) > handshakeLimit || written > 2*maxProofBytes {
				t.Errorf("got %v after %v and %d bytes", err, time.Since(began), written)
			}
		})
	}
}

func TestSealedWritesAreGatheredAndEndAsASocketsDo(t *testing.T) {
	key := keyOf(t, secret)
	m := meet(t, key.Dial, key, "127.0.0.1")
	must(t, errors.Join(m.dialled, m.served))
	var (
		q    queue
		want bytes.Buffer
	)
	for range 256 {
		q.add(FirstKind, 4<<10, bytes.Repeat([]byte("text"), 1<<10))
	}
	must(t, new(encoder).write(&want, &q))
	before := m.tap.writes.Load()
	sent := start(func() error { return errors.Join(new(encoder).write(m.far, &q), closeWrite(m.far)) })
	got, err := io.ReadAll(m.near)
	must(t, errors.Join(err, <-sent))
	if writes := m.tap.writes.Load() - before; writes > 5 || !bytes.Equal(got, want.Bytes()) {
		t.Errorf("%d of %d bytes came in %d writes", len(got), want.Len(), writes)
	}
	if strings.Contains(m.tap.sent.String(), "texttext") {
		t.Error("a payload was sent in the clear")
	}
}

func TestSecretFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	_, err := LoadKey(path, slog.Default())
	wantError(t, err, "no such file")
	for text, want := range map[string]string{"": MakeSecret, "hunter2" + strings.Repeat("\n", 40): "at least 32", strings.Repeat("x", 5000): "over 4096"} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := LoadKey(path, slog.Default())
		wantError(t, err, want)
	}
	must(t, os.WriteFile(path, []byte(secret), 0o600))
	for mode, warns := range map[os.FileMode]bool{0o600: false, 0o640: false, 0o644: true} {
		var log strings.Builder
		must(t, os.Chmod(path, mode))
		_, err := LoadKey(path, slog.New(slog.NewTextHandler(&log, nil)))
		must(t, err)
		if strings.Contains(log.String(), "chmod") != warns {
			t.Errorf("mode %v: %q", mode, &log)
		}
	}
}

type visitor struct {
	net.Conn
	host   byte
	closed bool
}

func (v *visitor) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, v.host)} }

func (v *visitor) Close() error {
	v.closed = true
	return nil
}

func TestFloodDisplacesOnlyItself(t *testing.T) {
	var lobby Lobby
	member, welcomed, flood := &visitor{host: 1}, &visitor{host: 2}, make([]visitor, 2*maxWaiting)
	lobby.Enter(member)
	lobby.Enter(welcomed)()
	for i := range flood {
		flood[i].host = 2
		lobby.Enter(&flood[i])
	}
	for i, v := range flood {
		if v.closed != (i <= maxWaiting) || member.closed || welcomed.closed {
			t.Fatalf("caller %d: %+v, beside %+v and %+v", i, v, member, welcomed)
		}
	}
}
