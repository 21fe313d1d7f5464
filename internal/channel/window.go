package channel

import (
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

// Window is the unfinished messages that a channel has read from the log. Its
// owner scans the log into it with Next and Admit, and hands out what Take returns.
type Window struct {
	cursor *Cursor
	rules  Rules
	share  share
	gate   gate

	// Invariant: each unfinished message below next is in pending, waits in the gate
	// or for its tag, or was reported Unreadable. Nothing at or above limit is read.
	next, limit message.Offset
	halted      bool // at unreadable messages, on an ordered channel

	pending  table
	queues   []queue // by Tag
	parked   int     // in all queues
	unplaced int
	yield    bool
	dying    list
	delays
	census

	progress   Progress // not yet taken for the log
	unlogged   int      // messages in progress
	events     []trace.Event
	departures Departures
}

// Rules is what a window is told of its channel.
type Rules struct {
	catalog.Policy
	Parks   bool // it has somewhere for dead letters even without a target
	Shelves bool // there is an index
	Traced  bool
}

// queue is the messages for the consumers of one tag.
type queue struct {
	ready  list
	parked waiters // met by another tag's scan, on a channel with no order
}

// Delivery is a message that is now in flight.
type Delivery struct {
	Ref      Ref
	Attempts uint16
	Shelved  bool // its record is the owner's, from Recall
}

func (m *pending) delivery() Delivery { return Delivery{m.ref, m.attempts, m.shelved} }

// NewWindow returns a window that starts at the cursor's floor. The owner
// goes on updating cursor, and then tells the window what has changed.
func NewWindow(cursor *Cursor, order catalog.Order, budget *Budget, limits *Limits) *Window {
	return &Window{
		cursor: cursor, share: share{budget: budget}, gate: newGate(order), next: cursor.Floor(), queues: make([]queue, 1),
		delays: delays{limits: limits, memory: share{budget: limits.Memory}, resume: Never},
	}
}

// Close returns the window's part of the budgets.
func (w *Window) Close() {
	w.share.hold(0)
	w.memory.hold(0)
}

// SetRules applies to whatever happens from now on.
func (w *Window) SetRules(r Rules) { w.rules = r }

// SetLimit says that the messages below limit may be delivered.
func (w *Window) SetLimit(limit message.Offset) { w.limit = limit }

// Order returns the order in force.
func (w *Window) Order() catalog.Order { return w.gate.order }

// SetOrder changes the order. Messages in flight stay so.
func (w *Window) SetOrder(order catalog.Order) {
	if order != w.gate.order {
		w.rescan(order, len(w.queues)-1, nil)
	}
}

// SetTags says that consumers now want so many tags. shelved returns the new Tag
// of a recalled message; the others get theirs as they are admitted again.
func (w *Window) SetTags(tags int, shelved func(message.Offset) Tag) {
	w.rescan(w.gate.order, tags, shelved)
}

// DropWaiters forgets the messages that wait behind keys, to read them again when asked.
func (w *Window) DropWaiters() {
	if w.gate.waiting+w.parked > 0 {
		w.rescan(w.gate.order, len(w.queues)-1, nil)
	}
}

// rescan has every unfinished message pass a new gate.
func (w *Window) rescan(order catalog.Order, tags int, retag func(message.Offset) Tag) {
	var recalled []*pending
	for i := range w.queues {
		for q := &w.queues[i].ready; q.head != nil; q.remove(q.head) {
			if q.head.shelved {
				recalled = append(recalled, q.head)
			}
		}
	}
	w.queues, w.parked, w.unplaced = make([]queue, tags+1), 0, 0
	for m := range w.pending.all() {
		if m.placed = m.shelved; !m.placed {
			w.unplaced++
		} else if retag != nil {
			m.ref.Tag = retag(m.ref.Offset)
		}
	}
	for _, m := range recalled {
		w.queues[m.ref.Tag].ready.pushBack(m)
	}
	w.gate, w.next, w.halted = newGate(order), w.cursor.Floor(), false
	w.share.hold(w.heldBack())
}

// heldBack leaves out the unplaced, because only reading on can free them.
func (w *Window) heldBack() int {
	return max(w.pending.len-w.unplaced-w.count(inFlight), 0) + w.gate.waiting + w.parked
}

// Next returns the offset that Admit wants next, if it wants one now.
func (w *Window) Next() (message.Offset, bool) {
	w.next = w.cursor.NextUnfinished(w.next)
	if w.next >= w.limit || w.halted || !w.gate.open() || w.resume != Never && w.next >= w.reached {
		return w.next, false
	}
	return w.next, !w.share.spent(w.heldBack())
}

// HasReady reports whether Take may have a message for the consumers of a tag.
func (w *Window) HasReady(tag Tag) bool { return w.queues[tag].ready.len+w.queues[tag].parked.len > 0 }

// Yielding reports whether a fresh message should be admitted before the next
// Take, so that one that fails over and over cannot keep a small RDY to itself.
func (w *Window) Yielding() bool { return w.yield }

// Available estimates how many messages could be handed out now.
func (w *Window) Available() int {
	return w.count(ready) + w.parked + int(w.limit-min(w.next, w.limit))
}

// Admit takes the message that Next asked for, on behalf of c.
func (w *Window) Admit(c *Consumer, ref *Ref, key []byte, now Now) {
	hash, verdict := w.gate.enter(ref, key)
	if verdict == wait {
		return
	}
	w.next, w.yield = ref.Offset+1, false
	if w.next > w.reached {
		w.reach(now.Mono)
	}
	if verdict != pass {
		return
	}
	if q := &w.queues[ref.Tag]; (ref.Tag != c.Tag || q.parked.len > 0) && w.gate.order == catalog.OrderNone && w.pending.get(ref.Offset) == nil {
		q.parked.push(*ref)
		w.parked++
		return
	}
	w.place(ref, hash, now)
}

// Unreadable says that the messages from Next up to end cannot be read. They
// stay unfinished. An ordered channel halts, since they may have had any key.
func (w *Window) Unreadable(end message.Offset) {
	if w.halted = w.gate.order != catalog.OrderNone; !w.halted {
		w.next = max(w.next, end)
	}
}

// adopt returns the pending message that ref names, making it if need be, ready and unplaced.
func (w *Window) adopt(ref *Ref) (m *pending, isNew bool) {
	if m = w.pending.get(ref.Offset); m != nil {
		return m, false
	}
	m = spare.Get().(*pending)
	*m = pending{}
	if m.ref = *ref; len(w.cursor.retries) > 0 {
		retry := w.cursor.retries[ref.Offset]
		m.attempts, m.setback = retry.Attempts, retry.setback
	}
	w.pending.put(m)
	w.tally(m, 1)
	w.unplaced++
	return m, true
}

// place takes a message that its gate let through.
func (w *Window) place(ref *Ref, key keyHash, now Now) {
	m, isNew := w.adopt(ref)
	if isNew && m.attempts > 0 {
		if delay := now.Until(w.cursor.retries[ref.Offset].Due); delay > 0 {
			w.postpone(m, delay, now)
		}
	}
	w.unplaced--
	m.key, m.ref.Tag, m.placed = key, ref.Tag, true
	if m.stage == ready {
		w.queues[ref.Tag].ready.pushBack(m)
	}
}

// Take puts the next message that is ready for c in flight to it.
func (w *Window) Take(c *Consumer, now Now) (Delivery, bool) {
	q := &w.queues[c.Tag]
	for q.ready.head == nil {
		if q.parked.len == 0 {
			return Delivery{}, false
		}
		w.parked--
		if ref := q.parked.pop(); !w.cursor.Finished(ref.Offset) {
			w.place(&ref, noKey, now)
		}
	}
	m := q.ready.head
	w.move(m, inFlight)
	m.consumer, m.delivered = c, now.Mono
	m.attempts = min(m.attempts+1, message.MaxAttempts)
	c.track(m, now.Mono)
	return m.delivery(), true
}

// Committed takes progress that was just applied to the cursor. Only now does
// a key move on, so a leader that cannot commit cannot advance one.
func (w *Window) Committed(p *Progress, now Now) {
	for _, r := range p.Finished {
		for o := r.Start; o < r.End; o++ {
			w.retire(o, now)
		}
	}
	for _, o := range p.Unshelved {
		w.retire(o, now)
	}
	w.share.hold(w.heldBack())
}

// retire lets go of the message at o, if it is pending, and passes its key on.
func (w *Window) retire(o message.Offset, now Now) {
	m := w.pending.get(o)
	if m == nil {
		return
	}
	key, holds := m.key, m.placed && !m.shelved
	w.forget(m)
	for holds {
		ref, ok := w.gate.release(key)
		if !ok {
			return
		}
		// A waiter is finished already if it was in flight during a rescan, or died in line.
		if !w.cursor.Finished(ref.Offset) {
			w.place(&ref, key, now)
			return
		}
	}
}

func (w *Window) forget(m *pending) {
	w.unlist(m)
	w.tally(m, -1)
	w.setLooping(m, false)
	if !m.placed {
		w.unplaced--
	}
	if !m.shelved && m.ref.Offset < w.weighed && m.stage != ready {
		w.weight -= int64(m.ref.Body)
	}
	w.pending.remove(m)
	spare.Put(m)
}

// Shrink lets go of memory that was kept for reuse.
func (w *Window) Shrink() {
	if w.events = nil; w.pending.len == 0 {
		w.pending, w.gate.keys, w.deferred = table{}, map[keyHash]lane{}, nil
	}
}

// Skipped says that messages were just finished in the cursor without being consumed.
// Consumers lose those that they have in flight, and the rest must be weighed again.
func (w *Window) Skipped() {
	w.rescan(w.gate.order, len(w.queues)-1, nil)
	for m := range w.pending.all() {
		if o := m.ref.Offset; m.shelved && !w.cursor.Shelved(o) || !m.shelved && w.cursor.Finished(o) {
			w.forget(m)
		}
	}
	w.ResetWeight()
	w.share.hold(w.heldBack())
}
