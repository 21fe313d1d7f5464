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
// connection, or from before a new route or a withdrawal. So does a channel that
// is moved back, which shows in a key that is crowded. The usual cost is a few
// comparisons for a whole parcel.
func (in *inbox) screen(p *parcel, crowded bool) bool {
	again := p.session.mayRepeat(p) || p.attempts > 1 || crowded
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
		p.session.suspectFinished(p)
	}
	p.eachTwin(overlapping, func(m, old *Message) {
		if old.phase != ended {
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

// coverTwin reports whether the response to m may be sent. The broker would take
// it for a delivery parked behind m on the same connection, so that one is dropped;
// unless it is a replay, which is owed a handling of its own.
func (in *inbox) coverTwin(m *Message) bool {
	twin := in.twin(m)
	if twin == nil || twin.from.session != m.from.session {
		return true
	}
	if twin.from.attempts == 1 && !m.from.orphaned {
		return false
	}
	in.drop(twin)
	return true
}

// unparkTwin puts the delivery parked behind m, if any, first in the queue.
func (in *inbox) unparkTwin(m *Message) bool {
	twin := in.twin(m)
	if twin != nil {
		delete(in.parked, m.identity())
		if in.mayStart(twin) {
			in.queue = slices.Insert(in.queue, in.head, twin)
		}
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
