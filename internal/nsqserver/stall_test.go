package nsqserver_test

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/wire"
)

// closePromptly fails if stopping waits for a client's write timeout or heartbeats.
func (s *server) closePromptly() {
	s.t.Helper()
	done := make(chan error, 1)
	go func() { done <- s.Close() }()
	must(s.t, receive(s.t, done))
}

func TestStalledClientsHarmNobody(t *testing.T) {
	s := start(t)
	const n = 48 // together more than a socket holds
	body := strings.Repeat("x", 256<<10)

	deaf := s.dial(t, identify(`{"msg_timeout":1000}`), "SUB t c\n")
	must(t, deaf.SetReadBuffer(4<<10))
	deaf.send("RDY 2500\n")
	s.awaitReady("t", 1)
	for _, half := range []string{"PU", "PUB t\n\x00", "PUB t\n" + i32(100) + "half", "MPUB t\n" + i32(100) + i32(2) + sized("first")} {
		s.dial(t).send(half)
	}
	s.connect(t)

	publisher := s.dial(t)
	for range n {
		publisher.ok(cmd("PUB t", body))
	}
	// What the deaf consumer holds times out, and it is handed no more.
	for _, got := range s.consume("t", n) {
		equal(t, "body", got, body)
	}
	publisher.ok(cmd("PUB t", "last"))

	s.closePromptly()
	s.open()
	equal(t, "messages stored", s.stored("t"), n+1)
	sameSet(t, s.consume("t", 1), []string{"last"})
}

func TestPublisherThatNeverReadsIsHeldBack(t *testing.T) {
	s := start(t)
	c := s.dial(t, asPartitioned, cmd("PUB t", "first"))
	must(t, c.SetReadBuffer(4<<10))
	must(t, c.SetWriteBuffer(4<<10))
	// Refusals are the longest replies, and so fill the socket soonest.
	burst := cmd("PUB t", "x") + strings.Repeat(cmd("PUB "+strings.Repeat("n", 64)+" 0", "x"), 500)
	for sent := 0; ; sent += len(burst) {
		must(t, c.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
		if _, err := io.WriteString(c.TCPConn, burst); errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil || sent > 100<<20 {
			t.Fatalf("sent %d bytes without reading, error %v", sent, err)
		}
	}
	s.publish("other", "fine")
	sameSet(t, s.consume("other", 1), []string{"fine"})

	stored := s.stored("t")
	s.closePromptly()
	s.open()
	if now := s.stored("t"); now < stored {
		t.Fatalf("%d of %d messages are left", now, stored)
	}
}

func TestShutdownAnswersEveryPublishThatItStores(t *testing.T) {
	s := start(t)
	c := s.dial(t, cmd("PUB t", "first"))
	c.send(strings.Repeat(cmd("PUB t", "x"), 3000))
	c.response(wire.OK)
	s.closePromptly()
	rest, err := io.ReadAll(c.in)
	must(t, err)
	ok := string(wire.AppendFrame(nil, wire.FrameResponse, []byte(wire.OK)))
	s.open()
	equal(t, "replies", string(rest), strings.Repeat(ok, s.stored("t")-2))
}
