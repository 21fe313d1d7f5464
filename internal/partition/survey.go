package partition

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay"
)

// turnsPerSurvey bounds the reads of the index between two calls of Maintain.
const turnsPerSurvey = 64

// survey keeps track of the messages that fall due in the index while consumers
// are too slow, or too few, to make room for them.
type survey struct {
	overdue     roaring64.Bitmap // shelved, due, and not recalled
	surveyFrom  delay.Key
	surveyTurns int
	surveyed    bool  // up to the present, when it last had a turn
	firstExpiry int64 // of those seen; zero before any
}

// planSurvey reports whether ch has messages to survey.
func (p *Partition) planSurvey(ch *liveChannel) bool {
	now := p.env.Now().Wall
	if !ch.cursor.HasShelved() || ch.recallAt > now || ch.mayRecall() {
		return false
	}
	if ch.surveyed && ch.firstExpiry != 0 && ch.firstExpiry <= now {
		ch.surveyFrom, ch.firstExpiry = delay.Key{}, 0
	}
	ch.surveyTurns = turnsPerSurvey
	return true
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
	for _, m := range found {
		// One that was put again during the read may be outdated, so it waits for the next survey.
		if ch.surveyed = ch.dueAt(m.Key) > now.Wall; ch.surveyed || !ch.window.MayKill() || ch.reshelved.Contains(uint64(m.Offset)) {
			ch.surveyTurns = 0
			return
		}
		if ch.surveyFrom = after(m.Key); ch.cursor.Shelved(m.Offset) && !ch.window.Has(m.Offset) {
			ch.noteOverdue(m, now)
		}
	}
	if len(found) == 0 {
		ch.surveyed, ch.surveyTurns = true, 0
	}
}

func (ch *liveChannel) noteOverdue(m delay.Message, now channel.Now) {
	expiry := ch.expiry(m.Time, decoded(m.Record))
	if expiry <= now.Wall {
		ch.takeBack(m, now)
		return
	}
	if ch.firstExpiry == 0 || expiry < ch.firstExpiry {
		ch.firstExpiry = expiry
	}
	if m.Due <= now.Wall || m.Round < ch.cursor.Round() {
		ch.overdue.Add(uint64(m.Offset))
	}
}
