package partition

import (
	"slices"
	"time"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
)

const (
	// maxSiftLag is how many messages may wait for the index before their publishers are slowed.
	maxSiftLag = 4096
	// longestPace is well short of any client's patience.
	longestPace = time.Second
)

// pacer holds the confirms of delayed publishes while the index is behind. The log
// takes them several times faster, and fresh messages would wait behind them all.
type pacer struct {
	paced    []outcome
	pacedDue channel.Instant
}

func (p *Partition) indexBehind() bool {
	return p.shelfErr == nil && slices.ContainsFunc(p.channels, func(ch *liveChannel) bool {
		return ch.window.HasShelving() && !ch.shelfFull && ch.sifted+maxSiftLag < p.limit()
	})
}

// outruns is false beside a length limit, whose refusals must not overtake confirms.
func (p *Partition) outruns(records []byte) bool {
	return !p.refusing && p.indexBehind() && message.HasTerms(records)
}

func (p *Partition) holdBack(o outcome) {
	if len(p.paced) == 0 {
		p.pacedDue = p.env.Now().Mono.Add(longestPace)
	}
	p.paced = append(p.paced, o)
	p.pace()
}

// pace lets the confirms go once the index has caught up, or they have waited long enough.
func (p *Partition) pace() {
	switch {
	case len(p.paced) == 0:
	case p.indexBehind() && p.env.Now().Mono < p.pacedDue && p.stopped == nil:
		p.wakeBy(p.pacedDue)
	default:
		p.due, p.paced = append(p.due, p.paced...), nil
	}
}
