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
// of the wall clock moves none of them. Wall carries a due time across a
// restart or through the index, and times expiry.
type Now struct {
	Mono Instant
	Wall int64 // Unix nanoseconds
}

// Until returns how long it is until a time on the wall clock, or zero if that has passed.
func (n Now) Until(wall int64) time.Duration { return time.Duration(max(wall, n.Wall) - n.Wall) }

// wallAt returns what the wall clock will read at i.
func (n Now) wallAt(i Instant) int64 { return n.Wall + int64(i-n.Mono) }
