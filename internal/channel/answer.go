package channel

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// flying returns the message at o if it is in flight to c.
func (w *Window) flying(c *Consumer, o message.Offset) *pending {
	if m := w.pending.get(o); m != nil && m.consumer == c {
		return m
	}
	return nil
}

// land takes m out of flight.
func (w *Window) land(m *pending) {
	m.consumer.flight.remove(m)
	m.consumer = nil
	w.inFlight--
}

// Finish acknowledges the message at o, and reports whether c had it in flight.
func (w *Window) Finish(c *Consumer, o message.Offset) bool {
	m := w.flying(c, o)
	if m == nil {
		return false
	}
	w.land(m)
	m.stage = finishing
	w.progress.finish(o)
	w.finishing++
	w.unlogged++
	return true
}

// Requeue has the message at o delivered again after delay, and reports
// whether c had it in flight. It keeps its key meanwhile.
func (w *Window) Requeue(c *Consumer, o message.Offset, delay time.Duration, now Now) bool {
	m := w.flying(c, o)
	if m == nil {
		return false
	}
	w.retry(m, delay, now)
	return true
}

func (w *Window) retry(m *pending, delay time.Duration, now Now) {
	w.land(m)
	w.yield = w.yield || m.attempts > 1
	r := Retry{Offset: m.ref.Offset, Attempts: m.attempts}
	if delay > 0 {
		r.Due = now.Wall + int64(delay)
	}
	w.progress.Retries = append(w.progress.Retries, r)
	w.unlogged++
	w.schedule(m, delay, now.Mono)
}

// Touch restarts the timeout of the message at o, and reports whether c had it in flight.
func (w *Window) Touch(c *Consumer, o message.Offset, now Instant) bool {
	m := w.flying(c, o)
	if m == nil {
		return false
	}
	c.flight.remove(m)
	c.track(m, now)
	return true
}

// Expire requeues c's overdue messages and returns how many there were.
func (w *Window) Expire(c *Consumer, now Now) (n int) {
	for ; c.Deadline() <= now.Mono; n++ {
		w.retry(c.flight.head, 0, now)
	}
	return n
}

// Abandon requeues, oldest first, all that c has in flight.
func (w *Window) Abandon(c *Consumer, now Now) {
	all := make([]*pending, 0, c.flight.len)
	for m := c.flight.head; m != nil; m = m.next {
		all = append(all, m)
	}
	slices.SortFunc(all, func(a, b *pending) int { return cmp.Compare(a.ref.Offset, b.ref.Offset) })
	for _, m := range all {
		w.retry(m, 0, now)
	}
}

// NextDue returns when the next delay ends.
func (w *Window) NextDue() Instant {
	if len(w.deferred) == 0 {
		return Never
	}
	return w.deferred[0].due
}

// Ripen readies the messages whose delay has ended.
func (w *Window) Ripen(now Instant) {
	for w.NextDue() <= now {
		w.schedule(heap.Pop(&w.deferred).(*pending), 0, now)
	}
}

// Unlogged reports whether there is progress to log, and whether deliveries
// are, or soon could be, waiting for its commit.
func (w *Window) Unlogged() (some, urgent bool) {
	keysWait := w.gate.order != catalog.OrderNone && len(w.progress.Finished) > 0
	return w.unlogged > 0, keysWait || w.unlogged >= 4*allowance || w.unlogged >= allowance && w.share.spent(w.heldBack())
}

// TakeProgress returns the progress since the last call, for the owner to log.
func (w *Window) TakeProgress() Progress {
	p := w.progress
	p.compact()
	w.progress, w.unlogged = Progress{}, 0
	return p
}
