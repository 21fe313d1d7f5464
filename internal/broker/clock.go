package broker

import (
	"time"

	"example.com/strand/internal/channel"
)

const (
	// maxClockSkew is less than a message takes to come and go.
	maxClockSkew = 20 * time.Microsecond
	clockTries   = 4
)

// readClocks reads both clocks as nearly at once as it can. Due times are converted
// between the two, so a pause between the readings would make a delay end early.
func readClocks(origin time.Time, wall func() time.Time) (now channel.Now) {
	for range clockTries {
		mono, t := time.Since(origin), wall()
		now = channel.Now{Mono: channel.Instant(mono), Wall: t.UnixNano()}
		if (t.Sub(origin) - mono).Abs() <= maxClockSkew { // t has a second monotonic reading
			break
		}
	}
	return now
}
