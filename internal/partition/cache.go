package partition

import (
	"slices"
	"sync/atomic"

	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// Cache bounds the bytes of batches that a node keeps in memory for consumers.
type Cache struct{ free atomic.Int64 }

// NewCache returns a cache of so many bytes.
func NewCache(bytes int64) *Cache {
	c := new(Cache)
	c.free.Store(bytes)
	return c
}

// readBytes is how much to read ahead. It shrinks as the cache fills.
func (c *Cache) readBytes() int { return int(min(max(c.free.Load()/16, 4<<10), 256<<10)) }

// batches is entries in memory, by offset, and charged to a cache.
type batches struct {
	entries []segment.Entry
	bytes   int64
}

func cost(e *segment.Entry) int64 {
	const overhead = 256 // its Entry, with the slack of its slice and of its allocation
	return int64(len(e.Payload)) + overhead
}

func endOf(e *segment.Entry) message.Offset { return e.Offset + message.Offset(e.Count) }

// find returns the entry that holds the message at o, or nil.
func (b *batches) find(o message.Offset) *segment.Entry {
	if len(b.entries) == 0 || o < b.entries[0].Offset {
		return nil
	}
	// A closure would take each entry by value.
	lo, hi := 0, len(b.entries)
	for hi-lo > 1 {
		if mid := (lo + hi) / 2; b.entries[mid].Offset <= o {
			lo = mid
		} else {
			hi = mid
		}
	}
	if e := &b.entries[lo]; o < endOf(e) {
		return e
	}
	return nil
}

// replace swaps what is held for entries.
func (b *batches) replace(c *Cache, entries []segment.Entry) {
	var bytes int64
	for i := range entries {
		bytes += cost(&entries[i])
	}
	c.free.Add(b.bytes - bytes)
	b.entries, b.bytes = entries, bytes
}

// tail is a partition's latest batches, kept while consumers may want them.
type tail struct {
	batches
	cache  *Cache
	wanted bool // some channel has a consumer
}

func (t *tail) push(e *segment.Entry) {
	t.entries = append(t.entries, *e)
	t.bytes += cost(e)
	t.cache.free.Add(-cost(e))
}

// trim drops what lies below keep. It also holds the tail to a multiple of what
// the cache has free, so that busy partitions always leave some for others. If
// even the foremost reader has yet to reach it, only enough to rejoin is kept.
func (t *tail) trim(keep, foremost message.Offset) {
	const share, rejoinBytes = 4, 512 << 10
	free, freed, n := t.cache.free.Load(), int64(0), 0
	unread := len(t.entries) > 0 && foremost < t.entries[0].Offset
	for ; n < len(t.entries); n++ {
		if left := t.bytes - freed; endOf(&t.entries[n]) > keep && left <= share*(free+freed) && (!unread || left <= rejoinBytes) {
			break
		}
		freed += cost(&t.entries[n])
	}
	if n == 0 {
		return
	}
	switch left := len(t.entries) - n; {
	case cap(t.entries) > 4*left+256:
		t.entries = slices.Clone(t.entries[n:]) // lets go of an array that a backlog grew
	case left <= n:
		t.entries = slices.Delete(t.entries, 0, n) // keeps the array in use
	default:
		clear(t.entries[:n])
		t.entries = t.entries[n:]
	}
	t.bytes -= freed
	t.cache.free.Add(freed)
}

func (t *tail) clear() { t.replace(t.cache, nil) }
