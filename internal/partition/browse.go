package partition

import (
	"errors"
	"slices"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// browse returns entries from the one that holds an offset, releasing mu to read them.
// With none, it returns where to go on: past what is lost, or the same place later.
func (p *Partition) browse(ch *liveChannel, r *segment.Reader, from message.Offset, maxBytes int) ([]segment.Entry, message.Offset) {
	if e := p.inMemory(ch, from); e != nil {
		return []segment.Entry{*e}, from
	}
	hint := ch.browsed
	p.mu.Unlock()
	entries, hint, err := r.Read(from, hint, maxBytes)
	p.mu.Lock()
	if ch.browsed = hint; !p.runs(ch) {
		return nil, from
	}
	if damage := p.damageIn(err, ch, from); damage != nil {
		return nil, max(damage.Offsets.End, from+1)
	}
	if errors.Is(err, segment.ErrTrimmed) {
		p.skipTrimmed(ch)
		return nil, p.log.Extent().Start
	}
	if len(entries) == 0 {
		p.logger.Error("cannot read the log; trying again", "channel", ch.spec.Name, "offset", from, "error", err)
		p.pauseChore(ch, readRetryDelay)
	}
	return entries, from
}

// parcel is a message with its record.
type parcel struct {
	channel.Delivery
	message.Run
}

// collect returns those of the messages whose records can be had, releasing mu to
// read them. Nothing is returned if ch has gone meanwhile.
func (p *Partition) collect(ch *liveChannel, r *segment.Reader, messages []channel.Delivery) []parcel {
	parcels := p.inHand(ch, messages)
	p.mu.Unlock()
	errs := p.loadParcels(r, parcels)
	p.mu.Lock()
	if !p.runs(ch) {
		return nil
	}
	for o, err := range errs {
		if ch.window.PassOver(o); p.damageIn(err, ch, o) == nil && errors.Is(err, segment.ErrTrimmed) {
			p.skipTrimmed(ch)
		}
	}
	if parcels = slices.DeleteFunc(parcels, func(m parcel) bool { return m.Records == nil }); len(parcels) == 0 && len(messages) > 0 {
		p.pauseChore(ch, readRetryDelay)
	}
	return parcels
}

// inHand returns a parcel for each message, with the records that are in memory.
func (p *Partition) inHand(ch *liveChannel, messages []channel.Delivery) []parcel {
	parcels := make([]parcel, len(messages))
	for i, d := range messages {
		m, ref := &parcels[i], &messages[i].Ref
		m.Delivery, m.Run = d, message.Run{ID: message.NewID(p.number, ref.Offset), Attempts: d.Attempts, Count: 1}
		if d.Shelved {
			m.Run = p.runOf(ch.recalled[ref.Offset], d.Attempts)
		} else if e := p.inMemory(ch, ref.Offset); e != nil {
			fill(&m.Run, &e.Header, ref, e.Payload[ref.Within:ref.Within+ref.Size])
		}
	}
	return parcels
}

// loadParcels reads the records that are missing, and returns why any still are. It is called unlocked.
func (p *Partition) loadParcels(r *segment.Reader, parcels []parcel) map[message.Offset]error {
	errs := map[message.Offset]error{}
	for i := range parcels {
		if m := &parcels[i]; m.Records == nil {
			if header, record, err := p.load(r, m.Ref); err != nil {
				errs[m.Ref.Offset] = err
			} else {
				fill(&m.Run, &header, &m.Ref, record)
			}
		}
	}
	return errs
}
