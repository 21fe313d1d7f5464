package load

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// phase is a stretch of publishing that is then drained to the last
// acknowledgement, so that its time and CPU belong to its own messages alone.
type phase struct {
	duration time.Duration // zero means until limit
	limit    uint64        // messages since the run began
	backlog  uint64        // publishers wait above this
}

type run struct {
	shape   Shape
	client  Client
	filter  Filtering // nil unless the client is one
	began   time.Time
	fail    context.CancelCauseFunc
	sources []*source

	consumer Consumer // nil until subscribe
	senders  sync.WaitGroup
	gate     sync.Mutex // of the publishers that wait for room, only the holder polls

	ledger    *ledger
	order     *orderChecker
	rester    *rester
	latencies Samples
}

// Run drives one workload through client. A failed publish, a lost message or a
// break in order is an error. Before it waits for calls that may be stuck, a
// failed run calls abort, which should make them return by stopping the broker.
func Run(ctx context.Context, shape Shape, client Client, opts Options, abort func()) (Result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	r := &run{
		shape: shape, client: client, began: time.Now(), fail: fail,
		ledger: newLedger(),
		order:  newOrderChecker(shape.Keys),
		rester: newRester(max(shape.Work, shape.Pause), shape.Handlers+shape.Publishers),
	}
	r.filter, _ = client.(Filtering)
	var background sync.WaitGroup
	defer background.Wait()
	defer fail(nil)
	background.Go(func() { r.check(r.rester.serve(ctx)) })
	background.Go(func() { r.check(r.watch(ctx, opts.Patience)) })

	publishers := make([]Publisher, shape.Connections)
	for i := range publishers {
		publisher, err := client.Publisher()
		if err != nil {
			return Result{}, fmt.Errorf("connect a publisher: %w", err)
		}
		defer publisher.Close()
		publishers[i] = publisher
	}
	for i := range shape.Publishers {
		r.sources = append(r.sources, newSource(shape, i, publishers[i%len(publishers)]))
	}

	result, err := r.measure(ctx, opts)
	r.check(err)
	if err = context.Cause(ctx); err != nil {
		abort()
	}
	r.senders.Wait()
	if r.consumer != nil {
		r.consumer.Close()
	}
	return result, err
}

// check ends the run on its first error.
func (r *run) check(err error) {
	if err != nil {
		r.fail(err)
	}
}

func (r *run) measure(ctx context.Context, opts Options) (Result, error) {
	measured := phase{limit: r.shape.Preload, backlog: r.shape.Preload}
	if r.shape.Preload == 0 {
		measured = phase{opts.Duration, maxMessages, MaxBacklog}
		if err := r.subscribe(ctx); err != nil {
			return Result{}, err
		}
		// The small backlog keeps the warm-up short when the consumer is slow.
		if _, err := r.play(ctx, phase{opts.WarmUp, maxMessages / 2, 2 * InFlight}); err != nil {
			return Result{}, err
		}
	}
	opts.Started()
	defer opts.Finished()
	return r.play(ctx, measured)
}

func (r *run) play(ctx context.Context, p phase) (Result, error) {
	start, before := time.Now(), r.ledger.handled.Load()
	if err := r.publish(ctx, p); err != nil {
		return Result{}, err
	}
	if err := r.drain(ctx); err != nil {
		return Result{}, err
	}
	result := Result{
		Elapsed:  time.Since(start),
		Messages: r.ledger.handled.Load() - before,
		Repeats:  r.ledger.repeats.Swap(0),
		MeanRest: r.rester.takeMean(),
		PeakKeys: r.order.peakKeys(),
	}
	result.P50, result.P99 = r.latencies.Take()
	return result, nil
}

func (r *run) publish(ctx context.Context, p phase) error {
	var over atomic.Bool
	if p.duration > 0 {
		defer time.AfterFunc(p.duration, func() { over.Store(true) }).Stop()
	}
	done := make(chan struct{}, len(r.sources))
	for _, s := range r.sources {
		r.senders.Go(func() {
			r.check(r.send(ctx, s, p, &over))
			done <- struct{}{}
		})
	}
	for range r.sources {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (r *run) subscribe(ctx context.Context) error {
	consumer, err := r.client.Consumer(ctx, r.shape.Handlers, func(body []byte) { r.check(r.receive(ctx, body)) })
	if err != nil {
		return fmt.Errorf("connect the consumer: %w", err)
	}
	r.consumer = consumer
	return nil
}

// drain waits until every message is handled and the broker has its acknowledgement.
func (r *run) drain(ctx context.Context) error {
	if r.consumer == nil {
		if err := r.subscribe(ctx); err != nil {
			return err
		}
	}
	return poll(ctx, func() (bool, error) {
		if r.ledger.backlog() > 0 {
			return false, nil
		}
		outstanding, err := r.consumer.Outstanding(ctx)
		if err != nil {
			return false, fmt.Errorf("ask the broker for unacknowledged messages: %w", err)
		}
		return outstanding == 0, nil
	})
}

// watch fails once nothing has been published or handled for a whole patience.
func (r *run) watch(ctx context.Context, patience time.Duration) error {
	var last uint64
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(patience):
		}
		handled, issued := r.ledger.handled.Load(), r.ledger.issued.Load()
		switch {
		case handled+issued != last:
			last = handled + issued
		case handled < issued:
			return fmt.Errorf("%d of %d messages lost or stuck: nothing moved for %v", issued-handled, issued, patience)
		default:
			return fmt.Errorf("all %d messages were handled, but a confirm or an acknowledgement is missing after %v", issued, patience)
		}
	}
}

func poll(ctx context.Context, done func() (bool, error)) error {
	for ctx.Err() == nil {
		if ok, err := done(); ok || err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return context.Cause(ctx)
}
