// Package channel decides what one channel of one partition delivers, and
// when. It does no I/O and reads no clock.
//
// A Cursor is the durable part: a fold of committed log entries, the same on
// every replica. A Window is the leader's working state, rebuilt from the
// Cursor after a restart.
package channel

import (
	"iter"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/strand/internal/codec"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
)

// Cursor knows which messages a channel has finished.
type Cursor struct {
	start message.Offset // where the channel began

	// Invariant: the unfinished messages are those in open, which are all below
	// high, and everything from high on. Finishing in order only moves high.
	high    message.Offset
	open    roaring64.Bitmap
	retries map[message.Offset]Retry // of unfinished and shelved messages only

	// A shelved message has moved to the delayed index, and counts as finished in the log.
	shelved  roaring64.Bitmap
	round    delay.Round
	released message.Offset // the delays that publishers set are void below this
	replayed message.Offset // how far the channel had come before it was last moved back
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

// NextUnfinished returns the first unfinished offset at or after o.
func (c *Cursor) NextUnfinished(o message.Offset) message.Offset {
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
		if !c.Finished(r.Offset) || c.Shelved(r.Offset) {
			c.retries[r.Offset] = r
		}
	}
	for _, r := range p.Finished {
		c.Finish(r)
	}
	for _, o := range p.Unshelved {
		c.shelved.Remove(uint64(o))
		delete(c.retries, o)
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

// Shelve moves the message at o to the index, unless it is finished.
func (c *Cursor) Shelve(o message.Offset) {
	if !c.Finished(o) || c.Shelved(o) {
		c.Finish(message.Range{Start: o, End: o + 1})
		c.shelved.Add(uint64(o))
	}
}

// Shelved reports whether the message at o is in the index. Anything else there is void.
func (c *Cursor) Shelved(o message.Offset) bool { return c.shelved.Contains(uint64(o)) }

// HasShelved reports whether any message is in the index.
func (c *Cursor) HasShelved() bool { return !c.shelved.IsEmpty() }

// CountShelved counts the messages in the index.
func (c *Cursor) CountShelved() int { return int(c.shelved.GetCardinality()) }

// AllShelved yields the messages that are in the index.
func (c *Cursor) AllShelved() iter.Seq[message.Offset] {
	return func(yield func(message.Offset) bool) {
		for it := c.shelved.Iterator(); it.HasNext() && yield(message.Offset(it.Next())); {
		}
	}
}

// DropShelved finishes the messages in the index, but for some.
func (c *Cursor) DropShelved(spared []message.Offset) {
	var kept roaring64.Bitmap
	for _, o := range spared {
		if c.Shelved(o) {
			kept.Add(uint64(o))
		}
	}
	c.shelved = kept
	maps.DeleteFunc(c.retries, func(o message.Offset, _ Retry) bool { return c.Finished(o) && !c.Shelved(o) })
}

// Round returns the round in which messages are now shelved.
func (c *Cursor) Round() delay.Round { return c.round }

// Release ends the delay of every message below end.
func (c *Cursor) Release(end message.Offset) {
	c.round, c.released = c.round+1, max(c.released, end)
	for o, r := range c.retries {
		r.Due = 0
		c.retries[o] = r
	}
}

// Seek makes the messages from to on unfinished, and those from skipped up to
// there finished. Any other that is shelved keeps its delay.
func (c *Cursor) Seek(skipped, to message.Offset) {
	c.shelved.RemoveRange(uint64(skipped), uint64(to))
	c.start, c.replayed, c.high = min(c.start, to), max(c.replayed, c.high), to
	c.open, c.retries = roaring64.Bitmap{}, map[message.Offset]Retry{}
	if c.HasShelved() {
		c.high = max(to, message.Offset(c.shelved.Maximum())+1)
		c.open.AddRange(uint64(to), uint64(c.high))
		c.open.AndNot(&c.shelved)
	}
}

// Replayed returns how far the channel had come before it was moved back. A
// replica may have deleted messages up to there.
func (c *Cursor) Replayed() message.Offset { return c.replayed }

// AppendTo appends the cursor's encoding: start, high, released, replayed, round,
// the open and shelved sets as portable 64-bit Roaring bitmaps, and the retries as a Progress.
func (c *Cursor) AppendTo(dst []byte) []byte {
	dst = codec.Append(codec.Append(dst, c.start, c.high, c.released, c.replayed), c.round)
	for _, set := range []*roaring64.Bitmap{&c.open, &c.shelved} {
		encoded, err := set.MarshalBinary()
		if err != nil {
			panic(err) // it writes to memory
		}
		dst = codec.AppendBytes(dst, encoded)
	}
	var p Progress
	for _, o := range slices.Sorted(maps.Keys(c.retries)) {
		p.Retries = append(p.Retries, c.retries[o])
	}
	return p.AppendTo(dst)
}

// DecodeCursor reads what AppendTo wrote.
func DecodeCursor(d *codec.Decoder) *Cursor {
	c := NewCursor(codec.Next[message.Offset](d))
	c.high, c.released, c.replayed = codec.Next[message.Offset](d), codec.Next[message.Offset](d), codec.Next[message.Offset](d)
	c.round = codec.Next[delay.Round](d)
	if c.open.UnmarshalBinary(d.Bytes()) != nil || c.shelved.UnmarshalBinary(d.Bytes()) != nil {
		d.Fail()
		return c
	}
	p := DecodeProgress(d)
	c.Apply(&p)
	return c
}
