package partition

import (
	"time"

	"example.com/strand/internal/channel"
)

// A group costs a sync on every replica, however small it is. Publishers who each
// wait for their confirm tend to split into groups that take turns, and so double
// that cost. So while there are many, a group waits a moment for the rest of them.
const (
	leastCrowd = 8                    // messages
	crowdLife  = 2 * time.Millisecond // after that, they are not coming back at once
	crowdNaps  = 6
)

// crowd is how many messages awaited their confirm when the last group was made.
type crowd struct {
	messages int
	at       channel.Instant
}

// noteCrowd counts the crowd, if it is more than one publish.
func (p *Partition) noteCrowd(now channel.Instant) {
	batches, messages := 0, 0
	for i := range p.uncommitted {
		if count := p.uncommitted[i].Count; count > 0 {
			batches, messages = batches+1, messages+count
		}
	}
	if p.crowd = (crowd{at: now}); batches > 1 {
		p.crowd.messages = messages
	}
}

// awaitCrowd naps, releasing mu, until most of the crowd has queued again.
func (p *Partition) awaitCrowd() {
	if p.crowd.messages < leastCrowd || p.env.Now().Mono > p.crowd.at.Add(crowdLife) {
		return
	}
	for range crowdNaps {
		messages, bytes := 0, 0
		for i := range p.queue {
			messages, bytes = messages+p.queue[i].Count, bytes+len(p.queue[i].Records)
		}
		if 8*messages >= 7*p.crowd.messages || bytes >= hurryBytes || p.unwritten > 0 {
			return
		}
		p.mu.Unlock()
		p.env.Nap()
		p.mu.Lock()
	}
}
