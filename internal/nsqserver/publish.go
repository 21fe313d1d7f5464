package nsqserver

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// form is one of the stock publish commands.
type form struct {
	verb                  string
	multi, trace, headers bool
	delayed               bool
	delay                 string // as DPUB gave it
}

// prefixBytes is the most that may precede a message's body in its payload.
func (f form) prefixBytes() int {
	switch {
	case f.trace:
		return 8
	case f.headers:
		return 2 + message.MaxHeadersBytes
	}
	return 0
}

func (f form) decode(payload []byte) (r message.Record, err error) {
	switch {
	case f.trace:
		if len(payload) < 8 {
			return r, fmt.Errorf("%w: %d bytes leave no room for a trace id", message.ErrMalformed, len(payload))
		}
		r.TraceID, payload = message.TraceID(binary.BigEndian.Uint64(payload)), payload[8:]
	case f.headers:
		if len(payload) < 2 || int(binary.BigEndian.Uint16(payload)) > len(payload)-2 {
			return r, fmt.Errorf("%w: its headers run past its %d bytes", message.ErrMalformed, len(payload))
		}
		end := 2 + int(binary.BigEndian.Uint16(payload))
		err, payload = r.SetHeaders(payload[2:end]), payload[end:]
	case f.delayed:
		if r.Delay, err = message.ParseMillis(f.delay); err != nil {
			err = fmt.Errorf("%w: %w", broker.ErrDelay, err)
		}
	}
	r.Body = payload
	return r, err
}

// publishDelayed is "DPUB topic milliseconds".
func (c *conn) publishDelayed(args [][]byte) error {
	if len(args) != 2 {
		return wire.Errorf(wire.Invalid, "DPUB takes a topic and a delay")
	}
	return c.publish(form{verb: "DPUB", delayed: true, delay: string(args[1])}, args[:1])
}

func (c *conn) publish(f form, args [][]byte) error {
	if f.trace || f.headers {
		c.sawPartitioned()
	}
	number, err := c.target(f.verb, args)
	if err != nil {
		return err
	}
	answer := reply{data: wire.OK, wantReceipt: f.trace, waiting: true, style: c.style(wire.PubFailed)}
	var batch message.Batch
	body := intake{c: c}
	defer body.release()
	var invalid error // the whole body is read first, so that the connection can go on
	add := func(payload []byte) {
		r, err := f.decode(payload)
		batch.Records = body.makeRoom(batch.Records, r.Size())
		batch.Add(&r)
		if invalid = cmp.Or(invalid, err); !f.multi {
			answer.trace = r.TraceID
			answer.wantReceipt = f.trace || r.TraceID != 0 || message.NamesTrace(r.Headers)
		}
	}

	maxPayload := c.limits.MaxMsgSize + f.prefixBytes()
	limit, code := maxPayload, wire.BadMessage
	if f.multi {
		limit, code, answer.style.fallback = c.limits.MaxBodySize, wire.BadBody, wire.MpubFailed
	} else if f.delayed {
		answer.style.fallback = wire.DpubFailed
	}
	size, err := c.readSize(f.verb, limit, code)
	if refusal, ok := errors.AsType[*wire.Error](err); ok && size < 1 && c.dialect == partitioned {
		refusal.Code = wire.BadBody // that dialect's code for an empty publish
	}
	if err != nil {
		return err
	}
	body.announced, body.limit = size, limit
	if f.multi {
		err = wire.BorrowMultiBody(body.borrow, limit, maxPayload, add)
	} else {
		var payload []byte
		if payload, err = body.borrow(size); err == nil {
			add(payload)
		}
	}
	switch {
	case errors.Is(err, wire.ErrPayloadSize):
		return wire.Errorf(wire.BadMessage, "%s: %v", f.verb, err)
	case errors.Is(err, wire.ErrMalformed):
		return wire.Errorf(wire.BadBody, "%s: %v", f.verb, err)
	case err != nil:
		return err
	case invalid != nil:
		body.release()
		return c.refuse(answer.style.fallback, invalid)
	}
	if err := body.arrived(); err != nil {
		return err
	}
	if cap(batch.Records) > 4*len(batch.Records)+64 {
		batch.Records = bytes.Clone(batch.Records) // an overstated size must not pin memory
	}

	answer.bytes = cap(batch.Records)
	slot := c.replies.add(answer)
	body.release()
	return refuseIn(slot, c.store(number, batch, slot))
}

// errRefused ends a connection whose refusal is already queued.
var errRefused = errors.New("publish refused")

// refuseIn answers a publish that the broker turned down at once, if it did.
func refuseIn(slot *reply, err error) error {
	if err == nil {
		return nil
	}
	_, fatal := slot.style.refusal(err)
	if slot.Confirm(message.Receipt{}, err); fatal {
		return errRefused
	}
	return nil
}
