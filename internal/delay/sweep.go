package delay

import "example.com/strand/internal/message"

// Messages that fall due together may each lie in another page, and rewriting a page for
// each would cost more than all else. Such removals only change the order. A sweep goes
// round the channel's offsets, and drops what they left, many to a page.
const (
	// A transaction removes at once until it has made maxJumps of over nearOffsets.
	nearOffsets = 16
	maxJumps    = 16

	// sweepRatio is how many entries are looked at for each that is left, so about one
	// in so many is waste, at most.
	sweepRatio = 3
	sweepStep  = 512 // entries between looks at the transaction's size
)

// The sweep's state lies in the buckets' sequence numbers. Any values are safe.
func (b *buckets) owed() uint64                   { return b.order.Sequence() }
func (b *buckets) setOwed(entries uint64) error   { return b.order.SetSequence(entries) }
func (b *buckets) hand() message.Offset           { return message.Offset(b.messages.Sequence()) }
func (b *buckets) setHand(o message.Offset) error { return b.messages.SetSequence(uint64(o)) }

// scattered reports whether the removal of offset is best left to a sweep.
func (w *writer) scattered(offset message.Offset) bool {
	far := max(offset, w.lastRemoved)-min(offset, w.lastRemoved) > nearOffsets
	if w.lastRemoved = offset; far {
		w.jumps++
	}
	return far && w.jumps > maxJumps
}

// sweep looks at the entries that are owed. The order must be unchanged as yet in this
// transaction, since bbolt cannot step back over a page that has been emptied.
func (w *writer) sweep(b *buckets) error {
	owed, hand := b.owed(), b.hand()
	if owed == 0 {
		return nil
	}
	for wrapped := false; owed > 0 && !w.full(); {
		step := min(owed, sweepStep)
		var removed []message.Offset
		removed, hand = w.findRemoved(b, hand, step)
		for _, offset := range removed {
			if err := w.remove(b, offset, false); err != nil {
				return err
			}
		}
		if owed -= step; hand == 0 && wrapped {
			owed = 0 // all have been seen
		}
		wrapped = wrapped || hand == 0
	}
	if err := b.setOwed(owed); err != nil {
		return err
	}
	return b.setHand(hand)
}

// findRemoved looks at count messages from an offset on. After the last, next is zero.
func (w *writer) findRemoved(b *buckets, from message.Offset, count uint64) (removed []message.Offset, next message.Offset) {
	order := b.order.Cursor()
	for key, value := b.parts.Seek(partKey(from, 0)); key != nil; key, value = b.parts.Next() {
		if !w.good(key, value) {
			continue
		}
		offset, part := parsePartKey(key)
		if part > 0 {
			continue
		}
		if count == 0 {
			return removed, offset
		}
		count--
		if m, _ := decodeHead(offset, value); !w.ordered(order, m.Key) {
			removed = append(removed, offset)
		}
	}
	return removed, 0
}
