// Package controller keeps the catalog on a Raft log, so that a change is
// durable before anyone acts on it.
//
// A standalone node embeds a [Controller], which is a cluster of one voter with
// no network. In a cluster each nsqlookupd runs a [Member], and each node has a
// [Client], whose session with the leading member feeds it every command.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/datadir"
)

const (
	// A lone voter renews its own lease, so no stall can depose it. This only
	// sets how often it wakes, and how soon it leads again after a failed write.
	heartbeatTimeout = 250 * time.Millisecond
	// Each attempt at a command waits up to enqueueTimeout for Raft to take it.
	enqueueTimeout = 20 * time.Millisecond
	retryDelay     = 2 * time.Millisecond
)

// Config says where a controller keeps its state, and whose it is.
type Config struct {
	// Dir is made if it is missing. It holds nothing else.
	Dir string
	// ID must be the same each time that Dir is opened.
	ID catalog.NodeID
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// Controller owns a catalog. It is safe for concurrent use.
type Controller struct {
	*engine

	// turn admits one command at a time. A failed write deposes the leader,
	// which would leave the outcome of any other command in flight unknown.
	turn chan struct{}
	stop func() error
}

// Open starts a controller, and returns once it leads and has applied its whole log.
func Open(ctx context.Context, c Config) (*Controller, error) {
	return open(ctx, c, raftConfig(c), openBolt)
}

func raftConfig(c Config) *raft.Config {
	conf := baseConfig(c.Logger, heartbeatTimeout)
	conf.LocalID = serverID(c.ID)
	conf.ElectionTimeout = time.Second // time for its own vote to reach a slow disk
	return conf
}

func open(ctx context.Context, c Config, conf *raft.Config, openDB dbOpener) (*Controller, error) {
	if c.Dir == "" || c.ID == 0 {
		return nil, errors.New("a controller needs a folder and a node id")
	}
	ctl, err := start(c.Dir, conf, openDB)
	if err == nil {
		if err = ctl.lead(ctx, conf.LocalID); err != nil {
			err = errors.Join(err, ctl.Close())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the catalog in %s: %w", c.Dir, err)
	}
	return ctl, nil
}

func start(dir string, conf *raft.Config, openDB dbOpener) (*Controller, error) {
	_, transport := raft.NewInmemTransport(raft.ServerAddress(conf.LocalID))
	self := raft.Server{ID: conf.LocalID, Address: transport.LocalAddr()}
	f, err := openFolder(dir, conf.Logger, openDB, func(f *folder) error {
		return raft.BootstrapCluster(conf, f.db, f.db, f.snapshots, transport, raft.Configuration{Servers: []raft.Server{self}})
	})
	if err != nil {
		return nil, err
	}
	if err := f.checkLogReachesSnapshot(); err != nil {
		return nil, errors.Join(err, f.db.Close())
	}
	c := &Controller{turn: make(chan struct{}, 1)}
	c.stop = sync.OnceValue(c.shutDown)
	c.engine, err = startEngine(conf, f, transport)
	return c, err
}

// lead wins the election, waits for the log to be applied, and founds the cluster if it is new.
func (c *Controller) lead(ctx context.Context, id raft.ServerID) error {
	voters := c.raft.GetConfiguration().Configuration().Servers
	if len(voters) == 0 {
		return fmt.Errorf("%w: %s names no member", errDamaged, LogFile)
	}
	if !slices.ContainsFunc(voters, func(s raft.Server) bool { return s.ID == id }) {
		return fmt.Errorf("it belongs to node %s, not to node %s", voters[0].ID, id)
	}
	if err := c.standNow(); err != nil {
		return err
	}
	if err := c.commit(ctx, func() error { return c.raft.Barrier(enqueueTimeout).Error() }); err != nil {
		return err
	}
	if err := c.fsm.err(); err != nil || c.Catalog().Cluster() != 0 {
		return err
	}
	return c.Propose(ctx, catalog.Found{Cluster: datadir.NewID[catalog.ClusterID]()})
}

// Catalog returns the catalog, which is the same for the controller's whole
// life. Change it only through Propose.
func (c *Controller) Catalog() *catalog.State { return c.fsm.state }

// Propose makes cmd durable, applies it, and returns the catalog's answer.
//
// ctx bounds the wait for the command's write to begin, but not the write, so
// the running catalog never changes on account of a call that failed. A failed
// write wraps its cause, such as ENOSPC, and later calls try the disk afresh.
func (c *Controller) Propose(ctx context.Context, cmd catalog.Command) error {
	data, err := catalog.Encode(cmd)
	if err != nil {
		return err
	}
	var future raft.ApplyFuture
	err = c.commit(ctx, func() error {
		future = c.raft.ApplyLog(newEntry(data), enqueueTimeout)
		return future.Error()
	})
	if err != nil {
		return fmt.Errorf("change the catalog: %w", err)
	}
	return answerOf(future)
}

// commit repeats attempt for as long as Raft turns it away unwritten, unless
// what keeps Raft from leading is a disk that is still failing.
func (c *Controller) commit(ctx context.Context, attempt func() error) error {
	began := c.store.writes.Load()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		if isClosed(c.closed) {
			return ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := attempt(); !errors.Is(err, raft.ErrNotLeader) && !errors.Is(err, raft.ErrEnqueueTimeout) {
			return err
		}
		if err := c.store.failedSince(began); err != nil {
			return err
		}
		time.Sleep(retryDelay)
	}
}

// Close waits for the command being written, if any, and releases the folder.
func (c *Controller) Close() error { return c.stop() }

func (c *Controller) shutDown() error {
	close(c.closed)
	// Raft never answers a command that is committed but unapplied when it stops.
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	return c.release()
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
