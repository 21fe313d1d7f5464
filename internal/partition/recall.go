package partition

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
)

const (
	// Messages are read back from the index between one and two leads before they are due.
	recallLead     = 250 * time.Millisecond
	recallMessages = 1024
	recallBytes    = 256 << 10
	// recalledCost is the memory of a recalled message, beside its record.
	recalledCost = 320
	// cloggedBytes of recalled messages are enough for a channel that has some on their way out.
	cloggedBytes = 8 << 20
	// mostRecalledBytes bounds those that a channel has in flight, whatever its consumers' RDY.
	mostRecalledBytes = 32 << 20
)

var lastKey = delay.Key{Round: math.MaxUint64}

// recaller is a channel's place in the delayed index.
type recaller struct {
	room     *Cache
	recalled map[message.Offset]*delay.Message // those that the window has
	holding  int64                             // their cost

	// Invariant: every shelved message with a key below recallFrom is recalled or passed.
	recallFrom delay.Key
	recallAt   int64 // when the next is due, or earlier
	// reshelved is the messages put since the last flush began, of which a scan may find an older version.
	reshelved roaring64.Bitmap
	// passed is the messages that were left in the index for want of room, by channel.Tag, so that other tags could go on.
	passed []roaring64.Bitmap
	survey
}

func (r *recaller) charge(m *delay.Message, sign int64) {
	cost := sign * int64(len(m.Record)+recalledCost)
	r.holding += cost
	r.room.free.Add(-cost)
}

func (r *recaller) letGo(o message.Offset) {
	if m := r.recalled[o]; m != nil {
		r.charge(m, -1)
		if delete(r.recalled, o); len(r.recalled) == 0 {
			r.recalled = nil // an emptied map keeps its memory
		}
	}
}

// mayRecall reports whether to read on. A channel always has enough to keep its consumers busy.
func (ch *liveChannel) mayRecall() bool {
	return ch.hasRoom() || ch.maySpare() && (ch.window.Recalled() == 0 || len(ch.tags) > 0 && slices.ContainsFunc(ch.consumers, ch.hungry))
}

// hasRoom reports whether ch may read ahead. It does only for consumers, and while it leaves some room for other channels.
func (ch *liveChannel) hasRoom() bool {
	return len(ch.consumers) > 0 && ch.holding < 4*ch.room.free.Load()
}

// maySpare reports whether ch may go past its room for a consumer that has nothing else.
func (ch *liveChannel) maySpare() bool { return ch.holding < mostRecalledBytes && !ch.clogged() }

// clogged reports whether ch holds many records, and some only wait for a commit or a dead letter.
func (ch *liveChannel) clogged() bool {
	return ch.holding >= cloggedBytes && ch.window.RecalledLeaving()
}

func (r *recaller) lookBack(from delay.Key, at int64) {
	if r.recallAt = min(r.recallAt, at); from.Compare(r.recallFrom) < 0 {
		r.recallFrom = from
	}
}

// dueAt returns when the message with a key needs attention.
func (ch *liveChannel) dueAt(k delay.Key) int64 {
	if k.Round < ch.cursor.Round() {
		return 0
	}
	return k.At
}

func (p *Partition) shelved(id catalog.ChannelID, k delay.Key) {
	if ch := p.byID[id]; ch != nil {
		now := p.env.Now()
		ch.window.Shelved(k.Offset, now)
		ch.letGo(k.Offset)
		ch.reshelved.Add(uint64(k.Offset))
		ch.lookBack(k, ch.dueAt(k))
		if k.Compare(ch.surveyFrom) < 0 {
			ch.surveyFrom = k
		}
		if ch.dueAt(k) <= now.Wall {
			ch.surveyedAt = 0
		}
	}
}

func (p *Partition) released(id catalog.ChannelID) {
	if ch := p.byID[id]; ch != nil {
		ch.window.Released()
		ch.recallAt, ch.surveyedAt = 0, 0
		p.surveyNow(ch)
	}
}

// nextRecall returns how long it is until ch should read the index, if it should.
func (p *Partition) nextRecall(ch *liveChannel, now channel.Now) (time.Duration, bool) {
	if _, ok := ch.nextPassed(); ok && p.shelfErr == nil {
		return 0, true
	}
	return now.Until(ch.recallAt - int64(recallLead)), ch.recallAt != channel.NoTime && ch.cursor.HasShelved() && ch.mayRecall()
}

// recall reads back ch's next messages, releasing mu meanwhile.
func (p *Partition) recall(ch *liveChannel, from delay.Key) {
	if !ch.mayRecall() { // it was due only for what it had passed
		ch.lookBack(from, 0)
		return
	}
	limit := recallMessages
	if len(ch.consumers) == 0 {
		limit /= 16
	}
	p.mu.Unlock()
	found, err := p.index.scan(ch.spec.ID, from, limit, recallBytes)
	p.mu.Lock()
	if p.shelfFailed(err); !p.runs(ch) {
		return
	}
	now, at := p.env.Now(), channel.NoTime
	var void []delay.Op
	for i := range found {
		m := &found[i]
		if at = ch.dueAt(m.Key); now.Until(at) > 2*recallLead {
			break
		}
		if from = after(m.Key); !ch.cursor.Shelved(m.Offset) {
			void = append(void, delay.Op{Verb: delay.Remove, Channel: ch.spec.ID, Message: delay.Message{Key: m.Key}})
		} else if !ch.reshelved.Contains(uint64(m.Offset)) && !ch.pass(m) {
			ch.takeBack(*m, now)
		}
	}
	if ch.lookBack(from, at); len(void) > 0 {
		p.index.add(0, void)
	}
}

// takeBack gives the window a message from the index.
func (ch *liveChannel) takeBack(m delay.Message, now channel.Now) {
	r := decoded(m.Record)
	ref := channel.Ref{Offset: m.Offset, Trace: r.TraceID, Size: uint32(len(m.Record)), Tag: ch.tagOf(&r)}
	if m.Round < ch.cursor.Round() {
		m.Due = 0
	}
	if !ch.window.Recall(&ref, m.Attempts, m.Due, now) {
		return
	}
	if ch.recalled == nil {
		ch.recalled = map[message.Offset]*delay.Message{}
	}
	ch.recalled[m.Offset] = &m
	ch.overdue.Remove(uint64(m.Offset))
	ch.charge(&m, 1)
	ch.screen(&m, now)
}

// screen ends a recalled message that has expired or that the filter no longer passes, and reports whether it lives on.
func (ch *liveChannel) screen(m *delay.Message, now channel.Now) bool {
	switch r, ref := decoded(m.Record), (channel.Ref{Offset: m.Offset}); {
	case !ch.filter.Match(r.Headers):
		ch.window.Discard(&ref, true)
	case ch.expiry(m.Time, r) <= now.Wall:
		ch.window.Expire(&ref)
	default:
		return true
	}
	return false
}

// reviewRecalled screens the recalled messages again, and sends back
// those that came early for an expiry that no longer holds.
func (p *Partition) reviewRecalled(ch *liveChannel) {
	if len(ch.recalled) == 0 {
		return
	}
	now := p.env.Now()
	for _, o := range slices.Sorted(maps.Keys(ch.recalled)) {
		if m := ch.recalled[o]; ch.screen(m, now) && m.At < now.Wall {
			ch.window.Reshelve(o, now.Mono)
		}
	}
}
