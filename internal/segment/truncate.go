package segment

import (
	"errors"
	"fmt"
	"slices"

	"example.com/strand/internal/vfs"
)

// ending is how a log will end once it is truncated.
type ending struct {
	id        // of the segment that will be active
	bytes     int64
	entriesAt int64
	points    sparseIndex
	tip       Tip
	restoreAt Index

	// A power cut in the midst of a cut can leave holes. Recovery takes them for a
	// torn tail, unless an entry beyond records them as committed. If one could,
	// a file must tell recovery where the log ends.
	flagged bool
}

// Truncate durably removes the entries above after, which is at least
// Extent().First-1. A power cut leaves them all, or some of the first, or none.
//
// The error is a *Damage if the entry after is lost, or every snapshot that would
// remain is. After an error that is not ErrFailed, nothing was removed.
func (l *Log) Truncate(after Index) error {
	if l.failure != nil || after >= l.Tip().Index {
		return l.failure
	}
	e, err := l.endingAt(after)
	if err != nil {
		return fmt.Errorf("truncate %s after entry %d: %w", l.dir, after, err)
	}
	if err := l.Rest(); err != nil {
		return err
	}
	f, err := l.fs.Open(l.path(e.id, segmentExt), vfs.Write)
	if err != nil {
		return noSpace(err)
	}
	flag := l.path(idAfter(e.tip), cutExt)
	if e.flagged {
		if err := l.raise(flag); err != nil {
			return errors.Join(err, f.Close())
		}
	}
	l.entriesAt, l.restoreAt = e.entriesAt, e.restoreAt
	// Memory first, so that a reader who misses something can tell why.
	if err = l.deleteNewest(e.id, l.shorten(e)); err == nil {
		err = cut(f, e.bytes)
	}
	if err = errors.Join(err, f.Close()); err == nil && e.flagged {
		err = l.lower(flag)
	}
	if err != nil {
		return l.fail(err)
	}
	return nil
}

// endingAt plans a Truncate, and changes nothing.
func (l *Log) endingAt(after Index) (*ending, error) {
	r := l.NewReader()
	defer r.Close()
	v, kept := l.holdingEntry(after + 1)
	if !kept {
		return nil, ErrTrimmed
	}
	if v.index == after+1 { // this segment can stay, empty, if its snapshot is good
		base, err := l.baseOf(&v)
		if err == nil {
			at := snapshotAt + int64(len(base.Snapshot))
			e := &ending{id: v.id, bytes: at, entriesAt: at, points: emptyIndex(), tip: base.Tip, restoreAt: v.index}
			return e, r.checkCommits(&v, e)
		}
		if _, damaged := errors.AsType[*Damage](err); !damaged {
			return nil, err
		}
		if v, kept = l.holdingEntry(after); !kept {
			return nil, err
		}
	}
	entries, _, err := r.Entries(after, Hint{}, 0)
	if err != nil {
		return nil, err
	}
	last := &entries[0]
	e := &ending{id: v.id, bytes: int64(last.At) + last.storedBytes(), entriesAt: r.src.start().at, tip: last.tip()}
	if e.points, err = r.indexUpTo(&v, e.bytes); err != nil {
		return nil, err
	}
	if e.restoreAt, err = l.restorePoint(v); err != nil {
		return nil, err
	}
	return e, r.checkCommits(&v, e)
}

// checkCommits sets e.flagged from the entries of v that lie beyond e.
func (r *Reader) checkCommits(v *view, e *ending) error {
	if err := r.open(v); err != nil {
		return err
	}
	s := r.log.newScanner(r.src, v, cursor{e.bytes, e.tip.Index + 1, e.tip.Offset}, scanBytes)
	for f := new(frame); !e.flagged && s.search(f, s.at); s.pass(f) {
		e.flagged = f.Commit > e.tip.Index
	}
	return s.err
}

// indexUpTo returns the index that v, which is open, had at a size of bytes.
func (r *Reader) indexUpTo(v *view, bytes int64) (sparseIndex, error) {
	whole, err := r.log.indexOf(v, r.src)
	if err != nil {
		return whole, err
	}
	tooFar := func(p point) bool { return int64(p.at) >= bytes }
	x := emptyIndex()
	x.points = slices.DeleteFunc(slices.Clone(whole.points), tooFar) // readers share the original
	if n := len(x.points); n > 0 {
		x.newest = x.points[n-1].newest
	}
	s := r.log.newScanner(r.src, v, x.seek(r.src, tooFar), pointSpacing)
	s.limit = bytes
	err = x.extend(&s)
	return x, err
}

// restorePoint returns what restoreAt would be if v were the active segment.
func (l *Log) restorePoint(v view) (Index, error) {
	for l.restoreAt > v.index {
		_, err := l.baseOf(&v)
		if _, damaged := errors.AsType[*Damage](err); !damaged {
			return v.index, err
		}
		var kept bool
		if v, kept = l.holdingEntry(v.index - 1); !kept {
			return 0, err
		}
	}
	return l.restoreAt, nil
}

// deleteNewest removes the files of dropped, the segments that followed active.
func (l *Log) deleteNewest(active id, dropped []segment) error {
	if len(dropped) == 0 {
		return nil
	}
	// Index files go first, as each tells Open that a later segment exists.
	err := l.remove(active, indexExt)
	for _, s := range dropped {
		err = errors.Join(err, l.remove(s.id, indexExt))
	}
	if err != nil {
		return err
	}
	// Each in turn, or a power cut could undo one removal and keep the next.
	for _, s := range slices.Backward(dropped) {
		if err := l.fs.SyncDir(l.dir); err != nil {
			return err
		}
		if err := l.remove(s.id, segmentExt); err != nil {
			return err
		}
	}
	return l.fs.SyncDir(l.dir)
}
