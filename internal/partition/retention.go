package partition

import (
	"math"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// restAfter is how many calls of Maintain with no write make a partition idle.
const restAfter = 2

// Maintain deletes the finished messages that are older than retention, and
// has an idle partition let go of its file and memory. Its owner calls it
// every second or so. It returns Err.
func (p *Partition) Maintain(retention time.Duration) error {
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	p.mu.Lock()
	stopped, established, finished, end := p.stopped, p.leader.Established(), p.finishedBelow(), p.end.Offset
	for _, ch := range p.channels {
		if len(ch.consumers) == 0 {
			ch.window.DropWaiters()
			ch.dropReadAhead()
		}
		ch.wake() // another channel may have freed the budget
	}
	p.mu.Unlock()
	if stopped != nil || !established {
		return stopped
	}

	before := int64(math.MaxInt64)
	if retention > 0 {
		before = p.env.Now().Wall - int64(retention)
	}
	p.trim(finished, before)
	if x := p.log.Extent(); x.Active < end && finished >= end && x.ActiveNewest < before {
		p.roll()
		p.trim(finished, before)
		p.quiet = 0
	}
	if p.quiet++; p.quiet == restAfter {
		p.rest()
	}
	return nil
}

// holdsMessages reports whether messages are kept until the channel has finished them.
func (p *Partition) holdsMessages(ch catalog.Channel) bool {
	return !message.Ephemeral(ch.Name) || message.Ephemeral(p.topic.Name)
}

// finishedBelow returns the offset below which nobody needs a message. With
// no channel to say so, only emptying the topic gives any up.
func (p *Partition) finishedBelow() message.Offset {
	below := noOffset
	for _, spec := range p.topic.Channels {
		if !p.holdsMessages(spec) {
			continue
		}
		cursor := p.state.cursors[spec.ID]
		if cursor == nil {
			return 0 // its creation is not yet committed
		}
		below = min(below, cursor.Floor())
	}
	if below == noOffset {
		return p.state.floor
	}
	return below
}

func (p *Partition) trim(below message.Offset, before int64) {
	start := p.log.Extent().Start
	deleted, err := p.log.Trim(below, before)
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
func (p *Partition) mayBeOvertaken(ch *liveChannel) bool {
	return !p.holdsMessages(ch.spec) || p.maxBytes > 0 || !p.fsync
}

// skipTrimmed moves ch on to the start of the log, if that has passed it.
func (p *Partition) skipTrimmed(ch *liveChannel) {
	if start := p.log.Extent().Start; ch.cursor.Floor() < start {
		if p.holdsMessages(ch.spec) && p.maxBytes == 0 {
			p.logger.Error("channel skips messages whose segments are gone", "channel", ch.spec.Name, "from", ch.cursor.Floor(), "to", start)
		}
		p.queue = append(p.queue, request{Batch: message.Batch{Records: appendSkip(nil, ch.spec.ID, message.Range{End: start})}})
		p.kick()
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
	p.state.producers.expire()
	snapshot, index := p.state.snapshot(), p.end.Index
	p.mu.Unlock()

	if err := p.log.Roll(snapshot); err != nil {
		p.writeFailed(err)
		return
	}
	p.rollDue, p.durable = false, index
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
		p.trim(p.rolls[0], math.MaxInt64)
		p.rolls = p.rolls[1:]
	}
}

func (p *Partition) rest() {
	p.settle()
	if err := p.log.Rest(); err != nil {
		p.writeFailed(err)
		return
	}
	p.durable, p.quiet, p.group, p.due = p.log.Tip().Index, restAfter, nil, nil
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail.clear()
	for _, ch := range p.channels {
		ch.dropReadAhead()
		ch.window.Shrink()
	}
}
