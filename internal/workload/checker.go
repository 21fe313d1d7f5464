package workload

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"example.com/strand/clients/nsq"
)

// maxExamples bounds how many violations of each kind are named.
const maxExamples = 5

// label names a message: its key, and its place among that key's.
type label struct{ key, sequence uint32 }

func (l label) String() string { return fmt.Sprintf("message %d of key %d", l.sequence, l.key) }

// outcome is what a producer was told.
type outcome uint8

const (
	pending outcome = iota
	confirmed
	refused // so it is not stored
	unknown
)

// fate is all that was seen of one message.
type fate struct {
	storedAt           nsq.NewMessageID // where the audit first found it
	outcome            outcome
	handedOut, handled bool
	audited, twice     bool
	rejected, dead     bool // by a handler; found in the dead-letter topic
}

type history struct {
	fates []fate
	// Invariant: below owed, each message is handled or its publish failed.
	owed uint32
}

// Counts says what became of the messages.
type Counts struct {
	Confirmed, Refused, Unknown int
	// Once drained, each confirmed message is one of these three.
	Handled int
	Dead    int // rejected, and found in the dead-letter topic
	Lost    int // neither, or missing from the audit

	Delayed      int // confirmed publishes with a delay
	Requeued     int // messages that a handler delayed
	Held         int // those of them that the broker was seen to hold
	RequeuesLost int // to faults, so that the handler had to requeue again
	Early        int // deliveries before a delay was over

	Repeated    int // handed out again, unasked
	DeadAgain   int // further copies of dead letters
	Reordered   int // handed out before an earlier confirmed one of its key was handled
	StoredTwice int // found by the audit in two places
	Phantom     int // delivered, but refused or never sent; or a dead letter that no handler made

	Drained  bool // all channels were read to their end, without which nothing counts as lost
	examples []string
}

// violation counts one, and describes the first few.
func (c *Counts) violation(count *int, format string, args ...any) {
	if *count++; *count <= maxExamples {
		c.examples = append(c.examples, fmt.Sprintf(format, args...))
	}
}

// Verdict is an error if a promise was broken.
func (c Counts) Verdict() error {
	if len(c.examples) == 0 {
		return nil
	}
	return fmt.Errorf("promises were broken, among them:\n  %s", strings.Join(c.examples, "\n  "))
}

// checker follows every message. Each key must have one publish at a time, so
// that when a message is handed out the outcomes of all before it are known.
type checker struct {
	ordered bool

	mu       sync.Mutex
	keys     []history
	requeues map[label]requeue
	seen     Counts // those that are known as they happen
	// These count the confirmed messages that each channel has yet to bring.
	unhandled, unaudited int
	unburied             int // rejected, and not yet found dead
}

func newChecker(keys int, ordered bool) *checker {
	return &checker{ordered: ordered, keys: make([]history, keys), requeues: map[label]requeue{}}
}

// send numbers the key's next message.
func (c *checker) send(key uint32) label {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := &c.keys[key]
	h.fates = append(h.fates, fate{})
	return label{key, uint32(len(h.fates) - 1)}
}

// settle records the outcome of a publish.
func (c *checker) settle(l label, o outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &c.keys[l.key].fates[l.sequence]
	f.outcome = o
	if o == confirmed && !f.handled {
		c.unhandled++
	}
	if o == confirmed && !f.audited {
		c.unaudited++
	}
}

// confirmDelay counts a confirmed publish as a delayed one.
func (c *checker) confirmDelay() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen.Delayed++
}

// stray records a delivery that matches nothing that was sent.
func (c *checker) stray(body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen.violation(&c.seen.Phantom, "phantom: %.100q was never sent", body)
}

// sent reports whether the other methods may be given l.
func (c *checker) sent(l label) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return int(l.key) < len(c.keys) && int(l.sequence) < len(c.keys[l.key].fates)
}

// handOut records that a handler has begun, and reports whether it is the first.
func (c *checker) handOut(l label) (first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := &c.keys[l.key]
	f := &h.fates[l.sequence]
	if f.handedOut {
		c.seen.Repeated++
		return false
	}
	f.handedOut = true
	for h.owed < l.sequence && (h.fates[h.owed].handled || h.fates[h.owed].outcome != confirmed) {
		h.owed++
	}
	if c.ordered && h.owed < l.sequence {
		c.seen.violation(&c.seen.Reordered, "reordered: %v was handed out before message %d was handled", l, h.owed)
	}
	return true
}

// handle records that a handler is done, and whether it is about to reject the message.
func (c *checker) handle(l label, rejects bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &c.keys[l.key].fates[l.sequence]
	if f.outcome == confirmed && !f.handled {
		c.unhandled--
	}
	if rejects && !f.rejected {
		f.rejected = true
		c.unburied++
	}
	f.handled = true
}

// bury records a dead letter, and whether it says where and why its message was rejected.
func (c *checker) bury(l label, explained bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch f := &c.keys[l.key].fates[l.sequence]; {
	case !f.rejected || !explained:
		c.seen.violation(&c.seen.Phantom, "phantom: %v is a dead letter (rejected: %t, says so: %t)", l, f.rejected, explained)
	case f.dead:
		c.seen.DeadAgain++
	default:
		f.dead = true
		c.unburied--
	}
}

// audit records where a message is stored. The same place again is only a repeated delivery.
func (c *checker) audit(l label, at nsq.NewMessageID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch f := &c.keys[l.key].fates[l.sequence]; {
	case !f.audited:
		f.audited, f.storedAt = true, at
		if f.outcome == confirmed {
			c.unaudited--
		}
	case at != f.storedAt && !f.twice:
		f.twice = true
		c.seen.violation(&c.seen.StoredTwice, "stored twice: %v has the ids %#x and %#x", l, uint64(f.storedAt), uint64(at))
	}
}

// missing returns how many messages the two channels and the dead-letter topic have yet to bring.
func (c *checker) missing() (unhandled, unaudited, unburied int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unhandled, c.unaudited, c.unburied
}

// drained says that no more will come, so that what is missing is lost.
func (c *checker) drained() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen.Drained = true
}

// account counts what became of a confirmed message.
func (c *Counts) account(l label, f fate) {
	switch {
	case c.Drained && (!f.handled || !f.audited):
		c.violation(&c.Lost, "lost: %v (handled: %t, found by the audit: %t)", l, f.handled, f.audited)
	case f.dead:
		c.Dead++
	case c.Drained && f.rejected:
		c.violation(&c.Lost, "lost: %v was rejected, but is not in the dead-letter topic", l)
	case f.handled && !f.rejected:
		c.Handled++
	}
}

func (c *checker) counts() Counts {
	c.mu.Lock()
	defer c.mu.Unlock()
	total := c.seen
	total.examples = slices.Clone(total.examples)
	for _, r := range c.requeues {
		if r.held > 0 {
			total.Held++
		}
	}
	for key, h := range c.keys {
		for sequence, f := range h.fates {
			l := label{uint32(key), uint32(sequence)}
			switch f.outcome {
			case confirmed:
				total.Confirmed++
				total.account(l, f)
			case refused:
				total.Refused++
				if f.handedOut || f.audited {
					total.violation(&total.Phantom, "phantom: %v was refused, but is stored", l)
				}
			case unknown, pending:
				total.Unknown++
			}
		}
	}
	return total
}
