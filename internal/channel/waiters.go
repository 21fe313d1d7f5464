package channel

import (
	"encoding/binary"

	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

const (
	maxPackedBytes = 48
	maxChunkBytes  = 1 << 10
)

// waiters is a queue of refs. There can be a million, so each is packed into
// about 13 bytes, as its difference from the last, and in chunks that waste little.
type waiters struct {
	chunks         [][]byte
	pushed, popped spot
	len            int
}

type spot struct {
	offset message.Offset
	entry  segment.FilePos // it falls at a new segment, and the difference wraps
	size   uint32
	extra  uint32 // the bytes of its record beside the body
}

func (q *waiters) push(r Ref) {
	last := len(q.chunks) - 1
	if last < 0 || cap(q.chunks[last])-len(q.chunks[last]) < maxPackedBytes {
		q.chunks = append(q.chunks, make([]byte, 0, min(maxPackedBytes+16+8*q.len, maxChunkBytes)))
		last++
	}
	b := binary.BigEndian.AppendUint32(q.chunks[last], r.CRC)
	b = codec.Append(b, r.Offset-q.pushed.offset)
	b = codec.Append(b, uint32(r.Entry-q.pushed.entry), r.Within, r.Size^q.pushed.size)
	extra := r.Size - r.Body
	if unusual := extra != q.pushed.extra || r.Tag != 0 || r.Trace != 0; unusual {
		b = codec.Append(codec.AppendFlag(b, true), uint64(extra), uint64(r.Tag), uint64(r.Trace))
	} else {
		b = codec.AppendFlag(b, false)
	}
	q.chunks[last], q.pushed = b, spot{r.Offset, r.Entry, r.Size, extra}
	q.len++
}

func (q *waiters) pop() Ref {
	crc, d := binary.BigEndian.Uint32(q.chunks[0]), codec.NewDecoder(q.chunks[0][4:])
	q.popped.offset += codec.Next[message.Offset](d)
	q.popped.entry += codec.Next[segment.FilePos](d)
	within := codec.Next[uint32](d)
	q.popped.size ^= codec.Next[uint32](d)
	r := Ref{Offset: q.popped.offset, Entry: q.popped.entry, Within: within, Size: q.popped.size, CRC: crc}
	if d.Flag() {
		q.popped.extra, r.Tag, r.Trace = codec.Next[uint32](d), codec.Next[Tag](d), codec.Next[message.TraceID](d)
	}
	r.Body = r.Size - q.popped.extra
	if q.chunks[0] = d.Rest(); len(q.chunks[0]) == 0 {
		q.chunks[0], q.chunks = nil, q.chunks[1:]
	}
	q.len--
	return r
}
