package nsq

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

const (
	// copyBelowBytes is where a batch is cheaper to copy than to write in place.
	copyBelowBytes = 8 << 10
	// fullWriteBytes keeps one write well within WriteTimeout.
	fullWriteBytes = 1 << 20
)

// link is a producer's connection to one node, from before it is dialled until
// it is lost. It is never reopened.
type link struct {
	address string
	cancel  context.CancelCauseFunc
	wake    signal // for its writer

	conn      *conn     // nil while dialling
	ready     []*lane   // may have a batch to send
	questions []request // not yet sent
	owesNop   bool
	pending   []request // sent, in the order of their replies
	heard     time.Time // when it last answered, or was last idle
}

// request is one flight of a batch, or a ROUTE.
type request struct {
	batch  *batch
	flight int

	topic   *topic
	ownHash bool
}

// link returns the link to address, which may still be dialling. The lock is held.
func (p *TopicProducerMgr) link(address string) *link {
	k := p.links[address]
	if k == nil {
		ctx, cancel := context.WithCancelCause(p.ctx)
		k = &link{address: address, cancel: cancel, wake: newSignal()}
		p.links[address] = k
		p.wg.Go(func() {
			defer cancel(nil)
			p.dropLink(k, p.runLink(ctx, k))
		})
	}
	return k
}

func (p *TopicProducerMgr) runLink(ctx context.Context, k *link) error {
	c, err := p.dialer.dial(ctx, k.address, nil)
	if err != nil {
		return err
	}
	p.mu.Lock()
	k.conn = c
	p.mu.Unlock()
	err = c.run(ctx,
		func() error { return p.readReplies(k) },
		func(ctx context.Context) error { return p.writeRequests(ctx, k) })
	if p.ctx.Err() == nil {
		p.log(LogLevelWarning, "connection lost", "node", k.address, "error", err)
	}
	return fmt.Errorf("connection to %s lost: %w", k.address, err)
}

// dropLink leaves the link's unanswered batches in doubt, to be sent again,
// unless the node has denied the producer.
func (p *TopicProducerMgr) dropLink(k *link, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, k.address)
	var served []*lane
	for _, t := range p.topics {
		t.loseWatcher(k)
		for _, l := range t.lanes {
			if l.link == k {
				l.link, t.trouble, served = nil, cause, append(served, l)
				p.dispatch(l)
			}
		}
	}
	for _, r := range slices.Concat(k.pending, k.questions) {
		if r.batch == nil {
			p.takeAnswer(k, r, nil, cause)
		} else {
			p.conclude(r, message.Receipt{}, cause)
		}
	}
	if denied(cause) {
		for _, l := range served {
			l.deny(cause)
			p.dispatch(l)
		}
	}
}

func (p *TopicProducerMgr) readReplies(k *link) error {
	for {
		typ, data, err := wire.ReadFrame(k.conn.r, maxReplyBytes)
		switch {
		case err != nil:
		case typ == wire.FrameRoute:
			err = p.takePush(k, data)
		default:
			err = p.takeReply(k, typ, data)
		}
		if err != nil {
			return err
		}
	}
}

func (p *TopicProducerMgr) takeReply(k *link, typ wire.FrameType, data []byte) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if typ == wire.FrameResponse && string(data) == wire.Heartbeat {
		k.owesNop = true
		k.wake.raise()
		return nil
	}
	var refusal error
	if typ == wire.FrameError {
		if refusal = (ErrProtocol{string(data)}); endsLogin(refusal) {
			return fmt.Errorf("%w: %s", errLoggedOut, data)
		} else if len(k.pending) == 0 {
			return refusal
		}
	} else if typ != wire.FrameResponse || len(k.pending) == 0 {
		return unexpectedFrame(typ, data)
	}
	r := k.pending[0]
	var receipt message.Receipt
	if refusal == nil && r.batch != nil {
		if receipt, err = wire.ParseReceipt(data); err != nil {
			return err
		}
	}
	k.pending[0], k.pending = request{}, k.pending[1:]
	k.heard = time.Now()
	if r.batch == nil {
		p.takeAnswer(k, r, data, refusal)
	} else {
		p.conclude(r, receipt, refusal)
	}
	return nil
}

