package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
)

const (
	fullParcelBytes = 1 << 20
	// A parcel fails when its first errand is overdue, so much later ones start another.
	parcelSpan = time.Second
	// A change of the catalog cuts a pause short.
	leastPause, longestPause = time.Millisecond, 100 * time.Millisecond
	// After ErrFull a lane sends one parcel at a time for this long. A refusal with others
	// behind it costs a producer id, of which a partition remembers only so many.
	waryFor = time.Second
)

// lane is a router's queue for one partition. It numbers its batches as a
// producer, so it can send them again to any later leader. The router's mutex guards it.
type lane struct {
	router  *router
	number  message.Partition
	parcels []*parcel // those numbered come first, and of them those in flight

	producer message.ProducerID // zero until a parcel needs one
	sequence message.Sequence   // the last given out

	flying int
	epoch  segment.Epoch // of the leader that they went to
	round  int           // answers to an earlier one are ignored

	trouble   error // why the first parcel is held up
	pause     time.Duration
	paused    bool
	refusedAt time.Time // the last ErrFull
}

// parcel is errands that are stored as one batch.
type parcel struct {
	message.Batch
	errands []errand
	trusted bool // as its errands are
	inDoubt bool // an attempt may have stored it
	stored  bool
}

func (p *parcel) takes(e *errand) bool {
	return p.Producer == 0 && p.trusted == e.trusted &&
		len(p.Records)+len(e.Records) <= fullParcelBytes && e.deadline.Sub(p.errands[0].deadline) < parcelSpan
}

// flight is one attempt at a parcel.
type flight struct {
	*lane
	parcel *parcel
	round  int
}

func (l *lane) add(e *errand) {
	n := len(l.parcels)
	if n == 0 {
		l.router.loaded++
	}
	// A length limit refuses a batch whole, so there each errand must stand by itself.
	if n > 0 && l.parcels[n-1].takes(e) && !l.router.topic.Spec().Refuses() {
		p := l.parcels[n-1]
		p.Records, p.Count, p.errands = append(p.Records, e.Records...), p.Count+e.Count, append(p.errands, *e)
		return
	}
	l.parcels = append(l.parcels, &parcel{
		Batch: message.Batch{Width: l.router.width, Count: e.Count, Records: slices.Clip(e.Records)}, errands: []errand{*e}, trusted: e.trusted,
	})
	l.dispatch()
}

// window is one after a refusal. Otherwise a later parcel that is always refused
// would have the first one's answer ignored, round after round.
func (l *lane) window() int {
	if l.trouble != nil || !l.refusedAt.IsZero() && time.Since(l.refusedAt) < waryFor {
		return 1
	}
	return message.RetryWindow
}

// dispatch sends the parcels that the window has room for.
func (l *lane) dispatch() {
	t := l.router.topic
	placement := &t.Spec().Partitions[l.number]
	if l.flying == 0 {
		l.epoch = placement.Epoch
	}
	for !l.paused && !placement.Electing && l.epoch == placement.Epoch && l.flying < min(len(l.parcels), l.window()) {
		p := l.parcels[l.flying]
		if l.flying++; p.stored {
			continue
		}
		if l.producer == 0 {
			l.producer, l.sequence = 1+rand.N[message.ProducerID](math.MaxUint64), 0
		}
		if p.Producer == 0 {
			l.sequence++
			p.Producer, p.Sequence = l.producer, l.sequence
		}
		var err error
		if f := (&flight{l, p, l.round}); placement.Leader == t.b.self.ID {
			err = t.store(l.number, p.Batch, p.trusted, f)
		} else {
			err = t.b.peers.forward(placement.Leader, t.id, l.number, p.Batch, p.trusted, f)
		}
		if err != nil {
			l.refused(p, err)
		}
	}
}

// Confirm takes the answer to an attempt.
func (f *flight) Confirm(receipt message.Receipt, err error) {
	l := f.lane
	l.router.mu.Lock()
	defer l.router.mu.Unlock()
	if f.round != l.round {
		return
	}
	if err != nil {
		l.refused(f.parcel, err)
	} else {
		l.stored(f.parcel, receipt)
	}
	l.dispatch()
	l.router.release()
}

