package load

import (
	"fmt"
	"sync/atomic"
)

// maxMessages bounds a run, and with it the ledger at 32 MiB.
const maxMessages = 1 << 28

// ledger numbers messages and ticks each off once, so that a repeat cannot
// stand in for a loss.
type ledger struct {
	seen []atomic.Uint64 // one bit per message

	issued atomic.Uint64
	// Keeps the publishers' counter off the handlers' cache line.
	_       [128]byte
	handled atomic.Uint64
	repeats atomic.Uint64
}

func newLedger() *ledger {
	return &ledger{seen: make([]atomic.Uint64, maxMessages/64)}
}

// issue reserves up to want numbers below limit.
func (l *ledger) issue(want, limit uint64) (first, count uint64) {
	for {
		first = l.issued.Load()
		count = min(want, limit-first)
		if l.issued.CompareAndSwap(first, first+count) {
			return first, count
		}
	}
}

func (l *ledger) tick(number uint64) error {
	if number >= l.issued.Load() {
		return fmt.Errorf("message %d was delivered but never published", number)
	}
	bit := uint64(1) << (number % 64)
	if l.seen[number/64].Or(bit)&bit != 0 {
		l.repeats.Add(1)
	} else {
		l.handled.Add(1)
	}
	return nil
}

func (l *ledger) backlog() uint64 {
	handled := l.handled.Load() // first, so that the difference cannot be negative
	return l.issued.Load() - handled
}
