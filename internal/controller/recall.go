package controller

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/datadir"
)

var (
	// A member's id is kept with its votes, so that it cannot outlast them.
	memberKey = []byte("StrandMember")
	termKey   = []byte("CurrentTerm") // Raft's
)

// memory is what a member finds in its folder.
type memory struct {
	*folder
	id    catalog.NodeID
	state *catalog.State // after the whole log, committed or not
}

func (r memory) blank() bool { return r.last == 0 && r.covered == 0 }

// recall opens a member's folder. A damaged one is set aside, if there are peers to copy from.
func recall(c MemberConfig, conf *raft.Config, openDB dbOpener) (memory, error) {
	r, err := readMemory(c, conf, openDB)
	if !errors.Is(err, errDamaged) || len(c.Peers) == 1 {
		return r, err
	}
	aside := filepath.Clean(c.Dir) + ".damaged-" + time.Now().UTC().Format("20060102T150405.000")
	if failure := os.Rename(c.Dir, aside); failure != nil {
		return r, errors.Join(err, failure)
	}
	c.Logger.Warn("set the damaged catalog aside, to rejoin as a new member", "error", err, "moved_to", aside)
	return readMemory(c, conf, openDB)
}

func readMemory(c MemberConfig, conf *raft.Config, openDB dbOpener) (r memory, err error) {
	r.folder, err = openFolder(c.Dir, conf.Logger, openDB, func(f *folder) error {
		return f.db.SetUint64(memberKey, datadir.NewID[uint64]())
	})
	if err != nil {
		return r, err
	}
	if err := r.load(c); err != nil {
		return r, errors.Join(err, r.db.Close())
	}
	return r, nil
}

func (r *memory) load(c MemberConfig) error {
	id, err := r.db.GetUint64(memberKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return fmt.Errorf("%w: %s names no member", errDamaged, LogFile)
	} else if err != nil {
		return err
	}
	r.id = catalog.NodeID(id)
	if err := r.replay(); err != nil {
		return err
	}
	switch found := r.state.Cluster(); {
	case c.Cluster != 0 && found != 0 && found != c.Cluster:
		return fmt.Errorf("it is that of cluster %d, in a data folder of cluster %d", found, c.Cluster)
	case !r.blank():
		return nil
	case c.Cluster != 0 && len(c.Peers) == 1:
		return fmt.Errorf("%w: the log of cluster %d is missing, and no --peer is given to copy it from", errDamaged, c.Cluster)
	}
	// Founding writes term 1 and then the first entry. A crash in between would bar another try.
	if term, err := r.db.GetUint64(termKey); err == nil && term == 1 {
		return r.db.SetUint64(termKey, 0)
	}
	return nil
}

// replay gives lookups something to go on while there is no majority.
func (r *memory) replay() error {
	r.state = catalog.New()
	if r.covered > 0 {
		if err := r.state.Restore(r.snapshot); err != nil {
			return err
		}
	}
	for i := r.covered + 1; i <= r.last; i++ {
		var entry raft.Log
		if err := r.db.GetLog(i, &entry); err != nil {
			return err
		}
		if entry.Type != raft.LogCommand {
			continue
		}
		cmd, err := commandOf(&entry)
		if err != nil {
			return err
		}
		_ = r.state.Apply(cmd) // a refusal is part of the history
	}
	return nil
}
