package partition

import (
	"errors"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

func (p *Partition) noteDamage(d *segment.Damage) {
	if p.journal.noteDamage(d) {
		p.review()
	}
}

// damageIn notes and returns the damage, if any, that ch met in reading from an offset.
func (p *Partition) damageIn(err error, ch *liveChannel, from message.Offset) *segment.Damage {
	damage, _ := errors.AsType[*segment.Damage](err)
	if errors.Is(err, segment.ErrTrimmed) && !p.mayBeOvertaken(ch) && !ch.cursor.Finished(from) {
		// Retention would have waited for the channel, so someone else removed the file.
		damage = &segment.Damage{File: p.dir, Offsets: message.Range{Start: from, End: p.log.Extent().Start}}
	}
	if damage != nil {
		p.noteDamage(damage)
	}
	return damage
}

// damageAhead returns the known damage that holds messages which ch has not finished.
func (p *Partition) damageAhead(ch *liveChannel) (ahead []*segment.Damage) {
	for _, d := range p.damage {
		if ch.cursor.Unfinished(d.Offsets.End) > ch.cursor.Unfinished(d.Offsets.Start) {
			ahead = append(ahead, d)
		}
	}
	return ahead
}

// SkipDamaged has a channel give up the messages that are known to be damaged,
// and reports whether there are any.
func (p *Partition) SkipDamaged(id catalog.ChannelID, done Confirmer) bool {
	p.mu.Lock()
	var changes []byte
	if ch := p.byID[id]; ch != nil {
		p.probe(ch)
	}
	if ch := p.byID[id]; ch != nil { // it may have gone meanwhile
		for _, d := range p.damageAhead(ch) {
			p.logger.Warn("channel gives up damaged messages", "channel", ch.spec.Name, "damage", d)
			changes = appendSkip(changes, id, d.Offsets)
		}
		changes = p.writeOff(changes, ch)
	}
	p.submitChanges(changes, done)
	return changes != nil
}

// lostTo returns the messages that ch should have in the delayed index, and does not.
func (p *Partition) lostTo(ch *liveChannel) []message.Offset {
	return slices.DeleteFunc(slices.Clone(p.lost[ch.spec.ID]), func(o message.Offset) bool { return !ch.cursor.Shelved(o) })
}

// writeOff appends the change, if any, by which ch gives up its lost delayed messages.
func (p *Partition) writeOff(changes []byte, ch *liveChannel) []byte {
	lost := p.lostTo(ch)
	if len(lost) == 0 {
		return changes
	}
	p.logger.Error("channel gives up messages that the delayed index lacks", "channel", ch.spec.Name, "count", len(lost))
	return appendProgress(changes, ch.spec.ID, channel.Progress{Unshelved: lost})
}

// probe reads ch's oldest unfinished message, releasing mu meanwhile. After a
// restart, damage is not known until it is read.
func (p *Partition) probe(ch *liveChannel) {
	floor, reader := ch.cursor.Floor(), p.log.NewReader()
	p.mu.Unlock()
	_, _, err := reader.Read(floor, segment.Hint{}, 0)
	reader.Close()
	p.mu.Lock()
	if p.byID[ch.spec.ID] == ch {
		_ = p.damageIn(err, ch, floor) // noting it is enough
	}
}
