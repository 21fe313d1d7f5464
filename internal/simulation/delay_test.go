package simulation

import (
	"cmp"
	"math"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

const (
	clockStep = 100 * ms // by which each node's wall clock is ahead of the one before
	mostSkew  = (mostNodes - 1) * clockStep
	// farOff outlasts every run, so only an operator or an expiry ends such a delay.
	farOff = time.Hour
)

func (n *node) wall() int64 { return int64(1e18 + n.w.now + time.Duration(n.id)*clockStep) }

// wait is a delay that a publisher or a consumer asked for, by the clock of its epoch's leader.
type wait struct {
	epoch    segment.Epoch
	from     int64
	length   time.Duration
	attempts uint16 // of the delivery that it ended
	logged   *entry // if nil, the next leader need not know of it
}

func (w *world) someDelay() time.Duration {
	return w.upTo(pick(w, 50*ms, time.Second, 3*time.Second, 3*time.Second, 15*time.Second))
}

func (t *topic) someTerms() (terms message.Terms) {
	w := t.w
	if w.chance(w.delayOdds) {
		if terms.Delay = w.someDelay(); !t.spec.KeepsOrder() && w.chance(0.2) {
			terms.Delay = farOff
		}
	}
	if w.chance(w.ttlOdds) {
		terms.TTL = w.someDelay()
	}
	return terms
}

func (c *consumer) requeue(n *note, id message.ID, attempts uint16) {
	w := c.w
	delay := pick(w, 0, w.upTo(time.Second))
	if w.chance(2 * w.delayOdds) {
		if delay = w.someDelay(); c.spec().Order == catalog.OrderNone && w.chance(0.2) {
			delay = farOff
		}
	}
	if c.Requeue(id, delay) {
		w.totals[requeues]++
		w.tell("%s node %d requeues %v on channel %d for %v", c.at.shard.dir, c.at.p.id, n, c.channel, delay)
		f := &n.fates[c.channel]
		f.waits = append(f.waits, wait{epoch: c.epoch, from: c.at.p.wall(), length: delay, attempts: attempts})
	}
}

// retried notes that e records a delivery of the message as failed.
func (f *fate) retried(e *entry, attempts uint16) {
	for i := range f.waits {
		if x := &f.waits[i]; x.epoch == e.epoch && x.attempts == attempts && x.logged == nil {
			x.logged = e
		}
	}
}

// expiry returns when n, which is stored in e, expires on a channel.
func (n *note) expiry(e *entry, channel int) int64 {
	shared := n.topic.spec.Channels[channel].Policy.TTL
	ttl := min(cmp.Or(n.TTL, shared), cmp.Or(shared, n.TTL))
	if ttl == 0 {
		return math.MaxInt64
	}
	return e.time + int64(n.Delay+ttl)
}

// checkTime checks that n, which is stored in e, is neither early nor expired.
func (c *consumer) checkTime(n *note, e *entry) {
	s, id, now := c.at.shard, c.at.p.id, c.at.p.wall()
	if late := now - n.expiry(e, c.channel); late >= 0 {
		s.fail("node %d delivers %v, %v after it expired", id, n, time.Duration(late))
	}
	for _, x := range append(slices.Clip(n.fates[c.channel].waits), wait{epoch: e.epoch, from: e.time, length: n.Delay, logged: e}) {
		early := time.Duration(x.from-now) + x.length
		if x.epoch != c.epoch {
			early -= mostSkew
		}
		known := x.epoch == c.epoch || x.logged != nil && s.logs[id].holds(x.logged) && !s.stale
		if early > 0 && known && !s.released(n, c.channel, x) {
			s.fail("node %d delivers %v at least %v before a delay of %v from epoch %d ends", id, n, early, x.length, x.epoch)
		}
	}
}

// sleeps reports whether n may stay unfinished on a channel until an operator releases it.
func (n *note) sleeps(channel int) bool {
	requeued := slices.ContainsFunc(n.fates[channel].waits, func(x wait) bool { return x.length == farOff })
	return n.Delay == farOff || requeued && n.expiry(n.batch.stored, channel) == math.MaxInt64
}

// flood delays more messages than a channel may always keep in memory.
func (p *producer) flood() {
	w, k := p.w, &key{name: []byte("flood")}
	for range 1100 {
		p.publish(k).Delay = 2*time.Second + w.upTo(time.Second)
	}
	w.totals[floods]++
	p.route()
}
