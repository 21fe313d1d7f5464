package channel

import (
	"math"
	"time"
)

// Instant is a reading of a monotonic clock.
type Instant time.Duration

// Never is later than every reading.
const Never Instant = math.MaxInt64

// Add returns the instant d after i.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }

// Now is both clocks at one moment. Timeouts and delays run on Mono, so a jump
// of the wall clock moves none of them. Wall only carries a due time across a
// restart.
type Now struct {
	Mono Instant
	Wall int64 // Unix nanoseconds
}
