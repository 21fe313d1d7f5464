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
}

type history struct {
	fates []fate
	// Invariant: below owed, each message is handled or its publish failed.
	owed uint32
}

// Counts says what became of the messages.
type Counts struct {
	Confirmed, Refused, Unknown int
	Lost                        int // confirmed, but never handled or missing from the audit
	Repeated                    int // handed out again
	Reordered                   int // handed out before an earlier confirmed one of its key was handled
	StoredTwice                 int // found by the audit in two places
	Phantom                     int // delivered, but refused or never sent

	Drained  bool // both channels were read to their end, without which nothing counts as lost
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
	mu   sync.Mutex
	keys []history
	seen Counts // those that are known as they happen
	// These count the confirmed messages that each channel has yet to bring.
	unhandled, unaudited int
}

func newChecker(keys int) *checker { return &checker{keys: make([]history, keys)} }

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
	if h.owed < l.sequence {
		c.seen.violation(&c.seen.Reordered, "reordered: %v was handed out before message %d was handled", l, h.owed)
	}
	return true
}

// handle records that a handler is done.
func (c *checker) handle(l label) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &c.keys[l.key].fates[l.sequence]
	if f.outcome == confirmed && !f.handled {
		c.unhandled--
	}
	f.handled = true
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

// missing returns how many confirmed messages the two channels have yet to bring.
func (c *checker) missing() (unhandled, unaudited int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unhandled, c.unaudited
}

// drained says that no more will come, so that what is missing is lost.
func (c *checker) drained() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen.Drained = true
}

func (c *checker) counts() Counts {
	c.mu.Lock()
	defer c.mu.Unlock()
	total := c.seen
	total.examples = slices.Clone(total.examples)
	for key, h := range c.keys {
		for sequence, f := range h.fates {
			l := label{uint32(key), uint32(sequence)}
			switch f.outcome {
			case confirmed:
				total.Confirmed++
				if total.Drained && (!f.handled || !f.audited) {
					total.violation(&total.Lost, "lost: %v (handled: %t, found by the audit: %t)", l, f.handled, f.audited)
				}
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
