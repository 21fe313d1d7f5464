package partition

import (
	"fmt"
	"slices"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// Confirmer is told, once, how a request ended. Confirm must not block or
// call the partition: every other confirm of the group waits for it.
type Confirmer interface {
	Confirm(message.Receipt, error)
}

// request is a batch, or with no Count a state entry in Records. With no
// Records either, it only waits for the requests before it.
type request struct {
	message.Batch
	done Confirmer // may be nil
}

// outcome is an answer that is due once the entry at index is committed.
type outcome struct {
	index   segment.Index
	done    Confirmer
	receipt message.Receipt
	err     error
}

// pipeline is the work on its way to being committed. Publishers bound the
// queue: each connection limits what it leaves unconfirmed.
type pipeline struct {
	queue       []request
	uncommitted []segment.Entry
	outcomes    []outcome                               // by index
	ahead       map[message.ProducerID]message.Sequence // the latest in uncommitted

	flushing     bool            // the flusher is running
	flushDue     channel.Instant // when progress or a retry needs it
	setback      error           // why the last write was taken back, until it is time to try again
	reconfigured bool            // the live channels are behind the state
}

// Publish appends b, whose records the caller has checked and must not change
// again, and confirms once it is committed.
func (p *Partition) Publish(b message.Batch, done Confirmer) {
	p.mu.Lock()
	p.submit(request{b, done})
}

// submit queues r and releases mu.
func (p *Partition) submit(r request) {
	err := p.stopped
	if err == nil && r.Count > 0 {
		err = p.setback
	}
	if err == nil {
		p.queue = append(p.queue, r)
		p.kick()
	}
	p.mu.Unlock()
	if err != nil && r.done != nil {
		r.done.Confirm(message.Receipt{}, err)
	}
}

// submitChanges queues a state entry and releases mu.
func (p *Partition) submitChanges(changes []byte, done Confirmer) {
	p.submit(request{message.Batch{Records: changes}, done})
}

// kick starts the flusher, unless it runs already or waits out a setback.
func (p *Partition) kick() {
	if !p.flushing && p.setback == nil && p.stopped == nil {
		p.flushing = true
		p.flusher.Go(p.flush)
	}
}

// stamp gives r its place after tip, unless it is a retry or out of sequence.
func (p *Partition) stamp(r *request, tip segment.Tip, header segment.Header) segment.Tip {
	at, fresh, err := p.check(&r.Batch, tip)
	if fresh {
		header.Index, header.Offset, header.Position = tip.Index+1, tip.Offset, tip.Position
		header.Count, header.Producer, header.Sequence = r.Count, r.Producer, r.Sequence
		e := segment.Entry{Header: header, Payload: r.Records}
		p.hold(e)
		tip = tip.After(&e)
	}
	if r.done != nil {
		receipt := message.Receipt{ID: message.NewID(p.number, at.offset), Position: at.position, Size: uint32(len(r.Records))}
		p.outcomes = append(p.outcomes, outcome{tip.Index, r.done, receipt, err})
	}
	return tip
}

// hold keeps e until it is committed.
func (p *Partition) hold(e segment.Entry) {
	if p.uncommitted = append(p.uncommitted, e); e.Producer != 0 {
		p.ahead[e.Producer] = e.Sequence
	}
}

// check returns where b goes, or for a retry where it went.
func (p *Partition) check(b *message.Batch, tip segment.Tip) (at placed, fresh bool, err error) {
	next := placed{tip.Offset, tip.Position}
	if b.Producer == 0 {
		return next, len(b.Records) > 0, nil
	}
	last := max(p.ahead[b.Producer], p.state.producers.last(b.Producer))
	if b.Sequence == last+1 {
		return next, true, nil
	}
	if at, ok := p.state.producers.find(b.Producer, b.Sequence); ok {
		return at, false, nil
	}
	if i := slices.IndexFunc(p.uncommitted, func(e segment.Entry) bool {
		return e.Producer == b.Producer && e.Sequence == b.Sequence
	}); i >= 0 {
		return placed{p.uncommitted[i].Offset, p.uncommitted[i].Position}, false, nil
	}
	return placed{}, false, fmt.Errorf("%w: got sequence %d, want %d", ErrSequence, b.Sequence, last+1)
}

// commit folds the entries up to index into the state.
func (p *Partition) commit(index segment.Index) error {
	n := 0
	for ; n < len(p.uncommitted) && p.uncommitted[n].Index <= index; n++ {
		e := &p.uncommitted[n]
		p.end = segment.Tip{Offset: e.Offset, Position: e.Position}.After(e)
		if e.Count == 0 {
			if err := p.applyChanges(e); err != nil {
				return err
			}
			continue
		}
		if e.Producer != 0 {
			p.state.producers.record(&e.Header)
		}
		if p.tail.wanted {
			p.tail.push(e)
		}
	}
	if p.uncommitted = slices.Delete(p.uncommitted, 0, n); len(p.uncommitted) == 0 {
		clear(p.ahead)
	}
	return nil
}
