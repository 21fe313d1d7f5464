package simulation

import (
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
)

// fate is what has become of a message on one channel.
type fate struct {
	finished bool
	logged   []*entry // those that finish it
	handouts []handout
}

type handout struct {
	shard *shard
	epoch segment.Epoch
}

// consumer stays with a replica for as long as that lets it, deposed or not.
type consumer struct {
	*partition.Consumer
	w        *world
	at       *replica
	epoch    segment.Epoch
	channel  int
	fetching bool
}

func (r *replica) attachConsumers() {
	w := r.p.w
	for i, ch := range r.spec.Channels {
		if slices.ContainsFunc(r.consumers, func(c *consumer) bool { return c.channel == i }) || !w.healed && w.chance(0.2) {
			continue
		}
		for range pick(w, 1, 2) {
			c := &consumer{w: w, at: r, epoch: r.placement().Epoch, channel: i}
			terms := partition.Terms{Timeout: 400 * ms, MaxTimeout: time.Minute, Sequential: ch.Order != catalog.OrderNone && w.chance(0.1)}
			var err error
			if c.Consumer, err = r.leading.Attach(ch.ID, terms, c); err == nil {
				r.consumers = append(r.consumers, c)
			}
		}
	}
}

// Offer implements partition.Sink, as do the next three.
func (c *consumer) Offer() bool {
	if !c.fetching {
		c.fetching = true
		c.at.p.after(c.w.lag(c.w.linkTime), memory, c.fetch)
	}
	return true
}

func (c *consumer) TimedOut(n int) { c.w.totals[timeouts] += n }

func (c *consumer) Withdrawn(n int) {
	if n > 0 {
		c.at.shard.fail("messages were withdrawn, and no operator asked for that")
	}
}

func (c *consumer) Dropped(error) {
	c.at.consumers = slices.DeleteFunc(c.at.consumers, func(other *consumer) bool { return other == c })
}

func (c *consumer) fetch() {
	c.fetching = false
	runs, _ := c.Fetch(nil, pick(c.w, 1, 3, 100))
	for _, run := range runs {
		id := run.ID
		for r := range message.Records(run.Records) {
			n, at := c.w.noteOf(r), id
			c.check(n, at.Offset())
			c.at.p.after(c.w.lag(c.w.linkTime), memory, func() { c.answer(n, at) })
			id++
		}
	}
}

func (c *consumer) answer(n *note, id message.ID) {
	w := c.w
	switch odds := w.rng.IntN(100); {
	case w.healed || odds < 85:
		if finished, _ := c.Finish([]message.Span{{First: id, Count: 1}}, nil); finished > 0 {
			n.fates[c.channel].finished = true
		}
	case odds < 94:
		if c.Requeue(id, pick(w, 0, w.upTo(time.Second))) {
			w.totals[requeues]++
		}
	case odds < 96:
		c.Detach()
		c.Dropped(nil)
	}
}

// check checks the delivery of n.
func (c *consumer) check(n *note, offset message.Offset) {
	w, s, id := c.w, c.at.shard, c.at.p.id
	if w.story != nil {
		w.tell("%s node %d delivers %v on channel %d, at offset %d", s.dir, id, n, c.channel, offset)
	}
	deposed := c.epoch < s.placement().Epoch
	if w.totals[deliveries]++; deposed {
		w.totals[staleHandouts]++
	}
	e := s.logs[id].batchAt(offset)
	if e == nil || e.notes[offset-e.offset] != n {
		s.fail("node %d delivers %v at offset %d, where it has not synced that", id, n, offset)
		return
	}
	s.checkCommit(c.at, c.epoch, e)
	if s.topic.spec.Channels[c.channel].Order == catalog.OrderNone {
		return
	}
	if n.prev != nil {
		c.checkMovesOn(n)
	}
	if n.next != nil && slices.ContainsFunc(n.next.fates[c.channel].handouts, func(h handout) bool {
		if h.shard != s {
			return !deposed && len(s.rewinds)+len(h.shard.rewinds) == 0
		}
		return h.epoch <= c.epoch && !s.rewoundIn(h.epoch, c.epoch)
	}) {
		s.fail("node %d goes back to %v in epoch %d, after the next was handed out", id, n, c.epoch)
	}
	n.fates[c.channel].handouts = append(n.fates[c.channel].handouts, handout{s, c.epoch})
}

// checkMovesOn checks that the message before n is finished, and that the
// leader's whole in-sync set has that on disk.
func (c *consumer) checkMovesOn(n *note) {
	s, id, before := c.at.shard, c.at.p.id, &n.prev.fates[c.channel]
	if len(before.logged) == 0 {
		s.fail("node %d hands out %v before %v is finished", id, n, n.prev)
		return
	}
	c.w.totals[keysMoved]++
	known := slices.IndexFunc(before.logged, func(e *entry) bool {
		return s.logs[id].holds(e) && !slices.ContainsFunc(c.at.placement().InSync, func(id catalog.NodeID) bool { return !e.syncedBy.has(id) })
	})
	switch {
	case known >= 0:
		s.checkCommit(c.at, c.epoch, before.logged[known])
	case slices.ContainsFunc(before.logged, func(e *entry) bool { return s.entries[e.entryID] != e }): // in the parent
		c.w.totals[keysCrossed]++
	default:
		s.fail("node %d hands out %v before its in-sync set knows that %v is finished", id, n, n.prev)
	}
}
