package nsq

import (
	"slices"

	"example.com/strand/internal/message"
)

// identity tells messages apart. An id is not enough: a leader that lacks the
// end of the log gives those ids to new messages.
type identity struct {
	id     message.ID
	stored int64
}

func (m *Message) identity() identity { return identity{m.id(), m.from.stored} }

// screen squares a new parcel with earlier deliveries of its messages, their
// twins, and reports whether any might exist. A broker that restarts and a new
// leader count attempts afresh, so a first delivery can have one on another
// connection, or from before a new route or a withdrawal. The usual cost is a
// few comparisons for a whole parcel.
func (in *inbox) screen(p *parcel) bool {
	again := p.session.mayRepeat(p) || p.attempts > 1
	if !again && len(in.sessions) == 1 {
		return false
	}
	var overlapping []*parcel
	for _, s := range in.sessions {
		if again || s != p.session {
			for _, h := range s.held {
				if from, to := p.overlap(h.ids); from < to && h.parcel != p && h.parcel.stored == p.stored {
					overlapping = append(overlapping, h.parcel)
				}
			}
		}
	}
	// The waiting twins go first, to make room for the new ones to be parked.
	dropped := false
	p.eachTwin(overlapping, func(_, old *Message) {
		if old.phase == waiting || old.phase == detached {
			in.drop(old)
			dropped = true
		}
	})
	if dropped {
		in.sweep()
	}
	if again {
		in.refinish(p)
	}
	p.eachTwin(overlapping, func(m, old *Message) {
		if m.phase == waiting && old.phase != ended {
			in.parked[m.identity()] = m
		}
	})
	return true
}

func (s *session) expectRepeats() { s.repeatsTo = append(s.repeatsTo[:0], s.highest...) }

// mayRepeat notes p's ids, and reports whether the session had got as far
// before it last came to expect repeats.
func (s *session) mayRepeat(p *parcel) bool {
	i := int(p.first.Partition())
	if i >= len(s.highest) {
		s.highest = append(s.highest, make([]message.ID, i+1-len(s.highest))...)
	}
	s.highest[i] = max(s.highest[i], p.first+message.ID(len(p.messages)-1))
	return i < len(s.repeatsTo) && p.first <= s.repeatsTo[i]
}

// overlap returns the indexes of the parcel's messages that are among ids.
func (p *parcel) overlap(ids message.Span) (from, to message.ID) {
	start, end := max(p.first, ids.First), min(p.first+message.ID(len(p.messages)), ids.First+message.ID(ids.Count))
	if start >= end {
		return 0, 0
	}
	return start - p.first, end - p.first
}

func (p *parcel) ids() message.Span {
	return message.Span{First: p.first, Count: uint32(len(p.messages))}
}

func (p *parcel) eachTwin(others []*parcel, visit func(m, old *Message)) {
	for _, other := range others {
		for i, to := p.overlap(other.ids()); i < to; i++ {
			visit(&p.messages[i], &other.messages[p.first+i-other.first])
		}
	}
}

// refinish acknowledges again the messages that a handler has finished on this
// connection. The first acknowledgement crossed the redelivery on the way: it
// may have counted, and then the key has moved on.
func (in *inbox) refinish(p *parcel) {
	s := p.session
	var twins []*Message
	for _, spans := range [...][]storedSpan{s.finished.older, s.finished.newer} {
		for _, span := range spans {
			for i, to := p.overlap(span.ids); i < to && span.stored == p.stored; i++ {
				twins = append(twins, &p.messages[i])
			}
		}
	}
	for _, m := range twins {
		if m.phase == waiting {
			s.finish(m)
			in.end(m)
		}
	}
}

// dropCoveredTwin drops the delivery parked behind m if it came on the same
// connection, because the broker will take the response to m as its own.
func (in *inbox) dropCoveredTwin(m *Message) {
	if twin := in.twin(m); twin != nil && twin.from.session == m.from.session {
		in.drop(twin)
	}
}

// unparkTwin puts the delivery parked behind m, if any, first in the queue.
func (in *inbox) unparkTwin(m *Message) bool {
	twin := in.twin(m)
	if twin != nil {
		delete(in.parked, m.identity())
		in.queue = slices.Insert(in.queue, in.head, twin)
	}
	return twin != nil
}

func (in *inbox) twin(m *Message) *Message {
	if len(in.parked) == 0 {
		return nil
	}
	return in.parked[m.identity()]
}

// drop ends a delivery that is not in a handler, with no response. If it may
// be in the queue, a sweep must follow.
func (in *inbox) drop(m *Message) {
	if in.twin(m) == m {
		delete(in.parked, m.identity())
	}
	in.end(m)
}

// storedSpan is consecutive messages that were stored at one time.
type storedSpan struct {
	ids    message.Span
	stored int64
}

// recentIDs remembers at least the last limit messages added to it.
type recentIDs struct {
	older, newer []storedSpan
}

func (r *recentIDs) add(m identity, limit int) {
	if n := len(r.newer); n > 0 {
		if last := &r.newer[n-1]; last.stored == m.stored && last.ids.First+message.ID(last.ids.Count) == m.id {
			last.ids.Count++
			return
		}
	}
	if len(r.newer) >= limit {
		r.older, r.newer = r.newer, r.older[:0]
	}
	r.newer = append(r.newer, storedSpan{message.Span{First: m.id, Count: 1}, m.stored})
}
