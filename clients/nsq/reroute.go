package nsq

import (
	"errors"
	"math/rand/v2"
	"slices"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// outdated reports whether route comes from a node that is behind.
func (t *topic) outdated(route wire.Route) bool {
	if id, known := route.ID.Topic(), t.latest.ID.Topic(); id != known {
		return t.trusted && id < known
	}
	return t.trusted && route.Revision < t.latest.Revision
}

// adopt takes a route in which every node is named. If keys now map to other
// partitions, the lanes are replaced once they have all settled.
func (t *topic) adopt(route wire.Route, limits wire.Features) {
	repeated := route.Revision != 0 && route.Revision == t.latest.Revision && route.ID == t.latest.ID
	t.latest, t.limits, t.trusted = route, limits, true
	if route.ID == t.route.ID && len(route.Leaders) == len(t.lanes) {
		t.route, t.unsettled = route, nil
		t.aim(repeated)
		return
	}
	if t.growing() {
		t.aim(repeated)
	}
	t.unsettled = map[*lane]struct{}{}
	for _, l := range t.lanes {
		if !l.settled() {
			t.unsettled[l] = struct{}{}
		}
	}
	if len(t.unsettled) == 0 {
		t.replaceLanes()
	}
}

// growing reports whether the latest route has all the lanes' partitions, and more.
func (t *topic) growing() bool {
	return t.lanes != nil && t.latest.ID.Topic() == t.route.ID.Topic() && len(t.latest.Leaders) > len(t.lanes)
}

// aim tells the lanes what the latest route says of them. A repeated route can
// only have another name for a leader, which is no reason to leave it.
func (t *topic) aim(repeated bool) {
	closed := make([]bool, len(t.latest.Leaders))
	for _, i := range t.latest.Closed {
		closed[i] = true
	}
	t.open = t.open[:0]
	for i, l := range t.lanes {
		switch leader := t.latest.Leaders[i]; {
		case leader == l.leader:
		case repeated:
			l.leader = leader
		default:
			l.leader, l.rest = leader, rest{}
			l.recall()
			l.settle()
		}
		if l.closed && !closed[i] {
			l.rest.resting = false
			if !repeated { // nodes that disagree must not keep the trouble young
				l.rest = rest{}
			}
		}
		if l.closed = closed[i]; !l.closed {
			t.open = append(t.open, l)
		}
	}
}

// settled reports whether the lane has nothing more to learn under the old
// route. A topic that has grown can still say what became of a batch.
func (l *lane) settled() bool { return l.flying == 0 && !l.seeksAnswer() }

// seeksAnswer reports whether a lane that is to be replaced has more to send.
func (l *lane) seeksAnswer() bool {
	return l.topic.growing() && slices.ContainsFunc(l.queue[l.flying:], func(b *batch) bool { return b.inDoubt })
}

// noteIfSettled reports whether l was the last to settle, so that the lanes are new.
func (t *topic) noteIfSettled(l *lane) bool {
	if l.settled() {
		delete(t.unsettled, l)
	}
	if len(t.unsettled) > 0 {
		return false
	}
	t.replaceLanes()
	return true
}

// replaceLanes routes what is queued afresh, in order.
func (t *topic) replaceLanes() {
	old, grown := t.lanes, t.growing()
	t.route, t.unsettled = t.latest, nil
	t.lanes = make([]*lane, len(t.route.Leaders))
	for i := range t.lanes {
		t.lanes[i] = &lane{topic: t, partition: message.Partition(i), leader: t.route.Leaders[i]}
	}
	if !grown {
		t.cursor = rand.N(len(t.lanes))
	}
	t.aim(false)
	broken := t.newBrokenKeys()
	for _, l := range old {
		for _, b := range l.queue {
			if b.inDoubt {
				b.doom = errors.New("the topic was made anew before the broker answered")
				t.fail(b, broken)
				continue
			}
			t.move(b, broken, func(c *call) ticket {
				if grown && c.keyed && len(c.bodies) > 1 {
					return t.addSplit(c)
				}
				return t.add(c)
			})
		}
		l.queue, l.link = nil, nil
	}
	t.failWaiters(broken)
}

// addSplit queues a call whose keys shared a partition when it was accepted, as
// one call for each partition that they have now. A message with no key stays
// with the one before it. Only calls that wait can have several keys.
func (t *topic) addSplit(c *call) ticket {
	var pieces []*call
	byPartition := map[message.Partition]*call{}
	key := c.labels[slices.IndexFunc(c.labels, func(r message.Record) bool { return len(r.Key) > 0 })].Key
	for i, label := range c.labels {
		if len(label.Key) > 0 {
			key = label.Key
		}
		partition := t.partitionOf(key)
		piece := byPartition[partition]
		if piece == nil {
			piece = &call{deadline: c.deadline}
			byPartition[partition], pieces = piece, append(pieces, piece)
		}
		piece.bodies, piece.labels = append(piece.bodies, c.bodies[i]), append(piece.labels, label)
	}
	if _, err := t.place(c); !errors.Is(err, errKeysApart) {
		return t.add(c)
	}
	tickets := make([]ticket, len(pieces))
	for i, piece := range pieces {
		_ = piece.measure() // the whole passed
		tickets[i] = t.add(piece)
	}
	return ticket{pieces: &tickets}
}

// evacuate moves to open lanes the keyless calls of a closed one that are surely
// not stored, and returns the lanes that got some. What is ahead of a batch in
// doubt stays, because that batch's number depends on it.
func (t *topic) evacuate(l *lane) (fed []*lane) {
	if t.route.Ordered || len(t.open) == 0 || t.unsettled != nil || !l.steady() {
		return nil
	}
	keep := len(l.queue)
	for keep > 0 && !l.queue[keep-1].inDoubt && !l.queue[keep-1].inFlight() {
		keep--
	}
	if !slices.ContainsFunc(l.queue[keep:], func(b *batch) bool { return b.keyless }) {
		return nil
	}
	leaving, broken := slices.Clone(l.queue[keep:]), t.newBrokenKeys()
	l.queue = slices.Delete(l.queue, keep, len(l.queue))
	for _, b := range leaving {
		if b.numbered() {
			l.producer = 0
		}
		t.move(b, broken, func(c *call) ticket {
			next := t.add(c)
			if next.batch != nil && next.part == 0 {
				fed = append(fed, next.batch.lane)
			}
			return next
		})
	}
	t.failWaiters(broken)
	return fed
}
