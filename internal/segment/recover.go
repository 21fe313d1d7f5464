package segment

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"example.com/strand/internal/vfs"
)

// recover replays from the newest good snapshot and cuts any torn tail, and the
// entries from cutFrom on unless that is zero. The log is not shared yet, so it
// needs no lock.
func (l *Log) recover(r Replayer, cutFrom Index) error {
	if cutFrom < l.active().index { // a Truncate that left later segments had cut nothing
		cutFrom = math.MaxUint64
	}
	first, snapshot, err := l.findSnapshot()
	if err != nil {
		return err
	}
	if err := r.Restore(snapshot); err != nil {
		return fmt.Errorf("restore the snapshot in %s: %w", l.segments[first].name(segmentExt), err)
	}
	for i := first; i < len(l.segments); i++ {
		if err := l.replaySegment(i, r, cutFrom); err != nil {
			return err
		}
	}
	active := l.active()
	f, err := l.fs.Open(l.path(active.id, segmentExt), vfs.Write)
	if err != nil {
		return err
	}
	return errors.Join(cut(f, active.bytes), f.Close())
}

// findSnapshot returns the newest good snapshot and its segment, or else none and
// the oldest segment. It learns the marker from the newest good head.
func (l *Log) findSnapshot() (segment int, snapshot []byte, err error) {
	for i, s := range slices.Backward(l.segments) {
		src, err := l.openSource(s.id)
		if err != nil {
			return 0, nil, err
		}
		if src.head != nil && l.marker == (marker{}) {
			l.marker = src.head.marker
		}
		snapshot, ok, err := l.readSnapshot(src, s.bytes)
		src.release()
		if ok || err != nil {
			l.restoreAt = src.id.index
			return i, snapshot, err
		}
	}
	if l.marker == (marker{}) {
		return 0, nil, l.unreadable()
	}
	return 0, nil, nil
}

func (l *Log) readSnapshot(src *source, fileBytes int64) (snapshot []byte, ok bool, err error) {
	h := src.head
	if h == nil || h.marker != l.marker || h.entriesAt() > fileBytes {
		return nil, false, nil
	}
	snapshot = make([]byte, h.snapshotBytes)
	if _, err := src.ReadAt(snapshot, snapshotAt); err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	return snapshot, Checksum(snapshot) == h.snapshotCRC, nil
}

// unreadable refuses a log whose end is unknown, as it could reuse offsets.
func (l *Log) unreadable() error {
	active := l.active()
	return fmt.Errorf("%w: %s has no readable head or entry, so the messages from offset %d on cannot be counted; "+
		"restore it, or move it away to go on without it", ErrUnreadable, l.path(active.id, segmentExt), active.offset)
}

func (l *Log) replaySegment(i int, r Replayer, cutFrom Index) error {
	v := l.viewLocked(i)
	src, err := l.openSource(v.id)
	if err != nil {
		return err
	}
	defer src.release()
	if !v.sealed {
		v.end = math.MaxUint64
	}
	p := replay{scanner: l.newScanner(src, &v, src.start(), scanBytes), to: r, sealed: v.sealed, points: emptyIndex()}
	if v.index != l.restoreAt {
		r.Damaged(src.badStart())
	}
	if err := p.run(cutFrom); err != nil {
		return err
	}
	if v.sealed {
		if p.index < v.next {
			r.Damaged(p.skipTo(p.limit, v.end))
		}
		return nil
	}
	if p.tip.Index == 0 { // it has no entry
		if src.head == nil {
			return l.unreadable()
		}
		p.tip = src.head.tip
	}
	l.entriesAt, l.activeIndex = src.start().at, p.points
	l.publish(nil, p.tip, p.at)
	return nil
}

// replay is one pass over one segment.
type replay struct {
	scanner
	to     Replayer
	sealed bool

	tip         Tip
	points      sparseIndex
	commit      Index // the greatest recorded by the entries replayed
	commitAhead Index // and by all in the file, once lookedAhead
	lookedAhead bool
	damaged     Index // the start of the last damage that a commit index proved
}

// run leaves the cursor after the last entry to keep.
func (p *replay) run(cutFrom Index) error {
	for f := new(frame); p.searchWhole(f) && f.Index < cutFrom; p.pass(f) {
		if f.Index > p.index {
			if p.torn() || p.err != nil {
				break
			}
			p.to.Damaged(p.skipTo(int64(f.At), f.Offset))
		}
		p.commit = max(p.commit, f.Commit)
		p.tip = f.tip()
		p.points.add(&f.Entry)
		if err := p.to.Replay(&f.Entry); err != nil {
			return fmt.Errorf("replay entry %d of %s: %w", f.Index, p.src.name, err)
		}
	}
	return p.err
}

// torn reports whether the bad entry at the cursor, which has a good one after
// it, is part of a write that never finished.
func (p *replay) torn() bool {
	if p.sealed || p.at == 0 { // synced before the next file was made, or lost along with the head
		return false
	}
	if !p.lookedAhead {
		ahead := p.scanner
		ahead.window = nil // this one holds an entry that is yet to be replayed
		for f := new(frame); ahead.searchWhole(f); ahead.pass(f) {
			p.commitAhead = max(p.commitAhead, f.Commit)
		}
		p.lookedAhead, p.err = true, ahead.err
	}
	if p.index <= max(p.commit, p.commitAhead) {
		p.damaged = p.index
		return false
	}
	// A cut may not remove the only proof of earlier damage, or the next
	// recovery would take that for a torn tail.
	return p.commit >= p.damaged
}
