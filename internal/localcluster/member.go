package localcluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/child"
	"example.com/strand/internal/loopback"
)

// Member is one nsqlookupd or nsqd, through all its restarts.
type Member struct {
	Name string // such as nsqd-1
	// TCPAddress is the one that others dial: the proxy's, if there is one.
	TCPAddress, HTTPAddress string
	DataPath, LogPath       string

	cluster       *Cluster
	program       string
	flags         []string
	listenAddress string
	proxy         *proxy
	run           atomic.Pointer[run] // the latest
	raftID        atomic.Uint64       // a lookupd's, when it was last ready
}

// run is one process of a member.
type run struct {
	*child.Process
	life          context.Context // ends with the process
	asked, paused atomic.Bool     // asked to exit
}

func (m *Member) String() string { return m.Name }

// ID returns the id in a node's data folder, or the one that a lookupd had at
// the last WaitReady. It is zero while there is none.
func (m *Member) ID() catalog.NodeID {
	if id := m.raftID.Load(); id != 0 {
		return catalog.NodeID(id)
	}
	var identity struct {
		NodeID catalog.NodeID `json:"node_id"`
	}
	data, err := os.ReadFile(filepath.Join(m.DataPath, "identity"))
	if err != nil || json.Unmarshal(data, &identity) != nil {
		return 0
	}
	return identity.NodeID
}

// Process returns the member's latest process.
func (m *Member) Process() *child.Process { return m.run.Load().Process }

// Running reports whether the member has a process, paused or not.
func (m *Member) Running() bool {
	r := m.run.Load()
	return r != nil && r.Running()
}

// sound reports whether nothing has been done to the member or its links.
func (m *Member) sound() bool {
	return m.Running() && !m.run.Load().paused.Load() && !m.cluster.links.touch(m)
}

// Launch starts a member that is not running, and does not wait for it.
func (m *Member) Launch() error {
	if m.Running() {
		return fmt.Errorf("%s is running already", m)
	}
	log, err := os.OpenFile(m.LogPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	process, err := child.Start(child.Command{Name: m.Name, Program: m.program, Args: m.flags, Stdout: log, Stderr: log})
	if err != nil {
		_ = log.Close() // nothing was written
		return err
	}
	life, end := context.WithCancel(context.Background())
	r := &run{Process: process, life: life}
	m.run.Store(r)
	m.cluster.background.Go(func() {
		state := r.Wait()
		end()
		_ = log.Close() // it is not buffered
		if died := m.cluster.config.Died; died != nil && !r.asked.Load() {
			died(r.Explain(fmt.Errorf("%s ended unasked: %v", m, state)))
		}
	})
	return nil
}

// WaitReady waits until the member answers /ping.
func (m *Member) WaitReady(ctx context.Context) error {
	p := m.Process()
	err := p.AwaitReady(ctx, loopback.Answers(m.HTTPAddress, "/ping"))
	if err == nil && slices.Contains(m.cluster.Lookupds(), m) {
		err = p.AwaitReady(ctx, m.learnRaftID)
	}
	if err != nil {
		return p.Explain(err)
	}
	return nil
}

// learnRaftID asks, because a lookupd keeps its id in a database that it has locked.
func (m *Member) learnRaftID(ctx context.Context) error {
	var answer struct {
		Members []struct {
			ID      uint64
			Address string
		}
	}
	body, err := loopback.Call(ctx, http.MethodGet, m.HTTPAddress, "/cluster/members")
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	for _, listed := range answer.Members {
		if listed.Address == m.TCPAddress {
			m.raftID.Store(listed.ID)
			return nil
		}
	}
	return cmp.Or(err, errors.New("it does not list itself as a member"))
}

// Restart starts the member again, killing it first if it is running, and waits
// until it is ready.
func (m *Member) Restart(ctx context.Context) error {
	m.Kill()
	if err := m.Launch(); err != nil {
		return err
	}
	return m.WaitReady(ctx)
}

// askToExit returns the process, or nil if none is running.
func (m *Member) askToExit() *run {
	if !m.Running() {
		return nil
	}
	r := m.run.Load()
	r.asked.Store(true)
	return r
}

// Kill is kill -9, and waits for the exit.
func (m *Member) Kill() {
	if r := m.askToExit(); r != nil {
		r.Kill()
	}
}

// Terminate sends SIGTERM and waits. Any exit but a clean one is an error. A
// member that takes too long, or is still running when ctx ends, is killed.
func (m *Member) Terminate(ctx context.Context) error {
	r := m.askToExit()
	if r == nil {
		return nil
	}
	r.Signal(syscall.SIGTERM)
	m.Resume()
	state, err := r.AwaitExit(ctx)
	if err != nil {
		r.Kill()
		return r.Explain(err)
	}
	if !state.Success() {
		return r.Explain(fmt.Errorf("%s did not stop cleanly: %v", m, state))
	}
	return nil
}

// Pause freezes the process. Its sockets stay open.
func (m *Member) Pause() {
	r := m.run.Load()
	r.paused.Store(true)
	r.Signal(syscall.SIGSTOP)
}

// Resume undoes Pause.
func (m *Member) Resume() {
	if r := m.run.Load(); r.paused.Swap(false) {
		r.Signal(syscall.SIGCONT)
	}
}

// Wipe kills the member and removes its data folder, so that it returns with a new id.
func (m *Member) Wipe() error {
	m.Kill()
	return os.RemoveAll(m.DataPath)
}

// WipeTopics kills a node and removes its partitions. It keeps its id.
func (m *Member) WipeTopics() error {
	m.Kill()
	return os.RemoveAll(filepath.Join(m.DataPath, "topics"))
}

// DelayedIndexes returns the files in which a node's replicas keep delayed messages.
func (m *Member) DelayedIndexes() ([]string, error) {
	return filepath.Glob(filepath.Join(m.DataPath, "topics", "*", "*", "delayed.db"))
}

func (m *Member) startProxy() error {
	if err := loopback.Reserve(&m.TCPAddress); err != nil {
		return err
	}
	m.proxy = &proxy{member: m, links: &m.cluster.links, memberOf: m.cluster.Member, life: func() context.Context {
		if r := m.run.Load(); r != nil {
			return r.life
		}
		return nil
	}}
	return m.proxy.listen()
}
