package partition

import (
	"slices"
	"time"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

const (
	letterBytes = 512 << 10
	// maxRefusedBytes bounds the refused publishes that wait to be dead letters. Their
	// publishers were told, so nothing is lost with the rest.
	maxRefusedBytes = 8 << 20
	burialRetry     = time.Second
)

// Letter is a message on its way to a dead-letter topic.
type Letter struct {
	Record []byte // as it was stored
	Death  message.Death
}

// mourner sends a channel's dead letters, a batch at a time so that they keep their order.
type mourner struct {
	burying      bool
	buryAgain    channel.Instant
	deadErr      error
	details      map[message.Offset]string // what consumers said of those that they rejected
	refused      []Letter
	refusedBytes int
}

func (ch *liveChannel) explain(o message.Offset, detail string) {
	if detail == "" || ch.window.Cause(o) == "" {
		return
	}
	if ch.details == nil {
		ch.details = map[message.Offset]string{}
	}
	ch.details[o] = detail
}

func (p *Partition) deathIn(ch *liveChannel, reason message.Reason, now channel.Now) message.Death {
	return message.Death{Topic: message.LocalName(p.topic.Name), Channel: ch.spec.Name, Reason: reason, Time: time.Unix(0, now.Wall).UTC(), Count: 1}
}

// mournRefused makes dead letters of a batch that ch had no room for.
func (p *Partition) mournRefused(ch *liveChannel, b *message.Batch) {
	if ch.refusedBytes >= maxRefusedBytes || ch.spec.Policy.DeadLetter == "" && !p.parks(ch) {
		return
	}
	death, rest := p.deathIn(ch, message.LengthLimit, p.env.Now()), slices.Clone(b.Records)
	for _, size := range message.Records(b.Records) {
		ch.refused, rest = append(ch.refused, Letter{rest[:size:size], death}), rest[size:]
		ch.refusedBytes += size + opBytes
	}
	p.planChores(ch)
}

// parks reports whether ch has somewhere for dead letters even without a target.
func (p *Partition) parks(ch *liveChannel) bool {
	return !message.Ephemeral(ch.spec.Name) && !p.topic.Ephemeral()
}

func (p *Partition) nextBurial(ch *liveChannel, now channel.Now) (time.Duration, bool) {
	return max(time.Duration(ch.buryAgain-now.Mono), 0), !ch.burying && (ch.window.HasDying() || len(ch.refused) > 0)
}

// bury publishes dead letters. Their originals are finished only once that is confirmed.
func (p *Partition) bury(ch *liveChannel, r *segment.Reader) {
	parcels := p.collect(ch, r, ch.window.Dying(letterBytes))
	if !p.runs(ch) {
		return
	}
	var letters []Letter
	now := p.env.Now()
	for _, m := range parcels {
		if reason := ch.window.Cause(m.Ref.Offset); reason != "" {
			death := p.deathIn(ch, reason, now)
			death.ID, death.Attempts, death.Detail = m.ID, m.Run.Attempts, ch.details[m.Ref.Offset]
			letters = append(letters, Letter{m.Records, death})
		}
	}
	refused, bytes := 0, 0
	for ; refused < len(ch.refused) && bytes < letterBytes; refused++ {
		bytes += len(ch.refused[refused].Record) + opBytes
	}
	if letters = append(letters, ch.refused[:refused]...); len(letters) == 0 {
		return
	}
	ch.burying = true
	p.env.DeadLetter(p.topic, ch.spec, letters, func(err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !p.runs(ch) {
			return
		}
		if p.buried(ch, letters[:len(letters)-refused], err); err == nil {
			ch.refused, ch.refusedBytes = slices.Delete(ch.refused, 0, refused), ch.refusedBytes-bytes
			ch.window.BuriedRefused(refused)
		}
		p.answered(ch)
	})
}

func (p *Partition) buried(ch *liveChannel, letters []Letter, err error) {
	if err != nil && ch.deadErr == nil {
		p.logger.Error("cannot publish dead letters, so their messages wait; trying again", "channel", ch.spec.Name, "error", err)
	}
	if ch.burying, ch.deadErr = false, err; err != nil {
		ch.buryAgain = p.env.Now().Mono.Add(burialRetry)
		return
	}
	for i := range letters {
		ch.window.Buried(letters[i].Death.ID.Offset())
		delete(ch.details, letters[i].Death.ID.Offset())
	}
	if !ch.window.HasDying() {
		ch.details = nil
	}
}
