package nsq

import (
	"context"
	"math/rand/v2"
	"time"
)

// doubled returns d doubled the given number of times, or limit if that is less.
func doubled(d time.Duration, times int, limit time.Duration) time.Duration {
	if times = max(times, 0); d > limit>>times {
		return limit
	}
	return d << times
}

// pause waits before the next try at reaching a broker, and reports whether ctx
// is still live. The jitter spreads out the clients of a restarted node.
func pause(ctx context.Context, failures int) bool {
	if failures > 0 {
		d := doubled(5*time.Millisecond, failures-1, 500*time.Millisecond)
		select {
		case <-time.After(d/2 + rand.N(d/2)):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

const (
	shortestRetry = time.Millisecond
	longestRetry  = 500 * time.Millisecond
)

// retryPause grows with the age of the trouble, so it adds at most a quarter to
// a short outage, and little load to a long one.
func retryPause(age time.Duration) time.Duration {
	d := min(max(age/4, shortestRetry), longestRetry)
	return d - rand.N(d/4)
}

// rest is a lane's pause between tries. It may end half-way, so that lanes in
// the same trouble come to share their questions about the route.
type rest struct {
	troubled         time.Time // since when; zero if all is well
	earliest, latest time.Time
	resting          bool
}

// begin starts a pause, unless one is under way, and returns when it should end.
func (r *rest) begin(now time.Time) time.Time {
	if !r.resting {
		if now.Sub(r.latest) > 2*longestRetry {
			r.troubled = now
		}
		d := retryPause(now.Sub(r.troubled))
		r.earliest, r.latest, r.resting = now.Add(d/2), now.Add(d), true
	}
	return r.latest
}

// end ends the pause if it may, and reports whether there is none.
func (r *rest) end(now time.Time) bool {
	r.resting = r.resting && now.Before(r.earliest)
	return !r.resting
}

// signal wakes one goroutine. Signals that it has not yet taken merge.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// change wakes every goroutine that waits for state to change, and costs
// nothing while none does. The lock on that state guards it.
type change struct{ ch chan struct{} }

func (c *change) next() <-chan struct{} {
	if c.ch == nil {
		c.ch = make(chan struct{})
	}
	return c.ch
}

func (c *change) announce() {
	if c.ch != nil {
		close(c.ch)
		c.ch = nil
	}
}
