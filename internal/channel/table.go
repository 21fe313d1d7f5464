package channel

import (
	"iter"

	"example.com/strand/internal/message"
)

// maxRing covers a few full RDY windows.
const maxRing = 16384

// table finds pending messages by offset. Nearly all are recent and close
// together, so they sit in a ring, which is several times quicker than a map.
// A straggler moves to the map when a newer message needs its slot.
type table struct {
	ring       []*pending // a power of two long
	stragglers map[message.Offset]*pending
	len        int
}

func (t *table) slot(o message.Offset) **pending { return &t.ring[o&message.Offset(len(t.ring)-1)] }

func (t *table) get(o message.Offset) *pending {
	if t.len == 0 {
		return nil
	}
	if m := *t.slot(o); m != nil && m.ref.Offset == o {
		return m
	}
	return t.stragglers[o]
}

func (t *table) put(m *pending) {
	if 2*t.len >= len(t.ring) && len(t.ring) < maxRing {
		old := t.ring
		t.ring = make([]*pending, max(2*len(old), 16))
		for _, m := range old {
			if m != nil {
				*t.slot(m.ref.Offset) = m
			}
		}
	}
	slot := t.slot(m.ref.Offset)
	if old := *slot; old != nil {
		if t.stragglers == nil {
			t.stragglers = map[message.Offset]*pending{}
		}
		t.stragglers[old.ref.Offset] = old
	}
	*slot = m
	t.len++
}

func (t *table) remove(m *pending) {
	if slot := t.slot(m.ref.Offset); *slot == m {
		*slot = nil
	} else {
		delete(t.stragglers, m.ref.Offset)
	}
	t.len--
}

// all yields every message, and lets the caller remove it.
func (t *table) all() iter.Seq[*pending] {
	return func(yield func(*pending) bool) {
		for _, m := range t.ring {
			if m != nil && !yield(m) {
				return
			}
		}
		for _, m := range t.stragglers {
			if !yield(m) {
				return
			}
		}
	}
}
