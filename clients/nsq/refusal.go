package nsq

import (
	"slices"

	"example.com/strand/internal/wire"
)

// divisible reports whether a refused batch may be tried again in parts, so that
// no call fails for another's sake. Where a refusal makes dead letters, that
// would leave a message both dead and stored.
func (b *batch) divisible() bool {
	return b.faulted && !b.inDoubt && len(b.parts) > 1 &&
		(codeOf(b.doom) != wire.ChannelFull || !b.lane.topic.route.Unshared)
}

// halve queues the calls of b as two batches, which take no others.
func (l *lane) halve(b *batch, broken *brokenKeys) {
	half, added := len(b.parts)/2, 0
	l.seal()
	l.topic.move(b, broken, func(c *call) ticket {
		if added++; added == half+1 {
			l.seal()
		}
		return l.add(c)
	})
	l.seal()
}

func (l *lane) seal() {
	if n := len(l.queue); n > 0 {
		l.queue[n-1].sealed = true
	}
}

// takeNumbersBack unnumbers the queue if its head met a full channel and the rest
// are surely not stored. A channel can be full for hours, and a new producer id
// after each refusal would crowd other producers out of the broker's memory.
func (l *lane) takeNumbersBack() {
	if len(l.queue) == 0 {
		return
	}
	head := l.queue[0]
	if !head.faulted || codeOf(head.doom) != wire.ChannelFull || head.Producer != l.producer {
		return
	}
	sent := int(l.sequence-head.Sequence) + 1
	if sent > len(l.queue) || slices.ContainsFunc(l.queue[:sent], func(b *batch) bool { return b.inDoubt || b.Producer != l.producer }) {
		return
	}
	l.sequence = head.Sequence - 1
	for _, b := range l.queue[:sent] {
		b.Producer, b.outOfTurn = 0, false
	}
}

// overflow is a call that a full channel has refused on its own.
type overflow struct {
	count, bytes int
	cause        error
}

// overflowOf returns nil unless b says something of the calls behind it. It
// does not where each must reach the broker to become a dead letter.
func overflowOf(b *batch) *overflow {
	if !b.faulted || len(b.parts) > 1 || codeOf(b.doom) != wire.ChannelFull || b.lane.topic.route.Unshared {
		return nil
	}
	c := b.calls()[0]
	return &overflow{len(c.bodies), c.bodyBytes(), b.doom}
}

// sift queues the calls that might fit where o did not, and refuses the others.
// Asking about each would cost a round trip for every call in the queue.
func (o *overflow) sift(l *lane) func(*call) ticket {
	return func(c *call) ticket {
		if len(c.bodies) >= o.count && c.bodyBytes() >= o.bytes {
			return ticket{err: refused(o.cause)}
		}
		return l.add(c)
	}
}

func (c *call) bodyBytes() (n int) {
	for _, body := range c.bodies {
		n += len(body)
	}
	return n
}
