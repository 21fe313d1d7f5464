package load

import (
	"fmt"
	"sync"
)

// orderChecker verifies that each key's messages, numbered from zero, are
// handled in sequence and one at a time. Only a key's latest message may repeat.
type orderChecker struct {
	mu         sync.Mutex
	keys       []keyState
	busy, peak int // keys being handled
}

type keyState struct {
	next    uint32
	running int // handlers that hold message next-1
}

func newOrderChecker(keys int) *orderChecker {
	return &orderChecker{keys: make([]keyState, keys)}
}

// begin records that a handler has the message. Unless it fails, end must follow.
func (c *orderChecker) begin(key, sequence uint32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if int(key) >= len(c.keys) {
		return fmt.Errorf("key %d was delivered but never published", key)
	}
	k := &c.keys[key]
	switch {
	case sequence != k.next && sequence+1 != k.next:
		return fmt.Errorf("order violated: key %d got message %d when %d was due", key, sequence, k.next)
	case sequence == k.next && k.running > 0:
		return fmt.Errorf("order violated: key %d got message %d before %d was finished", key, sequence, sequence-1)
	}
	k.next = sequence + 1
	if k.running++; k.running == 1 {
		c.busy++
		c.peak = max(c.peak, c.busy)
	}
	return nil
}

func (c *orderChecker) end(key uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := &c.keys[key]
	if k.running--; k.running == 0 {
		c.busy--
	}
}

func (c *orderChecker) peakKeys() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peak
}
