package segment

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"path"
	"slices"

	"example.com/strand/internal/vfs"
)

const (
	defaultSegmentBytes = 64 << 20
	maxSegmentBytes     = 2 << 30 // leaves room under maxFileBytes for a snapshot and a last group
)

// Replayer rebuilds a caller's state while its log is opened. Restore is called
// once, first; the other calls follow in the order of the log.
type Replayer interface {
	// Restore is given the newest good snapshot. It is empty for a new log, or
	// if none is good.
	Restore(snapshot []byte) error
	// Replay is given each good entry after the snapshot. The entry and its
	// payload are valid only during the call.
	Replay(e *Entry) error
	// Damaged is told of entries, and of later snapshots, that are lost.
	Damaged(d *Damage)
}

// Open recovers the log in dir, or makes an empty one. All that it replays is
// durable by the time that it returns. The log starts at rest.
func Open(fsys vfs.FS, dir string, o Options, r Replayer) (*Log, error) {
	if o.SegmentBytes < 0 || o.SegmentBytes > maxSegmentBytes {
		return nil, fmt.Errorf("a segment size of %d bytes is not between 1 and %d", o.SegmentBytes, int64(maxSegmentBytes))
	}
	o.SegmentBytes = cmp.Or(o.SegmentBytes, defaultSegmentBytes)
	l := newLog(fsys, dir, o)
	if err := l.open(r); err != nil {
		return nil, fmt.Errorf("open log %s: %w", l.dir, noSpace(err))
	}
	return l, nil
}

func newLog(fsys vfs.FS, dir string, o Options) *Log {
	return &Log{fs: fsys, dir: path.Clean(dir), options: o, era: newEra(), activeIndex: emptyIndex()}
}

// begin makes the first segment of a new log.
func (l *Log) begin(base Base) error {
	for l.marker == (marker{}) {
		_, _ = rand.Read(l.marker[:]) // never fails
	}
	l.tip = base.Tip
	return l.create(base.Snapshot)
}

func (l *Log) open(r Replayer) error {
	if err := l.fs.MkdirAll(l.dir); err != nil {
		return err
	}
	strays, cutFrom, err := l.list()
	if err != nil {
		return err
	}
	if len(l.segments) > 0 {
		err = l.recover(r, cutFrom.index)
	} else if err = l.begin(Base{}); err == nil {
		err = r.Restore(nil)
	}
	if err == nil && cutFrom.index > 0 {
		err = l.fs.Remove(l.path(cutFrom, cutExt))
	}
	if err != nil {
		return err
	}
	for _, name := range strays {
		_ = l.fs.Remove(path.Join(l.dir, name)) // harmless if it stays
	}
	// A process that was killed may have left a rename or removal unsynced.
	return l.fs.SyncDir(l.dir)
}

// list finds the segments. It returns the files that a crash left behind, and the
// first entry that an unfinished Truncate was removing, if any.
func (l *Log) list() (strays []string, cutFrom id, err error) {
	names, err := l.fs.List(l.dir)
	if err != nil {
		return nil, id{}, err
	}
	if listed(names, resetName) {
		return nil, id{}, fmt.Errorf("%w: it was being replaced by another replica's, and that did not finish", ErrUnreadable)
	}
	var lastIndexed id
	for _, name := range names {
		switch i, ext, ok := parseName(name); {
		case !ok:
		case ext == tempExt:
			strays = append(strays, name)
		case ext == cutExt:
			cutFrom = i
		case ext == indexExt:
			lastIndexed = i
			if !listed(names, i.name(segmentExt)) {
				strays = append(strays, name)
			}
		case ext == segmentExt:
			if err := l.addSegment(i); err != nil {
				return nil, id{}, err
			}
		}
	}
	// Going on from an earlier segment would hand out its successor's offsets again.
	if lastIndexed.index > 0 && (len(l.segments) == 0 || lastIndexed.index >= l.active().index) {
		return nil, id{}, fmt.Errorf("%w: the newest segment file is missing: %s shows that there was a later one; "+
			"restore it, or delete the index files to go on without it", ErrUnreadable, lastIndexed.name(indexExt))
	}
	return strays, cutFrom, nil
}

func listed(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}

func (l *Log) addSegment(i id) error {
	name := l.path(i, segmentExt)
	size, err := l.fs.Size(name)
	if err != nil {
		return err
	}
	if size > maxFileBytes+vfs.BlockBytes {
		return fmt.Errorf("%w: %s has %d bytes, more than a segment can", ErrUnreadable, name, size)
	}
	if n := len(l.segments) - 1; n >= 0 && (i.index == l.segments[n].index || i.offset < l.segments[n].offset) {
		return fmt.Errorf("%w: %s cannot follow %s: one of them is from another log",
			ErrUnreadable, name, l.segments[n].name(segmentExt))
	}
	l.segments = append(l.segments, segment{id: i, bytes: size})
	l.bytes += size
	return nil
}
