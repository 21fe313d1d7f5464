package workload

import "time"

// maxLostRequeues is more than faults can take from one message.
const maxLostRequeues = 10

// requeue is a handler's delay of a message. A requeue gets no answer, and a fault
// can lose it, so the message may come back at once unless the broker was seen to hold it.
type requeue struct {
	due  time.Duration // zero before the first
	held uint16        // the attempts with which it was seen to be delayed, if it was
	lost int
}

// arrive records a delivery, on any channel, of a message that was published to be due at a time.
func (c *checker) arrive(l label, due, now time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now < due {
		c.seen.violation(&c.seen.Early, "early: %v came %v before the delay of its publish was over", l, due-now)
	}
}

// putOff records a delivery of a message that is to be requeued for delay, and
// reports whether that has yet to be done, or must be done again.
func (c *checker) putOff(l label, attempts uint16, delay, now time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.requeues[l]
	switch {
	case r.due == 0:
		r.due = now + delay
		c.seen.Requeued++
	case now >= r.due:
		return false
	// A leader that forgets a requeue forgets its attempt too.
	case r.held > 0 && attempts > r.held, r.lost == maxLostRequeues:
		c.seen.violation(&c.seen.Early, "early: %v came %v before the delay of its requeue was over", l, r.due-now)
		return false
	default:
		r.held, r.lost = 0, r.lost+1
		c.seen.RequeuesLost++
	}
	c.requeues[l] = r
	return true
}

// hold records that the broker showed a requeued message as delayed.
func (c *checker) hold(l label, attempts uint16) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.requeues[l]
	r.held = attempts
	c.requeues[l] = r
}
