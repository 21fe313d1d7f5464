package partition

import (
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// liveChannel is a channel as the leader runs it.
type liveChannel struct {
	spec   catalog.Channel
	cursor *channel.Cursor
	window *channel.Window
	scanner

	consumers []*Consumer
	waiting   []*Consumer // in the order of their turns
	regulars  int         // consumers that are not on standby

	requeues, timeouts uint64
}

// configure brings the partition in line with topic, which has it in the same epoch.
func (p *Partition) configure(topic *catalog.Topic) {
	p.mu.Lock()
	var changes []byte
	sameID := func(a, b catalog.Channel) bool { return a.ID == b.ID }
	if p.topic == nil || p.topic.Paused != topic.Paused || len(p.topic.Partitions) != len(topic.Partitions) ||
		!slices.EqualFunc(p.topic.Channels, topic.Channels, sameID) {
		changes = appendConfigure(nil, configurationOf(topic, p.log.Extent().Start))
	}
	if p.topic = topic; p.stopped == nil {
		p.children, p.reconfigured = childrenOf(topic, p.number), true
		if p.askForHello(p.leader.Place(p.placement())...); !p.leader.MayConfirm() {
			p.failPublishes(errShort)
		}
		for _, peer := range p.leader.Peers() {
			p.ship(peer) // it may have been barred
		}
		p.advance()
	}
	p.submitChanges(changes, nil)
}

// Settle confirms once all that the partition was asked before is committed.
func (p *Partition) Settle(done Confirmer) {
	p.mu.Lock()
	p.submitChanges(nil, done)
}

func (p *Partition) stored(e *segment.Entry) {
	if p.tail.wanted {
		p.tail.push(e)
	}
}

func (p *Partition) configured() { p.reconfigured = true }

func (p *Partition) progressed(id catalog.ChannelID, progress *channel.Progress) {
	if ch := p.byID[id]; ch != nil {
		ch.window.Committed(progress, p.env.Now())
	}
}

func (p *Partition) skipped(id catalog.ChannelID, r message.Range) {
	if ch := p.byID[id]; ch != nil {
		ch.skipped(r)
	}
}

// syncChannels runs the channels that both the catalog and the log know.
func (p *Partition) syncChannels() {
	old := p.byID
	p.channels, p.byID = nil, make(map[catalog.ChannelID]*liveChannel, len(p.topic.Channels))
	for _, spec := range p.topic.Channels {
		cursor := p.state.cursors[spec.ID]
		if cursor == nil {
			continue
		}
		ch := old[spec.ID]
		if delete(old, spec.ID); ch == nil {
			ch = &liveChannel{
				cursor: cursor, window: channel.NewWindow(cursor, spec.Order, p.env.Budget),
				scanner: scanner{cache: p.env.Cache, readAgain: channel.Never},
			}
		}
		ch.spec = spec
		ch.applyOrder()
		p.channels, p.byID[ch.spec.ID] = append(p.channels, ch), ch
	}
	for _, ch := range old {
		p.dropConsumers(ch, ErrChannelGone)
		ch.close()
	}
	p.seatEarly()
}

func (ch *liveChannel) close() {
	ch.window.Close()
	ch.dropReadAhead()
}

func (ch *liveChannel) applyOrder() {
	order := ch.spec.Order
	if slices.ContainsFunc(ch.consumers, func(c *Consumer) bool { return c.sequential }) {
		order = catalog.OrderPartition
	}
	ch.window.SetOrder(order)
}

// serve offers consumers what has been committed, and lets go of what they are past.
func (p *Partition) serve() {
	keep, foremost := noOffset, message.Offset(0)
	for _, ch := range p.channels {
		ch.window.SetLimit(p.limitOf(ch))
		p.wakeBy(ch.window.NextDue())
		ch.wake()
		if len(ch.consumers) > 0 {
			next, _ := ch.window.Next()
			keep, foremost = min(keep, ch.cursor.Floor()), max(foremost, next)
		}
	}
	p.tail.wanted = keep != noOffset
	p.tail.trim(keep, foremost)
	p.passBarriers()
}

// limit is the end of what channels may see.
func (p *Partition) limit() message.Offset { return min(p.end.Offset, p.state.hold) }

// wake offers the channel's work to each waiting consumer until one will fetch at once.
func (ch *liveChannel) wake() {
	if len(ch.waiting) == 0 || !ch.hasWork() {
		return
	}
	n := 0
	for taken := false; !taken && n < len(ch.waiting); n++ {
		c := ch.waiting[n]
		c.waiting, taken = false, c.sink.Offer()
	}
	ch.waiting = slices.Delete(ch.waiting, 0, n)
}

func (ch *liveChannel) hasWork() bool {
	if ch.spec.Paused {
		return false
	}
	_, more := ch.window.Next()
	return more && ch.mayScan() || ch.window.HasReady()
}

// skipped tells the window and the consumers that r was finished for them.
func (ch *liveChannel) skipped(r message.Range) {
	before := make([]int, len(ch.consumers))
	for i, c := range ch.consumers {
		before[i] = c.flight.InFlight()
	}
	ch.window.Skipped(r)
	for i, c := range ch.consumers {
		c.sink.Withdrawn(before[i] - c.flight.InFlight())
	}
}

// EmptyChannel finishes every message that the channel has, in flight or not.
func (p *Partition) EmptyChannel(id catalog.ChannelID, done Confirmer) {
	p.mu.Lock()
	p.submitChanges(appendSkip(nil, id, message.Range{End: p.limit()}), done)
}

// Empty drops the messages that no channel has yet: those held back by a pause
// or kept for a first channel.
func (p *Partition) Empty(done Confirmer) {
	p.mu.Lock()
	changes := appendFloor(nil, p.end.Offset)
	for _, ch := range p.channels {
		changes = appendSkip(changes, ch.spec.ID, message.Range{Start: p.limit(), End: p.end.Offset})
	}
	p.submitChanges(changes, done)
}
