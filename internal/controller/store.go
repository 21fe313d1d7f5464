package controller

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const rewriteDelay = 50 * time.Millisecond

// database holds Raft's log, term and vote.
type database interface {
	raft.LogStore
	raft.StableStore
	io.Closer
}

// store lets Raft outlive a failing disk.
//
// When a command cannot be written, Raft reports that, steps down and holds an
// election. It panics if it cannot write the new term, and holds election after
// election if it cannot write its first entry. So those writes do not fail:
// they wait for the disk, and failedSince tells proposers why.
type store struct {
	database
	closed <-chan struct{}

	writes  atomic.Uint64 // how many have been tried
	failure atomic.Pointer[failure]

	// For the watchdog, to which a write is one however often it is tried.
	begun, ended atomic.Uint64
}

type failure struct {
	write uint64
	err   error
}

// failedSince returns the error of the latest write, if it failed and was not
// among the first n. An older error may since have been cured.
func (s *store) failedSince(n uint64) error {
	if f := s.failure.Load(); f != nil && f.write > n {
		return f.err
	}
	return nil
}

func (s *store) watched(write func() error) error {
	s.begun.Add(1)
	defer s.ended.Add(1)
	return write()
}

// insist repeats write until it succeeds or the controller closes.
func (s *store) insist(write func() error) error {
	return s.watched(func() error { return s.repeat(write) })
}

func (s *store) repeat(write func() error) error {
	for !isClosed(s.closed) {
		n := s.writes.Add(1)
		err := write()
		if err == nil {
			s.failure.Store(nil)
			return nil
		}
		s.failure.Store(&failure{n, err})
		time.Sleep(rewriteDelay)
	}
	return ErrClosed
}

// StoreLogs waits for the disk only for the entry with which a leader begins.
func (s *store) StoreLogs(logs []*raft.Log) error {
	write := func() error { return s.database.StoreLogs(logs) }
	if logs[0].Type == raft.LogNoop {
		return s.insist(write)
	}
	return s.watched(write)
}

// DeleteRange cuts the log.
func (s *store) DeleteRange(first, last uint64) error {
	return s.watched(func() error { return s.database.DeleteRange(first, last) })
}

// Set stores a vote.
func (s *store) Set(key, value []byte) error {
	return s.insist(func() error { return s.database.Set(key, value) })
}

// SetUint64 stores a term.
func (s *store) SetUint64(key []byte, value uint64) error {
	// NewRaft writes back the term that it has just read, and must not block.
	if old, err := s.GetUint64(key); err == nil && old == value {
		return nil
	}
	// A term lost on closing is never used: Set refuses the vote that comes next.
	_ = s.insist(func() error { return s.database.SetUint64(key, value) })
	return nil
}
