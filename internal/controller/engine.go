package controller

import (
	"cmp"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"example.com/strand/internal/catalog"
)

// engine is Raft with its folder and its catalog.
type engine struct {
	raft   *raft.Raft
	store  *store
	fsm    *fsm
	closed chan struct{} // ends the store's waits for the disk
}

func baseConfig(logger *slog.Logger, timeout time.Duration) *raft.Config {
	conf := raft.DefaultConfig()
	conf.Logger = newRaftLogger(cmp.Or(logger, slog.Default()))
	conf.HeartbeatTimeout, conf.ElectionTimeout, conf.LeaderLeaseTimeout = timeout, timeout, timeout
	conf.SnapshotInterval = 5 * time.Second
	conf.SnapshotThreshold = 1024
	conf.TrailingLogs = 256
	return conf
}

func serverID(id catalog.NodeID) raft.ServerID {
	return raft.ServerID(strconv.FormatUint(uint64(id), 10))
}

// startEngine takes over f.
func startEngine(conf *raft.Config, f *folder, transport raft.Transport) (_ *engine, err error) {
	e := &engine{fsm: newFSM(), closed: make(chan struct{})}
	e.store = &store{database: f.db, closed: e.closed}
	if e.raft, err = raft.NewRaft(conf, e.fsm, e.store, e.store, f.snapshots, transport); err != nil {
		return nil, errors.Join(cmp.Or(e.fsm.err(), err), f.db.Close())
	}
	return e, nil
}

// standNow has a follower that has heard from no leader stand for election
// without waiting. Raft checks for one whenever its timeout is lowered.
func (e *engine) standNow() error {
	usual := e.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	return errors.Join(e.raft.ReloadConfig(longer), e.raft.ReloadConfig(usual))
}

// release stops Raft and closes the folder. Raft never answers a command that
// is committed but unapplied when it stops, so none may be in flight.
func (e *engine) release() error { return errors.Join(e.raft.Shutdown().Error(), e.store.Close()) }
