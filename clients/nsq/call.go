package nsq

import (
	"errors"
	"fmt"
	"hash"
	"sync"
	"time"

	"github.com/spaolacci/murmur3"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// call is the messages of one publish, which are stored together or not at all.
type call struct {
	bodies   [][]byte
	labels   []message.Record     // all but each body; nil for bare bodies
	txn      *ProducerTransaction // nil if the caller waits
	deadline time.Time
	err      error // what is wrong with the arguments

	// Set by measure.
	size, largestBody int
	longestDelay      time.Duration
	keyed, headed     bool
}

func (c *call) record(i int) (r message.Record) {
	if c.labels != nil {
		r = c.labels[i]
	}
	r.Body = c.bodies[i]
	return r
}

// measure sizes the call, and checks what can be checked without a broker.
func (c *call) measure() error {
	if c.err != nil {
		return c.err
	}
	if len(c.bodies) == 0 {
		return errors.New("there is no message to publish")
	}
	for i := range c.bodies {
		r := c.record(i)
		if len(r.Body) == 0 {
			return errors.New("a message body is empty")
		}
		if len(r.Key) > message.MaxKeyBytes {
			return fmt.Errorf("a key of %d bytes is over the limit of %d", len(r.Key), message.MaxKeyBytes)
		}
		if r.Terms != (message.Terms{}) {
			if min(r.Delay, r.TTL) < 0 || max(r.Delay, r.TTL) > message.MaxTTL {
				return protocolErrorf(wire.BadDelay, "the delay (%v) and the TTL (%v) must be from 0 to ten years", r.Delay, r.TTL)
			}
			c.longestDelay = max(c.longestDelay, r.Delay)
		}
		c.size += r.Size()
		c.largestBody = max(c.largestBody, len(r.Body))
		c.keyed = c.keyed || len(r.Key) > 0
		c.headed = c.headed || len(r.Headers) > 0
	}
	return nil
}

// hashMu is global because a Hasher has state, and producers that are made
// from one Config share it.
var hashMu sync.Mutex

func hashKey(h hash.Hash32, key []byte) uint32 {
	hashMu.Lock()
	defer hashMu.Unlock()
	h.Reset()
	_, _ = h.Write(key) // a hash never fails
	return h.Sum32()
}

// isMurmur3 reports whether h places keys as the broker does. Its type cannot
// tell, because a seed is not part of that.
func isMurmur3(h hash.Hash32) bool {
	const sample = "\x00\xffkeys of each length 0123456789"
	standard := murmur3.New32()
	for n := range len(sample) {
		if key := []byte(sample[n:]); hashKey(h, key) != hashKey(standard, key) {
			return false
		}
	}
	return true
}

// brokenKeys are the keys of messages that failed, which later ones must not
// overtake. On an ordered topic, having no key counts as one more key.
type brokenKeys struct {
	ordered bool
	keys    map[string]bool
}

func (k *brokenKeys) add(c *call) {
	for i := range c.bodies {
		if key := c.record(i).Key; len(key) > 0 || k.ordered {
			k.keys[string(key)] = true
		}
	}
}

func (k *brokenKeys) blocks(c call) bool {
	for i := range c.bodies {
		if k.keys[string(c.record(i).Key)] {
			return true
		}
	}
	return false
}
