package partition

import (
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
