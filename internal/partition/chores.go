package partition

import (
	"errors"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// chores is the leader's work that no consumer asks for. Each of its two tasks runs
// only while there is some: the sweeper reads the log, and the shelver has the delayed index.
type chores struct {
	sweeping, shelving bool
	carrying           bool  // messages on their way to the index are yet to be committed
	firstTurn          int   // the channel after the last that did so, lest a busy one keep the others from it
	tidyShelf          bool  // upkeep wants the index written
	shelfErr           error // why it cannot be

	refusing bool // some channel's length limit can turn publishes away
	pacer
	inbound inbound
	seeking map[catalog.ChannelID]int // moves that are yet to be committed
}

// chore is one kind of the sweeper's work. next says how long it is until a channel
// has some, if it will. do may release mu, and does a bounded piece.
type chore struct {
	next func(*Partition, *liveChannel, channel.Now) (time.Duration, bool)
	do   func(*Partition, *liveChannel, *segment.Reader)
}

const choreKinds = 6

func allChores() [choreKinds]chore {
	return [...]chore{
		{(*Partition).nextSift, (*Partition).sift},
		{(*Partition).nextShelve, (*Partition).shelve},
		{(*Partition).nextAging, (*Partition).age},
		{(*Partition).nextVisit, (*Partition).visit},
		{(*Partition).nextCull, (*Partition).cull},
		{(*Partition).nextBurial, (*Partition).bury},
	}
}

// plain reports, cheaply, that ch has no chores now or to come.
func (p *Partition) plain(ch *liveChannel) bool {
	w, policy := ch.window, &ch.spec.Policy
	return ch.sifted >= p.limit() && policy.TTL == 0 && !policy.Limited() && !w.HasShelving() && !w.HasDying() && len(ch.refused) == 0 &&
		ch.agenda.Next() == channel.NoTime && ch.visiting == (message.Range{}) && !ch.cursor.HasShelved()
}

// planChores starts the tasks for which ch has work, or sets the timer for it.
func (p *Partition) planChores(ch *liveChannel) {
	if p.passPlain(ch); p.plain(ch) || p.stopped != nil {
		return
	}
	now := p.env.Now()
	if wait, ok := p.nextRecall(ch, now); ok && wait == 0 || p.shelfErr == nil && p.index.waiting() >= flushBytes {
		p.startShelver()
	} else if ok {
		p.wakeBy(now.Mono.Add(wait))
	}
	if p.sweeping {
		return // it plans again before it ends
	}
	for kind := range choreKinds {
		if wait, ok := p.nextChore(ch, kind, now); ok && wait == 0 {
			p.sweeping = true
			p.env.Go(p.sweep)
			return
		} else if ok {
			p.wakeBy(now.Mono.Add(wait))
		}
	}
}

func (p *Partition) nextChore(ch *liveChannel, kind int, now channel.Now) (time.Duration, bool) {
	wait, ok := allChores()[kind].next(p, ch, now)
	return max(wait, time.Duration(ch.restUntil[kind]-now.Mono)), ok
}

// sweep gives every channel's every chore a turn, until none has work.
func (p *Partition) sweep() {
	reader := p.files.NewReader()
	defer reader.Close()
	p.mu.Lock()
	for worked := true; worked; {
		worked = false
		first := min(p.firstTurn, len(p.channels))
		for _, ch := range slices.Concat(p.channels[first:], p.channels[:first]) {
			for kind, c := range allChores() {
				if !p.runs(ch) {
					break
				}
				if wait, ok := p.nextChore(ch, kind, p.env.Now()); !ok || wait > 0 {
					continue
				}
				worked, ch.resting = true, &ch.restUntil[kind]
				if c.do(p, ch, reader); p.runs(ch) {
					p.answered(ch)
				}
			}
		}
		p.pace()
		p.unlockAndConfirm() // publishers get a turn even if all that it needs is in memory
		p.mu.Lock()
	}
	p.sweeping = false
	for _, ch := range p.channels {
		p.planChores(ch)
	}
	p.unlockAndConfirm()
}

// pauseChore holds back the chore that ch is being given.
func (p *Partition) pauseChore(ch *liveChannel, d time.Duration) {
	*ch.resting = p.env.Now().Mono.Add(d)
}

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

// traceSteps passes on the steps of ch's traced messages.
func (p *Partition) traceSteps(ch *liveChannel) {
	events := ch.window.TakeEvents()
	if len(events) == 0 {
		return
	}
	now := p.env.Now().Wall
	for i := range events {
		e := &events[i]
		e.Time, e.Topic, e.Channel, e.ID = now, p.topic.Name, ch.spec.Name, message.NewID(p.number, e.ID.Offset())
	}
	p.env.Trace(events)
}
