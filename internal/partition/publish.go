package partition

import (
	"fmt"
	"slices"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// Confirmer is told, once, how a request ended. Confirm must not block: every
// other confirm of the group waits for it.
type Confirmer interface {
	Confirm(message.Receipt, error)
}

// request is a batch, or with no Count a state entry in Records. With no
// Records either, it only waits for the requests before it.
type request struct {
	message.Batch
	done Confirmer // may be nil
	late bool      // it was routed before the topic grew, and comes after the barrier
}

// outcome is an answer that is due once the entry at index is committed.
type outcome struct {
	index   segment.Index
	publish bool
	done    Confirmer
	receipt message.Receipt
	err     error
	paced   bool // its publisher is outrunning the delayed index
}

// pipeline is the work on its way to being committed. Publishers bound the
// queue: each connection limits what it leaves unconfirmed.
type pipeline struct {
	queue     []request
	crowd     crowd
	unwritten int       // of the last entries, which are stamped and yet to be given to the log
	outcomes  []outcome // by index
	due       []outcome // to be confirmed once mu is released
	spare     []outcome

	flushing     bool            // the flusher is running
	full         bool            // the segment is, so no more is written until all is committed
	flushDue     channel.Instant // when progress or a retry needs it
	setback      error           // why the last write was taken back, until it is time to try again
	reconfigured bool            // the live channels are behind the state
}

// Publish appends b, whose records the caller has checked and must not change
// again. Either it returns an error, or done is confirmed later.
func (p *Partition) Publish(b message.Batch, done Confirmer) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	late := b.Width != 0 && b.Width < len(p.topic.Partitions)
	switch {
	case p.stopped != nil:
		return p.stopped
	case p.setback != nil:
		return p.setback
	case p.stalled:
		return errStalled
	case !p.leader.MayConfirm():
		return errShort
	case p.placement().Unopened():
		return fmt.Errorf("%w: it is new, and waits for its parent", ErrNotWritable)
	case p.measuring():
		return fmt.Errorf("%w: a channel with a length limit is still being measured", ErrNotWritable)
	case late && b.Producer == 0:
		return ErrRegrown
	}
	p.queue = append(p.queue, request{b, done, late})
	p.hurry(&b)
	p.kick()
	return nil
}

// submitChanges queues a state entry, if there are changes, and releases mu.
func (p *Partition) submitChanges(changes []byte, done Confirmer) {
	if p.stopped != nil {
		p.due = append(p.due, outcome{done: done, err: p.stopped})
	} else if changes != nil || done != nil {
		p.queueChanges(changes, done)
	}
	p.unlockAndConfirm()
}

func (p *Partition) queueChanges(changes []byte, done Confirmer) {
	p.queue = append(p.queue, request{Batch: message.Batch{Records: changes}, done: done})
	p.kick()
}

// kick starts the flusher, unless it runs already or has to wait.
func (p *Partition) kick() {
	if !p.flushing && p.mayWrite() {
		p.flushing = true
		p.env.Go(p.flush)
	}
}

// stamp gives r its place in the log, unless it is a retry or out of sequence.
func (p *Partition) stamp(r *request, header segment.Header) {
	tip := p.tip()
	at, fresh, err := p.check(r, tip)
	if fresh && r.Count > 0 && p.refusing {
		err = p.roomFor(&r.Batch, tip)
		fresh = err == nil
	}
	if fresh {
		header.Index, header.Offset, header.Position = tip.Index+1, tip.Offset, tip.Position
		header.Count, header.Producer, header.Sequence = r.Count, r.Producer, r.Sequence
		p.hold(segment.Entry{Header: header, Payload: r.Records})
		p.unwritten++
	}
	if r.done != nil {
		receipt := message.Receipt{ID: message.NewID(p.number, at.offset), Position: at.position, Size: uint32(len(r.Records))}
		p.outcomes = append(p.outcomes, outcome{p.last(), r.Count > 0, r.done, receipt, err, fresh && r.Count > 0 && p.outruns(r.Records)})
	}
}

// check returns where b goes, or for a retry where it went.
func (p *Partition) check(b *request, tip segment.Tip) (at placed, fresh bool, err error) {
	next := placed{tip.Offset, tip.Position}
	if b.Producer == 0 {
		return next, len(b.Records) > 0, nil
	}
	last := max(p.ahead[b.Producer], p.state.producers.last(b.Producer))
	if b.Sequence == last+1 && !b.late {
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
	if b.late && b.Sequence > last {
		return placed{}, false, ErrRegrown
	}
	return placed{}, false, fmt.Errorf("%w: got sequence %d, want %d", ErrSequence, b.Sequence, last+1)
}
