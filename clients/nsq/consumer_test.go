package nsq_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/wire"
)

// gate is a handler that the test steps through.
type gate struct {
	t       *testing.T
	started chan turn
}

type turn struct {
	*nsq.Message
	result chan error
}

func newGate(t *testing.T) *gate {
	t.Parallel()
	return &gate{t, make(chan turn, 100)}
}

func (g *gate) handle(m *nsq.Message) error {
	result := make(chan error, 1)
	g.started <- turn{m, result}
	select {
	case err := <-result:
		return err
	case <-g.t.Context().Done():
		return nil
	}
}

func (g *gate) expect(body string) turn {
	g.t.Helper()
	next := receive(g.t, g.started)
	equal(g.t, "started", string(next.Body), body)
	return next
}

func maxInFlight(n int) option { return func(c *nsq.Config) { c.MaxInFlight = n } }

func TestFailuresRequeueWithAGrowingDelay(t *testing.T) {
	t.Parallel()
	c := newConsumer(t, 1, func(m *nsq.Message) error {
		switch string(m.Body) {
		case "error":
			return errors.New("no")
		case "panic":
			m.DisableAutoResponse()
			panic("no")
		case "exit":
			runtime.Goexit()
		case "own delay":
			m.Touch()
			m.RequeueWithoutBackoff(time.Hour + time.Microsecond)
			m.Finish()
		}
		return nil
	}, func(c *nsq.Config) { c.MaxRequeueDelay, c.MaxAttempts = time.Minute, 0 })
	p := newMock(t).connect(c, 2)
	for _, step := range []struct {
		body     string
		attempts uint16
		delay    string
	}{{"error", 1, " 100"}, {"panic", 2, " 200"}, {"exit", 4, " 800"}, {"error", 32767, " 60000"}, {"error", 0, " 100"}} {
		p.deliver(1, step.attempts, step.body)
		p.expectAbout("REQ", 1, step.delay)
	}
	p.deliver(2, 1, "own delay")
	p.expectAbout("TOUCH", 2, "")
	p.expectAbout("REQ", 2, " 3600001")
	p.refuse(wire.ReqFailed)
	p.deliver(3, 1, "fine")
	p.expectFins(3)
	equal(t, "stats", *c.Stats(), nsq.ConsumerStats{MessagesReceived: 7, MessagesFinished: 1, MessagesRequeued: 6, Connections: 1})
}

func TestASlowHandlerHoldsOnlyItsOwnMessage(t *testing.T) {
	t.Parallel()
	p := newMock(t).connect(newConsumer(t, 2, func(m *nsq.Message) error {
		if string(m.Body) == "slow" {
			<-t.Context().Done()
		}
		return nil
	}), 4)
	p.deliver(1, 1, "slow", "b", "c", "d")
	p.expectFins(2, 3, 4)
}

func TestAfterAReconnectTheNewDeliveryWaitsForTheOld(t *testing.T) {
	g, m := newGate(t), newMock(t)
	p := m.connect(newConsumer(t, 2, g.handle), 4)
	p.deliver(1, 1, "old")
	old := g.expect("old")
	p.deliver(2, 1, "busy", "stale")
	busy := g.expect("busy")
	p.hangUp()

	p = m.subscribed(4)
	p.deliver(1, 1, "new")
	p.deliver(4, 1, "other")
	busy.result <- nil
	g.expect("other").result <- nil
	p.expectFins(4)
	old.result <- nil
	again := g.expect("new")
	p.sync()
	again.result <- nil
	p.expectFins(1)
}

func TestAFinishCoversTheRedeliveryOnItsConnection(t *testing.T) {
	g := newGate(t)
	p := newMock(t).connect(newConsumer(t, 2, g.handle), 4)
	p.deliver(1, 1, "slow")
	slow := g.expect("slow")
	p.deliver(1, 2, "arrives before the finish")
	p.sync()
	slow.result <- nil
	p.expectFins(1)
	p.deliver(1, 3, "crosses the finish")
	p.answerProbe(1, false)
	p.deliver(2, 1, "next")
	g.expect("next")
	equal(t, "others started", len(g.started), 0)
}

func TestManualResponses(t *testing.T) {
	t.Parallel()
	held := make(chan *nsq.Message, 10)
	c := newConsumer(t, 1, func(m *nsq.Message) error {
		m.DisableAutoResponse()
		held <- m
		return errors.New("ignored")
	})
	p := newMock(t).connect(c, 2)
	p.deliver(1, 1, "a")
	p.expect("RDY 20")
	forgotten := receive(t, held)
	p.deliver(1, 2, "a")
	again := receive(t, held)
	forgotten.Finish() // too late to speak for the message
	p.sync()

	c.Stop()
	p.expect("CLS")
	p.respond(wire.CloseWait)
	p.sync()
	equal(t, "responded", again.HasResponded(), false)
	again.Finish()
	p.expectFins(1)
}

func TestTheWindowIsShared(t *testing.T) {
	g, a, b := newGate(t), newMock(t), newMock(t)
	c := newConsumer(t, 1, g.handle, maxInFlight(1))
	connected := background(func() error { return c.ConnectToNSQLookupd(lookupOf(t, a.address, b.address)) })
	pa, pb := a.subscribed(1), b.subscribed(1)
	must(t, receive(t, connected))
	equal(t, "starved", c.IsStarved(), false)
	pa.deliver(1, 1, "a")
	g.expect("a")
	equal(t, "starved", c.IsStarved(), true)
	for _, step := range []struct {
		total int
		each  string
	}{{0, "RDY 0"}, {1000, "RDY 100"}, {10, "RDY 5"}} {
		c.ChangeMaxInFlight(step.total)
		pa.expect(step.each)
		pb.expect(step.each)
	}
	pb.hangUp()
	pa.expect("RDY 10")
}

