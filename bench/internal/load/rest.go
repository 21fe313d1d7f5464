package load

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// restGrain is the shortest wait, so that rests that end close together share a wake-up.
const restGrain = 50 * time.Microsecond

// rester makes goroutines rest for one fixed length. time.Sleep will not do: on
// Linux an idle Go process wakes up to a millisecond late and a busy one on
// time, which would slow the slower system further.
type rester struct {
	length time.Duration
	queue  chan sleeper // in order of due time, since all rest equally long
	wakes  sync.Pool    // of chan struct{}

	count, nanos atomic.Int64
}

type sleeper struct {
	due  time.Time
	wake chan struct{}
}

func newRester(length time.Duration, sleepers int) *rester {
	return &rester{
		length: length,
		queue:  make(chan sleeper, sleepers),
		wakes:  sync.Pool{New: func() any { return make(chan struct{}, 1) }},
	}
}

// serve wakes sleepers until ctx ends.
func (r *rester) serve(ctx context.Context) error {
	alarm, err := newAlarm()
	if err != nil {
		return err
	}
	defer alarm.close()
	for {
		select {
		case <-ctx.Done():
			return nil
		case s := <-r.queue:
			if left := time.Until(s.due); left > 0 {
				if err := alarm.wait(max(left, restGrain)); err != nil {
					return err
				}
			}
			s.wake <- struct{}{}
		}
	}
}

func (r *rester) rest(ctx context.Context) {
	start := time.Now()
	wake := r.wakes.Get().(chan struct{})
	select {
	case r.queue <- sleeper{start.Add(r.length), wake}:
	case <-ctx.Done():
		return
	}
	select {
	case <-wake:
		r.wakes.Put(wake)
		r.count.Add(1)
		r.nanos.Add(int64(time.Since(start)))
	case <-ctx.Done():
	}
}

// takeMean returns the mean real length of a rest and starts afresh.
func (r *rester) takeMean() time.Duration {
	return time.Duration(r.nanos.Swap(0) / max(r.count.Swap(0), 1))
}
