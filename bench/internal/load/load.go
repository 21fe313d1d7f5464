// Package load runs one workload against any broker and checks that nothing is
// lost or reordered. It knows no protocol: a Client supplies that.
package load

import (
	"context"
	"time"
)

const (
	// MaxBacklog is how far publishers may run ahead of the consumer.
	MaxBacklog = 100_000
	// InFlight is how many unacknowledged messages a consumer may hold.
	InFlight = 2_000
)

// Shape describes a workload.
type Shape struct {
	Publishers  int // goroutines, each waiting for its call's confirms
	Connections int // shared evenly by the publishers
	Batch       int // messages per call
	BodyBytes   int
	Handlers    int

	// Keys, a multiple of Publishers, makes every call one keyed message, takes
	// Work to handle each, and checks their order.
	Keys int
	Work time.Duration
	// Pause is the rest between calls. A workload that rests measures latency.
	Pause time.Duration
	// Preload replaces the timed run: this many messages are published before
	// the consumer connects.
	Preload uint64
}

// Client is one client library, aimed at one queue that already exists.
type Client interface {
	// Publisher opens one connection.
	Publisher() (Publisher, error)
	// Consumer calls handle from the given number of goroutines, and
	// acknowledges each message after it returns.
	Consumer(ctx context.Context, handlers int, handle func(body []byte)) (Consumer, error)
}

// Filtering is a Client whose broker withholds some messages from the consumer.
// Those count once they are confirmed, and to deliver one is an error.
type Filtering interface {
	// Withholds must go by the body's Number alone.
	Withholds(body []byte) bool
}

// Publisher is a connection that many goroutines share.
type Publisher interface {
	// Publish returns once every body is confirmed; the caller then reuses them.
	// The key is nil unless the workload has keys.
	Publish(ctx context.Context, key []byte, bodies [][]byte) error
	Close()
}

// Consumer is a running subscription.
type Consumer interface {
	// Outstanding asks the broker how many messages it has no acknowledgement for.
	Outstanding(ctx context.Context) (int, error)
	Close()
}

// Options times a run.
type Options struct {
	WarmUp, Duration time.Duration
	// Patience is how long a run may make no progress before it fails.
	Patience time.Duration
	// Started and Finished are called at the edges of the measured time.
	Started, Finished func()
}

// Result covers the measured time only.
type Result struct {
	Messages uint64 // confirmed, delivered and acknowledged; each counted once
	Repeats  uint64 // further deliveries of those messages
	Elapsed  time.Duration
	P50, P99 time.Duration // from publish to handler
	// MeanRest is what Work or Pause really took, to show that timers favoured nobody.
	MeanRest time.Duration
	// PeakKeys is the most keys that were being handled at once.
	PeakKeys int
}