func TestConsumerStop(t *testing.T) {
	t.Run("drains", func(t *testing.T) {
		g := newGate(t)
		c := newConsumer(t, 1, g.handle, maxInFlight(3))
		p := newMock(t).connect(c, 3)
		p.deliver(1, 1, "running", "queued")
		running := g.expect("running")
		stopped := background(func() error { return c.StopContext(t.Context()) })
		p.expect("CLS")
		p.deliver(3, 1, "on its way")
		p.respond(wire.CloseWait)
		running.result <- nil
		g.expect("queued").result <- nil
		g.expect("on its way").result <- nil
		p.expectFins(1, 2, 3)
		_, err := p.r.ReadByte()
		equal(t, "after the last response", err, io.EOF)
		p.hangUp()
		must(t, receive(t, stopped))
		failsWith(t, c.ConnectToNSQLookupd(lookupOf(t)), nsq.ErrStopped)
	})
	t.Run("with a stuck handler and a deaf node", func(t *testing.T) {
		g := newGate(t)
		c := newConsumer(t, 1, g.handle, func(c *nsq.Config) { c.DrainTimeout = 50 * time.Millisecond })
		p := newMock(t).connect(c, 2)
		p.deliver(1, 1, "stuck")
		g.expect("stuck")
		if err := c.StopContext(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v, want a timeout", err)
		}
		p.expectHangUp()
		equal(t, "finished", c.Stats().MessagesFinished, 0)
	})
	for name, busy := range map[string]bool{"idle, with a deaf node": false, "drained, with a deaf node": true} {
		t.Run(name, func(t *testing.T) {
			g := newGate(t)
			c := newConsumer(t, 1, g.handle, func(c *nsq.Config) { c.DrainTimeout = time.Hour })
			p := newMock(t).connect(c, 2)
			if busy {
				p.deliver(1, 1, "a")
				p.sync()
			}
			stopped := background(func() error { return c.StopContext(t.Context()) })
			p.expect("CLS")
			if busy {
				g.expect("a").result <- nil
				p.expectFins(1)
			}
			must(t, receive(t, stopped))
			p.expectHangUp()
		})
	}
	t.Run("while it looks for a node", func(t *testing.T) {
		c := newConsumer(t, 1, newGate(t).handle, func(c *nsq.Config) { c.DialTimeout = time.Hour })
		must(t, c.ConnectToNSQLookupd(listen(t).Addr().String()))
		c.Stop()
		c.Stop()
		receive(t, c.StopChan)
	})
}

func TestGarbageMakesAConsumerReconnect(t *testing.T) {
	run := runFrame(1, 1, "a", "b")
	altered := func(at int, b byte) []byte {
		frame := slices.Clone(run)
		frame[at] = b
		return frame
	}
	const countByte, firstRecord = 8 + 27, 8 + wire.RunHeaderBytes
	var flood []byte
	for range 200 {
		flood = append(flood, run...)
	}
	for name, garbage := range map[string][]byte{
		"short run":        wire.AppendFrame(nil, wire.FrameRun, []byte("x")),
		"count too high":   altered(countByte, 3),
		"count too low":    altered(countByte, 1),
		"bad record":       altered(firstRecord, 100),
		"id overflow":      runFrame(1<<64-1, 1, "a", "b"),
		"more than RDY":    runFrame(1, 1, "a", "b", "c"),
		"flood":            flood,
		"huge frame":       wire.AppendFrameHeader(nil, wire.FrameRun, 1<<30),
		"short withdrawal": wire.AppendFrame(nil, wire.FrameWithdrawn, []byte("x")),
		"unknown type":     wire.AppendFrame(nil, 9, nil),
		"fatal error":      wire.AppendFrame(nil, wire.FrameError, []byte(wire.Invalid)),
		"unasked response": wire.AppendFrame(nil, wire.FrameResponse, []byte(wire.CloseWait)),
	} {
		t.Run(name, func(t *testing.T) {
			g, m := newGate(t), newMock(t)
			p := m.connect(newConsumer(t, 1, g.handle), 2)
			p.send(garbage)
			p.expectHangUp()
			m.subscribed(2).sync()
		})
	}
}

func TestASilentNodeMakesAConsumerReconnect(t *testing.T) {
	g, m := newGate(t), newMock(t)
	m.connect(newConsumer(t, 1, g.handle, func(c *nsq.Config) {
		c.HeartbeatInterval, c.ReadTimeout = time.Second, 2*time.Second
	}), 2).expectHangUp()
	m.subscribed(2)
}

func TestConnectErrors(t *testing.T) {
	g, m := newGate(t), newMock(t)
	mentions(t, newConsumer(t, 0, nil).ConnectToNSQD(m.address, -1), "no handlers")

	c := newConsumer(t, 1, g.handle)
	result := background(func() error { return c.ConnectToNSQD(m.address, 0) })
	m.routed(partitions(1, 2))
	mentions(t, receive(t, result), "pass -1")

	result = background(func() error { return c.ConnectToNSQD(m.address, -1) })
	m.greeted().respond("OK")
	mentions(t, receive(t, result), "does not speak")

	m.connect(c, 2)
	equal(t, "second connect", c.ConnectToNSQD(m.address, -1), nsq.ErrAlreadyConnected)
}
