package partition

import (
	"cmp"
	"time"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// expiryGrain is the least time between reads of the log for expiries, so that they come in bunches.
const expiryGrain = 5 * time.Millisecond

// expiry returns when a message that was stored at a time expires in ch.
func (ch *liveChannel) expiry(stored int64, r message.Record) int64 {
	own, shared := r.TTL, ch.spec.Policy.TTL
	if own == 0 && shared == 0 {
		return channel.NoTime
	}
	return stored + int64(r.Delay+min(cmp.Or(own, shared), cmp.Or(shared, own)))
}

// mayExpire reports whether any of ch's messages in the log can.
func (p *Partition) mayExpire(ch *liveChannel) bool {
	return ch.spec.Policy.TTL > 0 || p.state.terms > 0 && ch.cursor.Floor() < p.state.terms
}

func (p *Partition) nextAging(ch *liveChannel, now channel.Now) (time.Duration, bool) {
	if ch.spec.Policy.TTL == 0 {
		return 0, false
	}
	return now.Until(ch.ageAt), max(ch.aged, ch.cursor.Floor()) < ch.sifted && ch.window.MayKill()
}

// age applies the channel's TTL to the oldest messages.
func (p *Partition) age(ch *liveChannel, r *segment.Reader) {
	if ch.aged = min(ch.cursor.NextUnfinished(ch.aged), ch.sifted); ch.aged == ch.sifted {
		return
	}
	siftings := ch.siftings
	entries, next := p.browse(ch, r, ch.aged, sweepBytes/4)
	if ch.siftings != siftings {
		return
	}
	ch.aged = next
	for i := range entries {
		e, now := &entries[i], p.env.Now()
		if at := e.Time + int64(ch.spec.Policy.TTL); at > now.Wall {
			ch.ageAt = max(at, now.Wall+int64(expiryGrain))
			return
		}
		if ch.aged = ch.expire(e, message.Range{Start: ch.aged, End: ch.sifted}, now); ch.aged < endOf(e) {
			return
		}
	}
}

func (p *Partition) nextVisit(ch *liveChannel, now channel.Now) (time.Duration, bool) {
	if ch.visiting != (message.Range{}) {
		return 0, ch.window.MayKill()
	}
	return now.Until(ch.agenda.Next()), ch.agenda.Next() != channel.NoTime
}

// visit looks through a block of the agenda. When TTLs are mixed it may have to read
// a long backlog over and over, so it takes a quarter of the time at most.
func (p *Partition) visit(ch *liveChannel, r *segment.Reader) {
	began, v := p.env.Now().Mono, &ch.visiting
	if *v == (message.Range{}) {
		*v = ch.agenda.Take()
		v.End = min(v.End, p.limit())
	}
	if v.Start = ch.cursor.NextUnfinished(v.Start); v.Start < v.End {
		var entries []segment.Entry
		entries, v.Start = p.browse(ch, r, v.Start, min(512*int(v.End-v.Start), sweepBytes))
		for i := range entries {
			if v.Start = ch.expire(&entries[i], *v, p.env.Now()); v.Start < endOf(&entries[i]) {
				break
			}
		}
		if len(entries) > 0 {
			p.pauseChore(ch, 3*time.Duration(p.env.Now().Mono-began))
		}
	}
	if v.Start >= v.End {
		*v = message.Range{}
	}
}

// expire ends those of e's messages in a range whose time is up, and returns how far
// it came. The others are put on the agenda.
func (ch *liveChannel) expire(e *segment.Entry, within message.Range, now channel.Now) message.Offset {
	var w walker
	o := within.Start
	for ; o < min(endOf(e), within.End) && ch.window.MayKill(); o++ {
		if ch.cursor.Finished(o) {
			continue
		}
		r := w.walk(e, o)
		if at := ch.expiry(e.Time, *r); at <= now.Wall && o < ch.sifted {
			ref := w.ref(e)
			ch.window.Expire(&ref)
		} else if at != channel.NoTime && r.Terms != (message.Terms{}) {
			ch.agenda.Note(o, max(at, now.Wall+int64(expiryGrain)), ch.cursor.Floor)
		}
	}
	return o
}
