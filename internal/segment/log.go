// Package segment stores one partition's log as a folder of append-only files,
// finds messages in them by offset or time, and recovers them after a crash.
package segment

import (
	"math/rand/v2"
	"slices"
	"sort"
	"sync"

	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
)

// Options configure a Log.
type Options struct {
	// Sync makes Append wait for the disk. Without it, a power cut can lose or
	// damage what was appended since the last Roll, Rest or Close.
	Sync bool
	// SegmentBytes is the size of a segment's entries at which Full turns true.
	// Smaller segments recover and free space sooner, but cost more files and
	// snapshots. Zero means 64 MiB; the most is 2 GiB.
	SegmentBytes int64
}

// Log is one partition's entries. One goroutine at a time may call Append, Full,
// Roll, Rest, Trim, Truncate and Close. The other methods are safe from any
// goroutine, and never wait for those.
type Log struct {
	fs      vfs.FS
	dir     string
	options Options
	marker  marker

	// These belong to the writer.
	out       *appender // nil at rest
	entriesAt int64     // in the active segment
	restoreAt Index     // first index of the segment that recovery would start from
	failure   error
	closed    bool

	// indexing is shared while an index file is written, and held to change the
	// era: a late index file would make the active segment look sealed.
	indexing sync.RWMutex

	// No I/O happens under mu.
	mu          sync.Mutex
	era         era
	segments    []segment // oldest first; all are sealed but the last, the active one
	activeIndex sparseIndex
	tip         Tip
	bytes       int64 // of all segments
}

// era names a time in which entries are only added at the end. A place in a file
// that was learned in one era means nothing in another.
type era uint64

// newEra is random, so that it also differs from those of any other Log.
func newEra() era { return era(rand.Uint64() | 1) }

// segment is all that is kept in memory of one file.
type segment struct {
	id
	bytes       int64 // without padding
	newest      int64 // greatest time of a batch
	newestKnown bool
}

// view is a segment at one moment.
type view struct {
	segment
	era         era
	next        Index          // after its last entry
	end         message.Offset // of its messages
	sealed      bool
	activeIndex sparseIndex
}

func (v *view) offsets() message.Range { return message.Range{Start: v.offset, End: v.end} }

// Extent says what a log holds.
type Extent struct {
	First              Index          // of the oldest segment's first entry, even if it has none yet
	ActiveFirst        Index          // likewise, of the active segment
	Start, Active      message.Offset // the first offset kept, and the first of the active segment
	Segments           int
	Bytes, ActiveBytes int64 // of segment files, with their snapshots
	ActiveNewest       int64 // the greatest Time of a batch in the active segment; 0 if none
}

// Tip returns the end of what has been appended.
func (l *Log) Tip() Tip {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tip
}

// Extent returns what the log holds.
func (l *Log) Extent() Extent {
	l.mu.Lock()
	defer l.mu.Unlock()
	active := l.activeLocked()
	e := Extent{
		First: l.segments[0].index, ActiveFirst: active.index, Start: l.segments[0].offset, Active: active.offset,
		Segments: len(l.segments), Bytes: l.bytes, ActiveBytes: active.bytes,
	}
	if l.activeIndex.newest != noTime {
		e.ActiveNewest = l.activeIndex.newest
	}
	return e
}

func (l *Log) activeLocked() *segment { return &l.segments[len(l.segments)-1] }

func (l *Log) viewLocked(i int) view {
	v := view{segment: l.segments[i], era: l.era, sealed: i < len(l.segments)-1}
	if v.sealed {
		v.next, v.end = l.segments[i+1].index, l.segments[i+1].offset
	} else {
		v.next, v.end, v.activeIndex = l.tip.Index+1, l.tip.Offset, l.activeIndex
		v.newest, v.newestKnown = l.activeIndex.newest, true
	}
	return v
}

func (l *Log) active() view {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.viewLocked(len(l.segments) - 1)
}

func (l *Log) oldest() view {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.viewLocked(0)
}

// holding returns the segment that holds offset, or will. It reports false if
// that has been trimmed.
func (l *Log) holding(offset message.Offset) (view, bool) {
	return l.lastBefore(func(i id) bool { return i.offset > offset })
}

// holdingEntry is holding for an index.
func (l *Log) holdingEntry(index Index) (view, bool) {
	return l.lastBefore(func(i id) bool { return i.index > index })
}

func (l *Log) lastBefore(tooFar func(id) bool) (view, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := sort.Search(len(l.segments), func(i int) bool { return tooFar(l.segments[i].id) })
	return l.viewLocked(max(i-1, 0)), i > 0
}

func (l *Log) currentEra() era {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.era
}

// inOneEra repeats read until no Truncate overlaps it, since files that are cut
// under a reader look damaged.
func (l *Log) inOneEra(read func()) {
	for was, now := era(0), l.currentEra(); was != now; was, now = now, l.currentEra() {
		read()
	}
}

func (l *Log) trimmed(i id) bool { return i.index < l.oldest().index }

func (l *Log) rememberNewest(v *view, newest int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if v.era != l.era {
		return
	}
	n := sort.Search(len(l.segments), func(n int) bool { return l.segments[n].index >= v.index })
	if s := &l.segments[n]; s.id == v.id {
		s.newest, s.newestKnown = newest, true
	}
}

// publish shows entries, which are on disk and end the file at end, to readers.
func (l *Log) publish(entries []Entry, tip Tip, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range entries {
		l.activeIndex.add(&entries[i])
	}
	active := l.activeLocked()
	l.bytes += end - active.bytes
	active.bytes, l.tip = end, tip
}

// activate makes next the active segment. It replaces one of the same name.
func (l *Log) activate(next segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.segments) - 1; n >= 0 {
		last := &l.segments[n]
		last.newest, last.newestKnown = l.activeIndex.newest, true
		if last.id == next.id {
			l.bytes -= last.bytes
			l.segments = l.segments[:n]
		}
	}
	l.segments, l.activeIndex = append(l.segments, next), emptyIndex()
	l.bytes += next.bytes
}

// shorten starts an era in which the log ends at e. It returns the segments dropped.
func (l *Log) shorten(e *ending) (dropped []segment) {
	l.indexing.Lock()
	defer l.indexing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	n := slices.IndexFunc(l.segments, func(s segment) bool { return s.id == e.id })
	for _, s := range l.segments[n:] {
		l.bytes -= s.bytes
	}
	dropped = slices.Clone(l.segments[n+1:])
	l.segments = append(l.segments[:n], segment{id: e.id, bytes: e.bytes})
	l.bytes += e.bytes
	l.era, l.tip, l.activeIndex = newEra(), e.tip, e.points
	return dropped
}

func (l *Log) dropOldest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bytes -= l.segments[0].bytes
	l.segments = l.segments[1:]
}

func (l *Log) restoreOldest(s segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bytes += s.bytes
	l.segments = slices.Insert(l.segments, 0, s)
}
