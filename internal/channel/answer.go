package channel

import (
	"cmp"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

const usualMaxBackoff = 15 * time.Minute

// flying returns the message at o if it is in flight to c.
func (w *Window) flying(c *Consumer, o message.Offset) *pending {
	if m := w.pending.get(o); m != nil && m.consumer == c {
		return m
	}
	return nil
}

// Finish acknowledges the message at o, and reports whether c had it in flight.
func (w *Window) Finish(c *Consumer, o message.Offset) bool {
	m := w.flying(c, o)
	if m != nil {
		w.note(m, trace.Finished)
		w.finish(m)
	}
	return m != nil
}

func (w *Window) finish(m *pending) {
	w.move(m, finishing)
	if w.unlogged++; m.shelved {
		w.progress.Unshelved = append(w.progress.Unshelved, m.ref.Offset)
	} else {
		w.progress.finish(m.ref.Offset)
	}
}

// Requeue has the message at o delivered again after delay, and reports
// whether c had it in flight. It keeps its key meanwhile.
func (w *Window) Requeue(c *Consumer, o message.Offset, delay time.Duration, now Now) bool {
	m := w.flying(c, o)
	if m != nil {
		w.fail(m, Requeued, delay, now)
	}
	return m != nil
}

// Reject makes the message at o a dead letter, and reports whether c had it in flight.
func (w *Window) Reject(c *Consumer, o message.Offset, r message.Rejection, now Now) bool {
	if r.Tentative && (w.gate.order != catalog.OrderNone || w.rules.MaxAttempts > 0) {
		return w.Requeue(c, o, r.Delay, now)
	}
	m := w.flying(c, o)
	if m != nil {
		w.kill(m, r.Reason)
	}
	return m != nil
}

// fail ends a delivery that came to nothing.
func (w *Window) fail(m *pending, why Setback, delay time.Duration, now Now) {
	if m.setback = uint8(slices.Index(setbacks[:], why)); why == TimedOut {
		w.note(m, trace.TimedOut)
	} else {
		w.note(m, trace.Requeued)
	}
	switch {
	case m.expired:
		w.kill(m, message.Expired)
		return
	case w.rules.MaxAttempts > 0 && int(m.attempts) >= w.rules.MaxAttempts:
		w.kill(m, message.AttemptLimit)
		return
	case why != ConsumerLeft:
		delay = max(delay, w.backoff(m.attempts))
	}
	w.yield = w.yield || m.attempts > 1
	w.setLooping(m, why == Requeued && m.attempts > 1 && delay < shortDelay)
	w.retry(m, delay, now)
}

func (w *Window) backoff(attempts uint16) time.Duration {
	delay, most := w.rules.Backoff, cmp.Or(w.rules.MaxBackoff, max(w.rules.Backoff, usualMaxBackoff))
	for ; delay > 0 && delay < most && attempts > 1; attempts-- {
		delay *= 2
	}
	return min(delay, most)
}

// retry has m delivered after delay, even if the leader changes.
func (w *Window) retry(m *pending, delay time.Duration, now Now) {
	r := Retry{Offset: m.ref.Offset, Attempts: m.attempts, setback: m.setback}
	if delay > 0 {
		r.Due = now.Wall + int64(delay)
		w.postpone(m, delay, now)
		w.noteDelay(m, r.Due)
	} else {
		w.move(m, ready)
	}
	w.progress.Retries = append(w.progress.Retries, r)
	w.unlogged++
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

// TimeOut requeues c's overdue messages and returns how many there were.
func (w *Window) TimeOut(c *Consumer, now Now) (n int) {
	for ; c.Deadline() <= now.Mono; n++ {
		w.fail(c.flight.head, TimedOut, 0, now)
	}
	return n
}

// Abandon requeues, oldest first, all that c has in flight.
func (w *Window) Abandon(c *Consumer, now Now) {
	all := make([]*pending, 0, c.flight.len)
	for m := c.flight.head; m != nil; m = m.next {
		all = append(all, m)
	}
	slices.SortFunc(all, byOffset)
	for _, m := range all {
		w.fail(m, ConsumerLeft, 0, now)
	}
}

func byOffset(a, b *pending) int { return cmp.Compare(a.ref.Offset, b.ref.Offset) }

// Unlogged reports whether there is progress to log, and whether deliveries
// are, or soon could be, waiting for its commit.
func (w *Window) Unlogged() (some, urgent bool) {
	keysWait := w.gate.order != catalog.OrderNone && len(w.progress.Finished) > 0
	roomWaits := len(w.progress.Unshelved) >= allowance/4
	return w.unlogged > 0, keysWait || roomWaits || w.unlogged >= 4*allowance || w.unlogged >= allowance && w.share.spent(w.heldBack())
}

// TakeProgress returns the progress since the last call, for the owner to log.
func (w *Window) TakeProgress() Progress {
	p := w.progress
	p.compact()
	w.progress, w.unlogged = Progress{}, 0
	return p
}
