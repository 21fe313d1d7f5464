package partition

import (
	"errors"
	"fmt"
	"slices"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/segment"
)

// tendShelf has the index written, or deleted if it is empty.
func (p *Partition) tendShelf(log segment.Extent) {
	p.index.keepUp(p.end.Index, log)
	surveys := false
	for _, ch := range p.channels {
		surveys = p.planSurvey(ch) || surveys
		if p.shortOfShelved(ch) {
			p.index.doubt()
			p.shelfFailed(fmt.Errorf("%w: it lacks messages of channel %s", delay.ErrDamaged, ch.spec.Name))
		}
	}
	if exists, behind := p.index.status(); surveys || behind || p.shelfErr != nil || exists && !p.state.hasShelved() {
		p.tidyShelf = true
		p.startShelver()
	}
}

// shortOfShelved reports whether ch has read the index to its end without finding all of its messages.
func (p *Partition) shortOfShelved(ch *liveChannel) bool {
	atEnd := ch.recallAt == channel.NoTime && !p.shelving && p.shelfErr == nil && !ch.anyPassed()
	return atEnd && ch.cursor.CountShelved() > len(ch.recalled)+len(p.lostTo(ch))
}

func (p *Partition) startShelver() {
	if !p.shelving && p.stopped == nil {
		p.shelving = true
		p.env.Go(p.runShelver)
	}
}

// runShelver writes the index and reads it, for as long as either is called for.
func (p *Partition) runShelver() {
	p.mu.Lock()
	for p.stopped == nil {
		now, tidy := p.env.Now(), p.tidyShelf
		due := slices.DeleteFunc(slices.Clone(p.channels), func(ch *liveChannel) bool {
			wait, ok := p.nextRecall(ch, now)
			return !ok || wait > 0
		})
		surveys := slices.ContainsFunc(p.channels, func(ch *liveChannel) bool { return ch.surveyTurns > 0 })
		if p.tidyShelf = false; len(due) == 0 && !tidy && !surveys && (p.shelfErr != nil || p.index.waiting() < flushBytes) {
			break
		}
		p.syncShelf(due, tidy)
	}
	p.shelving = false
	p.unlockAndConfirm()
}

// syncShelf flushes the index and then reads it for some channels, releasing mu meanwhile.
func (p *Partition) syncShelf(due []*liveChannel, tidy bool) {
	from := make([]delay.Key, len(due))
	for i, ch := range due {
		from[i], ch.recallFrom, ch.recallAt = ch.recallFrom, lastKey, channel.NoTime
	}
	for _, ch := range p.channels {
		ch.reshelved.Clear()
	}
	empty, end, failed := tidy && !p.state.hasShelved(), p.surelyCommitted(), p.shelfErr != nil
	p.mu.Unlock()
	if empty {
		p.index.discard(end)
	}
	err := p.index.flush()
	p.mu.Lock()

	if p.shelfFailed(err); err == nil && failed {
		p.shelfErr = nil
	}
	for _, ch := range p.channels {
		if err != nil {
			ch.reshelved.AddMany(p.index.unwritten(ch.spec.ID)) // some are from before this leader
		} else if failed {
			ch.lookBack(delay.Key{}, 0) // for those that were passed over
		}
	}
	for i, ch := range due {
		if p.runs(ch) {
			p.recall(ch, from[i])
		}
		if tag, ok := ch.nextPassed(); ok && p.runs(ch) {
			p.recallPassed(ch, tag)
		}
	}
	for _, ch := range slices.Clone(p.channels) {
		if ch.surveyTurns > 0 && p.runs(ch) {
			p.survey(ch)
		}
	}
	for _, ch := range p.channels {
		p.answered(ch)
	}
}

// shelfFailed takes any error from the index. Until a flush succeeds, nothing more is shelved.
func (p *Partition) shelfFailed(err error) {
	switch {
	case err == nil || p.stopped != nil:
	case errors.Is(err, delay.ErrDamaged):
		p.breakDown(shelfError(err))
	case p.shelfErr == nil:
		p.shelfErr = err
		p.logger.Error("cannot use the delayed index; trying again", "error", err)
	}
}
