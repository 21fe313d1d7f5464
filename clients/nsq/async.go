package nsq

import (
	"context"
	"slices"
	"time"

	"example.com/strand/internal/wire"
)

const (
	// maxUnreported bounds the asynchronous calls that are queued, plus the
	// unread outcomes of any one channel. All channels together may have twice
	// as many, so that an abandoned one leaves room for the rest.
	maxUnreported = 1 << 17
	// reportGrace is how long a channel may stay full before a warning, and
	// how long Stop waits on it.
	reportGrace = time.Second
)

// ProducerTransaction is the outcome of an asynchronous publish.
type ProducerTransaction struct {
	Error        error
	Args         []any  // as given to the call
	ResponseData []byte // "OK" on success

	// Where the first message was stored, and the size of them all.
	ID      NewMessageID
	Offset  uint64
	RawSize uint32

	done chan *ProducerTransaction
}

func (p *TopicProducerMgr) publishAsync(ctx context.Context, topic string, c call, done chan *ProducerTransaction, args []any) error {
	c.txn = &ProducerTransaction{Args: args, done: done}
	return p.submit(ctx, topic, &c).err
}

// backlog is the outcomes that wait for room in one channel. It has a goroutine
// for as long as it exists. The producer's lock guards it.
type backlog struct {
	queue  []*ProducerTransaction
	unread int // those in queue, and those that its goroutine has taken
}

// hasRoomFor reports whether another call may have its outcome sent to done.
func (g *ledger) hasRoomFor(done chan *ProducerTransaction) bool {
	if all := g.unreported + g.unread; all < maxUnreported || all >= 2*maxUnreported {
		return all < maxUnreported
	}
	own := 0
	if b := g.backlogs[done]; b != nil {
		own = b.unread
	}
	return g.unreported+own < maxUnreported
}

// postpone puts txn in its channel's backlog, and reports whether there is one.
func (g *ledger) postpone(txn *ProducerTransaction) bool {
	b := g.backlogs[txn.done]
	if b != nil {
		b.queue = append(b.queue, txn)
		b.unread++
		g.unread++
	}
	return b != nil
}

// sendReports never waits for a channel, so one that nobody reads holds up
// neither a connection nor another channel.
func (p *TopicProducerMgr) sendReports() {
	g := &p.ledger
	for last := false; !last; {
		select {
		case <-g.reportable:
		case <-p.ctx.Done():
			last = true
		}
		p.mu.Lock()
		reports, taken := g.reports, len(g.reports)
		g.reports = nil
		if len(g.backlogs) > 0 {
			reports = slices.DeleteFunc(reports, g.postpone)
		}
		p.mu.Unlock()

		full := p.offer(reports)

		p.mu.Lock()
		for done, rest := range full {
			b := &backlog{queue: rest, unread: len(rest)}
			g.backlogs[done] = b
			g.unread += len(rest)
			p.wg.Go(func() { p.sendBacklog(done, b) })
		}
		g.unreported -= taken
		g.changed.announce()
		p.mu.Unlock()
	}
}

// offer sends each channel its outcomes until it is full, and returns the rest.
func (p *TopicProducerMgr) offer(reports []*ProducerTransaction) (full map[chan *ProducerTransaction][]*ProducerTransaction) {
	for _, txn := range reports {
		switch {
		case txn.done == nil:
			if txn.Error != nil {
				p.log(LogLevelError, "asynchronous publish failed", "error", txn.Error)
			}
		case full[txn.done] != nil || !txn.trySend():
			if full == nil {
				full = map[chan *ProducerTransaction][]*ProducerTransaction{}
			}
			full[txn.done] = append(full[txn.done], txn)
		}
	}
	return full
}

func (txn *ProducerTransaction) trySend() bool {
	if txn.Error == nil {
		txn.ResponseData = []byte(wire.OK)
	}
	select {
	case txn.done <- txn:
		return true
	default:
		return false
	}
}

// sendBacklog waits for room in done until b is empty. Once the producer has
// stopped, it drops what is left when the channel stays full for reportGrace.
func (p *TopicProducerMgr) sendBacklog(done chan *ProducerTransaction, b *backlog) {
	grace := time.NewTimer(reportGrace)
	defer grace.Stop()
	warned, dropped := false, 0
	send := func(txn *ProducerTransaction) bool {
		for !txn.trySend() {
			grace.Reset(reportGrace)
			var stopped <-chan struct{}
			running := p.ctx.Err() == nil
			if running {
				stopped = p.ctx.Done()
				if warned {
					grace.Stop()
				}
			}
			select {
			case done <- txn:
				return true
			case <-stopped:
			case <-grace.C:
				if !running {
					return false
				}
				warned = true
				p.log(LogLevelWarning, "a channel for the outcomes of asynchronous publishes is not being read")
			}
		}
		return true
	}
	for reports := p.takeBacklog(done, b); len(reports) > 0; reports = p.takeBacklog(done, b) {
		for _, txn := range reports {
			if dropped > 0 || !send(txn) {
				dropped++
			}
		}
	}
	if dropped > 0 {
		p.log(LogLevelError, "stopped with outcomes of publishes unread", "count", dropped)
	}
}

// takeBacklog counts what it last returned as read, and returns some more: few,
// so that the count keeps up with the reader. If there are none, the backlog is gone.
func (p *TopicProducerMgr) takeBacklog(done chan *ProducerTransaction, b *backlog) []*ProducerTransaction {
	p.mu.Lock()
	defer p.mu.Unlock()
	const most = 256
	p.ledger.unread -= b.unread - len(b.queue)
	b.unread = len(b.queue)
	reports := slices.Clone(b.queue[:min(len(b.queue), most)])
	clear(b.queue[:len(reports)])
	b.queue = b.queue[len(reports):]
	if len(reports) == 0 {
		delete(p.ledger.backlogs, done)
	}
	p.ledger.changed.announce()
	return reports
}
