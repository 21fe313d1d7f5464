package nsq

import (
	"bytes"
	"testing"
	"time"

	"example.com/strand/internal/wire"
)

// The timeout is a minute, and the broker honours touches for five. One message
// is in the only handler, and another waits.
func TestHowLongAWaitingMessageLives(t *testing.T) {
	features := &wire.Features{MaxRdyCount: 10, MsgTimeout: 60_000, MaxMsgTimeout: 300_000}
	refuse := func(s *session) { s.touchRefused(&wire.Error{}); s.confirm() }
	for name, c := range map[string]struct {
		working, reconnects bool
		broker              func(*session)
		lives               time.Duration
	}{
		"behind a working handler":   {working: true, broker: (*session).confirm, lives: 240 * time.Second},
		"behind its earlier self":    {working: true, reconnects: true, broker: (*session).confirm, lives: 240 * time.Second},
		"behind its hung self":       {reconnects: true, broker: (*session).confirm, lives: 54 * time.Second},
		"behind a hung handler":      {broker: (*session).confirm, lives: (48 + 54) * time.Second},
		"when touches are refused":   {working: true, broker: refuse, lives: 54 * time.Second},
		"when the broker is cut off": {working: true, broker: func(*session) {}, lives: 54 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			var now time.Duration
			in := newInbox(NewConfig())
			in.clock, in.barrier = func() time.Duration { return now }, routeCommand("t", false, false)
			s := in.join("node", features)
			feed(t, s, runData(1, 1, 2))
			running := in.start()
			waiting := &running.from.messages[1]
			if c.reconnects {
				in.leave(s)
				s = in.join("node", features)
				feed(t, s, runData(1, 1, 1))
				waiting = in.twin(running)
			}
			touch := append([]byte("TOUCH "), wire.AppendID(nil, waiting.id(), 0)...)
			for ; !waiting.from.lapsed(now) && now < time.Hour; now += time.Second {
				if c.working && now%(50*time.Second) == 0 {
					running.Touch()
				}
				in.renewWaiting()
				if sent, _ := s.flush(nil); bytes.HasSuffix(sent, in.barrier) {
					if !bytes.Contains(sent, touch) {
						t.Fatalf("sent %q, with no touch of the waiting message", sent)
					}
					c.broker(s)
				}
			}
			if lived := now - time.Second; lived != c.lives {
				t.Errorf("lived %s, want %s", lived, c.lives)
			}
			in.renewWaiting()
			if next, _ := in.renewWaiting(); next != 0 {
				t.Errorf("the timer is set for %s with nothing waiting", next)
			}
		})
	}
}

func TestAMessageThatWaitsForItsKeyIsKeptAlive(t *testing.T) {
	var now time.Duration
	in := newInbox(NewConfig())
	in.cfg.EnableOrdered = true
	in.clock, in.barrier = func() time.Duration { return now }, routeCommand("t", false, false)
	s := in.join("node", &wire.Features{MaxRdyCount: 10, MsgTimeout: 60_000, MaxMsgTimeout: 300_000})
	feed(t, s, runData(1+modelKeys, 1, 1))
	running := in.start()
	feed(t, s, runData(1, 1, 1)) // the channel was moved back
	for ; now < 2*time.Minute; now += 10 * time.Second {
		running.Touch()
		in.renewWaiting()
		if sent, _ := s.flush(nil); bytes.HasSuffix(sent, in.barrier) {
			s.confirm()
		}
	}
	running.Finish()
	if in.release(running); in.start() == nil {
		t.Fatal("it timed out, which spends an attempt")
	}
}
