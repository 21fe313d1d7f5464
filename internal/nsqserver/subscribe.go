package nsqserver

import (
	"bytes"
	"strconv"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

const (
	verbSub         = "SUB"
	verbSubOrdered  = "SUB_ORDERED"
	verbSubAdvanced = "SUB_ADVANCED"
)

func (c *conn) subscribeStock(verb string, args [][]byte) error {
	if len(args) < 2 {
		return wire.Errorf(wire.Invalid, "%s needs a topic and a channel", verb)
	}
	if len(args) > 3 && verb != verbSubAdvanced {
		return wire.Errorf(wire.Invalid, "%s takes no start offset; %s does", verb, verbSubAdvanced)
	}
	args, start, err := cutStart(args)
	if err != nil {
		return err
	}
	if verb != verbSub {
		c.sawPartitioned()
	}
	number, err := c.partition(args[2:])
	if err != nil {
		return err
	}
	ordered := verb == verbSubOrdered
	if ordered && c.client.SampleRate != 0 {
		return wire.Errorf(wire.Invalid, "%s cannot sample", verb)
	}
	format := messageFormat{hexIDs: c.dialect == classic, headers: c.session.headers, position: verb != verbSub}
	req := broker.Request{Topic: string(args[0]), Channel: string(args[1]), Partition: number, Ordered: ordered, Sequential: ordered, Start: start}
	return c.subscribe(req, stockOutlet{c, format})
}

// cutStart takes off the start offset that may follow a subscription's three arguments.
func cutStart(args [][]byte) (rest [][]byte, start message.Start, err error) {
	if len(args) <= 3 {
		return args, start, nil
	}
	// Youzan's client sends an empty word for an offset that was never set.
	if text := bytes.Join(args[3:], []byte(" ")); len(text) > 0 {
		if start, err = message.ParseStart(string(text)); err != nil {
			return nil, start, wire.Errorf(wire.BadOffset, "%v", err)
		}
	}
	return args[:3], start, nil
}

// subscribe takes a request whose topic is as the client named it.
func (c *conn) subscribe(req broker.Request, out outlet) error {
	if c.sub != nil {
		return wire.Errorf(wire.Invalid, "the connection has already subscribed")
	}
	if c.session.heartbeat == 0 {
		return wire.Errorf(wire.Invalid, "cannot subscribe with heartbeats off")
	}
	client := c.client
	req.Timeout, req.Client, req.Tag, req.Filter = c.session.msgTimeout, &client, client.Tag, c.session.filter
	c.name([]byte(req.Topic))
	style := c.style(wire.SubFailed)
	sub, err := c.attach(req)
	if err != nil {
		refusal, _ := style.refusal(err)
		return refusal
	}
	c.sub, c.hexIDs, c.delivered = sub, c.dialect == classic, make(chan struct{})
	c.replies.add(reply{data: wire.OK})
	c.replies.drain() // no message may overtake the OK
	c.workers.Go(func() {
		stopped := c.deliver(sub, guarded{c, out}, client.SampleRate, style)
		if close(c.delivered); !stopped {
			return
		}
		// After CLS, the client still works through what it holds.
		for withdrawn := sub.AwaitWithdrawn(); withdrawn != nil; withdrawn = sub.AwaitWithdrawn() {
			out.send(nil, withdrawn)
		}
	})
	return nil
}

// guarded sends nothing that was fetched after the right to it was lost, however late the guard tells of that.
type guarded struct {
	c *conn
	outlet
}

func (g guarded) send(runs []message.Run, withdrawn []message.Partition) bool {
	return g.c.review() && g.outlet.send(runs, withdrawn)
}

func (c *conn) ready(args [][]byte) error {
	if c.sub == nil {
		return wire.Errorf(wire.Invalid, "cannot RDY before subscribing")
	}
	if c.closing {
		return nil
	}
	n := 1
	if len(args) > 0 {
		var err error
		if n, err = strconv.Atoi(string(args[0])); err != nil || n < 0 || n > c.limits.MaxRdyCount {
			return wire.Errorf(wire.Invalid, "RDY %.20q is not a number from 0 to %d", args[0], c.limits.MaxRdyCount)
		}
	}
	c.sub.SetReady(n)
	return nil
}

// startClose is CLS. Its answer keeps its place among the replies, and follows the last message.
func (c *conn) startClose() error {
	if c.sub == nil || c.closing {
		return wire.Errorf(wire.Invalid, "cannot CLS in the current state")
	}
	c.closing = true
	c.sub.Stop()
	slot := c.replies.add(reply{data: wire.CloseWait, waiting: true})
	c.workers.Go(func() {
		<-c.delivered
		slot.release()
	})
	return nil
}
