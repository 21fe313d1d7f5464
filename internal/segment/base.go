package segment

import (
	"errors"
	"fmt"
	"path"

	"example.com/strand/internal/vfs"
)

// Base is what a log starts from.
type Base struct {
	Tip      Tip    // before the first entry
	Snapshot []byte // the state as of Tip
}

// Base returns the start of the oldest segment. If that is lost the error is a *Damage.
func (l *Log) Base() (base Base, err error) {
	for err = ErrTrimmed; errors.Is(err, ErrTrimmed); {
		l.inOneEra(func() {
			v := l.oldest()
			base, err = l.baseOf(&v)
		})
	}
	return base, err
}

// baseOf opens v for itself, because a Roll replaces the file of an empty segment.
func (l *Log) baseOf(v *view) (Base, error) {
	r := l.NewReader()
	defer r.Close()
	if err := r.open(v); err != nil {
		return Base{}, err
	}
	snapshot, ok, err := l.readSnapshot(r.src, maxFileBytes) // v.bytes may be of the file replaced
	if err != nil {
		return Base{}, err
	}
	if !ok {
		return Base{}, r.src.badStart()
	}
	return Base{r.src.head.tip, snapshot}, nil
}

// Reset replaces all that is in dir, which must not be open and need not exist,
// by an empty log that starts at base. If it fails or the power does, dir holds
// the old log or the new, or else Open returns ErrUnreadable until the next Reset.
func Reset(fsys vfs.FS, dir string, base Base) error {
	l := newLog(fsys, dir, Options{})
	if err := l.reset(base); err != nil {
		return fmt.Errorf("reset log %s: %w", l.dir, noSpace(err))
	}
	return nil
}

func (l *Log) reset(base Base) error {
	if err := l.fs.MkdirAll(l.dir); err != nil {
		return err
	}
	names, err := l.fs.List(l.dir)
	if err != nil {
		return err
	}
	flag := path.Join(l.dir, resetName)
	if err := l.raise(flag); err != nil {
		return err
	}
	for _, name := range names {
		if _, _, own := parseName(name); own {
			err = l.fs.Remove(path.Join(l.dir, name))
		} else if name != resetName {
			err = l.fs.RemoveAll(path.Join(l.dir, name))
		}
		if err != nil {
			return err
		}
	}
	if err := l.begin(base); err != nil {
		return err
	}
	return l.lower(flag)
}

// raise durably makes an empty file, which tells Open of work that is under way.
// Errors are as for Append.
func (l *Log) raise(flag string) error {
	f, err := l.fs.Open(flag, vfs.Create)
	if err != nil {
		return noSpace(err)
	}
	if err := errors.Join(f.Close(), l.fs.SyncDir(l.dir)); err != nil {
		return l.fail(err)
	}
	return nil
}

// lower undoes raise.
func (l *Log) lower(flag string) error {
	if err := l.fs.Remove(flag); err != nil {
		return err
	}
	return l.fs.SyncDir(l.dir)
}
