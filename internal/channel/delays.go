package channel

import (
	"container/heap"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const (
	// A message that keeps being requeued for less than this is in a loop.
	shortDelay = time.Minute
	// trickle is the time between fresh messages on a throttled channel.
	trickle = 10 * time.Millisecond
	// A delay under this is over before the index could help.
	briefDelay = time.Second
	// A straggler has had this many attempts, and keeps an old segment from being deleted.
	stragglerAttempts = 3
	// crowd is how many messages may be on their way out of memory before more are looked at.
	crowd = 8192
)

// delays is the messages that a window keeps for later.
type delays struct {
	limits   *Limits
	memory   share
	deferred byDue
	shelving list           // the deferred that are to move to the index
	old      message.Offset // messages below this are in sealed segments

	looping int
	reached message.Offset // the furthest that the scan has been
	resume  Instant        // when a throttled scan goes on; otherwise Never
}

func (d *delays) inMemory() int { return len(d.deferred) - d.shelving.len }

// SetOld says that a message below o keeps a sealed segment from being deleted.
func (w *Window) SetOld(o message.Offset) { w.old = o }

// mayShelve is false on an ordered channel, where a delayed message holds its key.
func (w *Window) mayShelve(m *pending) bool {
	return m.shelved || w.rules.Shelves && w.gate.order == catalog.OrderNone
}

// postpone makes m ready after delay, and lists it for the index if it should wait there.
func (w *Window) postpone(m *pending, delay time.Duration, now Now) {
	w.sleep(m, now.Mono.Add(delay))
	straggler := m.ref.Offset < w.old && m.attempts >= stragglerAttempts && !m.looping
	if w.mayShelve(m) && (delay > w.limits.Threshold || delay >= briefDelay && (m.shelved || straggler || w.memory.spent(w.inMemory()))) {
		w.listForShelf(m)
	}
}

func (w *Window) sleep(m *pending, due Instant) {
	w.move(m, deferred)
	m.due = due
	heap.Push(&w.deferred, m)
}

func (w *Window) listForShelf(m *pending) {
	m.shelving = true
	w.shelving.pushBack(m)
	w.memory.hold(w.inMemory())
}

// Inherited returns the end of the messages that were requeued before the window was made.
func (w *Window) Inherited() (end message.Offset) {
	for o := range w.cursor.retries {
		end = max(end, o+1)
	}
	return end
}

// Retried reports whether the cursor knows of an attempt at the message at o, or of its release.
func (w *Window) Retried(o message.Offset) bool {
	_, ok := w.cursor.retries[o]
	return ok
}

// Postpone takes an unfinished message ahead of the scan, if it was requeued or
// its publisher made it due later.
func (w *Window) Postpone(ref *Ref, due int64, now Now) {
	retry, retried := w.cursor.retries[ref.Offset]
	if retried || ref.Offset < w.cursor.released {
		due = retry.Due
	}
	if due <= now.Wall && retry.Attempts == 0 {
		return
	}
	if m, isNew := w.adopt(ref); isNew && due > now.Wall {
		if w.postpone(m, now.Until(due), now); !retried {
			w.noteDelay(m, due)
		}
	}
}

// Crowded reports whether Postpone and Discard should wait for earlier messages
// to leave memory. With stuck, none is reaching the index just now.
func (w *Window) Crowded(stuck bool) bool {
	switch {
	case w.count(finishing) >= 2*crowd:
		return true
	case w.shelving.len > 0 && !stuck:
		return w.shelving.len+w.count(moving) >= crowd
	}
	// Once the scan has placed them, they count against the node's budget.
	scanBehind := w.unplaced >= crowd && w.next < w.limit
	return scanBehind && (stuck || !w.mayShelve(&pending{})) && (w.shelving.len > 0 || w.memory.spent(w.inMemory()))
}

// NextDue returns when the next delay ends, or a throttled scan goes on.
func (w *Window) NextDue() Instant {
	if len(w.deferred) == 0 {
		return w.resume
	}
	return min(w.deferred[0].due, w.resume)
}

// Ripen readies the messages whose delay has ended.
func (w *Window) Ripen(now Instant) {
	if w.resume <= now {
		w.resume = Never
	}
	for len(w.deferred) > 0 && w.deferred[0].due <= now {
		w.wake(w.deferred[0])
	}
}

func (w *Window) wake(m *pending) {
	if w.move(m, ready); !m.placed && m.attempts == 0 {
		w.forget(m) // the scan will find it, so a channel with no consumer keeps nothing
	}
}

// Released says that the cursor has ended every delay.
func (w *Window) Released() {
	all := slices.Clone(w.deferred)
	slices.SortFunc(all, byOffset)
	for _, m := range all {
		w.wake(m)
	}
}

// HasShelving reports whether Shelving has messages.
func (w *Window) HasShelving() bool { return w.shelving.len > 0 }

// Shelving returns the next messages that should move to the index, up to about so many bytes.
func (w *Window) Shelving(bytes int) []Delivery { return w.shelving.front(bytes) }

// Shelve returns the due time of the message at o, if that should still move to
// the index. The owner then logs the move, and calls Shelved once it is committed.
func (w *Window) Shelve(o message.Offset, now Now) (d Delivery, due int64, ok bool) {
	m := w.pending.get(o)
	if m == nil || !m.shelving {
		return d, 0, false
	}
	if !w.mayShelve(m) {
		w.sleep(m, m.due)
		return d, 0, false
	}
	w.move(m, moving)
	return m.delivery(), now.wallAt(m.due), true
}

// Shelved says that the cursor now has the message at o in the index.
func (w *Window) Shelved(o message.Offset, now Now) {
	w.retire(o, now)
	w.share.hold(w.heldBack())
}

// Recall takes back a message from the index, unless it has it. Its owner keeps the
// record for as long as Has reports the message.
func (w *Window) Recall(ref *Ref, attempts uint16, due int64, now Now) bool {
	if w.Has(ref.Offset) {
		return false
	}
	if retry, ok := w.cursor.retries[ref.Offset]; ok {
		attempts, due = retry.Attempts, retry.Due
	}
	m := spare.Get().(*pending)
	*m = pending{ref: *ref, attempts: attempts, stage: moving, placed: true, shelved: true}
	w.pending.put(m)
	if w.tally(m, 1); due > now.Wall {
		w.sleep(m, now.Mono.Add(now.Until(due)))
	} else {
		w.move(m, ready)
	}
	return true
}

// Reshelve lists a recalled message for the index again, if it is far from due.
func (w *Window) Reshelve(o message.Offset, now Instant) {
	if m := w.pending.get(o); m != nil && m.stage == deferred && !m.shelving && m.due > now.Add(briefDelay) {
		w.listForShelf(m)
	}
}

// Has reports whether the message at o is in memory.
func (w *Window) Has(o message.Offset) bool { return w.pending.get(o) != nil }

func (w *Window) setLooping(m *pending, looping bool) {
	if looping && !m.looping {
		w.looping++
	} else if m.looping && !looping {
		w.looping--
	}
	m.looping = looping
}

// throttled reports whether over half of the messages that were read since the
// oldest unfinished one are in a loop. More would most likely join them.
func (w *Window) throttled() bool {
	return w.looping > 0 && w.looping >= w.limits.Looping && 2*message.Offset(w.looping) > w.reached-min(w.cursor.Floor(), w.reached)
}

// reach says that the scan has admitted a fresh message.
func (w *Window) reach(now Instant) {
	if w.reached = w.next; w.throttled() {
		w.resume = now.Add(trickle)
	}
}

// Recalled counts the messages from the index that have yet to be handed out.
func (w *Window) Recalled() int { return w.recalled[ready] + w.recalled[deferred] + w.recalled[dying] }

// RecalledLeaving reports whether any message from the index is dying or finishing.
func (w *Window) RecalledLeaving() bool { return w.recalled[dying]+w.recalled[finishing] > 0 }
