package nsq

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// topic spreads a producer's calls over the lanes of one topic. It does no I/O.
type topic struct {
	name   string
	cfg    *Config
	ledger *ledger

	route   wire.Route
	limits  wire.Features
	lanes   []*lane // nil until the first route arrives
	cursor  int     // the lane for keyless calls
	waiters map[*waiter]struct{}

	keyed     bool  // if it has to be created, it must be ordered
	warned    bool  // that it has keys and is not ordered
	resolving bool  // a goroutine is fetching its route
	tries     int   // at routing it, since a batch was last stored
	trouble   error // the latest reason to retry
}

// waiter is a call that is waiting for the route or for room.
type waiter struct {
	call call
	err  error
}

// add queues c, or says why the broker would refuse it. Checking here keeps
// one caller's bad message out of the batch of another.
func (t *topic) add(c *call) ticket {
	l, err := t.place(c)
	if err != nil {
		return ticket{err: refused(err)}
	}
	return l.add(c)
}

func (t *topic) place(c *call) (*lane, error) {
	switch {
	case c.largestBody > t.limits.MaxMsgSize:
		return nil, ErrProtocol{fmt.Sprintf("%s a body of %d bytes is over the broker's limit of %d",
			wire.BadMessage, c.largestBody, t.limits.MaxMsgSize)}
	case c.size > t.limits.MaxBodySize:
		return nil, ErrProtocol{fmt.Sprintf("%s a call of %d bytes is over the broker's limit of %d",
			wire.BadBody, c.size, t.limits.MaxBodySize)}
	case c.headed && !t.route.Extended:
		return nil, ErrProtocol{fmt.Sprintf("%s topic %s takes no headers", wire.ExtNotSupported, t.name)}
	case len(t.lanes) == 1:
		return t.lanes[0], nil
	case !c.keyed:
		if !t.route.Ordered && t.lanes[t.cursor].open(c) == nil {
			t.cursor = (t.cursor + 1) % len(t.lanes)
		}
		return t.lanes[t.cursor], nil
	}
	var chosen *lane
	for i := range c.labels {
		if key := c.labels[i].Key; len(key) > 0 {
			l := t.lanes[t.partitionOf(key)]
			if chosen != nil && l != chosen {
				return nil, errors.New("the keys of one call belong to different partitions")
			}
			chosen = l
		}
	}
	return chosen, nil
}

func (t *topic) partitionOf(key []byte) message.Partition {
	return message.Partition(hashKey(t.cfg.Hasher, key) % uint32(len(t.lanes)))
}

// adopt takes a route. If keys now map to other partitions, it moves what is
// queued; or it reports false, because batches in flight must land first.
func (t *topic) adopt(route wire.Route, limits wire.Features) bool {
	old := t.lanes
	if route.ID == t.route.ID && len(route.Leaders) == len(old) {
		t.route, t.limits = route, limits
		return true
	}
	for _, l := range old {
		l.link = nil
	}
	if slices.ContainsFunc(old, func(l *lane) bool { return l.flying > 0 }) {
		return false
	}
	t.route, t.limits = route, limits
	t.lanes, t.cursor = make([]*lane, len(route.Leaders)), rand.N(len(route.Leaders))
	for i := range t.lanes {
		t.lanes[i] = &lane{topic: t, partition: message.Partition(i)}
	}
	broken := t.newBrokenKeys()
	for _, l := range old {
		for _, b := range l.queue {
			if b.inDoubt {
				b.doom = errors.New("the topic's partitions changed before the broker answered")
				t.fail(b, broken)
			} else {
				t.move(b, broken, t.add)
			}
		}
		l.queue = nil
	}
	t.failWaiters(broken)
	return true
}

// stranded reports whether any call is held up for want of a route.
func (t *topic) stranded() bool {
	return t.lanes == nil && len(t.waiters) > 0 || slices.ContainsFunc(t.lanes, (*lane).stranded)
}

func (l *lane) stranded() bool { return l.link == nil && l.flying == 0 && len(l.queue) > 0 }

// abort fails every call that the topic holds.
func (t *topic) abort(cause error) {
	for _, l := range t.lanes {
		l.abort(func(*batch) error { return cause })
	}
	for w := range t.waiters {
		w.err = cause
	}
	t.ledger.changed.announce()
}

func (t *topic) newBrokenKeys() *brokenKeys {
	return &brokenKeys{ordered: t.route.Ordered, keys: map[string]bool{}}
}

// fail ends a doomed batch.
func (t *topic) fail(b *batch, broken *brokenKeys) {
	for _, c := range b.calls() {
		broken.add(&c)
	}
	if b.err = refused(b.doom); b.inDoubt {
		b.err = unknown(b.doom)
	}
	t.ledger.end(b)
}

// move takes apart a batch that is not in doubt, and hands to add each call
// that may go on. The callers follow their new tickets.
func (t *topic) move(b *batch, broken *brokenKeys, add func(*call) ticket) {
	for _, c := range b.calls() {
		if c.err == nil && broken.blocks(c) {
			c.err = ErrEarlierFailed
		}
		var next ticket
		if err := c.measure(); err != nil {
			next.err = refused(err)
		} else {
			next = add(&c)
		}
		if next.err != nil {
			broken.add(&c)
			t.ledger.report(c.txn, next)
		}
		b.moved = append(b.moved, next)
	}
	t.ledger.end(b)
}

// failWaiters treats calls that wait for room as queued behind the failures.
func (t *topic) failWaiters(broken *brokenKeys) {
	if len(broken.keys) == 0 {
		return
	}
	for w := range t.waiters {
		if broken.blocks(w.call) {
			w.err = ErrEarlierFailed
		}
	}
}
