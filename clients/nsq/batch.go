package nsq

import (
	"slices"
	"sync"
	"time"

	"example.com/strand/internal/message"
)

const (
	// fullBatchBytes is where calls stop sharing a batch. One call may exceed it.
	fullBatchBytes = 256 << 10
	maxPooledBytes = 4 << 20
)

// batch is the calls that travel, and succeed or fail, together. It takes more
// of them until it is numbered. The producer's lock guards it until done closes.
type batch struct {
	message.Batch
	lane     *lane
	memory   *batchMemory
	parts    []part
	deadline time.Time

	flight    int   // counts departures and landings, to tell a stale reply
	writers   int   // goroutines that are reading Records without the lock
	inDoubt   bool  // some attempt may have been stored
	outOfTurn bool  // the last attempt drew E_BAD_SEQUENCE
	faulted   bool  // its doom is a refusal of what it holds, which a part of it might escape
	keyless   bool  // some call has no key
	sealed    bool  // it takes no more calls, although it is not numbered
	withdrawn bool  // some part has an err
	doom      error // why it cannot go on

	done    chan struct{}
	ended   bool
	receipt message.Receipt
	err     error
	moved   []ticket // by part, if it was taken apart
}

// part is one call's share of a batch.
type part struct {
	count, size int
	txn         *ProducerTransaction
	err         error // why its caller took it back
}

// ticket is a call's claim on the outcome of a batch, or the call's failure.
type ticket struct {
	batch         *batch
	part          int
	before, start int // records and bytes ahead of it in the batch
	size          int
	err           error
	pieces        *[]ticket // in place of the rest, if the call was split
}

type batchMemory struct {
	records []byte
	parts   []part
}

var batchPool = sync.Pool{New: func() any { return new(batchMemory) }}

func newBatch(l *lane, deadline time.Time) *batch {
	memory := batchPool.Get().(*batchMemory)
	b := &batch{lane: l, memory: memory, parts: memory.parts, deadline: deadline, done: make(chan struct{})}
	b.Records = memory.records
	return b
}

func (b *batch) numbered() bool { return b.Producer != 0 }

func (b *batch) add(c *call) ticket {
	t := ticket{batch: b, part: len(b.parts), before: b.Count, start: len(b.Records), size: c.size}
	b.Records = slices.Grow(b.Records, c.size)
	for i := range c.bodies {
		r := c.record(i)
		b.Add(&r)
	}
	b.keyless = b.keyless || !c.keyed
	b.parts = append(b.parts, part{count: len(c.bodies), size: c.size, txn: c.txn})
	return t
}

// calls undoes add. The calls point into the batch's memory.
func (b *batch) calls() []call {
	calls, rest := make([]call, len(b.parts)), b.Records
	for i, p := range b.parts {
		c := call{labels: make([]message.Record, p.count), txn: p.txn, deadline: b.deadline, err: p.err}
		for j := range c.labels {
			n, _ := c.labels[j].Decode(rest) // add encoded it
			c.bodies, rest = append(c.bodies, c.labels[j].Body), rest[n:]
		}
		calls[i] = c
	}
	return calls
}

// recycle gives up the batch's memory once nothing can read it.
func (b *batch) recycle() {
	if !b.ended || b.writers > 0 {
		return
	}
	if cap(b.Records) <= maxPooledBytes {
		clear(b.parts)
		b.memory.records, b.memory.parts = b.Records[:0], b.parts[:0]
		batchPool.Put(b.memory)
	}
	b.memory, b.Records, b.parts = nil, nil, nil
}

// outcome may be called once the ticket's batch has ended without moving.
func (t ticket) outcome() (NewMessageID, uint64, uint32, error) {
	if t.batch == nil {
		return 0, 0, 0, t.err
	}
	if t.batch.err != nil {
		return 0, 0, 0, t.batch.err
	}
	r := t.batch.receipt
	return NewMessageID(r.ID) + NewMessageID(t.before), uint64(r.Position) + uint64(t.start), uint32(t.size), nil
}

// ledger accounts for what a producer has accepted and not yet answered for.
type ledger struct {
	queuedBytes int
	unreported  int                    // asynchronous calls whose outcome is neither sent nor in a backlog
	reports     []*ProducerTransaction // outcomes to send, oldest first
	reportable  signal
	changed     change // of room, routes, or being stopped

	backlogs map[chan *ProducerTransaction]*backlog
	unread   int // outcomes in them all
}

// end wakes the batch's callers, once its receipt, err or moved is set.
func (g *ledger) end(b *batch) {
	if b.moved == nil {
		t := ticket{batch: b}
		for _, p := range b.parts {
			t.size = p.size
			g.report(p.txn, t)
			t.before, t.start = t.before+p.count, t.start+p.size
		}
	}
	g.queuedBytes -= len(b.Records)
	g.changed.announce()
	b.ended = true
	close(b.done)
	b.recycle()
}

func (g *ledger) report(txn *ProducerTransaction, t ticket) {
	if txn != nil {
		txn.ID, txn.Offset, txn.RawSize, txn.Error = t.outcome()
		g.reports = append(g.reports, txn)
		g.reportable.raise()
	}
}
