package channel

import (
	"encoding/binary"

	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

const (
	maxPackedBytes = 32
	maxChunkBytes  = 1 << 10
)

// waiters is a queue of refs. There can be a million, so each is packed into
// about 12 bytes, as its difference from the last, and in chunks that waste little.
type waiters struct {
	chunks         [][]byte
	pushed, popped spot
	len            int
}

type spot struct {
	offset message.Offset
	entry  segment.FilePos // it falls at a new segment, and the difference wraps
	size   uint32
}

func (q *waiters) push(r Ref) {
	last := len(q.chunks) - 1
	if last < 0 || cap(q.chunks[last])-len(q.chunks[last]) < maxPackedBytes {
		q.chunks = append(q.chunks, make([]byte, 0, min(2*maxPackedBytes+8*q.len, maxChunkBytes)))
		last++
	}
	b := binary.BigEndian.AppendUint32(q.chunks[last], r.CRC)
	b = codec.Append(b, r.Offset-q.pushed.offset)
	q.chunks[last] = codec.Append(b, uint32(r.Entry-q.pushed.entry), r.Within, r.Size^q.pushed.size)
	q.pushed = spot{r.Offset, r.Entry, r.Size}
	q.len++
}

func (q *waiters) pop() Ref {
	crc, d := binary.BigEndian.Uint32(q.chunks[0]), codec.NewDecoder(q.chunks[0][4:])
	q.popped.offset += codec.Next[message.Offset](d)
	q.popped.entry += codec.Next[segment.FilePos](d)
	within := codec.Next[uint32](d)
	q.popped.size ^= codec.Next[uint32](d)
	r := Ref{q.popped.offset, q.popped.entry, within, q.popped.size, crc}
	if q.chunks[0] = d.Rest(); len(q.chunks[0]) == 0 {
		q.chunks[0], q.chunks = nil, q.chunks[1:]
	}
	q.len--
	return r
}