// conclude lands a batch, unless that flight of it was given up.
func (p *TopicProducerMgr) conclude(r request, receipt message.Receipt, err error) {
	if r.flight != r.batch.flight {
		return
	}
	l := r.batch.lane
	if err == nil {
		l.topic.trouble = nil
	}
	l.land(r.batch, receipt, err)
	p.dispatch(l)
}

func (p *TopicProducerMgr) writeRequests(ctx context.Context, k *link) error {
	defer context.AfterFunc(ctx, k.wake.raise)()
	var out outgoing
	for {
		<-k.wake
		if err := ctx.Err(); err != nil {
			return err
		}
		p.mu.Lock()
		p.gather()
		p.collect(k, &out)
		p.mu.Unlock()
		if out.size == 0 {
			continue
		}
		err := k.conn.write(out.finish()...)
		if len(out.borrowed) > 0 {
			p.mu.Lock()
			for _, b := range out.borrowed {
				b.writers--
				b.recycle()
			}
			p.mu.Unlock()
		}
		if err != nil {
			return err
		}
		out.reset()
	}
}

// gather yields while calls keep arriving, so that the callers woken by one
// confirm join one batch. The lock is held, and released meanwhile.
func (p *TopicProducerMgr) gather() {
	const maxYields = 4
	for range maxYields {
		before := p.ledger.queuedBytes
		p.mu.Unlock()
		runtime.Gosched()
		p.mu.Lock()
		if p.ledger.queuedBytes == before {
			return
		}
	}
}

// collect moves what the link may send into out. The lock is held.
func (p *TopicProducerMgr) collect(k *link, out *outgoing) {
	if len(k.pending) == 0 {
		k.heard = time.Now()
	}
	if k.owesNop {
		k.owesNop = false
		out.addCommand([]byte(cmdNop))
	}
	for _, r := range k.questions {
		out.addCommand(routeCommand(r.topic.name, r.topic.keyed, r.ownHash))
	}
	k.pending, k.questions = append(k.pending, k.questions...), nil

	// A lane that sends goes to the back, so that each gets its turn.
	taken := 0
	for ; taken < len(k.ready) && out.size < fullWriteBytes; taken++ {
		l := k.ready[taken]
		if l.link != k {
			continue
		}
		if b := l.depart(); b != nil {
			out.addBatch(b)
			k.pending, k.ready = append(k.pending, request{batch: b, flight: b.flight}), append(k.ready, l)
		} else {
			l.listed = false
		}
	}
	if k.ready = slices.Delete(k.ready, 0, taken); len(k.ready) > 0 {
		k.wake.raise()
	}
	if len(k.pending) > 0 {
		p.startClock()
	}
}

// outgoing is one write in the making: commands and small batches copied into
// buf, between the records of large batches, which are borrowed.
type outgoing struct {
	buf      []byte
	cut      int // how much of buf is in chunks
	chunks   [][]byte
	borrowed []*batch
	size     int
}

func (o *outgoing) addCommand(command []byte) {
	o.buf = append(o.buf, command...)
	o.size += len(command)
}

func (o *outgoing) addBatch(b *batch) {
	t := b.lane.topic
	o.buf = append(append(append(o.buf, wire.CmdPubBatch+" "...), t.name...), ' ')
	o.buf = append(strconv.AppendInt(o.buf, int64(b.lane.partition), 10), '\n')
	o.buf = wire.AppendBatchHeader(o.buf, t.route.ID, &b.Batch)
	o.size += len(b.Records)
	if len(b.Records) < copyBelowBytes {
		o.buf = append(o.buf, b.Records...)
		return
	}
	b.writers++
	o.borrowed = append(o.borrowed, b)
	o.chunks, o.cut = append(o.chunks, o.buf[o.cut:], b.Records), len(o.buf)
}

func (o *outgoing) finish() [][]byte {
	if o.cut < len(o.buf) {
		o.chunks = append(o.chunks, o.buf[o.cut:])
	}
	return o.chunks
}

func (o *outgoing) reset() {
	clear(o.chunks)
	clear(o.borrowed)
	*o = outgoing{buf: o.buf[:0], chunks: o.chunks[:0], borrowed: o.borrowed[:0]}
}
