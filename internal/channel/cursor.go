// Package channel decides what one channel of one partition delivers, and
// when. It does no I/O and reads no clock.
//
// A Cursor is the durable part: a fold of committed log entries, the same on
// every replica. A Window is the leader's working state, rebuilt from the
// Cursor after a restart.
package channel

import (
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
)

// Cursor knows which messages a channel has finished.
type Cursor struct {
	start message.Offset // where the channel began

	// Invariant: the unfinished messages are those in open, which are all below
	// high, and everything from high on. Finishing in order only moves high.
	high    message.Offset
	open    roaring64.Bitmap
	retries map[message.Offset]Retry // of unfinished messages only
}

// NewCursor returns a cursor whose first message is at start.
func NewCursor(start message.Offset) *Cursor {
	return &Cursor{start: start, high: start, retries: map[message.Offset]Retry{}}
}

// Start returns the offset at which the channel began.
func (c *Cursor) Start() message.Offset { return c.start }

// Floor returns the oldest unfinished offset.
func (c *Cursor) Floor() message.Offset {
	if c.open.IsEmpty() {
		return c.high
	}
	return message.Offset(c.open.Minimum())
}

// Unfinished counts the unfinished messages below end.
func (c *Cursor) Unfinished(end message.Offset) uint64 {
	if end >= c.high {
		return c.open.GetCardinality() + uint64(end-c.high)
	}
	if end == 0 {
		return 0
	}
	return c.open.Rank(uint64(end - 1))
}

// Finished reports whether the message at o is finished.
func (c *Cursor) Finished(o message.Offset) bool {
	return o < c.high && !c.open.Contains(uint64(o))
}

// nextUnfinished returns the first unfinished offset at or after o.
func (c *Cursor) nextUnfinished(o message.Offset) message.Offset {
	if !c.Finished(o) {
		return o
	}
	it := c.open.Iterator()
	if it.AdvanceIfNeeded(uint64(o)); it.HasNext() {
		return message.Offset(it.Next())
	}
	return c.high
}

// Apply folds committed progress into the cursor.
func (c *Cursor) Apply(p *Progress) {
	for _, r := range p.Retries {
		if !c.Finished(r.Offset) {
			c.retries[r.Offset] = r
		}
	}
	for _, r := range p.Finished {
		c.Finish(r)
	}
}

// Finish marks every message in r as finished.
func (c *Cursor) Finish(r message.Range) {
	switch {
	case r.Start >= r.End:
		return
	case r.Start > c.high:
		c.open.AddRange(uint64(c.high), uint64(r.Start))
	case r.Start < c.high:
		c.open.RemoveRange(uint64(r.Start), uint64(min(r.End, c.high)))
	}
	c.high = max(c.high, r.End)

	// A map is as slow to walk as it was ever large, so only a vast range does that.
	const vast = 1 << 16
	switch {
	case len(c.retries) == 0:
		return
	case r.End-r.Start > vast:
		maps.DeleteFunc(c.retries, func(o message.Offset, _ Retry) bool { return r.Contains(o) })
	default:
		for o := r.Start; o < r.End; o++ {
			delete(c.retries, o)
		}
	}
	if len(c.retries) == 0 {
		c.retries = map[message.Offset]Retry{} // an emptied map keeps its memory
	}
}

// AppendTo appends the cursor's encoding: start, high, the open set as a
// portable 64-bit Roaring bitmap, and the retries as a Progress.
func (c *Cursor) AppendTo(dst []byte) []byte {
	open, err := c.open.MarshalBinary()
	if err != nil {
		panic(err) // it writes to memory
	}
	var p Progress
	for _, o := range slices.Sorted(maps.Keys(c.retries)) {
		p.Retries = append(p.Retries, c.retries[o])
	}
	return p.AppendTo(codec.AppendBytes(codec.Append(dst, c.start, c.high), open))
}

// DecodeCursor reads what AppendTo wrote.
func DecodeCursor(d *codec.Decoder) *Cursor {
	c := NewCursor(codec.Next[message.Offset](d))
	c.high = codec.Next[message.Offset](d)
	if c.open.UnmarshalBinary(d.Bytes()) != nil {
		d.Fail()
		return c
	}
	p := DecodeProgress(d)
	c.Apply(&p)
	return c
}