func (l *lane) stored(p *parcel, receipt message.Receipt) {
	for _, e := range p.errands {
		receipt.Size = uint32(len(e.Records))
		e.tracer.stored(e.Records, receipt.ID)
		e.done.Confirm(receipt, nil)
		receipt.ID, receipt.Position = receipt.ID+message.ID(e.Count), receipt.Position+message.Position(receipt.Size)
	}
	p.stored, p.errands, l.trouble, l.pause = true, nil, nil, 0
	n := 0
	for n < len(l.parcels) && l.parcels[n].stored {
		n++
	}
	l.flying = max(l.flying-n, 0)
	l.remove(n)
}

func (l *lane) remove(n int) {
	if l.parcels = slices.Delete(l.parcels, 0, n); n > 0 && len(l.parcels) == 0 {
		l.router.loaded--
	}
}

// recall gives up on the answers to the parcels in flight.
func (l *lane) recall(inDoubt bool) {
	for _, p := range l.parcels[:l.flying] {
		p.inDoubt = p.inDoubt || inDoubt
	}
	l.flying, l.round = 0, l.round+1
}

// refused takes an attempt's error. Only that of the first parcel is acted on:
// the leader stores none of the others unless it has that one.
func (l *lane) refused(p *parcel, err error) {
	first, definite := p == l.parcels[0], indexIn(refusals, err) >= 0
	l.recall(!first || !definite || p.inDoubt)
	l.trouble = err
	t := l.router.topic
	spec := t.Spec()
	noFailover := t.alone(spec, l.number) && spec.Partitions[l.number].Epoch == l.epoch
	switch {
	case first && errors.Is(err, ErrRegrown):
		for _, p := range l.parcels {
			l.router.returned = append(l.router.returned, p.errands...)
		}
		l.producer = 0
		l.remove(len(l.parcels))
	case first && errors.Is(err, ErrSequence) && !p.inDoubt: // the leader has forgotten the producer
		l.renumber()
	case first && errors.Is(err, ErrFull) && !p.inDoubt:
		l.turnAway(err)
	case first && definite && indexIn(passing, err) < 0, first && noFailover && !mayPass(err):
		l.fail(1, err)
	default:
		l.pause, l.paused = min(max(2*l.pause, leastPause), longestPause), true
		time.AfterFunc(l.pause, l.retry)
	}
}

// renumber starts afresh with parcels of which none can have been stored.
func (l *lane) renumber() {
	l.producer = 0
	for _, p := range l.parcels {
		p.Producer, p.inDoubt = 0, false
	}
}

// turnAway fails the first parcel, which was never stored, and spares the others: they may fit.
func (l *lane) turnAway(cause error) {
	first := l.parcels[0]
	for _, e := range first.errands {
		e.done.Confirm(message.Receipt{}, cause)
	}
	if first.Sequence == l.sequence {
		l.sequence-- // no other attempt is on its way, so the number is free again
	} else {
		l.renumber()
	}
	l.trouble, l.refusedAt = nil, time.Now()
	l.remove(1)
}

func (l *lane) retry() {
	l.router.mu.Lock()
	defer l.router.mu.Unlock()
	l.follow()
	l.router.release()
}

// follow sends the parcels on to whoever leads now.
func (l *lane) follow() {
	if l.flying > 0 && l.router.topic.Spec().Partitions[l.number].Epoch != l.epoch {
		l.recall(true)
	}
	l.paused = false
	l.dispatch()
}

// fail ends the first n parcels, none of which is in flight, and those that are
// numbered after them.
func (l *lane) fail(n int, cause error) {
	for n < len(l.parcels) && l.parcels[n].Producer != 0 {
		n++
	}
	for _, p := range l.parcels[:n] {
		err := cause
		if p.inDoubt && indexIn(refusals, cause) >= 0 {
			err = fmt.Errorf("%w: %s", partition.ErrInDoubt, cause.Error())
		}
		for _, e := range p.errands {
			e.done.Confirm(message.Receipt{}, err)
		}
	}
	l.producer = 0
	l.remove(n)
}

func (l *lane) expire(now time.Time) {
	n := 0
	for n < len(l.parcels) && (l.parcels[n].stored || now.After(l.parcels[n].errands[0].deadline)) {
		n++
	}
	if n > 0 {
		l.recall(true)
		l.fail(n, cmp.Or(l.trouble, fmt.Errorf("%w: no leader has answered for %v", ErrNotWritable, holdFor)))
		l.dispatch()
	}
}
