package simulation

import (
	"errors"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

var errNoReceipt = errors.New("the dead-letter topic gave no receipt")

func (w *world) somePolicy() (p catalog.Policy) {
	if !w.kills {
		return p
	}
	p.MaxAttempts, p.Backoff, p.DeadLetter = pick(w, 0, 1, 2, 3), pick(w, 0, 0, 300*ms), pick(w, "", "dead")
	if w.chance(w.ttlOdds) {
		p.TTL = w.someDelay()
	}
	if p.DeadLetter != "" && w.chance(0.2) { // with no target, the limit could excuse any loss
		p.MaxMessages, p.Overflow = 3, catalog.DropOldest
	}
	return p
}

// deadLetter stands for a publish to another topic. It may be slow, be refused, or be
// stored and not confirmed; and its publisher is apt to die just after it is stored.
func (p *process) deadLetter(spec *catalog.Topic, ch catalog.Channel, letters []partition.Letter, done func(error)) {
	w, t := p.w, p.w.topics[spec.ID-1]
	channel := t.channelIndex(ch.ID)
	var notes []*note
	for _, l := range letters {
		for r := range message.Records(l.Record) {
			notes = append(notes, w.noteOf(r))
			p.checkDeath(w.noteOf(r), channel, l.Death)
		}
	}
	faulty := func(odds float64) bool { return !w.healed && w.chance(odds) }
	trip := w.lag(w.linkTime + w.syncTime)
	if faulty(0.2) {
		trip = w.spell()
	}
	p.after(trip, memory, func() {
		if faulty(0.15) {
			done(errNoReceipt)
			return
		}
		w.tell("node %d has %v of channel %d stored as dead letters", p.id, notes, channel)
		for _, n := range notes {
			f := &n.fates[channel]
			if f.lettered != nil && f.lettered.dead {
				w.totals[lettersRepeated]++
			}
			f.lettered = p
		}
		if faulty(0.1) {
			w.after(w.upTo(pick(w, w.linkTime, w.syncTime, 50*ms)), func() { p.die(w.chance(0.7)) })
		}
		p.after(w.lag(w.linkTime), memory, func() {
			if faulty(0.15) {
				w.totals[lettersInDoubt]++
				done(errNoReceipt)
				return
			}
			for _, n := range notes {
				n.fates[channel].buried = true
			}
			done(nil)
		})
	})
}

// checkDeath checks that what a dead letter says of n is so.
func (p *process) checkDeath(n *note, channel int, d message.Death) {
	s, f, policy := n.topic.shards[d.ID.Partition()], &n.fates[channel], n.topic.spec.Channels[channel].Policy
	e := s.logs[p.id].batchAt(d.ID.Offset())
	if e == nil || e.noteAt(d.ID.Offset()) != n {
		s.fail("node %d has %v in the dead letter of offset %d", p.id, n, d.ID.Offset())
		return
	}
	var what happening
	var earned bool
	switch d.Reason {
	case message.Rejected:
		what, earned = rejections, f.rejected
	case message.AttemptLimit:
		what, earned = exhausted, policy.MaxAttempts > 0 && int(d.Attempts) >= policy.MaxAttempts && f.taken >= policy.MaxAttempts
	case message.Expired:
		what, earned = expiries, n.expiry(e, channel) <= p.wall()
	case message.LengthLimit:
		what, earned = overflows, policy.Limited()
	case message.ByOperator:
		what, earned = condemned, s.ordered(partition.DeadLetter, n, channel)
	}
	if p.w.totals[what]++; !earned {
		s.fail("node %d makes a dead letter of %v without cause: %+v", p.id, n, d)
	}
}

// mayEnd reports whether e has a right to finish the message at o on a channel.
func (s *shard) mayEnd(e *entry, channel int, o message.Offset) bool {
	n, spec := e.noteAt(o), s.topic.spec.Channels[channel]
	if n == nil {
		return false
	}
	f := &n.fates[channel]
	expired := spec.Policy.DeadLetter == "" && n.expiry(e.batchAt(o), channel) <= e.time+int64(mostSkew)
	return f.finished || f.buried || expired || n.filteredOut(spec) || s.dropped(n, channel, e.epoch)
}
