package segment

import (
	"errors"
	"io/fs"

	"example.com/strand/internal/message"
)

// Spent says which segments may be deleted.
type Spent struct {
	Below  message.Offset // all their messages lie below this,
	Before int64          // and were stored before this time,
	// or else the log is larger than this, unless it is zero.
	MaxBytes int64
	Needed   Index // unless zero, the entries from here on are kept
}

// Trim deletes sealed segments, oldest first, for as long as they are spent. It
// keeps the newest good snapshot and all that follows it.
func (l *Log) Trim(s Spent) (deleted int, err error) {
	for ; ; deleted++ {
		v := l.oldest()
		if due, err := l.due(&v, s); !due {
			return deleted, err
		}
		if err := l.deleteOldest(&v); err != nil {
			return deleted, err
		}
	}
}

func (l *Log) due(v *view, s Spent) (bool, error) {
	switch {
	case !v.sealed || v.index >= l.restoreAt || s.Needed != 0 && v.next > s.Needed:
		return false, nil
	case v.offset == v.end:
		return true, nil
	case v.end > s.Below:
		return false, nil
	case s.MaxBytes > 0 && l.Extent().Bytes > s.MaxBytes:
		return true, nil
	case v.newestKnown:
		return v.newest < s.Before, nil
	}
	src, err := l.openSource(v.id)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist), err
	}
	defer src.release()
	x, err := l.indexOf(v, src)
	return err == nil && x.newest < s.Before, err
}

func (l *Log) deleteOldest(v *view) error {
	if l.failure != nil {
		return l.failure
	}
	l.dropOldest() // first, so that a reader who misses the file can tell why
	if err := l.remove(v.id, segmentExt); err != nil {
		l.restoreOldest(v.segment)
		return err
	}
	_ = l.fs.Remove(l.path(v.id, indexExt)) // or else the next Open does
	// Each in turn, or a power cut could undo this removal and keep the next.
	if err := l.fs.SyncDir(l.dir); err != nil {
		return l.fail(err)
	}
	return nil
}

// remove deletes a file, which need not exist.
func (l *Log) remove(i id, ext string) error {
	if err := l.fs.Remove(l.path(i, ext)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
