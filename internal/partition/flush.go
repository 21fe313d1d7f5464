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
	// progressDelay is how long acknowledgements wait for a publish's sync to share.
	progressDelay = 25 * time.Millisecond
	setbackDelay  = 100 * time.Millisecond
)

// writer is the state of whoever holds writeMu.
type writer struct {
	group      []request        // being written
	due        []outcome        // to be confirmed once mu is released
	durable    segment.Index    // known to be synced; only a topic without fsync lets it trail
	rolls      []message.Offset // where segments start, if the log is bounded
	rollDue    bool
	complainAt channel.Instant // when a setback may next be logged
	broken     bool            // the log takes no more writes
	quiet      int             // calls of Maintain since the last write
	marked     bool            // the last entry is a mark
}

// flush is group commit with no timer: whatever arrives during one sync goes
// into the next. It runs only while there is work, so an idle partition has
// no goroutine.
func (p *Partition) flush() {
	for more := true; more; {
		p.writeMu.Lock()
		more = p.writeGroup()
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

// mustWrite reports whether anything waits for a write that could succeed.
func (p *Partition) mustWrite() bool {
	if p.setback != nil || p.stopped != nil {
		return false
	}
	return len(p.queue) > 0 || slices.ContainsFunc(p.channels, func(ch *liveChannel) bool {
		_, urgent := ch.window.Unlogged()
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
	entries, outcomes := len(p.uncommitted), len(p.outcomes)
	tip := p.gather()
	fresh := p.uncommitted[entries:]
	p.mu.Unlock()

	var err error
	if len(fresh) > 0 {
		err = p.log.Append(fresh)
		p.quiet, p.marked = 0, false
	}

	p.mu.Lock()
	if err == nil {
		if err = p.synced(tip.Index); err != nil {
			err = fmt.Errorf("%w: %w", segment.ErrFailed, err)
		}
	} else if !errors.Is(err, segment.ErrFailed) {
		p.takeBack(entries, outcomes, err)
	}
	more := p.mustWrite()
	p.mu.Unlock()

	clear(p.group)
	if err != nil {
		p.writeFailed(err)
	}
	p.confirmAll()
	return more && err == nil
}

// gather stamps the next group: queued requests, then the channels' progress.
func (p *Partition) gather() segment.Tip {
	p.group, p.flushDue = p.group[:0], channel.Never
	var progress []byte
	for _, ch := range p.channels {
		if some, _ := ch.window.Unlogged(); some {
			progress = appendProgress(progress, ch.spec.ID, ch.window.TakeProgress())
		}
	}
	n := 0
	for size := 0; n < len(p.queue) && size < maxGroupBytes; n++ {
		size += len(p.queue[n].Records)
	}
	p.group = append(p.group, p.queue[:n]...)
	p.queue = slices.Delete(p.queue, 0, n)
	if progress != nil {
		// Last, so that it follows any that a full disk sent back to the queue.
		p.group = append(p.group, request{Batch: message.Batch{Records: progress}})
	}

	tip := p.log.Tip()
	header := segment.Header{Epoch: p.leader.Epoch(), Commit: min(p.leader.Committed(), p.durable), Time: p.env.Now().Wall}
	for i := range p.group {
		tip = p.stamp(&p.group[i], tip, header)
	}
	return tip
}

// synced acts on this replica holding the log up to index.
func (p *Partition) synced(index segment.Index) error {
	if p.setback = nil; p.fsync {
		p.durable = index
	}
	p.leader.Synced(p.env.Node, p.leader.Epoch(), index)
	committed := p.leader.Committed()
	if err := p.commit(committed); err != nil {
		return err
	}
	n := 0
	for n < len(p.outcomes) && p.outcomes[n].index <= committed {
		n++
	}
	p.due = append(p.due, p.outcomes[:n]...)
	p.outcomes = slices.Delete(p.outcomes, 0, n)

	if p.reconfigured && p.leader.Established() {
		p.reconfigured, p.state.doubt = false, noOffset
		p.syncChannels()
	}
	p.serve()
	return nil
}

// takeBack undoes a group that was not stored, most likely for lack of space.
// Publishes are refused; state changes are tried again.
func (p *Partition) takeBack(entries, outcomes int, err error) {
	now := p.env.Now().Mono
	if now >= p.complainAt {
		p.complainAt = now.Add(time.Minute)
		p.logger.Error("cannot write: publishes are refused until that passes", "error", err)
	}
	stored := p.uncommitted[:entries]
	p.uncommitted, p.outcomes = nil, slices.Delete(p.outcomes, outcomes, len(p.outcomes))
	clear(p.ahead)
	for _, e := range stored {
		p.hold(e)
	}
	p.queue = slices.DeleteFunc(slices.Concat(p.group, p.queue), func(r request) bool {
		if r.Count > 0 {
			p.due = append(p.due, outcome{done: r.done, err: err})
		}
		return r.Count > 0
	})
	p.setback = err
	p.flushBy(now.Add(setbackDelay))
}

// writeFailed takes any error from the log's writer.
func (p *Partition) writeFailed(err error) {
	if errors.Is(err, segment.ErrNoSpace) {
		p.env.NoSpace()
	}
	if !errors.Is(err, segment.ErrFailed) {
		return
	}
	p.logger.Error("partition stops taking writes", "error", err)
	p.broken = true
	p.mu.Lock()
	p.stop(err)
	p.failAll(err)
	p.mu.Unlock()
	p.confirmAll()
}

// failAll ends every request that has no answer yet.
func (p *Partition) failAll(err error) {
	for _, o := range p.outcomes {
		p.due = append(p.due, outcome{done: o.done, err: err})
	}
	for _, r := range p.queue {
		p.due = append(p.due, outcome{done: r.done, err: err})
	}
	p.outcomes, p.queue, p.uncommitted = nil, nil, nil
}

func (p *Partition) confirmAll() {
	for _, o := range p.due {
		if o.done != nil {
			o.done.Confirm(o.receipt, o.err)
		}
	}
	p.due = slices.Delete(p.due, 0, len(p.due))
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
		p.marked = len(p.group) == 1
	}
}
