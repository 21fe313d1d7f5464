package partition

import (
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/segment"
)

func (p *Partition) noteDamage(d *segment.Damage) {
	if slices.ContainsFunc(p.damage, func(known *segment.Damage) bool { return *known == *d }) {
		return
	}
	p.damage = append(p.damage, d)
	p.logger.Error("the log is damaged: restore the file, or give its messages up with POST /channel/skipdamaged", "error", d)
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

// SkipDamaged has a channel give up the messages that are known to be damaged.
func (p *Partition) SkipDamaged(id catalog.ChannelID, done Confirmer) {
	p.mu.Lock()
	var changes []byte
	if ch := p.channel(id); ch != nil {
		for _, d := range p.damageAhead(ch) {
			p.logger.Warn("channel gives up damaged messages", "channel", ch.spec.Name, "damage", d)
			changes = appendSkip(changes, id, d.Offsets)
		}
	}
	p.submitChanges(changes, done)
}
