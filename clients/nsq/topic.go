package nsq

import (
	"errors"
	"slices"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// topic spreads a producer's calls over the lanes of one topic. It does no I/O.
type topic struct {
	name   string
	cfg    *Config
	ledger *ledger

	route   wire.Route // what the lanes were made for
	latest  wire.Route
	trusted bool // latest outranks routes that look older
	limits  wire.Features
	inquiry inquiry

	lanes     []*lane            // nil until the first route arrives
	open      []*lane            // those that are not closed
	unsettled map[*lane]struct{} // while the lanes wait to be replaced, those that hold that up
	cursor    int                // for keyless calls: in lanes if the topic is ordered, or else in open
	waiters   map[*waiter]struct{}

	keyed    bool  // if it has to be created, it must be ordered
	ownHash  bool  // the Hasher is not the broker's
	declared bool  // the broker has been told so
	warned   bool  // that it has keys and is not ordered
	trouble  error // the latest reason to retry
}

var errKeysApart = errors.New("the keys of one call belong to different partitions")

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
		return nil, protocolErrorf(wire.BadMessage, "a body of %d bytes is over the broker's limit of %d", c.largestBody, t.limits.MaxMsgSize)
	case c.size > t.limits.MaxBodySize:
		return nil, protocolErrorf(wire.BadBody, "a call of %d bytes is over the broker's limit of %d", c.size, t.limits.MaxBodySize)
	case c.headed && !t.route.Extended:
		return nil, protocolErrorf(wire.ExtNotSupported, "topic %s takes no headers", t.name)
	case c.longestDelay > 0 && t.route.Ordered:
		return nil, protocolErrorf(wire.BadDelay, "topic %s is ordered, and takes no delay", t.name)
	case c.longestDelay > 0 && c.longestDelay > fromMillis(t.limits.MaxReqTimeout):
		return nil, protocolErrorf(wire.BadDelay, "a delay of %v is over the broker's limit of %v", c.longestDelay, fromMillis(t.limits.MaxReqTimeout))
	case len(t.lanes) == 1:
		return t.lanes[0], nil
	case !c.keyed && t.route.Ordered:
		return t.lanes[t.cursor], nil
	case !c.keyed:
		return t.rotate(c), nil
	}
	var chosen *lane
	for i := range c.labels {
		if key := c.labels[i].Key; len(key) > 0 {
			l := t.lanes[t.partitionOf(key)]
			if chosen != nil && l != chosen {
				return nil, errKeysApart
			}
			chosen = l
		}
	}
	return chosen, nil
}

// rotate fills a batch in each open lane in turn.
func (t *topic) rotate(c *call) *lane {
	lanes := t.open
	if len(lanes) == 0 {
		lanes = t.lanes
	}
	if t.cursor >= len(lanes) || lanes[t.cursor].open(c) == nil {
		t.cursor = (t.cursor + 1) % len(lanes)
	}
	return lanes[t.cursor]
}

func (t *topic) partitionOf(key []byte) message.Partition {
	return message.Partition(hashKey(t.cfg.Hasher, key) % uint32(len(t.lanes)))
}

// ownsKeys reports whether keys are placed in a way that the broker cannot follow.
func (t *topic) ownsKeys() bool { return t.keyed && t.ownHash }

// routes reports whether enough is known of the topic to queue a call.
func (t *topic) routes(keyed bool) bool {
	return t.lanes != nil && (!keyed || !t.ownHash || t.declared)
}

func (t *topic) keepsCallersWaiting() bool { return len(t.waiters) > 0 && !t.routes(t.keyed) }

// stranded reports whether any call is held up for want of a route.
func (t *topic) stranded() bool {
	return t.keepsCallersWaiting() || slices.ContainsFunc(t.lanes, (*lane).stranded)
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

// deny fails the calls that are held up for want of a route.
func (t *topic) deny(cause error) {
	for _, l := range t.lanes {
		l.deny(cause)
	}
	for w := range t.waiters {
		if !t.routes(w.call.keyed) {
			w.err = cause
		}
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
