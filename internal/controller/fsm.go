package controller

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"example.com/strand/internal/catalog"
)

// fsm feeds Raft's log and snapshots to the catalog. It stops for good at
// anything that it cannot read, because all that follows would be wrong.
type fsm struct {
	state   *catalog.State
	stopped atomic.Pointer[error]
}

func (f *fsm) err() error {
	if err := f.stopped.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *fsm) stop(err error) error {
	f.stopped.CompareAndSwap(nil, &err)
	return err
}

// Apply returns an error or nil.
func (f *fsm) Apply(entry *raft.Log) any {
	if err := f.err(); err != nil {
		return err
	}
	cmd, err := catalog.Decode(entry.Data)
	if err != nil {
		return f.stop(fmt.Errorf("log entry %d: %w", entry.Index, err))
	}
	return f.state.Apply(cmd)
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	if err := f.err(); err != nil {
		return nil, err
	}
	data, err := f.state.Snapshot()
	return snapshot(data), err
}

func (f *fsm) Restore(r io.ReadCloser) error {
	data, err := io.ReadAll(r)
	if err == nil {
		err = f.state.Restore(data)
	}
	if err != nil {
		return f.stop(err)
	}
	return nil
}

type snapshot []byte

// Persist leaves Raft to close the sink, or to cancel it after an error.
func (s snapshot) Persist(sink raft.SnapshotSink) error {
	_, err := sink.Write(s)
	return err
}

func (snapshot) Release() {}
