package partition

import (
	"time"

	"example.com/strand/internal/channel"
)

// wakeBy has the partition's one timer fire no later than due.
func (p *Partition) wakeBy(due channel.Instant) {
	if due >= p.timerDue || p.stopped != nil {
		return
	}
	p.timerDue = due
	wait := time.Duration(due - p.env.Now().Mono)
	if p.timer == nil {
		p.timer = p.env.AfterFunc(wait, p.tick)
	} else {
		p.timer.Reset(wait)
	}
}

// flushBy has the flusher run no later than due.
func (p *Partition) flushBy(due channel.Instant) {
	p.flushDue = min(p.flushDue, due)
	p.wakeBy(due)
}

// tick does all that has fallen due.
func (p *Partition) tick() {
	p.mu.Lock()
	defer p.unlockAndConfirm()
	if p.timerDue = channel.Never; p.stopped != nil {
		return
	}
	now := p.env.Now()
	for _, ch := range p.channels {
		for _, c := range ch.consumers {
			if n := ch.window.TimeOut(&c.flight, now); n > 0 {
				ch.timeouts += uint64(n)
				c.sink.TimedOut(n)
			}
			p.wakeBy(c.flight.Deadline())
		}
		ch.window.Ripen(now.Mono)
		if ch.readAgain <= now.Mono {
			ch.readAgain = channel.Never
		}
		p.wakeBy(ch.readAgain)
		p.answered(ch)
	}
	p.pace()
	if p.flushDue <= now.Mono {
		p.flushDue, p.setback = channel.Never, nil
		p.kick()
	}
	p.wakeBy(p.flushDue)
	if p.reviewDue <= now.Mono {
		p.reviewDue = channel.Never
		p.leader.Tick(p.last())
		p.advance()
	}
	p.wakeBy(p.reviewDue)
}
