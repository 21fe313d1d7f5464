package nsqserver

import (
	"fmt"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// wantsOrder reads the last argument of ROUTE or SUB_BATCH, which take n in all.
func wantsOrder(verb string, args [][]byte, n int) (bool, error) {
	if len(args) != n || string(args[n-1]) != wire.ArgPlain && string(args[n-1]) != wire.ArgOrdered {
		return false, wire.Errorf(wire.Invalid, "%s takes %d arguments, the last %s or %s", verb, n, wire.ArgPlain, wire.ArgOrdered)
	}
	return string(args[n-1]) == wire.ArgOrdered, nil
}

func (c *conn) publishBatch(args [][]byte) error {
	number, err := c.target(wire.CmdPubBatch, args)
	if err != nil {
		return err
	}
	// One message of the largest size must fit, whatever the limit on a batch.
	const recordOverhead = message.MaxKeyBytes + message.MaxHeadersBytes + 64
	size, err := c.readSize(wire.CmdPubBatch, wire.BatchHeaderBytes+c.limits.MaxBodySize+recordOverhead, wire.BadBody)
	if err != nil {
		return err
	}
	in := intake{c: c, announced: size, limit: size}
	defer in.release()
	body, err := in.own(size) // these bytes go on to the log and to consumers
	if err != nil {
		return err
	}
	if err := in.arrived(); err != nil {
		return err
	}
	route, batch, err := wire.ParseBatch(body)
	if err != nil {
		return wire.Errorf(wire.BadBody, "%v", err)
	}
	t, err := c.writable()
	if err == nil && (route.Topic() != uint64(t.Spec().ID) || batch.Width == 0) {
		err = fmt.Errorf("%w: the route to %s is out of date", catalog.ErrTopicNotFound, c.topic.local)
	}
	if err != nil {
		in.release()
		return c.refuse(wire.PubFailed, err)
	}
	slot := c.replies.add(reply{wantReceipt: true, waiting: true, bytes: size, style: c.style(wire.PubFailed)})
	return refuseIn(slot, c.publisher.PublishAsIs(t, number, batch, slot))
}

func (c *conn) subscribeBatch(args [][]byte) error {
	args, start, err := cutStart(args)
	if err != nil {
		return err
	}
	ordered, err := wantsOrder(wire.CmdSubBatch, args, 3)
	if err != nil {
		return err
	}
	req := broker.Request{Topic: string(args[0]), Channel: string(args[1]), Partition: message.AnyPartition, Ordered: ordered, Start: start}
	err = c.subscribe(req, &nativeOutlet{c: c})
	if err == nil {
		c.routes.watch(c.sub.Topic(), wire.Route{})
		c.routes.assume(c.sub.Topic(), wire.Route{})
	}
	return err
}

func (c *conn) finishBatch() error {
	if c.sub == nil {
		return wire.Errorf(wire.Invalid, "cannot %s before subscribing", wire.CmdFinBatch)
	}
	body, err := c.borrowBody(wire.CmdFinBatch, c.limits.MaxRdyCount*wire.SpanBytes)
	if err != nil {
		return err
	}
	spans, err := wire.ParseSpans(c.fins, body, c.limits.MaxRdyCount)
	if err != nil {
		return wire.Errorf(wire.BadBody, "%v", err)
	}
	if strays := c.sub.Finish(spans); len(strays) > 0 {
		c.notInFlight(wire.FinFailed, strays[0])
	}
	c.fins = spans[:0]
	return nil
}

func (c *conn) reject() error {
	if c.sub == nil {
		return wire.Errorf(wire.Invalid, "cannot %s before subscribing", wire.CmdReject)
	}
	body, err := c.borrowBody(wire.CmdReject, wire.MaxRejectBytes)
	if err != nil {
		return err
	}
	id, rejection, err := wire.ParseReject(body)
	if err != nil {
		return wire.Errorf(wire.BadBody, "%v", err)
	}
	if rejection.Delay = min(rejection.Delay, c.limits.MaxReqTimeout); !c.sub.Reject(id, rejection) {
		c.notInFlight(wire.ReqFailed, id)
	}
	return nil
}
