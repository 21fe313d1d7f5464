package partition

import (
	"fmt"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// Stats describes a partition.
type Stats struct {
	Start, End message.Offset // of the messages kept
	Depth      uint64         // messages that no durable channel has yet
	Bytes      uint64         // of all the records ever stored
	DiskBytes  int64
	Err        error // why it takes no writes
	Shortage   error // why it takes no publishes, for want of replicas
	Channels   map[catalog.ChannelID]ChannelStats
}

// ChannelStats describes a channel of a partition.
type ChannelStats struct {
	channel.Stats
	Order              catalog.Order // in force
	Depth              uint64        // unfinished, and neither in flight nor deferred
	Messages           uint64        // since the channel began
	Requeues, Timeouts uint64        // since the partition was opened
	BlockingKey        []byte        // with the most messages behind it, while OverBudget
	Damage             []*segment.Damage

	LostDelayed int           // missing from a damaged index
	Unused      time.Duration // since it had a consumer, its expiry was changed, or this leader started
	Awaited     bool          // it has had no consumer under this leader, which is new, and was used under another
	Consumers   int
	DeadErr     error // why dead letters cannot be published just now
	channel.Departures
}

// Stats describes the partition.
func (p *Partition) Stats() Stats {
	extent := p.files.Extent()
	blockers := map[catalog.ChannelID]channel.Ref{}

	p.mu.Lock()
	limit := p.limit()
	s := Stats{
		Start: extent.Start, End: p.end.Offset, Bytes: uint64(p.end.Position), DiskBytes: extent.Bytes, Err: p.stopped,
		Channels: make(map[catalog.ChannelID]ChannelStats, len(p.channels)),
	}
	if p.stalled {
		s.Shortage = errStalled
	} else if at := p.placement(); at.Short() {
		s.Shortage = fmt.Errorf("%w (%d of the %d needed)", errShort, len(at.InSync), at.MinInSync)
	}
	unclaimed := extent.Start
	for _, ch := range p.channels {
		if holdsMessages(p.topic, ch.spec) {
			unclaimed = limit
		}
		c := ChannelStats{
			Stats: ch.window.Stats(), Order: ch.window.Order(), Messages: uint64(limit - min(limit, ch.cursor.Start())),
			Requeues: ch.requeues, Timeouts: ch.timeouts, Damage: p.damageAhead(ch),
			LostDelayed: len(p.lostTo(ch)), Consumers: len(ch.consumers), DeadErr: ch.deadErr, Departures: ch.window.Departures(),
		}
		waiting, _ := ch.window.Length(limit)
		overdue := int(ch.overdue.GetCardinality())
		c.Deferred, c.Indexed = c.Deferred-overdue, c.Indexed-overdue
		if c.Depth = uint64(waiting) + uint64(c.Recalled+overdue); c.Consumers == 0 {
			now := p.env.Now().Mono
			c.Unused, c.Awaited = time.Duration(now-ch.idleSince), now < ch.awaitedTo
		}
		if c.OverBudget {
			if ref, ok := ch.window.Blocker(); ok {
				blockers[ch.spec.ID] = ref
			}
		}
		s.Channels[ch.spec.ID] = c
	}
	s.Depth = uint64(s.End - min(s.End, max(unclaimed, p.state.floor)))
	p.mu.Unlock()

	for id, ref := range blockers {
		c := s.Channels[id]
		c.BlockingKey = p.keyOf(ref)
		s.Channels[id] = c
	}
	return s
}

// keyOf returns a message's key, or nil if it cannot be read.
func (p *Partition) keyOf(ref channel.Ref) []byte {
	reader := p.files.NewReader()
	defer reader.Close()
	if _, record, err := p.load(reader, ref); err == nil {
		return decoded(record).Key
	}
	return nil
}
