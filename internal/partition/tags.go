package partition

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
)

func (ch *liveChannel) tagNamed(tag string) channel.Tag {
	return channel.Tag(slices.Index(ch.tags, tag) + 1)
}

// tagOf says which consumers get r. Headers are read only while some want a tag.
func (ch *liveChannel) tagOf(r *message.Record) channel.Tag {
	if len(ch.tags) == 0 || len(r.Headers) == 0 {
		return 0
	}
	return ch.tagNamed(message.DispatchTag(r.Headers))
}

// setTags shares the messages out anew, as a tag has gained its first consumer or lost its last.
func (ch *liveChannel) setTags(tags []string) {
	if ch.anyPassed() {
		ch.lookBack(delay.Key{}, 0)
	}
	ch.tags, ch.passed = tags, make([]roaring64.Bitmap, len(tags)+1)
	for _, c := range ch.consumers {
		c.flight.Tag = ch.tagNamed(c.tag)
	}
	ch.window.SetTags(len(tags), func(o message.Offset) channel.Tag {
		r := decoded(ch.recalled[o].Record)
		return ch.tagOf(&r)
	})
}

func (ch *liveChannel) hungry(c *Consumer) bool { return !ch.window.HasReady(c.flight.Tag) }

func (ch *liveChannel) wanted(tag channel.Tag) bool {
	return slices.ContainsFunc(ch.consumers, func(c *Consumer) bool { return c.flight.Tag == tag && ch.hungry(c) })
}

// pass leaves m in the index, and reports so, if there is no room and no consumer waits for its tag.
func (ch *liveChannel) pass(m *delay.Message) bool {
	if len(ch.tags) == 0 || ch.window.Has(m.Offset) {
		return false
	}
	r := decoded(m.Record)
	tag := ch.tagOf(&r)
	if ch.passed[tag].IsEmpty() && (ch.hasRoom() || ch.wanted(tag)) {
		return false
	}
	ch.passed[tag].Add(uint64(m.Offset))
	return true
}

func (ch *liveChannel) anyPassed() bool {
	for i := range ch.passed {
		if !ch.passed[i].IsEmpty() {
			return true
		}
	}
	return false
}

// nextPassed returns a tag whose passed messages there is room for, or whose consumers have nothing else.
func (ch *liveChannel) nextPassed() (channel.Tag, bool) {
	if !ch.anyPassed() || !ch.maySpare() {
		return 0, false
	}
	for _, c := range ch.consumers {
		if tag := c.flight.Tag; !ch.passed[tag].IsEmpty() && (ch.hasRoom() || ch.hungry(c)) {
			return tag, true
		}
	}
	return 0, false
}

// recallPassed reads back some of a tag's messages, releasing mu meanwhile.
func (p *Partition) recallPassed(ch *liveChannel, tag channel.Tag) {
	passed := &ch.passed[tag] // if the tags change, the scan starts again without it
	for bytes := 0; bytes < recallBytes && !passed.IsEmpty(); bytes += recalledCost {
		o := passed.Minimum()
		p.mu.Unlock()
		m, ok, err := p.index.get(ch.spec.ID, message.Offset(o))
		p.mu.Lock()
		if p.shelfFailed(err); err != nil || !p.runs(ch) {
			return
		}
		if passed.Remove(o); ok && ch.cursor.Shelved(m.Offset) && !ch.reshelved.Contains(o) {
			ch.takeBack(m, p.env.Now())
		}
		bytes += len(m.Record)
	}
}
