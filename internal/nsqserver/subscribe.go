package nsqserver

import (
	"context"
	"strconv"

	"example.com/strand/internal/broker"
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
	if len(args) > 3 {
		return wire.Errorf(wire.Invalid, "%s from a chosen offset is not supported", verb)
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
	req := broker.Request{Topic: string(args[0]), Channel: string(args[1]), Partition: number, Ordered: ordered, Sequential: ordered}
	return c.subscribe(req, stockOutlet{c, format})
}

func (c *conn) subscribe(req broker.Request, out outlet) error {
	if c.sub != nil {
		return wire.Errorf(wire.Invalid, "the connection has already subscribed")
	}
	if c.session.heartbeat == 0 {
		return wire.Errorf(wire.Invalid, "cannot subscribe with heartbeats off")
	}
	client := c.client
	req.Timeout, req.Client = c.session.msgTimeout, &client
	style := errorStyle{c.dialect, wire.SubFailed}
	sub, err := c.broker.Subscribe(context.Background(), req)
	if err != nil {
		refusal, _ := style.refusal(err)
		return refusal
	}
	c.sub, c.hexIDs, c.delivered = sub, c.dialect == classic, make(chan struct{})
	c.replies.add(reply{data: wire.OK})
	c.replies.drain() // no message may overtake the OK
	c.workers.Go(func() {
		stopped := c.deliver(sub, out, client.SampleRate, style)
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
