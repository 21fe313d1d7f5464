package peer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestConcurrentSendersKeepTheirOrder(t *testing.T) {
	const senders, each = 4, 200
	near, far := sockets(t)
	a, b := NewConn(near), NewConn(far)
	body := bytes.Repeat([]byte("0123456789"), 10_000)
	var got [senders][][]byte
	total := 0
	aDone := run(a, ignore)
	bDone := run(b, func(kind Kind, payload []byte) error {
		got[kind-FirstKind] = append(got[kind-FirstKind], payload)
		if total++; total == senders*each {
			b.Close()
		}
		return nil
	})
	var wg sync.WaitGroup
	for s := range Kind(senders) {
		wg.Go(func() {
			parts := make([][]byte, 2)
			for i := range each {
				parts[0], parts[1] = []byte{byte(i)}, body[:i*i]
				a.Send(FirstKind+s, parts...)
			}
		})
	}
	wg.Wait()
	if err := next(t, bDone); !errors.Is(err, net.ErrClosed) {
		t.Fatalf("the closing side: %v", err)
	}
	wantError(t, next(t, aDone), "connection lost")
	for s := range got {
		for i, payload := range got[s] {
			if payload[0] != byte(i) || !bytes.Equal(payload[1:], body[:i*i]) {
				t.Fatalf("frame %d of sender %d is wrong", i, s)
			}
		}
	}
	if a.Send(FirstKind) || b.Send(FirstKind) {
		t.Error("Send succeeded after the end")
	}
}

// Unread input would make a plain close reset the connection and lose the tail.
func TestCloseSendsTheQueueDespiteUnreadInput(t *testing.T) {
	const frames = 16
	near, far := sockets(t)
	_, err := far.Write(encodeFrame(kindHeartbeat, nil))
	must(t, err)
	a, got := NewConn(near), 0
	for range frames {
		a.Send(FirstKind, make([]byte, 64<<10))
	}
	done := run(NewConn(far), func(Kind, []byte) error {
		got++
		time.Sleep(time.Millisecond)
		return nil
	})
	a.Close()
	if err := next(t, done); got != frames {
		t.Fatalf("got %d frames, then %v", got, err)
	}
}

func TestCloseGivesUpAfterASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		c, began := NewConn(near), time.Now()
		c.Send(FirstKind)
		c.Close()
		c.Close()
		if took := time.Since(began); took != time.Second {
			t.Fatalf("took %v", took)
		}
	})
}

// flipper garbles the last byte of each write that holds a payload.
type flipper struct{ net.Conn }

func (f flipper) Write(p []byte) (int, error) {
	if p = bytes.Clone(p); len(p) > headerBytes {
		p[len(p)-1] ^= 1
	}
	return f.Conn.Write(p)
}

func TestFarewellCarriesTheReason(t *testing.T) {
	check := func(t *testing.T, near, far net.Conn, cause string) {
		a := NewConn(near)
		a.Send(FirstKind, []byte("payload"))
		aDone := run(a, ignore)
		wantError(t, NewConn(far).Run(func(Kind, []byte) error { return errors.New("no such epoch") }), cause)
		err := next(t, aDone)
		wantError(t, err, "the other side hung up")
		wantError(t, err, cause)
	}
	near, far := sockets(t)
	check(t, flipper{near}, far, "fails its checksum")
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		check(t, near, far, "no such epoch")
	})
}

func TestLimitsEndTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const mebibyte = 1 << 20
		part := make([]byte, mebibyte)
		near, _ := net.Pipe()
		c, taken := NewConn(near), 0
		c.Send(FirstKind)
		synctest.Wait() // the writer is stuck
		for c.Send(FirstKind, part) {
			taken += mebibyte
		}
		if err := c.Run(ignore); !errors.Is(err, errBacklog) || taken != maxQueueBytes-mebibyte {
			t.Errorf("after %d bytes: %v", taken, err)
		}

		parts := make([][]byte, MaxFrameBytes/mebibyte+1)
		for i := range parts {
			parts[i] = part
		}
		near, _ = net.Pipe()
		if c = NewConn(near); c.Send(FirstKind, parts...) {
			t.Error("Send took an oversize frame")
		}
		wantError(t, c.Run(ignore), "cannot send a frame of")
	})
}

func TestSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		var heard bytes.Buffer
		copied := start(func() error { _, err := io.Copy(&heard, far); return err })
		began := time.Now()
		err := NewConn(near).Run(ignore)
		if took := time.Since(began); !errors.Is(err, ErrSilent) || took < SilenceLimit || took > SilenceLimit+HeartbeatEvery {
			t.Errorf("%v after %v", err, took)
		}
		must(t, next(t, copied))
		if want := bytes.Repeat(encodeFrame(kindHeartbeat, nil), int(SilenceLimit/HeartbeatEvery)); !bytes.Equal(heard.Bytes(), want) {
			t.Errorf("sent %x", heard.Bytes())
		}
	})
}

func TestIdlenessAndABlockedReceiverAreNotSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		a, b, got := NewConn(near), NewConn(far), 0
		aDone := run(a, ignore)
		bDone := run(b, func(Kind, []byte) error {
			got++
			time.Sleep(10 * time.Second)
			return nil
		})
		for range 2 {
			a.Send(FirstKind)
			time.Sleep(20 * time.Second)
		}
		a.Close()
		if errA, errB := next(t, aDone), next(t, bDone); got != 2 || !errors.Is(errA, net.ErrClosed) || !errors.Is(errB, io.EOF) {
			t.Fatalf("%d frames; %v; %v", got, errA, errB)
		}
	})
}

func TestASlowFrameIsNotSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		done := run(NewConn(near), func(_ Kind, payload []byte) error { return fmt.Errorf("got %s", payload) })
		for _, b := range encodeFrame(FirstKind, []byte("it all")) {
			time.Sleep(time.Second)
			_, err := far.Write([]byte{b})
			must(t, err)
		}
		wantError(t, next(t, done), "got it all")
	})
}

// sink is a connection that discards what is written, and says when.
type sink struct {
	net.Conn
	wrote chan struct{}
}

func (s sink) Write(p []byte) (int, error) {
	s.wrote <- struct{}{}
	return len(p), nil
}

func TestSendDoesNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		s := sink{near, make(chan struct{})}
		c := NewConn(s)
		defer c.Close()
		small, large := make([]byte, 40), make([]byte, 64<<10)
		if n := testing.AllocsPerRun(200, func() {
			c.Send(FirstKind, small, large)
			<-s.wrote
			<-s.wrote
		}); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

// BenchmarkConn sends frames over loopback, each answered by an empty one.
func BenchmarkConn(b *testing.B) {
	key := keyOf(b, secret)
	for _, c := range []struct {
		size, window int
		key          *Key
	}{{64, 1, nil}, {64, 256, nil}, {64 << 10, 16, nil}, {1 << 20, 16, nil}, {64, 1, key}, {64, 256, key}, {64 << 10, 16, key}, {1 << 20, 16, key}} {
		b.Run(fmt.Sprintf("size=%d/window=%d/tls=%t", c.size, c.window, c.key != nil), func(b *testing.B) {
			m := meet(b, c.key.Dial, c.key, "127.0.0.1")
			must(b, errors.Join(m.dialled, m.served))
			near, far := m.near, m.far
			from, to := NewConn(near), NewConn(far)
			window := make(chan struct{}, c.window-1)
			sent := run(from, func(Kind, []byte) error { <-window; return nil })
			received := run(to, func(Kind, []byte) error { to.Send(FirstKind); return nil })
			payload := make([]byte, c.size)
			b.SetBytes(int64(c.size))
			for b.Loop() {
				from.Send(FirstKind, payload)
				window <- struct{}{}
			}
			from.Close()
			if errFrom, errTo := <-sent, <-received; !errors.Is(errFrom, net.ErrClosed) {
				b.Fatal(errFrom, errTo)
			}
		})
	}
}
