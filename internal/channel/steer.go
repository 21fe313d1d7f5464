package channel

import (
	"slices"

	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

// Action is what an operator does to a message.
type Action string

// The actions.
const (
	RetryNow   Action = "retry"
	Skip       Action = "skip"
	DeadLetter Action = "dead_letter"
)

// Moving reports whether the message at o is on its way to the index, and so cannot be steered yet.
func (w *Window) Moving(o message.Offset) bool {
	m := w.pending.get(o)
	return m != nil && m.stage == moving
}

// Steer does a to a message that is unfinished or recalled, taking it from any
// consumer. It reports false if the message is as good as finished.
func (w *Window) Steer(ref *Ref, a Action, now Now) bool {
	m, _ := w.adopt(ref)
	switch {
	case m.stage == finishing:
		return false
	case a == Skip:
		w.noteDeath(m, trace.Dropped, message.ByOperator)
		w.finish(m)
	case a == DeadLetter:
		w.kill(m, message.ByOperator)
	case m.shelved && m.stage == deferred:
		w.sleep(m, now.Mono) // the index must hear of it, or a new leader would not look
		w.listForShelf(m)
	default:
		w.setLooping(m, false)
		w.retry(m, 0, now)
	}
	return true
}

// DropDelayed finishes the delayed messages that are in memory. It returns the
// recalled ones that are past their delay, which dropping the index must spare.
func (w *Window) DropDelayed() (spared []message.Offset) {
	for _, m := range slices.SortedFunc(w.pending.all(), byOffset) {
		if m.stage == deferred {
			w.noteDeath(m, trace.Dropped, message.ByOperator)
			w.finish(m)
		} else if m.shelved && m.stage != moving {
			spared = append(spared, m.ref.Offset)
		}
	}
	return spared
}
