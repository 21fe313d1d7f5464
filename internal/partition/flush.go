package partition

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

const (
	maxGroupBytes = 8 << 20
	// Smaller batches are cheaper to send together.
	hurryBytes, hurryEntries = 32 << 10, 16
	// progressDelay is how long acknowledgements wait for a publish's sync to share.
	progressDelay = 25 * time.Millisecond
	setbackDelay  = 100 * time.Millisecond
)

// writer is the state of whoever holds writeMu.
type writer struct {
	fresh      []segment.Entry  // being written
	rolls      []message.Offset // where segments start, if the log is bounded
	complainAt channel.Instant  // when a setback may next be logged
	broken     bool             // the log takes no more writes
	retired    bool             // the log is closed, or another role has it
	quiet      int              // calls of Maintain since the last write
	marked     bool             // the last entry is a mark
}

// flush is group commit with no timer: whatever arrives during one sync goes
// into the next. It runs only while there is work, so an idle partition has
// no goroutine.
func (p *Partition) flush() {
	for more := true; more; {
		p.writeMu.Lock()
		more = !p.retired && p.writeGroup()
		p.writeMu.Unlock()
		if !more {
			p.mu.Lock()
			more = p.mustWrite()
			if p.flushing = more; !more {
				for _, ch := range p.channels {
					p.logSoon(ch) // its time may have passed during the sync
				}
			}
			p.mu.Unlock()
		}
	}
}

func (p *Partition) mayWrite() bool {
	return p.setback == nil && p.stopped == nil && (!p.draining() || p.unwritten > 0)
}

// draining reports whether the next group must wait for a new segment, which
// starts only once all is committed.
func (p *Partition) draining() bool { return p.full && len(p.uncommitted) > 0 }

// hurry sends a large batch to the followers during the sync that it waits
// behind, so that they are ready to write it when this replica is.
func (p *Partition) hurry(b *message.Batch) {
	if p.shared && p.flushing && !p.full && len(b.Records) >= hurryBytes && p.unwritten < hurryEntries {
		p.gather()
	}
}

// mustWrite reports whether anything waits for a write that could succeed.
func (p *Partition) mustWrite() bool {
	if !p.mayWrite() {
		return false
	}
	answerable := len(p.outcomes) > 0 && p.outcomes[0].index <= p.end.Index // a retry that was hurried
	return len(p.queue) > 0 || p.unwritten > 0 || answerable || slices.ContainsFunc(p.channels, func(ch *liveChannel) bool {
		_, urgent := ch.unlogged()
		return urgent
	})
}

// writeGroup writes, syncs and commits what is queued, and reports whether
// more waits.
func (p *Partition) writeGroup() bool {
	if !p.broken && (p.rollDue || p.log.Full()) {
		p.roll()
	}
	if p.broken {
		return false
	}

	p.mu.Lock()
	if p.awaitCrowd(); p.unwritten == 0 || len(p.queue) > 0 && !p.draining() {
		p.gather()
	}
	// A copy, because the followers write while this replica does, and their answers move uncommitted.
	p.fresh, p.unwritten = append(p.fresh[:0], p.uncommitted[len(p.uncommitted)-p.unwritten:]...), 0
	last := p.last()
	p.unlockAndConfirm()

	var err error
	if len(p.fresh) > 0 {
		err = p.log.Append(p.fresh)
		p.quiet, p.marked = 0, false
	}
	full := p.log.Full()

	p.mu.Lock()
	if err == nil {
		p.synced(last, full)
	} else if p.broken = p.shared; !p.broken && !errors.Is(err, segment.ErrFailed) {
		p.takeBack(last-segment.Index(len(p.fresh)), err)
	}
	more := p.mustWrite()
	p.unlockAndConfirm()

	clear(p.fresh)
	if err != nil {
		p.writeFailed(err)
	}
	return more && err == nil
}

// gather stamps queued requests and then the channels' progress, and sends them to the followers.
func (p *Partition) gather() {
	now := p.env.Now()
	header := segment.Header{Epoch: p.epoch, Commit: min(p.leader.Committed(), p.durable), Time: now.Wall}
	n := 0
	for size := 0; n < len(p.queue) && size < maxGroupBytes; n++ {
		size += len(p.queue[n].Records)
		p.stamp(&p.queue[n], header)
	}
	p.queue, p.flushDue = slices.Delete(p.queue, 0, n), channel.Never

	// Last, so that it follows any that a full disk sent back to the queue.
	var progress request
	for _, ch := range p.channels {
		progress.Records = ch.takeProgress(progress.Records)
	}
	p.stamp(&progress, header)
	for _, peer := range p.leader.Peers() {
		p.ship(peer)
	}
	if p.shared && n > 0 {
		p.noteCrowd(now.Mono)
	}
	p.review()
}

// synced acts on this replica holding the log up to index.
func (p *Partition) synced(index segment.Index, full bool) {
	if p.setback, p.full = nil, full && p.leader.Established(); p.fsync {
		p.durable = index
	}
	for i := range p.fresh {
		p.uncommitted[p.fresh[i].Index-p.end.Index-1].At = p.fresh[i].At
	}
	p.leader.Synced(index)
	p.advance()
}

// takeBack undoes a group that was not stored, most likely for lack of space.
// Publishes are refused; state changes are tried again.
func (p *Partition) takeBack(last segment.Index, err error) {
	now := p.env.Now().Mono
	if now >= p.complainAt {
		p.complainAt = now.Add(time.Minute)
		p.logger.Error("cannot write: publishes are refused until that passes", "error", err)
	}
	p.forget(last)
	var again []request
	for _, e := range p.fresh {
		if e.Count == 0 {
			again = append(again, request{Batch: message.Batch{Records: e.Payload}})
		}
	}
	p.outcomes = slices.DeleteFunc(p.outcomes, func(o outcome) bool {
		if o.index > last && o.publish {
			p.due = append(p.due, outcome{done: o.done, err: err})
		} else if o.index > last {
			again = append(again, request{done: o.done})
		}
		return o.index > last
	})
	p.refuseQueued(err)
	p.queue = append(again, p.queue...)
	p.advance()
	p.setback = err
	p.flushBy(now.Add(setbackDelay))
}

// writeFailed takes any error from the log's writer.
func (p *Partition) writeFailed(err error) {
	if errors.Is(err, segment.ErrNoSpace) {
		p.env.NoSpace()
	}
	if !errors.Is(err, segment.ErrFailed) {
		if !p.broken {
			return
		}
		// Followers may have the entries, so their indexes cannot be used again in this epoch.
		err = fmt.Errorf("%w: %s", segment.ErrFailed, err.Error())
	}
	p.broken = true
	p.mu.Lock()
	p.breakDown(err)
	if p.leader.Established() && len(p.placement().InSync) > 1 {
		p.resign("it cannot write") // otherwise in a while, lest elections follow each other
	}
	p.unlockAndConfirm()
}

// settle writes all that waits, and then a mark. Without one, damage to the
// last group would pass for a torn tail.
func (p *Partition) settle() {
	for more := true; more && !p.broken; {
		p.writeGroup()
		p.mu.Lock()
		more = len(p.queue) > 0 && p.setback == nil && p.stopped != nil
		p.mu.Unlock()
	}
	p.mu.Lock()
	mark := !p.marked && p.setback == nil && !p.broken && len(p.queue) == 0
	if mark {
		p.queue = append(p.queue, request{Batch: message.Batch{Records: codec.Append(nil, changeMark)}})
	}
	p.mu.Unlock()
	if mark {
		p.writeGroup()
		p.marked = len(p.fresh) == 1
	}
}
