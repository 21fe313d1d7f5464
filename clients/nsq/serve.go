package nsq

import (
	"context"
	"errors"
	"runtime"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// closePatience is how long a stopping consumer that holds nothing waits for
// CLOSE_WAIT, and then for the node to hang up.
const closePatience = 2 * time.Second

// serve carries a session over its connection until either ends.
func (c *Consumer) serve(conn *conn, s *session) error {
	return conn.run(c.draining,
		func() error {
			defer c.inbox.leave(s)
			return c.readMessages(conn, s)
		},
		func(ctx context.Context) error { return c.writeResponses(ctx, conn, s) })
}

func (c *Consumer) readMessages(conn *conn, s *session) error {
	for {
		// The node's present limit will not do: stored messages may predate it.
		typ, data, err := wire.ReadFrame(conn.r, wire.RunHeaderBytes+wire.MaxBodyBytes)
		switch {
		case err != nil:
		case typ == wire.FrameRun:
			var p *parcel
			if p, err = s.unpack(data, int(s.peakReady.Load())); err == nil {
				err = c.inbox.admit(p)
			}
		case typ == wire.FrameWithdrawn:
			var p message.Partition
			if p, err = wire.ParseWithdrawn(data); err == nil {
				c.inbox.withdraw(s, p)
			}
		case typ == wire.FrameRoute:
			err = c.takeRoute(s, data)
		case typ == wire.FrameResponse:
			err = c.takeResponse(s, data)
		case typ == wire.FrameError:
			err = ErrProtocol{string(data)}
			code := codeOf(err)
			if code == wire.TouchFailed {
				s.touchRefused(wire.ParseError(data))
			}
			if code == wire.FinFailed || code == wire.ReqFailed || code == wire.TouchFailed {
				c.logStray(s, err)
				err = nil
			}
		default:
			err = unexpectedFrame(typ, data)
		}
		if err != nil {
			return err
		}
	}
}

// logStray logs a response to a message that was no longer in flight. Unless it
// was late, a change of leader explains it, and the user has nothing to mend.
func (c *Consumer) logStray(s *session, err error) {
	if s.late.Swap(false) {
		c.log(LogLevelWarning, "a response came after its message's timeout", "node", s.address, "error", err)
	} else {
		c.log(LogLevelDebug, "a response was for a message that is no longer in flight", "node", s.address, "error", err)
	}
}

func (c *Consumer) takeResponse(s *session, data []byte) error {
	c.inbox.mu.Lock()
	defer c.inbox.mu.Unlock()
	switch {
	case string(data) == wire.Heartbeat:
		s.send([]byte(cmdNop))
	case string(data) == wire.CloseWait && s.closing:
		s.closeWait = true
		s.wakeWriter()
	case s.renewal.asked:
		if _, err := parseRoute(data, nil); err != nil {
			return err
		}
		s.confirm()
	default:
		return unexpectedFrame(wire.FrameResponse, data)
	}
	return nil
}

func (c *Consumer) writeResponses(ctx context.Context, conn *conn, s *session) error {
	defer context.AfterFunc(ctx, s.wake.raise)()
	alarm := time.AfterFunc(closePatience, s.wake.raise)
	alarm.Stop()
	defer alarm.Stop()
	var buf []byte
	for last := false; !last; {
		<-s.wake
		if err := ctx.Err(); err != nil {
			return err
		}
		runtime.Gosched() // handlers that are ready to run get to share the write
		c.inbox.mu.Lock()
		buf, last = s.flush(buf[:0])
		waited, drained := s.drainedFor()
		c.inbox.mu.Unlock()
		if len(buf) > 0 {
			if err := conn.write(buf); err != nil {
				return err
			}
		}
		if drained && !last {
			if waited >= closePatience {
				return c.giveUpOn(s)
			}
			alarm.Reset(closePatience - waited)
		}
	}
	// The node hangs up once it has read to the end, and so has every response.
	if err := conn.closeWrite(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(closePatience):
		return c.giveUpOn(s)
	}
}

func (c *Consumer) giveUpOn(s *session) error {
	c.log(LogLevelWarning, "stopping without word from the node: the last messages finished may come again", "node", s.address)
	return errors.New("the node is silent")
}
