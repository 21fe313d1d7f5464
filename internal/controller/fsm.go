package controller

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"example.com/strand/internal/catalog"
)

// newEntry gives an encoded command a checksum, as bbolt keeps none.
func newEntry(command []byte) raft.Log {
	return raft.Log{Data: command, Extensions: binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(command))}
}

func checkEntry(entry *raft.Log) error {
	if len(entry.Extensions) > 0 && !bytes.Equal(entry.Extensions, newEntry(entry.Data).Extensions) {
		return errors.New("it fails its checksum")
	}
	return nil
}

func commandOf(entry *raft.Log) (cmd catalog.Command, err error) {
	if err = checkEntry(entry); err == nil {
		cmd, err = catalog.Decode(entry.Data)
	}
	if err != nil {
		return nil, fmt.Errorf("log entry %d: %w", entry.Index, err)
	}
	return cmd, nil
}

// answerOf returns what the catalog said to a command that was committed.
func answerOf(future raft.ApplyFuture) error {
	err, _ := future.Response().(error)
	return err
}

// fsm feeds Raft's log and snapshots to the catalog. It stops for good at
// anything that it cannot read, because all that follows would be wrong.
type fsm struct {
	state   *catalog.State
	stopped atomic.Pointer[error]
	broken  chan struct{} // closed once stopped is set

	mu        sync.Mutex // held from applying a command until it has been passed on
	listeners map[*session]struct{}
}

func newFSM() *fsm {
	return &fsm{state: catalog.New(), broken: make(chan struct{}), listeners: map[*session]struct{}{}}
}

func (f *fsm) err() error {
	if err := f.stopped.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *fsm) stop(err error) error {
	if f.stopped.CompareAndSwap(nil, &err) {
		close(f.broken)
	}
	return err
}

// Apply returns an error or nil.
func (f *fsm) Apply(entry *raft.Log) any {
	if err := f.err(); err != nil {
		return err
	}
	cmd, err := commandOf(entry)
	if err != nil {
		return f.stop(err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.state.Apply(cmd); err != nil {
		return err
	}
	for s := range f.listeners {
		sendNumbered(s.conn, kindCommand, uint64(f.state.Revision()), entry.Data)
	}
	return nil
}

// listen brings s up to date from the revision that it has, and sends it every later command.
func (f *fsm) listen(s *session, has catalog.Revision) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if has < f.state.Revision() {
		data, err := f.state.Snapshot()
		if err != nil {
			return err
		}
		s.conn.Send(kindSnapshot, data)
	}
	f.listeners[s] = struct{}{}
	return nil
}

func (f *fsm) forget(s *session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.listeners, s)
}

// between calls do when every listener has been sent the same commands.
func (f *fsm) between(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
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
