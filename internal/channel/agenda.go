package channel

import (
	"cmp"
	"math"
	"slices"

	"example.com/strand/internal/message"
)

// NoTime is later than every time on the wall clock.
const NoTime int64 = math.MaxInt64

const (
	maxBlocks  = 1024
	leastShift = 6
)

// Agenda knows roughly where in the log messages are about to expire. It keeps the
// earliest time for each block of offsets, and its blocks grow so that their number does not.
type Agenda struct {
	blocks []block // by number
	shift  uint8   // a block has 1<<(leastShift+shift) offsets
	first  int64   // the earliest time, if there are blocks
}

type block struct {
	number message.Offset
	at     int64
}

// Next returns the earliest time.
func (a *Agenda) Next() int64 {
	if len(a.blocks) == 0 {
		return NoTime
	}
	return a.first
}

// Note says that the message at o expires at a time. Those below floor are finished.
func (a *Agenda) Note(o message.Offset, at int64, floor func() message.Offset) {
	a.first = min(a.Next(), at)
	number := o >> (leastShift + a.shift)
	i, found := slices.BinarySearchFunc(a.blocks, number, func(b block, n message.Offset) int { return cmp.Compare(b.number, n) })
	if found {
		a.blocks[i].at = min(a.blocks[i].at, at)
		return
	}
	if a.blocks = slices.Insert(a.blocks, i, block{number, at}); len(a.blocks) <= maxBlocks {
		return
	}
	passed := floor() >> (leastShift + a.shift)
	a.blocks = slices.DeleteFunc(a.blocks, func(b block) bool { return b.number < passed })
	for len(a.blocks) > maxBlocks*3/4 {
		a.coarsen()
	}
	a.findFirst()
}

func (a *Agenda) coarsen() {
	joined := a.blocks[:0]
	for _, b := range a.blocks {
		if n := len(joined) - 1; n >= 0 && joined[n].number == b.number/2 {
			joined[n].at = min(joined[n].at, b.at)
		} else {
			joined = append(joined, block{b.number / 2, b.at})
		}
	}
	a.blocks, a.shift = joined, a.shift+1
}

func (a *Agenda) findFirst() {
	a.first = NoTime
	for _, b := range a.blocks {
		a.first = min(a.first, b.at)
	}
}

// Take removes and returns the block with the earliest time, of which there must
// be one. The caller notes again those of its messages that live on.
func (a *Agenda) Take() message.Range {
	i := slices.IndexFunc(a.blocks, func(b block) bool { return b.at == a.first })
	number, shift := a.blocks[i].number, leastShift+a.shift
	if a.blocks = slices.Delete(a.blocks, i, i+1); len(a.blocks) == 0 {
		*a = Agenda{}
	}
	a.findFirst()
	return message.Range{Start: number << shift, End: (number + 1) << shift}
}
