package channel

import (
	"container/heap"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// Window is the unfinished messages that a channel has read from the log. Its
// owner scans the log into it with Next and Admit, and hands out what Take returns.
type Window struct {
	cursor *Cursor
	share  share
	gate   gate

	// Invariant: each unfinished message below next is in pending, waits in the
	// gate, or was reported Unreadable. Nothing at or above limit is read.
	next, limit message.Offset
	inherited   message.Offset // the delays from before a restart are all below this
	halted      bool           // at unreadable messages, on an ordered channel

	pending  table
	ready    list
	deferred byDue
	inFlight int
	unplaced int
	yield    bool

	progress  Progress // not yet taken for the log
	unlogged  int      // messages in progress
	finishing int
}

// Delivery is a message that is now in flight.
type Delivery struct {
	Ref      Ref
	Attempts uint16
}

// NewWindow returns a window that starts at the cursor's floor. The owner
// goes on updating cursor, and then tells the window with Committed or Skipped.
func NewWindow(cursor *Cursor, order catalog.Order, budget *Budget) *Window {
	w := &Window{cursor: cursor, share: share{budget: budget}, gate: newGate(order), next: cursor.Floor()}
	for o := range cursor.retries {
		w.inherited = max(w.inherited, o+1)
	}
	return w
}

// Close returns the window's part of the budget.
func (w *Window) Close() { w.share.hold(0) }

// SetLimit says that the messages below limit may be delivered.
func (w *Window) SetLimit(limit message.Offset) { w.limit = limit }

// Order returns the order in force.
func (w *Window) Order() catalog.Order { return w.gate.order }

// SetOrder changes the order. Messages in flight stay so.
func (w *Window) SetOrder(order catalog.Order) {
	if order != w.gate.order {
		w.rescan(order)
	}
}

// DropWaiters forgets the messages that wait behind keys, to read them again when asked.
func (w *Window) DropWaiters() {
	if w.gate.waiting > 0 {
		w.rescan(w.gate.order)
	}
}

// rescan has every unfinished message pass a new gate.
func (w *Window) rescan(order catalog.Order) {
	for w.ready.head != nil {
		w.ready.remove(w.ready.head)
	}
	for m := range w.pending.all() {
		m.placed = false
	}
	w.gate, w.next, w.halted, w.unplaced = newGate(order), w.cursor.Floor(), false, w.pending.len
	w.share.hold(w.heldBack())
}

// heldBack leaves out the unplaced, because only reading on can free them.
func (w *Window) heldBack() int {
	return max(w.pending.len-w.unplaced-w.inFlight, 0) + w.gate.waiting
}

// Next returns the offset that Admit wants next, if it wants one now.
func (w *Window) Next() (message.Offset, bool) {
	w.next = w.cursor.nextUnfinished(w.next)
	if w.next >= w.limit || w.halted || !w.gate.open() {
		return w.next, false
	}
	return w.next, !w.share.spent(w.heldBack())
}

// HasReady reports whether Take has a message.
func (w *Window) HasReady() bool { return w.ready.len > 0 }

// Yielding reports whether a fresh message should be admitted before the next
// Take, so that one that fails over and over cannot keep a small RDY to itself.
func (w *Window) Yielding() bool { return w.yield }

// Available estimates how many messages could be handed out now.
func (w *Window) Available() int { return w.ready.len + int(w.limit-min(w.next, w.limit)) }

// Admit takes the message that Next asked for.
func (w *Window) Admit(ref Ref, key []byte, now Now) {
	hash, verdict := w.gate.enter(ref, key)
	if verdict == wait {
		return
	}
	w.next, w.yield = ref.Offset+1, false
	if verdict == pass {
		w.place(ref, hash, now)
	}
}

// Unreadable says that the messages from Next up to end cannot be read. They
// stay unfinished. An ordered channel halts, since they may have had any key.
func (w *Window) Unreadable(end message.Offset) {
	if w.halted = w.gate.order != catalog.OrderNone; !w.halted {
		w.next = max(w.next, end)
	}
}

// place takes a message that its gate let through.
func (w *Window) place(ref Ref, key keyHash, now Now) {
	m := w.pending.get(ref.Offset)
	if m != nil {
		w.unplaced--
	} else {
		m = spare.Get().(*pending)
		*m = pending{ref: ref}
		w.pending.put(m)
		if retry, ok := w.cursor.retries[ref.Offset]; ok {
			m.attempts = retry.Attempts
			w.schedule(m, time.Duration(max(retry.Due-now.Wall, 0)), now.Mono)
		}
	}
	m.key, m.placed = key, true
	if m.stage == ready {
		w.ready.pushBack(m)
	}
}

// schedule makes m ready after delay.
func (w *Window) schedule(m *pending, delay time.Duration, now Instant) {
	if delay > 0 {
		m.stage, m.due = deferred, now.Add(delay)
		heap.Push(&w.deferred, m)
	} else if m.stage = ready; m.placed {
		w.ready.pushBack(m)
	}
}

// Take puts the next ready message in flight to c.
func (w *Window) Take(c *Consumer, now Instant) (Delivery, bool) {
	m := w.ready.head
	if m == nil {
		return Delivery{}, false
	}
	w.ready.remove(m)
	m.stage, m.consumer, m.delivered = inFlight, c, now
	m.attempts = min(m.attempts+1, message.MaxAttempts)
	c.track(m, now)
	w.inFlight++
	return Delivery{m.ref, m.attempts}, true
}

// Committed takes progress that was just applied to the cursor. Only now does
// a key move on, so a leader that cannot commit cannot advance one.
func (w *Window) Committed(p *Progress, now Now) {
	for _, r := range p.Finished {
		for o := r.Start; o < r.End; o++ {
			if m := w.pending.get(o); m != nil {
				w.retire(m, now)
			}
		}
	}
	w.share.hold(w.heldBack())
}

func (w *Window) retire(m *pending, now Now) {
	key, placed := m.key, m.placed
	w.forget(m)
	for placed {
		ref, ok := w.gate.release(key)
		if !ok {
			return
		}
		// A waiter is finished already if it was in flight during a rescan.
		if !w.cursor.Finished(ref.Offset) {
			w.place(ref, key, now)
			return
		}
	}
}

func (w *Window) forget(m *pending) {
	if m.stage == finishing {
		w.finishing--
	}
	if !m.placed {
		w.unplaced--
	}
	w.pending.remove(m)
	spare.Put(m)
}

// Shrink lets go of memory that was kept for reuse.
func (w *Window) Shrink() {
	if w.pending.len == 0 {
		w.pending, w.gate.keys, w.deferred = table{}, map[keyHash]lane{}, nil
	}
}

// Skipped says that r was just finished in the cursor without being consumed.
// Consumers lose the messages of r that they have in flight.
func (w *Window) Skipped(r message.Range) {
	w.rescan(w.gate.order)
	w.deferred = slices.DeleteFunc(w.deferred, func(m *pending) bool { return r.Contains(m.ref.Offset) })
	heap.Init(&w.deferred)
	for m := range w.pending.all() {
		if r.Contains(m.ref.Offset) {
			if m.stage == inFlight {
				w.land(m)
			}
			w.forget(m)
		}
	}
	w.share.hold(w.heldBack())
}

// Stats describes a window.
type Stats struct {
	InFlight, Deferred, Finishing int
	Waiting                       int  // behind a key
	Halted                        bool // at unreadable messages
	OverBudget                    bool // reading has stopped until some are finished
	Looping                       int  // requeued again and again, with short delays
	Throttled                     bool // because of those
}

// Stats describes the window.
func (w *Window) Stats(now Now) Stats {
	s := Stats{
		InFlight: w.inFlight, Deferred: len(w.deferred), Finishing: w.finishing, Waiting: w.gate.waiting,
		Halted: w.halted, OverBudget: w.next < w.limit && w.share.spent(w.heldBack()),
	}
	if w.next < w.inherited {
		for o, retry := range w.cursor.retries {
			if retry.Due > now.Wall && w.pending.get(o) == nil {
				s.Deferred++
			}
		}
	}
	return s
}

// Blocker returns the message with the most others waiting behind it.
func (w *Window) Blocker() (Ref, bool) {
	holder, waiting := w.gate.longest()
	if waiting == 0 {
		return Ref{}, false
	}
	return w.pending.get(holder).ref, true
}
