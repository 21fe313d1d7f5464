package partition

import (
	"maps"
	"slices"
	"time"

	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

const (
	// producerLife is in log time, and far above both a client's retries and
	// any jump of the clock.
	producerLife = 6 * time.Hour
	maxProducers = 32768
)

// producers remembers each producer's latest batches, to recognise a retry.
type producers map[message.ProducerID]*producer

type producer struct {
	sequence message.Sequence // of the last of recent
	time     int64
	recent   []placed // at most message.RetryWindow, oldest first
}

// placed is where a batch went.
type placed struct {
	offset   message.Offset
	position message.Position
}

func (t producers) record(h *segment.Header) {
	p := t[h.Producer]
	if p == nil {
		if len(t) >= maxProducers {
			t.forgetOldest()
		}
		p = new(producer)
		t[h.Producer] = p
	}
	if h.Sequence != p.sequence+1 {
		p.recent = nil // damage took the batches between
	}
	if len(p.recent) == message.RetryWindow {
		p.recent = slices.Delete(p.recent, 0, 1)
	}
	p.sequence, p.time, p.recent = h.Sequence, h.Time, append(p.recent, placed{h.Offset, h.Position})
}

// last returns a producer's latest sequence, or zero.
func (t producers) last(id message.ProducerID) message.Sequence {
	if p := t[id]; p != nil {
		return p.sequence
	}
	return 0
}

func (t producers) find(id message.ProducerID, sequence message.Sequence) (placed, bool) {
	p := t[id]
	if p == nil || sequence > p.sequence || p.sequence-sequence >= message.Sequence(len(p.recent)) {
		return placed{}, false
	}
	return p.recent[len(p.recent)-1-int(p.sequence-sequence)], true
}

// forgetOldest drops a quarter of the table, so that its cost is spread thin.
func (t producers) forgetOldest() {
	times := make([]int64, 0, len(t))
	for _, p := range t {
		times = append(times, p.time)
	}
	slices.Sort(times)
	t.forgetUpTo(times[len(times)/4])
}

// expire drops those that have been silent for producerLife while others wrote.
func (t producers) expire() {
	var newest int64
	for _, p := range t {
		newest = max(newest, p.time)
	}
	t.forgetUpTo(newest - int64(producerLife))
}

func (t producers) forgetUpTo(time int64) {
	maps.DeleteFunc(t, func(_ message.ProducerID, p *producer) bool { return p.time <= time })
}

func (t producers) appendTo(dst []byte) []byte {
	dst = codec.Append(dst, len(t))
	for _, id := range slices.Sorted(maps.Keys(t)) {
		p := t[id]
		dst = codec.Append(dst, uint64(id), uint64(p.sequence), uint64(p.time), uint64(len(p.recent)))
		for _, b := range p.recent {
			dst = codec.Append(dst, uint64(b.offset), uint64(b.position))
		}
	}
	return dst
}

func decodeProducers(d *codec.Decoder) producers {
	t := producers{}
	for range d.Len() {
		id := codec.Next[message.ProducerID](d)
		p := &producer{sequence: codec.Next[message.Sequence](d), time: codec.Next[int64](d)}
		for range d.Len() {
			p.recent = append(p.recent, placed{codec.Next[message.Offset](d), codec.Next[message.Position](d)})
		}
		t[id] = p
	}
	return t
}
