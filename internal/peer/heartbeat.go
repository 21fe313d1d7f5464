package peer

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	// HeartbeatEvery is the tick at which a side that has sent nothing since
	// the last one sends a heartbeat.
	HeartbeatEvery = 200 * time.Millisecond
	// SilenceLimit is how long a side waits in vain before it gives up.
	SilenceLimit = 1200 * time.Millisecond
)

// ErrSilent ends a connection on which nothing arrived for SilenceLimit.
var ErrSilent = fmt.Errorf("the other side was silent for %v", SilenceLimit)

// watchedReader shows another goroutine whether a Read is stuck.
type watchedReader struct {
	from  io.Reader
	steps atomic.Uint64 // counts entries and returns, so it is odd during a Read
}

func (r *watchedReader) Read(p []byte) (int, error) {
	r.steps.Add(1)
	defer r.steps.Add(1)
	return r.from.Read(p)
}

// keepAlive sends heartbeats and listens for silence until the connection ends.
//
// A tick is silent only if one Read waited all through it, so time spent in
// receive is not held against the other side. Nor is a pause of this process,
// because ticks are counted and a ticker drops those that were missed.
func (c *Conn) keepAlive() {
	ticker := time.NewTicker(HeartbeatEvery)
	defer ticker.Stop()
	var (
		last    uint64
		silence time.Duration
	)
	for {
		select {
		case <-c.ending:
			return
		case <-ticker.C:
		}
		if steps := c.in.steps.Load(); steps == last && steps%2 == 1 {
			silence += HeartbeatEvery
		} else {
			last, silence = steps, 0
		}
		if silence >= SilenceLimit {
			c.abort(ErrSilent)
		}
		c.beat()
	}
}

func (c *Conn) beat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.spoke && !c.sealed && len(c.queue.frames) == 0 {
		c.queue.add(kindHeartbeat, 0)
		c.wake.Signal()
	}
	c.spoke = false
}
