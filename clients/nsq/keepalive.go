package nsq

import (
	"time"

	"example.com/strand/internal/wire"
)

// looksPerTimeout is how often waiting messages are looked over.
const looksPerTimeout = 8

// keepAlive stops messages from timing out, and so spending attempts, while
// they wait for a handler. Its timer runs only while some do.
func (c *Consumer) keepAlive() {
	for {
		next, open := c.inbox.renewWaiting()
		if !open {
			return
		}
		var due <-chan time.Time
		if next > 0 {
			due = time.After(next)
		}
		select {
		case <-due:
		case <-c.inbox.look:
		}
	}
}

// renewWaiting touches the queued messages that are about half-way to their
// timeout, unless the handlers are hung: then another consumer should get them.
// It returns when to call it again, or zero if nothing waits, and whether the
// inbox is still open.
func (in *inbox) renewWaiting() (next time.Duration, open bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	now, waits := in.clock(), false
	for m := range in.awaitingHandlers {
		p, timeout := m.from, m.from.session.timeout
		if p.lapsed(now) {
			continue
		}
		waits = true
		if p.expires-now <= timeout/2 && now-in.progressed <= timeout {
			p.renew(now)
		}
	}
	for _, s := range in.sessions {
		s.askToConfirm()
		if every := s.timeout / looksPerTimeout; waits && (next == 0 || every < next) {
			next = every
		}
	}
	// Busy handlers empty the queue all the time, and each refill would wake
	// keepAlive. So it rests only after a look that finds no new arrivals.
	if arrivals := in.stats.MessagesReceived; !waits && arrivals != in.arrivalsSeen {
		in.arrivalsSeen, next = arrivals, time.Second/looksPerTimeout
		for _, s := range in.sessions {
			next = min(next, s.timeout/looksPerTimeout)
		}
	}
	in.looking = next > 0
	return next, !in.closed
}

// awaitingHandlers yields the queue, and then the messages that wait for another of their key.
func (in *inbox) awaitingHandlers(yield func(*Message) bool) {
	for _, m := range in.queue[in.head:] {
		if !yield(m) {
			return
		}
	}
	for _, m := range in.lines.buckets {
		for ; m != nil; m = m.place.next {
			if m.phase == waiting && !in.lines.leads(m) && in.twin(m) != m && !yield(m) {
				return
			}
		}
	}
}

// lease is how long after its timeout restarts a message may be started. The
// broker's clock can be ahead of ours, hence the margin.
func (s *session) lease() time.Duration { return s.timeout - s.timeout/10 }

// lapsed reports whether the broker may have given a parcel's waiting messages
// to someone else.
func (p *parcel) lapsed(now time.Duration) bool { return now > p.expires }

// renew touches a parcel's waiting messages. askToConfirm must follow. The
// broker honours touches only until maxTimeout after delivery, and the last
// timeout of that is left for the handler.
func (p *parcel) renew(now time.Duration) {
	s := p.session
	until := min(now+s.lease(), p.arrived+s.maxTimeout-s.timeout)
	if s.renewal.asked || until <= max(p.expires, p.promised) {
		return
	}
	p.promised, s.renewal.touched = until, true
	for i := range p.messages {
		if m := &p.messages[i]; m.phase == waiting {
			s.touch(m.id())
		}
	}
}

// renewal is a session's round of touches. They count only once the broker is
// known to have taken them: a consumer that is cut off must not go on to start
// messages that another has been given. TOUCH is answered only when it fails,
// so a ROUTE follows, whose reply comes after any such answer.
type renewal struct {
	touched, asked, refused bool
}

func (s *session) askToConfirm() {
	if (s.renewal.touched || len(s.probe.suspects) > 0) && !s.renewal.asked {
		s.renewal, s.probe.asked = renewal{asked: true}, len(s.probe.suspects)
		s.send(s.inbox.barrier)
	}
}

// confirm ends the round.
func (s *session) confirm() {
	for _, h := range s.held {
		p := h.parcel
		if !s.renewal.refused {
			p.expires = max(p.expires, p.promised)
		}
		p.promised = 0
	}
	s.renewal = renewal{}
	s.clearSuspects()
	s.askToConfirm()
}

func (s *session) touchRefused(refusal *wire.Error) {
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	s.renewal.refused = true
	s.dropSuspect(refusal)
}

// touch restarts the timeout of a message that a handler has, or else of the
// delivery that has taken its place on a new connection.
func (in *inbox) touch(m *Message) {
	in.progressed = in.clock()
	m.from.session.touch(m.id())
	if twin := in.twin(m); twin != nil && twin.from.session != m.from.session {
		twin.from.renew(in.progressed)
		twin.from.session.askToConfirm()
	}
}
