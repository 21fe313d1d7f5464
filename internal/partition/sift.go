package partition

import (
	"time"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/filter"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

const sweepBytes = 256 << 10

// sweeper is how far a channel's chores have come in the log.
type sweeper struct {
	// A message is sifted before a consumer can get it, and whether or not one wants it:
	// it is filtered, weighed, and delayed, and its expiry is noted.
	sifted    message.Offset
	siftedTo  message.Position // of the end of the last entry that was
	siftings  int              // how often it has begun again
	backlog   message.Offset   // the end of the log when it last did
	inherited message.Offset   // the requeues from before this leader are all below this
	filter    *filter.Filter
	traced    bool

	// The channel's TTL takes messages in order. Those with terms of their own are on the agenda.
	aged     message.Offset
	ageAt    int64 // when the one at aged expires, or earlier
	agenda   channel.Agenda
	visiting message.Range // the rest of a block of the agenda

	unreadable message.Offset // the length limit has met damage below this
	shelfFull  bool           // the disk has no room to shelve more

	browsed   segment.Hint
	restUntil [choreKinds]channel.Instant
	resting   *channel.Instant // of the chore in hand
}

// siftAgain starts from the oldest unfinished message, as the channel's rules have changed.
func (p *Partition) siftAgain(ch *liveChannel) {
	var err error
	if ch.filter, err = filter.Parse([]byte(ch.spec.Filter)); err != nil {
		p.logger.Error("channel delivers every message, as its filter cannot be read", "channel", ch.spec.Name, "error", err)
	}
	floor := ch.cursor.Floor()
	ch.sifted, ch.siftedTo, ch.aged, ch.ageAt = floor, p.end.Position, floor, 0
	ch.siftings, ch.backlog = ch.siftings+1, p.end.Offset
	ch.window.ResetWeight()
}

// passPlain skips the sifting of messages that can need none.
func (p *Partition) passPlain(ch *liveChannel) {
	if ch.sifted < p.limit() && ch.filter == nil && !ch.spec.Skipped && ch.spec.Policy.MaxBytes == 0 && ch.sifted >= max(p.state.terms, ch.inherited) {
		ch.sifted = p.limit()
	}
}

// siftFresh sifts an entry as it is committed, if ch has kept up, which saves reading it again.
func (p *Partition) siftFresh(ch *liveChannel, e *segment.Entry) {
	if p.passPlain(ch); ch.sifted == e.Offset {
		p.siftEntry(ch, e)
	}
}

func (p *Partition) maySift(ch *liveChannel) bool {
	return ch.sifted < p.limit() && !ch.window.Crowded(p.shelfErr != nil || ch.shelfFull)
}

func (p *Partition) nextSift(ch *liveChannel, _ channel.Now) (time.Duration, bool) {
	return 0, p.maySift(ch)
}

func (p *Partition) sift(ch *liveChannel, r *segment.Reader) {
	if ch.sifted = min(ch.cursor.NextUnfinished(ch.sifted), p.limit()); ch.sifted == p.limit() {
		return
	}
	siftings, from := ch.siftings, ch.sifted
	entries, next := p.browse(ch, r, from, sweepBytes)
	if ch.siftings != siftings || ch.sifted != from || !p.runs(ch) {
		return
	}
	ch.sifted = min(next, p.limit())
	for i := range entries {
		p.siftEntry(ch, &entries[i])
	}
}

// siftEntry goes on through e for as long as there is room.
func (p *Partition) siftEntry(ch *liveChannel, e *segment.Entry) {
	var w walker
	now, window := p.env.Now(), ch.window
	for ; ch.sifted >= e.Offset && ch.sifted < endOf(e) && p.maySift(ch); ch.sifted++ {
		o := ch.sifted
		if ch.cursor.Finished(o) {
			continue
		}
		r := w.walk(e, o)
		if ch.spec.Policy.MaxBytes > 0 {
			window.Weigh(o, len(r.Body))
		}
		if others := r.Channel != 0 && r.Channel != uint64(ch.spec.ID); others || ch.spec.Skipped || !ch.filter.Match(r.Headers) {
			ref := w.ref(e)
			window.Discard(&ref, !others)
			continue
		}
		if r.Delay > 0 || o < ch.inherited && window.Retried(o) {
			ref, due := w.ref(e), int64(0)
			if r.Delay > 0 {
				due = e.Time + int64(r.Delay)
			}
			window.Postpone(&ref, due, now)
		}
		if at := ch.expiry(e.Time, *r); r.Terms != (message.Terms{}) && at != channel.NoTime {
			ch.agenda.Note(o, at, ch.cursor.Floor)
		}
	}
	if ch.sifted == endOf(e) {
		ch.siftedTo = max(ch.siftedTo, tipAfter(e).Position)
	}
}
