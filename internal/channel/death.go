package channel

import (
	"slices"

	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

var reasons = [...]message.Reason{message.Rejected, message.AttemptLimit, message.Expired, message.LengthLimit, message.ByOperator}

// Departures counts the messages that left a channel unconsumed, or were refused.
// One that expires or overflows can also be a dead letter.
type Departures struct {
	Filtered, Expired, Overflowed, Refused, DeadLetters uint64
}

// kill sends m to be a dead letter or, if it has nowhere to go, finishes it.
// It keeps its key until then.
func (w *Window) kill(m *pending, reason message.Reason) {
	letter := w.rules.DeadLetter != ""
	switch reason {
	case message.Expired:
		w.departures.Expired++
		w.note(m, trace.Expired)
	case message.LengthLimit:
		w.departures.Overflowed++
	default:
		letter = letter || w.rules.Parks
	}
	w.setLooping(m, false)
	if m.reason = uint8(max(slices.Index(reasons[:], reason), 0)); letter {
		w.move(m, dying)
		return
	}
	if reason != message.Expired {
		w.noteDeath(m, trace.Dropped, reason)
	}
	w.finish(m)
}

func (m *pending) waits() bool { return m.stage == ready || m.stage == deferred }

// Discard finishes an unfinished message that is not for this channel, unless it is in flight.
func (w *Window) Discard(ref *Ref, filtered bool) {
	m, _ := w.adopt(ref)
	if !m.waits() {
		return
	}
	if filtered {
		w.departures.Filtered++
		w.note(m, trace.Filtered)
	}
	w.finish(m)
}

// Expire ends the life of an unfinished message. One that is in flight may still be finished.
func (w *Window) Expire(ref *Ref) {
	m, _ := w.adopt(ref)
	if m.expired = true; m.waits() {
		w.kill(m, message.Expired)
	}
}

// Revoke takes back a message that Take gave to c, if it turns out to have expired.
func (w *Window) Revoke(c *Consumer, o message.Offset) {
	if m := w.flying(c, o); m != nil {
		m.attempts--
		w.kill(m, message.Expired)
	}
}

// Overflow drops the message that Oldest returned.
func (w *Window) Overflow(ref *Ref) {
	m, _ := w.adopt(ref)
	w.kill(m, message.LengthLimit)
}

// Refused counts messages that the length limit turned away.
func (w *Window) Refused(n int) { w.departures.Refused += uint64(n) }

// BuriedRefused counts those of them that became dead letters.
func (w *Window) BuriedRefused(n int) { w.departures.DeadLetters += uint64(n) }

// MayKill reports whether there is room for Expire and Overflow.
func (w *Window) MayKill() bool { return w.count(dying) < crowd && w.count(finishing) < 2*crowd }

// HasDying reports whether Dying has messages.
func (w *Window) HasDying() bool { return w.dying.len > 0 }

// Dying returns the next dead letters, up to about so many bytes.
func (w *Window) Dying(bytes int) []Delivery { return w.dying.front(bytes) }

// Cause returns why the message at o is dying, or nothing if it no longer is.
func (w *Window) Cause(o message.Offset) message.Reason {
	if m := w.pending.get(o); m != nil && m.stage == dying {
		return reasons[m.reason]
	}
	return ""
}

// Buried finishes the message at o, whose dead letter is safe.
func (w *Window) Buried(o message.Offset) {
	if reason := w.Cause(o); reason != "" {
		m := w.pending.get(o)
		w.departures.DeadLetters++
		w.noteDeath(m, trace.DeadLettered, reason)
		w.finish(m)
	}
}

// PassOver keeps a message whose record cannot be read from holding up others
// that are dying or are to be shelved.
func (w *Window) PassOver(o message.Offset) {
	switch m := w.pending.get(o); {
	case m == nil:
	case m.stage == dying:
		w.move(m, dying)
	case m.shelving:
		w.sleep(m, m.due)
	}
}

// front returns the first messages of l: one at least, and up to about so many bytes.
func (l *list) front(bytes int) (messages []Delivery) {
	const overhead = 64
	for m := l.head; m != nil && bytes > 0; m = m.next {
		messages, bytes = append(messages, m.delivery()), bytes-int(m.ref.Size)-overhead
	}
	return messages
}
