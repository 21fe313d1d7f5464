package nsq

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// lane is the queue of batches for one partition, and the numbering that lets
// the broker store each of them once and in order. It does no I/O.
//
// Any trouble takes its link away, so that it sends nothing more. It is settled
// when its last batch in flight lands, and only then given a link again. So
// while it has one, the batches in flight are the first in the queue.
type lane struct {
	topic     *topic
	partition message.Partition
	leader    string
	closed    bool // the route says that it takes no publishes
	outgrown  bool // the broker will store nothing more under its route
	rest      rest
	link      *link
	listed    bool // in link.ready
	queue     []*batch
	flying    int
	producer  message.ProducerID // zero until a batch needs one
	sequence  message.Sequence   // the last given out
}

// open returns the batch that c may join, if there is one. They must nearly
// agree on the deadline, because the batch has only one.
func (l *lane) open(c *call) *batch {
	if len(l.queue) == 0 {
		return nil
	}
	b, t := l.queue[len(l.queue)-1], l.topic
	if b.numbered() || b.sealed || t.route.Unshared || len(b.Records)+c.size > min(fullBatchBytes, t.limits.MaxBodySize) ||
		c.deadline.Sub(b.deadline).Abs() > t.cfg.PubTimeout/16 {
		return nil
	}
	return b
}

func (l *lane) add(c *call) ticket {
	b := l.open(c)
	if b == nil {
		b = newBatch(l, c.deadline)
		l.queue = append(l.queue, b)
	}
	l.topic.ledger.queuedBytes += c.size
	return b.add(c)
}

// depart numbers and returns the next batch that may be sent, if any.
func (l *lane) depart() *batch {
	if l.flying == len(l.queue) || l.topic.unsettled != nil && !l.seeksAnswer() {
		return nil
	}
	b, head := l.queue[l.flying], l.queue[0]
	producer, sequence := b.Producer, b.Sequence
	if !b.numbered() {
		if l.producer == 0 {
			l.producer, l.sequence = message.ProducerID(rand.Uint64N(math.MaxUint64)+1), 0
		}
		producer, sequence = l.producer, l.sequence+1
	}
	// The broker keeps order, and knows retries, only within one producer's window.
	// Once outgrown, the head will never leave, and sending only asks what became of a batch.
	asking := l.outgrown && l.topic.unsettled != nil
	if b != head && !asking && (producer != head.Producer || sequence-head.Sequence >= message.RetryWindow) {
		return nil
	}
	if !b.numbered() {
		b.Producer, b.Sequence, l.sequence = producer, sequence, sequence
	}
	b.flight++
	b.outOfTurn = false
	l.flying++
	return b
}

func (b *batch) inFlight() bool { return b.flight%2 == 1 }

// land takes the answer to a batch in flight: a receipt, the broker's error, or
// the reason why there will be no answer.
func (l *lane) land(b *batch, receipt message.Receipt, err error) {
	b.flight++
	l.flying--
	if err == nil {
		if i := slices.Index(l.queue, b); i == 0 && len(l.queue) > 2*message.RetryWindow {
			l.queue[0], l.queue = nil, l.queue[1:]
		} else {
			l.queue = slices.Delete(l.queue, i, i+1)
		}
		b.receipt, l.rest = receipt, rest{}
		l.topic.ledger.end(b)
	} else {
		l.link, l.topic.trouble = nil, err
		switch codeOf(err) {
		case wire.TopicNotExist, wire.NotLeader, wire.NotWritable:
		case wire.StaleRoute:
			b.inDoubt, l.outgrown = false, true
		case wire.BadSequence:
			b.outOfTurn = true
		case wire.DiskFull, wire.BadTopic, wire.BadPartition:
			b.doom = err
		case wire.Unauthorized:
			b.doom, l.rest = err, rest{} // so that the next call hears at once too
		case wire.ChannelFull, wire.BadDelay, wire.BadMessage, wire.BadBody,
			wire.ExtNotSupported, wire.InvalidJSONHeader, wire.InvalidTraceID:
			b.doom, b.faulted, l.rest = err, true, rest{} // the partition itself is well
		default:
			b.inDoubt = b.inDoubt || !errors.Is(err, errLoggedOut)
		}
	}
	if l.link == nil && l.flying == 0 {
		l.settle()
	}
}

// abort fails the batches for which cause returns an error. If one of them was
// ever sent, the answers that the lane is waiting for are given up.
func (l *lane) abort(cause func(*batch) error) {
	var found, sent bool
	for _, b := range l.queue {
		if err := cause(b); err != nil {
			found, sent = true, sent || b.numbered()
			b.faulted = false // or its parts would be queued again
			if b.doom == nil {
				b.doom = err
			}
		}
	}
	if sent {
		l.recall()
	}
	if sent || found && l.steady() {
		l.settle()
	}
}

// deny fails the batches of a stranded lane. Any other lane will get answers of
// its own, and giving those up would leave it in doubt. A full node may soon have
// room, and can then say what became of a batch in doubt.
func (l *lane) deny(cause error) {
	if !l.stranded() {
		return
	}
	full := errors.Is(cause, ErrTooManyConnections)
	l.abort(func(b *batch) error {
		if full && b.inDoubt {
			return nil
		}
		return cause
	})
	if len(l.queue) == 0 {
		l.rest = rest{} // so that the next call hears at once too
	}
}

// recall takes the link away and gives up on the answers that it owes. The lane
// must then be settled.
func (l *lane) recall() {
	for _, b := range l.queue {
		if b.inFlight() {
			b.flight++
			b.inDoubt = true
		}
	}
	l.link, l.flying = nil, 0
}

// steady reports whether the lane is not waiting to learn how far some trouble
// reaches. Only then may it be settled.
func (l *lane) steady() bool { return l.link != nil || l.flying == 0 }

// settle fails the doomed batches, the withdrawn calls, and whatever is queued
// behind them with the same keys. None of these is in flight.
func (l *lane) settle() {
	t, old := l.topic, l.queue
	broken := t.newBrokenKeys()
	l.takeNumbersBack()
	l.queue = nil
	renumber := false
	var full *overflow
	for _, b := range old {
		// With nothing ahead to explain it, the broker has forgotten this producer.
		if b.outOfTurn && len(l.queue) == 0 {
			renumber = true
			if b.inDoubt && b.doom == nil {
				b.doom = ErrProtocol{string(wire.BadSequence) + " the broker cannot tell whether it has this batch"}
			}
		}
		blocked := b.doom == nil && len(broken.keys) > 0 && slices.ContainsFunc(b.calls(), broken.blocks)
		if blocked && b.inDoubt {
			b.doom = ErrEarlierFailed
		}
		switch {
		case b.divisible():
			l.halve(b, broken)
		case b.doom != nil:
			if full == nil {
				full = overflowOf(b)
			}
			t.fail(b, broken)
		case full != nil && !b.inDoubt && !b.inFlight():
			t.move(b, broken, full.sift(l))
		case blocked || b.withdrawn:
			t.move(b, broken, func(c *call) ticket { return l.add(c) })
		default:
			l.queue = append(l.queue, b)
			continue
		}
		renumber = renumber || b.numbered()
	}
	if renumber {
		l.producer = 0
		for _, b := range l.queue {
			if !b.inDoubt && !b.inFlight() { // those could be stored twice under a new number
				b.Producer, b.outOfTurn = 0, false
			}
		}
	}
	t.failWaiters(broken)
}
