package controller

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"example.com/strand/internal/vfs"
)

// A controller's folder holds:
//
//	raft.db             the log, term and vote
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
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return db, nil
}

// openFolder opens dir, first making it a cluster of one if it is new.
func openFolder(dir string, conf *raft.Config, transport raft.Transport, openDB dbOpener) (database, raft.SnapshotStore, error) {
	if err := vfs.MakeFolder(dir); err != nil {
		return nil, nil, err
	}
	// The log is cut behind the newest snapshot, so an older one is of no use.
	files, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, conf.Logger)
	if err != nil {
		return nil, nil, err
	}
	snapshots := &snapshotStore{files, filepath.Join(dir, snapshotsDir)}
	path := filepath.Join(dir, LogFile)
	if _, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		err = bootstrap(path, conf, snapshots, transport, openDB)
	}
	if err != nil {
		return nil, nil, err
	}
	// On every start, because the last may have been killed just before it.
	if err := errors.Join(syncDir(filepath.Dir(filepath.Clean(dir))), syncDir(dir)); err != nil {
		return nil, nil, err
	}
	db, err := openDB(path)
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(snapshots.sweep(), checkLog(db, snapshots)); err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return db, snapshots, nil
}

// bootstrap writes the first log aside and renames it, because neither bbolt's
// first write nor Raft's bootstrap is atomic.
func bootstrap(path string, conf *raft.Config, snapshots raft.SnapshotStore, transport raft.Transport, openDB dbOpener) error {
	if err := os.RemoveAll(path + unfinished); err != nil {
		return err
	}
	db, err := openDB(path + unfinished)
	if err != nil {
		return err
	}
	self := raft.Server{ID: conf.LocalID, Address: transport.LocalAddr()}
	err = raft.BootstrapCluster(conf, db, db, snapshots, transport, raft.Configuration{Servers: []raft.Server{self}})
	if errors.Is(err, raft.ErrCantBootstrap) {
		err = fmt.Errorf("%w: it has a snapshot but no %s", errDamaged, LogFile)
	}
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return os.Rename(path+unfinished, path)
}

// checkLog makes sure that every entry after the snapshot can be read. Raft
// panics on one that cannot.
func checkLog(log raft.LogStore, snapshots raft.SnapshotStore) error {
	list, err := snapshots.List()
	if err != nil {
		return err
	}
	last, err := log.LastIndex()
	if err != nil {
		return err
	}
	var covered uint64
	if len(list) > 0 {
		covered = list[0].Index
	}
	if last < covered {
		return fmt.Errorf("%w: %s ends at entry %d, before its snapshot at %d", errDamaged, LogFile, last, covered)
	}
	for i := covered + 1; i <= last; i++ {
		if err := log.GetLog(i, new(raft.Log)); err != nil {
			return fmt.Errorf("%w: no snapshot covers entry %d, and %s cannot supply it: %w", errDamaged, i, LogFile, err)
		}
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
