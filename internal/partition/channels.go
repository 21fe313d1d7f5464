package partition

import (
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// returnPatience is how long a new leader keeps a channel for its consumers. It outlasts a stock client's lookup interval.
const returnPatience = 90 * time.Second

// liveChannel is a channel as the leader runs it.
type liveChannel struct {
	spec   catalog.Channel
	cursor *channel.Cursor
	window *channel.Window
	scanner
	sweeper
	recaller
	mourner

	consumers []*Consumer
	waiting   []*Consumer     // in the order of their turns
	regulars  map[string]int  // consumers that are not on standby, by tag
	tags      []string        // that consumers want; a channel.Tag is a place here, plus one
	idleSince channel.Instant // when it last had a consumer, or its expiry was changed
	awaitedTo channel.Instant // until then, an earlier leader's consumers may be on their way back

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
	for _, spec := range topic.Channels {
		if ch := p.byID[spec.ID]; ch != nil && ch.spec.Policy.Expires != spec.Policy.Expires {
			ch.idleSince = p.env.Now().Mono // time from before the policy does not count
		}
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
	for _, ch := range p.channels {
		p.siftFresh(ch, e)
	}
}

func (p *Partition) configured() { p.reconfigured = true }

func (p *Partition) progressed(id catalog.ChannelID, progress *channel.Progress) {
	if ch := p.byID[id]; ch != nil {
		ch.window.Committed(progress, p.env.Now())
		for _, o := range progress.Unshelved {
			ch.letGo(o)
		}
	}
}

func (p *Partition) skipped(id catalog.ChannelID) {
	if ch := p.byID[id]; ch != nil {
		ch.withdrawing(ch.window.Skipped)
		ch.survey = survey{}
		for o := range ch.recalled {
			if !ch.window.Has(o) {
				ch.letGo(o)
			}
		}
		if ch.spec.Policy.MaxBytes > 0 {
			p.siftAgain(ch)
		}
	}
}

// syncChannels runs the channels that both the catalog and the log know.
func (p *Partition) syncChannels() {
	old := p.byID
	p.refusing = false
	p.channels, p.byID = nil, make(map[catalog.ChannelID]*liveChannel, len(p.topic.Channels))
	for _, spec := range p.topic.Channels {
		cursor := p.state.cursors[spec.ID]
		if cursor == nil || p.seeking[spec.ID] > 0 {
			continue
		}
		ch := old[spec.ID]
		if delete(old, spec.ID); ch == nil {
			ch = p.startChannel(spec, cursor)
			if used := spec.Filter != "" || cursor.Floor() > cursor.Start(); old == nil && used {
				ch.awaitedTo = ch.idleSince.Add(returnPatience)
			}
		}
		p.reconfigure(ch, spec)
		p.refusing = p.refusing || spec.Policy.Refuses()
		p.channels, p.byID[ch.spec.ID] = append(p.channels, ch), ch
	}
	for _, ch := range old {
		p.dropConsumers(ch, ErrChannelGone)
		ch.close()
	}
	p.seatEarly()
}

func (p *Partition) startChannel(spec catalog.Channel, cursor *channel.Cursor) *liveChannel {
	ch := &liveChannel{
		spec: spec, cursor: cursor, window: channel.NewWindow(cursor, spec.Order, p.env.Budget, &p.env.Delays.Limits),
		scanner: scanner{cache: p.env.Cache, readAgain: channel.Never}, recaller: recaller{room: p.env.Delays.recalled},
		regulars: map[string]int{}, idleSince: p.env.Now().Mono,
	}
	ch.inherited = ch.window.Inherited()
	p.siftAgain(ch)
	if !p.fsync && len(p.lost) > 0 { // a power cut can leave its index ahead of its log
		p.queueChanges(p.writeOff(nil, ch), nil)
	}
	return ch
}

// reconfigure has ch follow spec.
func (p *Partition) reconfigure(ch *liveChannel, spec catalog.Channel) {
	was := ch.spec
	ch.spec, ch.traced = spec, spec.Traced || p.topic.Traced
	ch.window.SetRules(channel.Rules{
		Policy: spec.Policy, Traced: ch.traced, Shelves: p.index.open != nil, Parks: p.parks(ch),
	})
	if was.Filter != spec.Filter || was.Policy.TTL != spec.Policy.TTL || was.Policy.MaxBytes == 0 && spec.Policy.MaxBytes > 0 {
		p.siftAgain(ch)
		ch.survey = survey{}
	}
	for _, c := range slices.Clone(ch.consumers) {
		if err := c.suits(&spec); err != nil {
			c.part()
			c.sink.Dropped(err)
		}
	}
	if was.Filter != spec.Filter {
		ch.setTags(ch.tags) // so that those that were ready wait to be sifted
		p.reviewRecalled(ch)
	}
	ch.applyOrder()
}

// runs reports whether ch is still one of the partition's, after mu was released.
func (p *Partition) runs(ch *liveChannel) bool { return p.stopped == nil && p.byID[ch.spec.ID] == ch }

// unlogged reports whether ch has progress to log, and whether deliveries wait for its commit.
func (ch *liveChannel) unlogged() (some, urgent bool) {
	some, urgent = ch.window.Unlogged()
	return some, urgent || some && ch.clogged()
}

// takeProgress appends the change, if any, that logs what ch has done.
func (ch *liveChannel) takeProgress(changes []byte) []byte {
	if some, _ := ch.window.Unlogged(); some {
		changes = appendProgress(changes, ch.spec.ID, ch.window.TakeProgress())
	}
	return changes
}

func (ch *liveChannel) close() {
	ch.window.Close()
	for o := range ch.recalled {
		ch.letGo(o)
	}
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
		p.answered(ch)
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
	if len(ch.waiting) == 0 || ch.spec.Paused {
		return
	}
	_, more := ch.window.Next()
	if more = more && ch.mayScan(); !more && len(ch.tags) == 0 && !ch.window.HasReady(0) {
		return
	}
	passed, n := 0, 0
	for taken := false; !taken && n < len(ch.waiting); n++ {
		if c := ch.waiting[n]; more || ch.window.HasReady(c.flight.Tag) {
			c.waiting, taken = false, c.sink.Offer()
		} else {
			ch.waiting[passed], passed = c, passed+1
		}
	}
	ch.waiting = slices.Delete(ch.waiting, passed, n)
}

// withdrawing runs f, and tells the consumers of the messages that it takes from them.
func (ch *liveChannel) withdrawing(f func()) {
	before := make([]int, len(ch.consumers))
	for i, c := range ch.consumers {
		before[i] = c.flight.InFlight()
	}
	f()
	for i, c := range ch.consumers {
		if n := before[i] - c.flight.InFlight(); n > 0 {
			c.sink.Withdrawn(n)
		}
	}
}

// EmptyChannel finishes every message that the channel has, in flight, delayed or not.
func (p *Partition) EmptyChannel(id catalog.ChannelID, done Confirmer) {
	p.mu.Lock()
	changes := appendSkip(nil, id, message.Range{End: p.limit()})
	p.submitChanges(channel.AppendOffsets(appendChange(changes, changeUnshelve, id), nil), done)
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
