package partition

import (
	"math"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// restAfter is how many calls of Maintain with no write make a partition idle.
const restAfter = 2

// maintain deletes the finished messages that are older than retention, and
// has an idle partition let go of its file and memory. One that has failed asks
// for a new epoch, in which it is read from its files again.
func (p *Partition) maintain(retention time.Duration) {
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	p.mu.Lock()
	if p.stopped != nil {
		if p.failed() {
			p.resign("it cannot write")
		}
		p.mu.Unlock()
		return
	}
	// A full follower takes nothing more, acknowledgements included, so it can free
	// its disk only by starting afresh from a later segment.
	if p.cramped {
		p.cramped, retention = false, 0
	}
	p.remind()
	p.advance()
	established, end, extent := p.leader.Established(), p.end.Offset, p.log.Extent()
	spent := p.env.spent(p.topic, p.state.finishedBelow(p.topic, p.placement()), retention)
	if len(p.seeking) > 0 {
		spent.Below = 0 // a channel may be about to go back
	}
	for _, ch := range p.channels {
		if len(ch.consumers) == 0 {
			ch.window.DropWaiters()
			ch.dropReadAhead()
		}
		ch.window.SetOld(extent.Active)
		p.reviewRecalled(ch)
		p.answered(ch) // another channel may have freed a budget, or the wall clock may have jumped
	}
	p.tendShelf(extent)
	if p.unlockAndConfirm(); !established {
		return
	}

	p.trim(spent)
	if activeSpent(p.files, end, spent) {
		p.roll()
		p.trim(spent)
		p.quiet = 0
	}
	if p.quiet++; p.quiet == restAfter {
		p.rest()
	}
}

// spent says which segments retention takes, once messages are finished below an offset.
func (e *Env) spent(t *catalog.Topic, finished message.Offset, retention time.Duration) segment.Spent {
	s := segment.Spent{Below: finished, Before: math.MaxInt64, MaxBytes: t.RetentionBytes}
	if retention > 0 {
		s.Before = e.Now().Wall - int64(retention)
	}
	return s
}

// activeSpent reports whether the active segment has messages, and all could be deleted.
func activeSpent(log *segment.Log, end message.Offset, s segment.Spent) bool {
	x := log.Extent()
	return x.Active < end && s.Below >= end && (x.ActiveNewest < s.Before || s.MaxBytes > 0 && x.Segments == 1 && x.Bytes > s.MaxBytes)
}

// holdsMessages reports whether messages are kept until the channel has finished them.
func holdsMessages(t *catalog.Topic, ch catalog.Channel) bool {
	if ch.Aside {
		return !slices.ContainsFunc(t.Channels, func(other catalog.Channel) bool { return !other.Aside && holdsMessages(t, other) })
	}
	return !message.Ephemeral(ch.Name) || message.Ephemeral(t.Name)
}

// finishedBelow returns the offset below which nobody needs a message. With
// no channel to say so, only emptying the topic gives any up.
func (s *state) finishedBelow(t *catalog.Topic, at *catalog.Placement) message.Offset {
	if len(at.Eligible) > 0 && s.hasShelved() {
		return 0 // electing one of those would undo moves to the index, and leave their messages nowhere
	}
	below := noOffset
	for _, spec := range t.Channels {
		if !holdsMessages(t, spec) {
			continue
		}
		cursor := s.cursors[spec.ID]
		if cursor == nil {
			return 0 // its creation is not yet committed
		}
		below = min(below, cursor.Floor())
	}
	if below == noOffset {
		return s.floor
	}
	return below
}

func (p *Partition) trim(spent segment.Spent) {
	start := p.log.Extent().Start
	spent.Needed = p.index.needs()
	deleted, err := p.log.Trim(spent)
	if err != nil {
		p.logger.Error("cannot delete an old segment", "error", err)
		p.writeFailed(err)
	}
	if deleted == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, ch := range p.channels {
		if ch.cursor.Floor() >= start || p.mayBeOvertaken(ch) {
			p.skipTrimmed(ch)
		}
	}
}

// mayBeOvertaken reports whether the log can start after ch's floor with nothing
// amiss. Without fsync, a power cut can undo acknowledgements that retention acted on.
// So can the election of an eligible member, until the log starts after that.
// And a channel that was moved back may now be led by a replica that kept less.
func (p *Partition) mayBeOvertaken(ch *liveChannel) bool {
	x := p.log.Extent()
	return !holdsMessages(p.topic, ch.spec) || p.maxBytes > 0 || !p.fsync || p.history.Precedes(x.First-1, p.placement().Rewound) ||
		ch.spec.FromStart && x.Start <= p.state.spent || ch.spec.Aside || x.Start <= ch.cursor.Replayed()
}

// skipTrimmed moves ch on to the start of the log, if that has passed it.
func (p *Partition) skipTrimmed(ch *liveChannel) {
	if start := p.log.Extent().Start; ch.cursor.Floor() < start {
		if holdsMessages(p.topic, ch.spec) && p.maxBytes == 0 {
			p.logger.Error("channel skips messages whose segments are gone", "channel", ch.spec.Name, "from", ch.cursor.Floor(), "to", start)
		}
		p.queueChanges(appendSkip(nil, ch.spec.ID, message.Range{End: start}), nil)
	}
}

// roll starts a new segment, if the state has caught up with the log.
func (p *Partition) roll() {
	p.mu.Lock()
	// Until an entry of this epoch is committed, the state may lack channels.
	if len(p.uncommitted) > 0 || !p.leader.Established() {
		p.mu.Unlock()
		return
	}
	snapshot, index := p.snapshot(), p.end.Index
	p.mu.Unlock()

	if err := p.log.Roll(snapshot); err != nil {
		p.writeFailed(err)
		return
	}
	p.mu.Lock()
	p.rollDue, p.durable = false, index
	p.mu.Unlock()
	if p.maxBytes > 0 {
		p.shed()
	}
}

// shed drops the oldest segments, read or not, until the log is within its bound.
func (p *Partition) shed() {
	p.rolls = append(p.rolls, p.log.Extent().Active)
	for len(p.rolls) > 0 {
		if x := p.log.Extent(); x.Bytes <= p.maxBytes && x.Start < p.rolls[0] {
			return
		}
		p.trim(segment.Spent{Below: p.rolls[0], Before: math.MaxInt64})
		p.rolls = p.rolls[1:]
	}
}

func (p *Partition) rest() {
	p.settle()
	if err := p.log.Rest(); err != nil {
		p.writeFailed(err)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.durable, p.quiet, p.fresh = p.log.Tip().Index, restAfter, nil
	p.due, p.spare = nil, nil
	p.tail.clear()
	for _, ch := range p.channels {
		ch.dropReadAhead()
		ch.window.Shrink()
	}
}
