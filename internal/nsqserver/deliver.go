package nsqserver

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"sync"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/quota"
	"example.com/strand/internal/wire"
)

// outlet writes what a subscription yields, in a client's dialect.
type outlet interface {
	// send reports whether the connection is still good.
	send(runs []message.Run, withdrawn []message.Partition) bool
}

// frameBuffers is shared, so that an idle consumer holds none.
var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

// deliver sends a subscription's messages until it ends, and reports whether it was stopped.
func (c *conn) deliver(sub *broker.Subscription, out outlet, sampleRate int, style errorStyle) bool {
	// What a fetch will bring is not known, so memory is first taken for a full one.
	const fetchBytes, largestGuess = 256 << 10, 8 << 20
	guess, account := min(fetchBytes+c.limits.MaxMsgSize, largestGuess), c.socket.sending
	defer account.Hold(0)
	var runs []message.Run
	for sent, trusted := 0, false; ; {
		sub.Await()
		if !trusted && sent > sub.InFlight() {
			trusted = true
			account.Trust()
		}
		if account.Take(guess) != nil {
			return false
		}
		var withdrawn []message.Partition
		var err error
		if runs, withdrawn, err = sub.Take(runs[:0]); errors.Is(err, broker.ErrStopped) {
			return true
		} else if err != nil {
			account.Hold(0)
			refusal, _ := style.refusal(err)
			c.replies.add(reply{refusal: refusal, last: true})
			return false
		}
		if sampleRate > 0 {
			runs = sample(sub, runs, sampleRate)
		}
		bytes := 0
		for i := range runs {
			sent, bytes = sent+runs[i].Count, bytes+len(runs[i].Records)
		}
		account.StartClock()
		if !out.send(runs, withdrawn) {
			return false
		}
		// Rather than wait inside its next write, a slow consumer does so here, where it holds nothing.
		if bytes > quota.SmallBytes && c.config.Quota.Sending.Tight() {
			c.socket.awaitWritable()
		}
	}
}

// writeFrames sends what encode appends to an empty buffer, and gives back the connection's
// share of memory. It clears runs before it waits for the client, as they may pin far more than they hold.
func (c *conn) writeFrames(runs []message.Run, encode func([]byte) []byte) bool {
	buffer, account := frameBuffers.Get().(*[]byte), c.socket.sending
	defer frameBuffers.Put(buffer)
	*buffer = encode((*buffer)[:0])
	clear(runs)
	account.Hold(cap(*buffer))
	ok := len(*buffer) == 0 || c.write(*buffer)
	account.StopClock()
	account.Hold(0)
	return ok
}

// stockOutlet has no frame for a withdrawal.
type stockOutlet struct {
	c      *conn
	format messageFormat
}

func (o stockOutlet) send(runs []message.Run, _ []message.Partition) bool {
	return o.c.writeFrames(runs, func(frames []byte) []byte {
		for i := range runs {
			frames = o.format.appendRun(frames, &runs[i])
		}
		return frames
	})
}

// nativeOutlet keeps runs in step with routes. A client judges a run by the
// route before it, so the two must agree on who leads.
type nativeOutlet struct {
	c    *conn
	seen catalog.Revision
}

func (o *nativeOutlet) send(runs []message.Run, withdrawn []message.Partition) bool {
	sub, routes := o.c.sub, &o.c.routes
	routes.telling.Lock()
	defer routes.telling.Unlock()
	if _, revision := sub.Topic().SpecAt(); revision != o.seen {
		o.seen = revision
		routes.tell(sub.Topic(), revision)
		runs = sub.DropOutdated(runs)
	}
	return o.c.writeFrames(runs, func(frames []byte) []byte {
		for i := range runs {
			frames = append(wire.AppendRunHeader(frames, &runs[i]), runs[i].Records...)
		}
		for _, p := range withdrawn {
			frames = wire.AppendWithdrawn(frames, p)
		}
		return frames
	})
}

// sample keeps so many percent of the messages, and finishes the rest.
func sample(sub *broker.Subscription, runs []message.Run, percent int) (kept []message.Run) {
	var dropped []message.Span
	for _, run := range runs {
		for _, size := range message.Records(run.Records) {
			if rand.IntN(100) < percent {
				one := run
				one.Count, one.Records = 1, run.Records[:size]
				kept = append(kept, one)
			} else {
				dropped = message.AppendID(dropped, run.ID)
			}
			run.ID, run.Position, run.Records = run.ID+1, run.Position+message.Position(size), run.Records[size:]
		}
	}
	sub.Finish(dropped)
	return kept
}

// messageFormat is the layout of a stock client's message frames. Nothing in a
// frame flags its optional parts.
//
//	i64 time | u16 attempts | id
//	u8 version; if not 0: u16 size, JSON    if headers
//	u64 position | u32 size                 if position
//	body
type messageFormat struct{ hexIDs, headers, position bool }

const jsonHeadersVersion = 4

func (f messageFormat) appendRun(dst []byte, run *message.Run) []byte {
	id, position := run.ID, run.Position
	for r, size := range message.Records(run.Records) {
		start := len(dst)
		dst = wire.AppendFrameHeader(dst, wire.FrameMessage, 0)
		dst = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(dst, uint64(run.Time)), run.Attempts)
		if f.hexIDs {
			var raw [8]byte
			binary.BigEndian.PutUint64(raw[:], uint64(id))
			dst = hex.AppendEncode(dst, raw[:])
		} else {
			dst = wire.AppendID(dst, id, r.TraceID)
		}
		if f.headers && len(r.Headers) > 0 {
			dst = append(binary.BigEndian.AppendUint16(append(dst, jsonHeadersVersion), uint16(len(r.Headers))), r.Headers...)
		} else if f.headers {
			dst = append(dst, 0)
		}
		if f.position {
			dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, uint64(position)), uint32(size))
		}
		dst = append(dst, r.Body...)
		binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
		id, position = id+1, position+message.Position(size)
	}
	return dst
}
