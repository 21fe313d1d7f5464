package segment

import (
	"errors"
	"fmt"
	"io/fs"

	"example.com/strand/internal/vfs"
)

// Append stores entries and sets their At. Their headers must continue the Tip.
//
// After an error that is not ErrFailed, such as ErrNoSpace or a file that would
// not open, none was stored and the log is still usable.
func (l *Log) Append(entries []Entry) error {
	if l.failure != nil || len(entries) == 0 {
		return l.failure
	}
	tip, active, size := l.Tip(), l.active(), int64(0)
	for i := range entries {
		e := &entries[i]
		if !tip.ContinuedBy(&e.Header) {
			panic(fmt.Sprintf("segment: entry %+v does not continue %+v in %s", e.Header, tip, l.dir))
		}
		tip = tip.After(e)
		size += e.storedBytes()
	}
	if err := l.checkSize(active.bytes + size); err != nil {
		return err
	}
	if l.out == nil {
		out, err := openAppender(l.fs, l.path(active.id, segmentExt), l.marker, active.bytes, l.options.Sync)
		if err != nil {
			return noSpace(err)
		}
		l.out = out
	}
	untilFull := max(l.entriesAt+l.options.SegmentBytes-active.bytes-size, 0)
	pad := min(l.out.padding(size), untilFull)
	err := l.store(entries, size, pad)
	if pad > 0 && errors.Is(err, ErrNoSpace) {
		err = l.store(entries, size, 0)
	}
	if err == nil {
		l.publish(entries, tip, l.out.end)
	}
	return err
}

func (l *Log) checkSize(fileBytes int64) error {
	if fileBytes > maxFileBytes {
		return fmt.Errorf("%w: a segment of %s would pass 4 GiB", ErrNoSpace, l.dir)
	}
	return nil
}

func (l *Log) store(entries []Entry, size, pad int64) error {
	out, end := l.out, l.out.end
	err := out.write(entries, size, pad)
	retryable := vfs.IsNoSpace(err)
	if err == nil && l.options.Sync {
		err = out.file.Sync()
	}
	if err == nil {
		return nil
	}
	// This matters after a failed sync too: a restart would find the entries in
	// the page cache, and its own sync would succeed without writing them.
	if cutErr := cut(out.file, end); cutErr != nil || !retryable {
		return l.fail(errors.Join(err, cutErr))
	}
	out.size, out.nextPad = end, 0
	return noSpace(err)
}

// noSpace marks err as ErrNoSpace if that is what it means.
func noSpace(err error) error {
	if vfs.IsNoSpace(err) && !errors.Is(err, ErrNoSpace) {
		return fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	return err
}

func (l *Log) fail(cause error) error {
	if l.out != nil {
		cause = errors.Join(cause, l.out.file.Close())
		l.out = nil
	}
	l.failure = fmt.Errorf("%w: %s: %w", ErrFailed, l.dir, cause)
	return l.failure
}

// Full reports whether it is time to Roll: the active segment has reached its
// size, or its snapshot was found damaged.
func (l *Log) Full() bool {
	active := l.active()
	return active.bytes-l.entriesAt >= l.options.SegmentBytes || l.restoreAt != active.index
}

// Roll seals the active segment and starts one with snapshot, the caller's state
// as of all entries so far. An active segment with no entries is replaced.
// Errors are as for Append.
func (l *Log) Roll(snapshot []byte) error {
	if err := l.Rest(); err != nil {
		return err
	}
	old := l.active()
	if err := l.create(snapshot); err != nil {
		return err
	}
	// Only now, so that an index file proves that a later segment was made.
	if l.active().id != old.id {
		l.writeIndex(&old, old.activeIndex)
	}
	return nil
}

// create makes a segment at the tip, whole or not at all.
func (l *Log) create(snapshot []byte) error {
	if err := l.checkSize(snapshotAt + int64(len(snapshot))); err != nil {
		return err
	}
	h := head{l.marker, l.Tip(), uint32(len(snapshot)), Checksum(snapshot)}
	next := segment{id: idAfter(h.tip), bytes: h.entriesAt()}
	temp := l.path(next.id, tempExt)
	err := l.writeTemp(temp, &h, snapshot)
	if err == nil {
		err = l.writeError(l.fs.Rename(temp, l.path(next.id, segmentExt)))
	}
	if err != nil {
		_ = l.fs.Remove(temp) // or else the next Open does
		return err
	}
	if err := l.fs.SyncDir(l.dir); err != nil {
		return l.fail(err)
	}
	l.entriesAt, l.restoreAt = next.bytes, next.index
	l.activate(next)
	return nil
}

func (l *Log) writeTemp(name string, h *head, snapshot []byte) error {
	f, err := l.fs.Open(name, vfs.Create)
	if err != nil {
		return noSpace(err)
	}
	if _, err = f.WriteAt(h.encode(), 0); err == nil && len(snapshot) > 0 {
		_, err = f.WriteAt(snapshot, snapshotAt)
	}
	if err != nil {
		return l.writeError(errors.Join(err, f.Close()))
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return l.fail(err)
	}
	return nil
}

// writeError ends the log's writes, unless err is nil or only a lack of space.
func (l *Log) writeError(err error) error {
	if err == nil || vfs.IsNoSpace(err) {
		return noSpace(err)
	}
	return l.fail(err)
}

// Rest makes everything durable, and gives up the open file, its padding and
// its buffer until the next Append.
func (l *Log) Rest() error {
	out := l.out
	if out == nil {
		return l.failure
	}
	l.out = nil
	if err := errors.Join(cut(out.file, out.end), out.file.Close()); err != nil {
		return l.fail(err)
	}
	return nil
}

// Close is Rest for good. Readers go on working until they are closed.
func (l *Log) Close() error {
	if l.closed {
		return nil
	}
	err := l.Rest()
	l.closed = true
	_ = l.fail(fs.ErrClosed)
	return err
}
