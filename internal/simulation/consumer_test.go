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
	taken              int  // times, by consumers
	finished, rejected bool // by one
	waits              []wait
	lettered           *process // the last to have its dead letter stored
	buried             bool     // a dead letter of it has been confirmed
	logged             []*entry // those that finish it
	handouts           []handout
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
	terms    partition.Terms
	fetching bool
}

func (c *consumer) spec() catalog.Channel { return c.at.spec.Channels[c.channel] }

func (r *replica) attachConsumers() {
	w := r.p.w
	for _, c := range slices.Clone(r.consumers) {
		if w.healed && c.terms.Sequential && c.spec().Order == catalog.OrderNone { // or a long delay would hold up the rest
			c.leave()
		}
	}
	for i, ch := range r.spec.Channels {
		if slices.ContainsFunc(r.consumers, func(c *consumer) bool { return c.channel == i && c.terms.Tag == "" }) || !w.healed && w.chance(0.2) {
			continue
		}
		for nth := range pick(w, 1, 2) {
			c := &consumer{w: w, at: r, epoch: r.placement().Epoch, channel: i}
			c.terms = partition.Terms{Timeout: 400 * ms, MaxTimeout: time.Minute, Sequential: w.chance(0.1), Filter: ch.Filter}
			if nth > 0 && w.sorts {
				c.terms.Tag = wantedTag
			}
			var err error
			if c.Consumer, err = r.leading.Attach(ch.ID, c.terms, c); err == nil {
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
	if n > 0 && len(c.at.shard.orders) == 0 {
		c.at.shard.fail("messages were withdrawn, and no operator asked for that")
	}
}

func (c *consumer) Dropped(error) {
	c.at.consumers = slices.DeleteFunc(c.at.consumers, func(other *consumer) bool { return other == c })
}

func (c *consumer) leave() {
	c.Detach()
	c.Dropped(nil)
}

func (c *consumer) fetch() {
	c.fetching = false
	runs, _ := c.Fetch(nil, pick(c.w, 1, 3, 100))
	for _, run := range runs {
		id := run.ID
		for r := range message.Records(run.Records) {
			n, at := c.w.noteOf(r), id
			c.check(n, at.Offset(), run.Attempts)
			c.at.p.after(c.w.lag(c.w.linkTime), memory, func() { c.answer(n, at, run.Attempts) })
			id++
		}
	}
}

func (c *consumer) answer(n *note, id message.ID, attempts uint16) {
	w := c.w
	switch odds := w.rng.IntN(100); {
	case w.healed || odds < 78:
		if finished, _ := c.Finish([]message.Span{{First: id, Count: 1}}, nil); finished > 0 {
			n.fates[c.channel].finished = true
		}
	case odds < 85 && w.kills:
		if c.Reject(id, message.Rejection{Reason: message.Rejected}) {
			n.fates[c.channel].rejected = true
		}
	case odds < 94:
		c.requeue(n, id, attempts)
	case odds < 96:
		c.leave()
	}
}

// check checks the delivery of n.
func (c *consumer) check(n *note, offset message.Offset, attempts uint16) {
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
	c.checkTime(n, e)
	if c.checkWanted(n, attempts); c.spec().Order == catalog.OrderNone {
		return
	}
	for before := n.prev; before != nil; before = before.prev {
		if c.checkMovesOn(before, n); len(before.fates[c.channel].handouts) > 0 { // otherwise it ended out of turn
			break
		}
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

// checkWanted checks that n is still to be delivered, and to such a consumer.
func (c *consumer) checkWanted(n *note, attempts uint16) {
	s, id, f, most := c.at.shard, c.at.p.id, &n.fates[c.channel], c.spec().Policy.MaxAttempts
	if f.taken++; c.terms.Tag != "" {
		c.w.totals[tagged]++
	}
	switch end := s.logs[id].finishing(n, c.channel); {
	case c.terms.Tag != "" && c.terms.Tag != n.tag, n.filteredOut(c.spec()):
		s.fail("node %d delivers %v, tagged %q, to a consumer that does not want it", id, n, n.tag)
	case most > 0 && int(attempts) > most && !s.ordered(partition.Retry, n, c.channel):
		s.fail("node %d makes attempt %d at %v, with a limit of %d", id, attempts, n, most)
	case end != nil && end.epoch < c.epoch:
		s.fail("node %d delivers %v, which its log has finished", id, n)
	}
}

// checkMovesOn checks that a message before n in its key is finished, and that the
// leader's whole in-sync set has that on disk.
func (c *consumer) checkMovesOn(earlier, n *note) {
	s, id, before := c.at.shard, c.at.p.id, &earlier.fates[c.channel]
	if len(before.logged) == 0 {
		s.fail("node %d hands out %v before %v is finished", id, n, earlier)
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
		s.fail("node %d hands out %v before its in-sync set knows that %v is finished", id, n, earlier)
	}
}
