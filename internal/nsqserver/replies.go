package nsqserver

import (
	"sync"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/quota"
	"example.com/strand/internal/wire"
)

// Past either bound, a connection is not read until its replies catch up.
const (
	maxUnanswered      = 4096
	maxUnansweredBytes = 8 << 20
)

// maxReplyWrite is when a write of replies is long enough. Its buffer stays with the connection.
const maxReplyWrite = 4 << 10

// slots is shared, so that a connection keeps none after a burst.
var slots = sync.Pool{New: func() any { return new(reply) }}

// reply is the answer to one command. It is a refusal if that is set, else a
// receipt if one is wanted, else data.
type reply struct {
	data        string
	refusal     *wire.Error
	wantReceipt bool
	receipt     message.Receipt
	trace       message.TraceID
	last        bool   // the connection ends after it
	waiting     bool   // it holds back those after it until it is released
	written     func() // if set, is called after the write

	// Of a publish:
	bytes int
	style errorStyle

	queue *replies
	next  *reply
}

// weight is about the memory that a reply takes until it is written, its publish's bytes apart.
// Most of that is a publish's entries in its partition's queues.
func (r *reply) weight() int {
	const slotBytes = 1 << 10
	return slotBytes + len(r.data)
}

// Confirm completes the reply to a publish.
func (r *reply) Confirm(receipt message.Receipt, err error) {
	r.queue.account.Give(r.bytes)
	if r.receipt = receipt; err != nil {
		r.refusal, r.last = r.style.refusal(err)
	}
	r.release()
}

// release lets a waiting reply be written.
func (r *reply) release() {
	q := r.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.waiting = false; r == q.head {
		q.sendable.Signal()
	}
}

func (r *reply) appendTo(dst []byte) []byte {
	switch {
	case r.refusal != nil:
		return wire.AppendFrame(dst, wire.FrameError, []byte(r.refusal.Error()))
	case r.wantReceipt:
		return wire.AppendReceipt(wire.AppendFrameHeader(dst, wire.FrameResponse, wire.ReceiptBytes), r.receipt, r.trace)
	}
	return append(wire.AppendFrameHeader(dst, wire.FrameResponse, len(r.data)), r.data...)
}

// replies holds a connection's answers in the order of its commands, which is
// all that clients match them by.
type replies struct {
	account *quota.Account

	mu           sync.Mutex
	sendable     sync.Cond
	sent         sync.Cond
	head, tail   *reply
	count, bytes int  // include the replies being written
	weight       int  // held of account
	closed       bool // no more are coming
	dead         bool // no more will be written

	heartbeat *time.Timer
	interval  time.Duration
	beat      bool
}

func (q *replies) init(account *quota.Account) {
	q.account, q.sendable.L, q.sent.L = account, &q.mu, &q.mu
}

func (q *replies) full() bool {
	return !q.dead && (q.count >= maxUnanswered || q.bytes >= maxUnansweredBytes)
}

// awaitRoom waits until the connection's own bounds allow another reply.
func (q *replies) awaitRoom() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.full() {
		q.sent.Wait()
	}
}

// add queues r, waiting for room on the node and the connection, and returns it for a publish to confirm.
func (q *replies) add(r reply) *reply {
	_ = q.account.Take(r.bytes + r.weight()) // a connection that is ending still answers what it has read
	slot := slots.Get().(*reply)
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.full() {
		q.sent.Wait()
	}
	if q.dead {
		q.account.Give(r.weight())
	} else {
		q.weight += r.weight()
	}
	*slot, slot.queue = r, q
	if q.head == nil {
		q.head = slot
		if !r.waiting {
			q.sendable.Signal()
		}
	} else {
		q.tail.next = slot
	}
	q.tail, q.count, q.bytes = slot, q.count+1, q.bytes+r.bytes
	return slot
}

// drain waits until every reply so far is written.
func (q *replies) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.dead && q.count > 0 {
		q.sent.Wait()
	}
}

// close has the writer end once it has written what is queued.
func (q *replies) close() {
	q.beatEvery(0)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.sendable.Signal()
}

// beatEvery restarts the heartbeat, or with zero stops it.
func (q *replies) beatEvery(interval time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.heartbeat != nil {
		q.heartbeat.Stop()
	}
	if q.interval, q.beat = interval, false; interval == 0 {
		return
	}
	q.heartbeat = time.AfterFunc(interval, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.interval == interval {
			q.beat = true
			q.heartbeat.Reset(interval)
			q.sendable.Signal()
		}
	})
}

// writeReplies writes all that is ready at once, and never waits for more.
func (c *conn) writeReplies() {
	q := &c.replies
	var frames []byte
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.dead && (!q.closed || q.head != nil) {
		frames = frames[:0]
		if q.beat {
			frames, q.beat = wire.AppendFrame(frames, wire.FrameResponse, []byte(wire.Heartbeat)), false
		}
		count, bytes, weight, last := 0, 0, 0, false
		var written []func()
		for r := q.head; r != nil && !r.waiting && !last && len(frames) < maxReplyWrite; r = q.head {
			frames, last = r.appendTo(frames), r.last
			count, bytes, weight = count+1, bytes+r.bytes, weight+r.weight()
			if r.written != nil {
				written = append(written, r.written)
			}
			if q.head = r.next; q.head == nil {
				q.tail = nil
			}
			*r = reply{}
			slots.Put(r)
		}
		if len(frames) == 0 {
			q.sendable.Wait()
			continue
		}
		q.mu.Unlock()
		q.account.StartClock()
		ok := c.write(frames)
		q.account.StopClock()
		if cap(frames) > 2*maxReplyWrite {
			frames = nil
		}
		for _, f := range written {
			f()
		}
		q.mu.Lock()
		q.count, q.bytes, q.dead = q.count-count, q.bytes-bytes, last || !ok
		if q.dead {
			weight = q.weight
		}
		q.weight -= weight
		q.account.Give(weight)
		q.sent.Broadcast()
	}
	c.socket.windDown()
}
