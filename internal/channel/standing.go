package channel

import (
	"cmp"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// State says where a message is on its way through a channel.
type State string

// The states.
const (
	Queued        State = "queued" // for a consumer, or behind its key
	InFlight      State = "in_flight"
	Delayed       State = "delayed"
	DeadLettering State = "dead_lettering"
	Done          State = "finished" // or skipped, expired or dead-lettered
	Before        State = "before_channel"
)

// Setback says how a message's last delivery ended.
type Setback string

// The setbacks.
const (
	Requeued     Setback = "requeued"
	TimedOut     Setback = "timed_out"
	ConsumerLeft Setback = "consumer_left"
)

// Standing is where a message stands in a channel.
type Standing struct {
	State      State
	Deliveries uint16
	Setback    Setback // empty if it has had none, or that is not known
	Due        int64   // of a delay, or the timeout of a delivery, in Unix nanoseconds
	Behind     int     // messages known to wait for its key
}

var setbacks = [...]Setback{"", Requeued, TimedOut, ConsumerLeft}

var states = [stages]State{ready: Queued, inFlight: InFlight, deferred: Delayed, dying: DeadLettering, moving: Delayed, finishing: Done}

// Standing says where the message at o stands. For one that is in the index and
// not recalled, it knows only the state.
func (w *Window) Standing(o message.Offset, now Now) Standing {
	switch m := w.pending.get(o); {
	case m != nil:
		return w.standing(m, now)
	case w.cursor.Shelved(o):
		return Standing{State: Delayed}
	case o < w.cursor.start:
		return Standing{State: Before}
	case w.cursor.Finished(o):
		return Standing{State: Done}
	}
	return Standing{State: Queued, Deliveries: w.cursor.retries[o].Attempts}
}

func (w *Window) standing(m *pending, now Now) Standing {
	s := Standing{State: states[m.stage], Deliveries: m.attempts, Setback: setbacks[m.setback], Behind: w.behind(m)}
	if s.State == InFlight || s.State == Delayed {
		s.Due = now.wallAt(m.due)
	}
	return s
}

func (w *Window) behind(m *pending) int {
	switch {
	case !m.placed || m.shelved || w.gate.order == catalog.OrderNone:
		return 0
	case m.key == noKey:
		return int(max(w.cursor.Unfinished(w.limit), 1) - 1)
	}
	return w.gate.behind(m.key)
}

// Sighting is a message that is in memory.
type Sighting struct {
	Delivery
	Standing
	Host string // of the consumer that has it in flight
}

// sight returns the first of the messages that match, in an order and then by offset.
func (w *Window) sight(limit int, now Now, matches func(*pending) bool, order func(a, b *pending) int) []Sighting {
	var found []*pending
	for m := range w.pending.all() {
		if matches(m) {
			found = append(found, m)
		}
	}
	slices.SortFunc(found, func(a, b *pending) int { return cmp.Or(order(a, b), byOffset(a, b)) })
	sightings := make([]Sighting, min(limit, len(found)))
	for i := range sightings {
		m := found[i]
		if sightings[i] = (Sighting{Delivery: m.delivery(), Standing: w.standing(m, now)}); m.consumer != nil {
			sightings[i].Host = m.consumer.Host
		}
	}
	return sightings
}

// Held returns the messages that hold keys, and have had a setback, are delayed or
// have others behind them. Those with the most come first.
func (w *Window) Held(limit int, now Now) []Sighting {
	if w.gate.order == catalog.OrderNone {
		return nil
	}
	return w.sight(limit, now, func(m *pending) bool {
		untroubled := m.stage == ready && m.attempts == 0 || m.stage == inFlight && m.attempts == 1
		return !m.shelved && m.stage != finishing && (!untroubled || w.behind(m) > 0)
	}, func(a, b *pending) int { return cmp.Compare(w.behind(b), w.behind(a)) })
}

// Flying returns the messages in flight, oldest first.
func (w *Window) Flying(limit int, now Now) []Sighting {
	return w.sight(limit, now, func(m *pending) bool { return m.stage == inFlight }, byOffset)
}

// Sleeping returns the delayed messages that are in memory, soonest first.
func (w *Window) Sleeping(limit int, now Now) []Sighting {
	return w.sight(limit, now, func(m *pending) bool { return states[m.stage] == Delayed }, func(a, b *pending) int { return cmp.Compare(a.due, b.due) })
}
