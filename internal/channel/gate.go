package channel

import (
	"hash/maphash"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// keyHash stands for a key. Two keys that collide only wait for each other.
type keyHash uint64

const noKey keyHash = 0

var keySeed = maphash.MakeSeed()

// gate lets messages through in the channel's order. They come to it by
// ascending offset.
type gate struct {
	order catalog.Order
	keys  map[keyHash]lane // the keys that have a message through the gate
	// barrier is set while a message with no key is through: it holds all after it.
	barrier bool
	// blocked is set while a message with no key waits for all before it.
	blocked bool
	waiting int
}

type lane struct {
	holder  message.Offset
	waiters *waiters // nil if none
}

type verdict uint8

const (
	pass   verdict = iota
	parked         // it comes back from release, in its turn
	wait           // offer it again once the gate is open
)

func newGate(order catalog.Order) gate { return gate{order: order, keys: map[keyHash]lane{}} }

func (g *gate) open() bool { return !g.barrier && (!g.blocked || len(g.keys) == 0) }

func (g *gate) enter(ref *Ref, key []byte) (keyHash, verdict) {
	if g.order == catalog.OrderNone {
		return noKey, pass
	}
	if g.order == catalog.OrderPartition || len(key) == 0 {
		if g.blocked = len(g.keys) > 0; g.blocked {
			return noKey, wait
		}
		g.barrier = true
		return noKey, pass
	}
	g.blocked = false
	hash := keyHash(maphash.Bytes(keySeed, key) | 1)
	l, held := g.keys[hash]
	if !held {
		g.keys[hash] = lane{holder: ref.Offset}
		return hash, pass
	}
	if l.waiters == nil {
		l.waiters = new(waiters)
		g.keys[hash] = l
	}
	l.waiters.push(*ref)
	g.waiting++
	return hash, parked
}

// release frees key, or passes it to the message that it returns.
func (g *gate) release(key keyHash) (Ref, bool) {
	if key == noKey {
		g.barrier = false
		return Ref{}, false
	}
	l := g.keys[key]
	if l.waiters == nil {
		delete(g.keys, key)
		return Ref{}, false
	}
	ref := l.waiters.pop()
	if l.holder = ref.Offset; l.waiters.len == 0 {
		l.waiters = nil
	}
	g.keys[key] = l
	g.waiting--
	return ref, true
}

// behind counts the messages that wait for key.
func (g *gate) behind(key keyHash) int {
	if l := g.keys[key]; l.waiters != nil {
		return l.waiters.len
	}
	return 0
}

// longest returns the message that holds the key with the most waiters.
func (g *gate) longest() (holder message.Offset, waiting int) {
	for _, l := range g.keys {
		if l.waiters != nil && l.waiters.len > waiting {
			holder, waiting = l.holder, l.waiters.len
		}
	}
	return holder, waiting
}
