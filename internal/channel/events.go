package channel

import (
	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

func (w *Window) traces(m *pending) bool { return w.rules.Traced || m.ref.Trace != 0 }

func (w *Window) record(m *pending, e trace.Event) {
	e.ID, e.Count, e.TraceID, e.Attempts = message.NewID(0, m.ref.Offset), 1, m.ref.Trace, m.attempts
	if m.consumer != nil {
		e.Host = m.consumer.Host
	}
	w.events = trace.Append(w.events, &e)
}

func (w *Window) note(m *pending, step trace.Step) {
	if w.traces(m) {
		w.record(m, trace.Event{Step: step})
	}
}

func (w *Window) noteDelay(m *pending, due int64) {
	if w.traces(m) {
		w.record(m, trace.Event{Step: trace.Delayed, Due: due})
	}
}

func (w *Window) noteDeath(m *pending, step trace.Step, reason message.Reason) {
	if w.traces(m) {
		w.record(m, trace.Event{Step: step, Reason: reason})
	}
}

// Sent says that the message at o, which Take gave to c, is on its way. Only a traced one need be told of.
func (w *Window) Sent(c *Consumer, o message.Offset) {
	if m := w.flying(c, o); m != nil {
		w.note(m, trace.Delivered)
	}
}

// TakeEvents returns the steps of traced messages since the last call, valid until
// the window is next used. They have no time, names or partition.
func (w *Window) TakeEvents() []trace.Event {
	events := w.events
	w.events = w.events[:0]
	return events
}
