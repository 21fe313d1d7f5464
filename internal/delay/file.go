package delay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"

	"example.com/strand/internal/vfs"
)

const (
	tempExt  = ".tmp"
	filePerm = 0o600
	lockWait = time.Second
)

var errUnsynced = errors.New("a commit may not have reached the disk")

// file is a bbolt database whose damage comes back as errors.
type file struct {
	db   *bbolt.DB
	raw  *os.File // belongs to db
	size int64    // as of the last update
}

func openBolt(raw *os.File) (*file, error) {
	db, err := bbolt.Open(raw.Name(), filePerm, &bbolt.Options{
		OpenFile:     func(string, int, fs.FileMode) (*os.File, error) { return raw, nil },
		Timeout:      lockWait,
		PageSize:     pageBytes,
		FreelistType: bbolt.FreelistArrayType, // smaller than the map, and as quick for single pages
		NoGrowSync:   true,                    // grow only by writes, whose sync covers the length
	})
	if err != nil {
		return nil, err
	}
	return &file{db: db, raw: raw}, nil
}

// openFile also reports whether the last commit may be lost to damage.
func openFile(disk *vfs.Disk, name string) (f *file, suspect bool, err error) {
	raw, err := disk.OpenFile(name, os.O_RDWR, filePerm)
	if err != nil {
		return nil, false, err
	}
	if suspect, err = checkPages(raw); err != nil {
		return nil, false, errors.Join(err, raw.Close())
	}
	f, err = openBolt(raw)
	return f, suspect, err
}

// createFile gives a file its name only once it is whole. The folder is yet to be synced.
func createFile(disk *vfs.Disk, name string, fill func(*bbolt.DB) error) (f *file, err error) {
	temp := name + tempExt
	raw, err := disk.OpenFile(temp, os.O_RDWR|os.O_CREATE|os.O_TRUNC, filePerm)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = disk.Remove(temp) // harmless if it stays
		}
	}()
	if f, err = openBolt(raw); err != nil {
		return nil, err
	}
	f.db.NoSync = true
	err = guard(func() error { return fill(f.db) })
	f.db.NoSync = false
	if err == nil {
		err = f.db.Sync()
	}
	if err == nil {
		err = disk.Rename(temp, name)
	}
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func (f *file) close() error { return f.db.Close() }

// space returns the bytes in pages, as of the last update.
func (f *file) space() (used, free int64) {
	free = int64(f.db.Stats().FreeAlloc)
	return f.size - free, free
}

// guard turns into errors the panics and memory faults with which bbolt meets a bad page.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damagef("%v", cause)
		}
	}()
	return use()
}

func damagef(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// transact does without bbolt's Update, whose rollback reads the file, and so may panic too.
func (f *file) transact(writable bool, use func(*bbolt.Tx) error) error {
	// A panic in Begin would leave bbolt locked for good.
	if _, _, err := readRoot(f.raw); err != nil {
		return err
	}
	return guard(func() error {
		tx, err := f.db.Begin(writable)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // fails only after Commit
		return use(tx)
	})
}

func (f *file) view(read func(*bbolt.Tx) error) error { return f.transact(false, read) }

func (f *file) update(change func(*bbolt.Tx) error) error {
	return f.transact(true, func(tx *bbolt.Tx) error {
		id := uint64(tx.ID())
		if err := change(tx); err != nil {
			return err
		}
		failure := tx.Commit()
		r, _, err := readRoot(f.raw)
		if failure != nil && r.commit == id {
			// bbolt would now reuse pages that the root on the disk may still need.
			return fmt.Errorf("%w: %w", errUnsynced, failure)
		}
		f.size = r.size()
		return errors.Join(failure, err)
	})
}
