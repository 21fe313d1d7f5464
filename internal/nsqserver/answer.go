package nsqserver

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// A consumer's answers to a message.
const (
	verbFin   = "FIN"
	verbReq   = "REQ"
	verbTouch = "TOUCH"
)

// hexAnswer takes an answer whose id is text, and so one word of its line.
func (c *conn) hexAnswer(verb string, args [][]byte) error {
	if c.sub == nil {
		return wire.Errorf(wire.Invalid, "cannot %s before subscribing", verb)
	}
	if len(args) == 0 || len(args[0]) != wire.IDBytes {
		return wire.Errorf(wire.Invalid, "%s needs a message id of %d bytes", verb, wire.IDBytes)
	}
	var id [8]byte
	if _, err := hex.Decode(id[:], args[0]); err != nil {
		clear(id[:]) // no message has this id
	}
	return c.answer(verb, message.ID(binary.BigEndian.Uint64(id[:])), args[1:])
}

// binaryAnswer takes the next command if it is an answer. Its id is raw bytes
// that may hold a space or a newline.
func (c *conn) binaryAnswer() (handled bool, err error) {
	for _, verb := range [...]string{verbFin, verbReq, verbTouch} {
		if ok, err := c.comesNext(verb); err != nil {
			return false, err
		} else if !ok {
			continue
		}
		head, err := wire.Borrow(c.in, len(verb)+1+wire.IDBytes)
		if err != nil {
			return true, err
		}
		id := message.ID(binary.BigEndian.Uint64(head[len(verb)+1:]))
		rest, err := c.readWords()
		if err != nil {
			return true, err
		}
		return true, c.answer(verb, id, rest[1:])
	}
	return false, nil
}

// comesNext reports whether verb and a space come next, waiting for no byte
// beyond the first that differs.
func (c *conn) comesNext(verb string) (bool, error) {
	for i := range len(verb) + 1 {
		b, err := c.in.Peek(i + 1)
		if err != nil || i < len(verb) && b[i] != verb[i] || i == len(verb) && b[i] != ' ' {
			return false, err
		}
	}
	return true, nil
}

func (c *conn) answer(verb string, id message.ID, args [][]byte) error {
	if verb == verbFin {
		c.pace.fins++
		if c.fins = message.AppendID(c.fins, id); len(c.fins) >= maxUnanswered {
			c.passFins()
		}
		return nil
	}
	c.passFins()
	if verb == verbTouch {
		if !c.sub.Touch(id) {
			c.notInFlight(wire.TouchFailed, id)
		}
		return nil
	}
	if len(args) == 0 {
		return wire.Errorf(wire.Invalid, "REQ needs a delay")
	}
	millis, err := strconv.ParseInt(string(args[0]), 10, 64)
	if err != nil {
		return wire.Errorf(wire.Invalid, "REQ delay %.20q is not a number of milliseconds", args[0])
	}
	if !c.sub.Requeue(id, time.Duration(min(max(millis, 0), c.limits.MaxReqTimeout.Milliseconds()))*time.Millisecond) {
		c.notInFlight(wire.ReqFailed, id)
	}
	return nil
}

// passFins hands the broker the FINs read so far. Gathering them until the
// input runs dry lets their credit be refilled in one write.
func (c *conn) passFins() {
	if len(c.fins) == 0 {
		return
	}
	for _, id := range c.sub.Finish(c.fins) {
		c.notInFlight(wire.FinFailed, id)
	}
	c.fins = c.fins[:0]
}

func (c *conn) notInFlight(code wire.Code, id message.ID) {
	c.replies.add(reply{refusal: wire.Errorf(code, "message %016x is not in flight to this client", id)})
}
