package partition

import (
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay"
)

const (
	// turnsPerSurvey bounds the reads of the index between two calls of Maintain.
	turnsPerSurvey = 64
	// surveyLife is how long a survey passes for the present, since messages may never stop falling due.
	surveyLife = 50 * time.Millisecond
)

// survey keeps track of the messages that fall due in the index while consumers
// are too slow, or too few, to make room for them.
type survey struct {
	overdue     roaring64.Bitmap // shelved, due, and not recalled
	surveyFrom  delay.Key
	surveyTurns int
	surveyedAt  int64 // when it reached the present; zero if it has since fallen behind
	firstExpiry int64 // of those seen; zero before any
}

// planSurvey reports whether ch has messages to survey.
func (p *Partition) planSurvey(ch *liveChannel) bool {
	now := p.env.Now().Wall
	if !ch.cursor.HasShelved() || !ch.anyPassed() && (ch.recallAt > now || ch.mayRecall()) {
		return false
	}
	if ch.surveyedAt != 0 && ch.firstExpiry != 0 && ch.firstExpiry <= now && ch.deadErr == nil {
		ch.surveyFrom, ch.firstExpiry = delay.Key{}, 0
	}
	ch.surveyTurns = turnsPerSurvey
	return true
}

// knowsOverdue reports whether each of ch's messages that is past its delay is recalled, or known to be overdue.
func (p *Partition) knowsOverdue(ch *liveChannel) bool {
	now := p.env.Now().Wall
	return !ch.cursor.HasShelved() || !p.shelving && ch.recallAt > now && !ch.anyPassed() || now-ch.surveyedAt <= int64(surveyLife)
}

func (p *Partition) surveyNow(ch *liveChannel) {
	ch.surveyTurns = turnsPerSurvey
	p.startShelver()
}

// survey counts and expires ch's next overdue messages, releasing mu to read them.
func (p *Partition) survey(ch *liveChannel) {
	from := ch.surveyFrom
	ch.surveyTurns--
	p.mu.Unlock()
	found, err := p.index.scan(ch.spec.ID, from, recallMessages, recallBytes)
	p.mu.Lock()
	if p.shelfFailed(err); !p.runs(ch) || ch.surveyFrom != from {
		return
	}
	now := p.env.Now()
	ch.surveyedAt = 0
	for _, m := range found {
		if ch.dueAt(m.Key) > now.Wall {
			ch.surveyedAt, ch.surveyTurns = now.Wall, 0
			return
		}
		// One that was put again during the read may be outdated, so it waits for the next survey.
		if ch.reshelved.Contains(uint64(m.Offset)) || ch.cursor.Shelved(m.Offset) && !ch.window.Has(m.Offset) && !ch.noteOverdue(m, now) {
			ch.surveyTurns = 0
			return
		}
		ch.surveyFrom = after(m.Key)
	}
	if len(found) == 0 {
		if ch.surveyTurns = 0; err == nil {
			ch.surveyedAt = now.Wall
		}
	}
}

// noteOverdue reports false if m has expired, and must wait a moment for others to leave memory.
// While dead letters are stuck, it is left for a later survey instead.
func (ch *liveChannel) noteOverdue(m delay.Message, now channel.Now) bool {
	expiry := ch.expiry(m.Time, decoded(m.Record))
	if expiry <= now.Wall && ch.window.MayKill() && !ch.clogged() {
		ch.takeBack(m, now)
		return true
	} else if expiry <= now.Wall && ch.deadErr == nil {
		return false
	}
	if ch.firstExpiry == 0 || expiry < ch.firstExpiry {
		ch.firstExpiry = expiry
	}
	if ch.isDue(&m, now) {
		ch.overdue.Add(uint64(m.Offset))
	}
	return true
}

// isDue reports whether the delay of a message in the index is over.
func (ch *liveChannel) isDue(m *delay.Message, now channel.Now) bool {
	return m.Due <= now.Wall || m.Round < ch.cursor.Round()
}
