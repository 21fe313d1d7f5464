package nsqserver

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"sync"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// encoder appends the frames that carry a run.
type encoder func(dst []byte, run *message.Run) []byte

// frameBuffers is shared, so that an idle consumer holds none.
var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

// deliver sends a subscription's messages until it ends.
func (c *conn) deliver(sub *broker.Subscription, encode encoder, sampleRate int, style errorStyle) {
	var runs []message.Run
	for {
		var err error
		if runs, err = sub.Next(runs[:0]); errors.Is(err, broker.ErrStopped) {
			return
		} else if err != nil {
			refusal, _ := style.refusal(err)
			c.replies.add(reply{refusal: refusal, last: true})
			return
		}
		if sampleRate > 0 {
			runs = sample(sub, runs, sampleRate)
		}
		buffer := frameBuffers.Get().(*[]byte)
		frames := (*buffer)[:0]
		for i := range runs {
			frames = encode(frames, &runs[i])
		}
		clear(runs)
		ok := len(frames) == 0 || c.write(frames)
		*buffer = frames
		if frameBuffers.Put(buffer); !ok {
			return
		}
	}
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
