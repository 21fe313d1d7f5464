package partition

import (
	"slices"
	"time"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

const shelveBytes = 512 << 10

func (p *Partition) nextShelve(ch *liveChannel, _ channel.Now) (time.Duration, bool) {
	return 0, ch.window.HasShelving() && !p.carrying && p.shelfErr == nil && p.index.waiting() < 3*flushBytes
}

// shelve logs the move of delayed messages, with their records, to the index.
func (p *Partition) shelve(ch *liveChannel, r *segment.Reader) {
	parcels := p.collect(ch, r, ch.window.Shelving(shelveBytes))
	if len(parcels) == 0 {
		return
	}
	bytes := 0
	for i := range parcels {
		bytes += len(parcels[i].Records)
	}
	// They are written twice more. Without room, they wait in memory.
	if ch.shelfFull = p.env.Admit(2*bytes) != nil; ch.shelfFull {
		p.pauseChore(ch, readRetryDelay)
		return
	}
	// Their requeues come first, since the move supersedes those.
	changes, now := ch.takeProgress(make([]byte, 0, bytes+len(parcels)*64)), p.env.Now()
	for i := range parcels {
		changes = ch.appendMove(changes, &parcels[i].Run, now)
	}
	p.carrying, p.firstTurn = true, slices.Index(p.channels, ch)+1
	p.queueChanges(changes, carried{p})
}

// appendMove appends the change that shelves m, if it is still to be.
func (ch *liveChannel) appendMove(changes []byte, m *message.Run, now channel.Now) []byte {
	d, due, ok := ch.window.Shelve(m.ID.Offset(), now)
	if !ok {
		return changes
	}
	key := delay.Key{Round: ch.cursor.Round(), At: min(due, ch.expiry(m.Time, decoded(m.Records))), Offset: d.Ref.Offset}
	return appendShelve(changes, ch.spec.ID, &delay.Message{Key: key, Due: due, Attempts: d.Attempts, Position: m.Position, Time: m.Time, Record: m.Records})
}

// carried lets the next messages be shelved.
type carried struct{ p *Partition }

func (c carried) Confirm(message.Receipt, error) {
	c.p.mu.Lock()
	defer c.p.mu.Unlock()
	c.p.carrying = false
	for _, ch := range c.p.channels {
		c.p.planChores(ch)
	}
}
