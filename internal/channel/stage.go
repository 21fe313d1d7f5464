package channel

import (
	"container/heap"

	"example.com/strand/internal/message"
)

// census counts a window's messages, for its length limit and its stats.
type census struct {
	logged, recalled [stages]int   // the pending messages, by where their records are
	bytes            [stages]int64 // of the logged ones' bodies

	weighed  message.Offset
	weight   int64          // of the bodies of the unfinished messages below weighed
	idleFrom message.Offset // every unfinished message below this is pending, and not ready
}

func (c *census) tally(m *pending, n int) {
	if m.shelved {
		c.recalled[m.stage] += n
		return
	}
	c.logged[m.stage] += n
	c.bytes[m.stage] += int64(n) * int64(m.ref.Body)
}

func (c *census) count(s stage) int { return c.logged[s] + c.recalled[s] }

// busy counts the unfinished messages of the log that are not waiting for a consumer.
func (c *census) busy() (n int, bytes int64) {
	for s := ready + 1; s < stages; s++ {
		n, bytes = n+c.logged[s], bytes+c.bytes[s]
	}
	return n, bytes
}

// move takes m to another stage, and lists it there if it is ready or dying.
func (w *Window) move(m *pending, to stage) {
	w.unlist(m)
	w.tally(m, -1)
	m.stage = to
	w.tally(m, 1)
	switch to {
	case dying:
		w.dying.pushBack(m)
	case ready:
		if w.idleFrom = min(w.idleFrom, m.ref.Offset); m.placed {
			w.queues[m.ref.Tag].ready.pushBack(m)
		}
	default:
	}
}

func (w *Window) unlist(m *pending) {
	switch m.stage {
	case ready:
		if m.placed {
			w.queues[m.ref.Tag].ready.remove(m)
		}
	case inFlight:
		m.consumer.flight.remove(m)
		m.consumer = nil
	case deferred:
		heap.Remove(&w.deferred, int(m.heapAt))
		if m.shelving {
			w.shelving.remove(m)
			m.shelving = false
		}
		w.memory.hold(w.inMemory())
	case dying:
		w.dying.remove(m)
	default:
	}
}

// Weigh counts the body of the unfinished message at o. Each comes once, in order.
func (w *Window) Weigh(o message.Offset, bodyBytes int) {
	w.weighed, w.weight = o+1, w.weight+int64(bodyBytes)
}

// ResetWeight has the messages weighed again.
func (w *Window) ResetWeight() { w.weighed, w.weight = 0, 0 }

// Length returns how many of the messages below end wait for a consumer, and
// the weight of those that have been weighed.
func (w *Window) Length(end message.Offset) (messages, bytes int64) {
	n, busy := w.busy()
	return int64(w.cursor.Unfinished(end)) - int64(n), max(w.weight-busy, 0)
}

// Oldest returns the first message at or after from that waits for a consumer.
func (w *Window) Oldest(from message.Offset) message.Offset {
	o := w.cursor.NextUnfinished(max(from, w.idleFrom))
	for m := w.pending.get(o); m != nil && m.stage != ready; m = w.pending.get(o) {
		o = w.cursor.NextUnfinished(o + 1)
	}
	if from <= w.idleFrom {
		w.idleFrom = o
	}
	return o
}
