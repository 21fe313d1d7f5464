package nsq

import (
	"context"
	"time"

	"example.com/strand/internal/wire"
)

const (
	// maxUnreported bounds the asynchronous calls that are queued, or whose
	// outcome nobody has taken yet.
	maxUnreported = 1 << 17
	// reportGrace is how long Stop waits on a full channel.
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

// sendReports has its own goroutine, so that a channel that nobody reads holds
// up no connection.
func (p *TopicProducerMgr) sendReports() {
	patience := reportGrace
	for last := false; !last; {
		select {
		case <-p.ledger.reportable:
		case <-p.ctx.Done():
			last = true
		}
		p.mu.Lock()
		reports := p.ledger.reports
		p.ledger.reports = nil
		p.mu.Unlock()

		dropped := 0
		for _, txn := range reports {
			if !p.sendReport(txn, patience) {
				dropped, patience = dropped+1, 0
			}
		}
		if dropped > 0 {
			p.log(LogLevelError, "stopped with outcomes of publishes unread", "count", dropped)
		}

		p.mu.Lock()
		p.ledger.unreported -= len(reports)
		p.ledger.changed.announce()
		p.mu.Unlock()
	}
}

// sendReport waits for room in the channel until the producer has stopped, and
// then for as long as patience.
func (p *TopicProducerMgr) sendReport(txn *ProducerTransaction, patience time.Duration) bool {
	if txn.done == nil {
		if txn.Error != nil {
			p.log(LogLevelError, "asynchronous publish failed", "error", txn.Error)
		}
		return true
	}
	if txn.Error == nil {
		txn.ResponseData = []byte(wire.OK)
	}
	select {
	case txn.done <- txn:
		return true
	default:
	}
	select {
	case txn.done <- txn:
		return true
	case <-p.ctx.Done():
	}
	select {
	case txn.done <- txn:
		return true
	case <-time.After(patience):
		return false
	}
}
