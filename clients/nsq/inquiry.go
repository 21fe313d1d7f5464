package nsq

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/strand/internal/wire"
)

const (
	// watchersWanted is how many nodes are asked for a topic's route, and so push
	// it. A leader that hangs cannot say that it has been replaced.
	watchersWanted = 3
	// watcherPatience is how long a node may owe an answer before another is
	// asked too, and how often lost watchers are replaced.
	watcherPatience = 250 * time.Millisecond
)

// inquiry is a topic's asking for its route. It asks several nodes at once, in
// rounds, and any route that arrives ends it. The producer's lock guards it.
type inquiry struct {
	watchers  map[*link]time.Time // since when each owes an answer, or zero
	recruited time.Time           // when keepWatch last looked for more

	running bool // it has a goroutine
	wake    signal
	due     time.Time // of the next round; zero if none is wanted
	began   time.Time // of the first round; zero until then
	failure error     // the latest, if it is not yet logged
	verdict error     // a failure that asking again will not mend
}

func (q *inquiry) underWay() bool { return !q.began.IsZero() }

func (q *inquiry) end() { q.due, q.began, q.verdict = time.Time{}, time.Time{}, nil }

func silent(asked, now time.Time) bool { return !asked.IsZero() && now.Sub(asked) > watcherPatience }

// refresh has t's route fetched at the given time, or sooner. The lock is held.
func (p *TopicProducerMgr) refresh(t *topic, at time.Time) {
	q := &t.inquiry
	if q.underWay() || !q.due.IsZero() && !at.Before(q.due) || p.ctx.Err() != nil {
		return
	}
	q.due = at
	q.wake.raise()
	if !q.running {
		q.running = true
		p.wg.Go(func() { p.inquire(t) })
	}
}

// inquire runs rounds for as long as they are wanted.
func (p *TopicProducerMgr) inquire(t *topic) {
	q := &t.inquiry
	for first := true; p.ctx.Err() == nil; {
		p.mu.Lock()
		if now := time.Now(); !q.due.IsZero() && !now.Before(q.due) {
			p.round(t, now)
		}
		due, failure := q.due, q.failure
		q.running, q.failure = !due.IsZero(), nil
		p.mu.Unlock()
		if failure != nil {
			p.log(retryLevel(first), "cannot reach the topic", "topic", t.name, "error", failure)
			first = false
		}
		if due.IsZero() {
			return
		}
		select {
		case <-time.After(time.Until(due)):
		case <-q.wake:
		case <-p.ctx.Done():
		}
	}
}

func (p *TopicProducerMgr) round(t *topic, now time.Time) {
	q := &t.inquiry
	if t.acceptVerdict(now) {
		return
	}
	if !q.underWay() {
		q.began = now
	} else if !t.stranded() {
		q.end()
		return
	}
	q.due = now.Add(retryPause(now.Sub(q.began)))
	for k, asked := range q.watchers {
		if asked.IsZero() {
			p.ask(t, k, now)
		}
	}
	p.recruit(t, now, slices.Collect(maps.Keys(p.links)), p.nodes, p.seeds)
	for k, asked := range q.watchers {
		if k.conn != nil && !silent(asked, now) {
			return
		}
	}
	p.lookUp()
}

// keepWatch replaces the lost watchers of a topic that is in use. An idle one
// is left alone, because asking would bring it back if it has been deleted.
func (p *TopicProducerMgr) keepWatch(t *topic, now time.Time) {
	if q := &t.inquiry; now.Sub(q.recruited) >= watcherPatience {
		q.recruited = now
		p.recruit(t, now, p.nodes)
	}
}

// recruit asks more of the given nodes, connected ones first, until t has
// enough watchers that are not silent.
func (p *TopicProducerMgr) recruit(t *topic, now time.Time, nodes ...[]string) {
	watchers, missing := t.inquiry.watchers, watchersWanted
	for _, asked := range watchers {
		if !silent(asked, now) {
			missing--
		}
	}
	addresses := slices.Concat(nodes...)
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	for _, mayDial := range []bool{false, true} {
		for _, address := range addresses {
			k := p.links[address]
			if _, watches := watchers[k]; missing > 0 && !watches && (mayDial || k != nil && k.conn != nil) {
				p.ask(t, p.link(address), now)
				missing--
			}
		}
	}
}

func (p *TopicProducerMgr) ask(t *topic, k *link, now time.Time) {
	t.inquiry.watchers[k] = now
	k.questions = append(k.questions, request{topic: t, ownHash: t.ownsKeys()})
	k.wake.raise()
}

// takeAnswer takes the reply to a ROUTE, or the reason why there will be none.
func (p *TopicProducerMgr) takeAnswer(k *link, question request, data []byte, err error) {
	t := question.topic
	route, err := parseRoute(data, err)
	if err != nil {
		t.loseWatcher(k)
		t.noRoute(err)
		return
	}
	t.inquiry.watchers[k] = time.Time{}
	p.follow(t, route, k, question.ownHash)
}

// loseWatcher stops trusting the route once no node stands behind it: the next
// to answer may have started with no data, and count its revisions afresh.
func (t *topic) loseWatcher(k *link) {
	delete(t.inquiry.watchers, k)
	for other := range t.inquiry.watchers {
		if other.conn != nil {
			return
		}
	}
	t.trusted = false
}

// noRoute notes why one source gave no route.
func (t *topic) noRoute(err error) {
	q := &t.inquiry
	if !q.underWay() {
		return
	}
	t.trouble, q.failure = err, err
	if code := codeOf(err); code == wire.TopicNotExist || code == wire.BadTopic || incompatible(err) || denied(err) || errors.Is(err, ErrNotConnected) {
		q.verdict = err
	}
	t.acceptVerdict(time.Now())
}

// acceptVerdict fails the topic's calls if there is a verdict, and no node that
// might know better is about to answer.
func (t *topic) acceptVerdict(now time.Time) bool {
	q := &t.inquiry
	verdict := q.verdict
	if verdict == nil {
		return false
	}
	for _, asked := range q.watchers {
		if !asked.IsZero() && !silent(asked, now) {
			return false
		}
	}
	if denied(verdict) {
		t.deny(verdict)
	} else {
		t.abort(verdict)
	}
	q.verdict = nil
	if t.stranded() && errors.Is(verdict, ErrTooManyConnections) {
		return false // those in doubt go on asking
	}
	q.end()
	return true
}

// lookUp fetches new seeds in the background, so that no known node waits for it.
func (p *TopicProducerMgr) lookUp() {
	if p.node != "" || p.lookingUp {
		return
	}
	p.lookingUp = true
	p.wg.Go(func() {
		nodes, err := p.directory.nodes(p.ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.lookingUp = false; err == nil {
			p.seeds = nodes
		}
		for _, t := range p.topics {
			switch {
			case denied(err) && len(p.seeds) > 0:
				t.inquiry.failure = err // the nodes that are known speak for themselves
			case err != nil:
				t.noRoute(err)
			case t.inquiry.underWay():
				p.recruit(t, time.Now(), nodes)
			}
		}
	})
}
