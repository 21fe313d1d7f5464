package controller

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"example.com/strand/internal/vfs"
)

// A controller's folder holds:
//
//	raft.db             the log, term and vote, and a member's id
//	snapshots/<name>/   the catalog as of one log index
//
// Either is built under a name that ends in .tmp, and renamed when complete.
const (
	// LogFile is there once the folder holds a catalog.
	LogFile      = "raft.db"
	snapshotsDir = "snapshots" // raft.FileSnapshotStore chooses this name and the next
	unfinished   = ".tmp"
)

var errDamaged = errors.New("the folder is damaged")

type dbOpener func(path string) (database, error)

func openBolt(path string) (database, error) {
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		BoltOptions:             &bbolt.Options{Timeout: time.Second},
		MsgpackUseNewTimeFormat: true,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is in use by another process", path)
	}
	if _, fromSystem := errors.AsType[syscall.Errno](err); fromSystem {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", errDamaged, path, err)
	}
	return db, nil
}

// folder is an open folder, whose log and snapshot have been read through.
type folder struct {
	db        database
	snapshots *snapshotStore
	covered   uint64 // the last entry that the snapshot holds
	snapshot  []byte // nil if there is none
	last      uint64 // the last entry in the log
}

// openFolder opens dir. If it is new, prepare writes what its log starts with.
func openFolder(dir string, logger hclog.Logger, openDB dbOpener, prepare func(*folder) error) (*folder, error) {
	if err := vfs.MakeFolder(dir); err != nil {
		return nil, err
	}
	// The log is cut behind the newest snapshot, so an older one is of no use.
	files, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, logger)
	if err != nil {
		return nil, err
	}
	f := &folder{snapshots: &snapshotStore{files, filepath.Join(dir, snapshotsDir)}}
	if err := f.readSnapshot(); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, LogFile)
	if _, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		err = f.createLog(path, openDB, prepare)
	}
	if err != nil {
		return nil, err
	}
	// On every start, because the last may have been killed just before it.
	if err := errors.Join(syncDir(filepath.Dir(filepath.Clean(dir))), syncDir(dir)); err != nil {
		return nil, err
	}
	if err := f.openLog(path, openDB); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *folder) readSnapshot() error {
	list, err := f.snapshots.List()
	if err != nil || len(list) == 0 {
		return err
	}
	f.covered = list[0].Index
	_, r, err := f.snapshots.Open(list[0].ID) // which checks its sum
	if err == nil {
		f.snapshot, err = io.ReadAll(r)
		err = errors.Join(err, r.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: snapshot %s: %w", errDamaged, list[0].ID, err)
	}
	return err
}

// createLog writes the first log aside and renames it, because neither bbolt's
// first write nor Raft's bootstrap is atomic.
func (f *folder) createLog(path string, openDB dbOpener, prepare func(*folder) error) (err error) {
	if f.covered > 0 {
		return fmt.Errorf("%w: it has a snapshot but no %s", errDamaged, LogFile)
	}
	if err := os.RemoveAll(path + unfinished); err != nil {
		return err
	}
	if f.db, err = openDB(path + unfinished); err != nil {
		return err
	}
	if err := errors.Join(prepare(f), f.db.Close()); err != nil {
		return err
	}
	return os.Rename(path+unfinished, path)
}

func (f *folder) openLog(path string, openDB dbOpener) (err error) {
	// bbolt panics on a garbled page, and faults on a file that was cut short.
	// It may then hold its own locks, so it is not closed.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %s: %v", errDamaged, path, cause)
		}
	}()
	if f.db, err = openDB(path); err != nil {
		return err
	}
	if err := errors.Join(f.snapshots.sweep(), f.checkLog()); err != nil {
		return errors.Join(err, f.db.Close())
	}
	return nil
}

// checkLog makes sure that every entry can be read. Raft panics on one that cannot.
func (f *folder) checkLog() error {
	first, err := f.db.FirstIndex()
	if err == nil {
		f.last, err = f.db.LastIndex()
	}
	if err != nil {
		return err
	}
	for i := max(1, min(first, f.covered+1)); i <= f.last; i++ {
		var entry raft.Log
		err := f.db.GetLog(i, &entry)
		if err == nil {
			err = checkEntry(&entry)
		} else if i <= f.covered && errors.Is(err, raft.ErrLogNotFound) {
			continue // a snapshot from the leader leaves a gap
		}
		if err != nil {
			return fmt.Errorf("%w: %s cannot supply entry %d: %w", errDamaged, LogFile, i, err)
		}
	}
	return nil
}

// checkLogReachesSnapshot is for a voter that is never sent a snapshot.
func (f *folder) checkLogReachesSnapshot() error {
	if f.last < f.covered {
		return fmt.Errorf("%w: %s ends at entry %d, before its snapshot at %d", errDamaged, LogFile, f.last, f.covered)
	}
	return nil
}

// snapshotStore adds two things that Raft's leaves out: it syncs the entries of
// a snapshot's own folder, and removes snapshots that were never finished.
type snapshotStore struct {
	*raft.FileSnapshotStore
	dir string
}

func (s *snapshotStore) Create(version raft.SnapshotVersion, index, term uint64,
	members raft.Configuration, membersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	// Raft tries again every few seconds, and a full disk leaves a folder each time.
	if err := s.sweep(); err != nil {
		return nil, err
	}
	sink, err := s.FileSnapshotStore.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		return nil, err
	}
	if err := syncDir(filepath.Join(s.dir, sink.ID()+unfinished)); err != nil {
		return nil, errors.Join(err, sink.Cancel())
	}
	return sink, nil
}

func (s *snapshotStore) sweep() error {
	entries, err := os.ReadDir(s.dir)
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), unfinished) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, e.Name())))
		}
	}
	return err
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
