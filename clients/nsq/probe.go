package nsq

import (
	"fmt"
	"slices"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// probe is a session's suspects: deliveries of messages that a handler has lately
// finished on it. If that acknowledgement crossed the delivery on the way, it
// counted, and the key has moved on. If not, as in a replay, the message must be
// handled. So a suspect is touched, in a round of renewal, and is queued unless
// the touch is refused.
type probe struct {
	suspects []*Message
	asked    int // how many of the first are in the round under way
}

func (s *session) suspectFinished(p *parcel) {
	before := len(s.probe.suspects)
	for _, spans := range [...][]storedSpan{s.finished.older, s.finished.newer} {
		for _, span := range spans {
			for i, to := p.overlap(span.ids); i < to && span.stored == p.stored; i++ {
				if m := &p.messages[i]; m.flags.Or(flagSuspect)&flagSuspect == 0 {
					s.probe.suspects = append(s.probe.suspects, m)
				}
			}
		}
	}
	if added := s.probe.suspects[before:]; len(added) > 0 {
		s.commands = s.takeFins(s.commands) // they must be read before the touches
		for _, m := range added {
			s.touch(m.id())
		}
		s.askToConfirm()
	}
}

// dropSuspect takes the broker's refusal of a touch.
func (s *session) dropSuspect(refusal *wire.Error) {
	var id message.ID
	if _, err := fmt.Sscanf(refusal.Text, "message %x", &id); err != nil {
		return
	}
	for _, m := range s.probe.suspects {
		if m.id() == id && m.phase == waiting {
			s.inbox.drop(m)
		}
	}
}

// clearSuspects ends the round for those that were in it.
func (s *session) clearSuspects() {
	for _, m := range s.probe.suspects[:s.probe.asked] {
		m.flags.And(^uint32(flagSuspect))
		s.inbox.reconsider(m)
	}
	s.probe = probe{suspects: slices.Delete(s.probe.suspects, 0, s.probe.asked)}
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
