package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
	"example.com/strand/internal/placement"
)

const (
	// A follower stands one to three of these after its leader's last word, of which there are ten in each.
	electionTimeout = 500 * time.Millisecond
	// queueTimeout bounds the wait for Raft to take a request.
	queueTimeout = time.Second
	// changeTimeout is how long a change waits for a majority.
	changeTimeout = 8 * time.Second
	syncTimeout   = 200 * time.Millisecond
)

// MemberConfig is an nsqlookupd's part in a cluster.
type MemberConfig struct {
	// Dir is made if it is missing. It holds nothing else.
	Dir string
	// Cluster is the one that Dir is known to belong to, or zero.
	Cluster catalog.ClusterID
	// Listener takes members and nodes, who dial Address. Close closes it.
	Listener             net.Listener
	Address, HTTPAddress string
	// Peers are the addresses of the members, this one's included. None means alone.
	Peers     []string
	Placement placement.Config
	// Key is what callers must prove. With none, they must be on loopback.
	Key *peer.Key
	// Dial defaults to Key's, and Logger to slog.Default.
	Dial   peer.Dialer
	Logger *slog.Logger
}

// Member is one of the voters that keep a cluster's catalog. It is safe for concurrent use.
//
// Like a node, it reads and changes the catalog through a session with the
// leader, for Raft tells a follower of a commit only with the next append.
type Member struct {
	*engine
	config MemberConfig
	id     catalog.NodeID
	blank  bool // its log was empty at the start
	client *Client
	term   atomic.Pointer[term] // nil unless it leads

	onDuty   atomic.Pointer[context.Context]
	rejoined chan struct{} // tells of a new duty

	streams  *streams
	lobby    peer.Lobby
	refusals peer.RefusalLog
	ownCalls chan net.Conn
	started  chan struct{} // closed once engine is set, for the goroutines that Raft starts

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	futures sync.WaitGroup
	halt    func() error
}

// OpenMember starts a member. It returns at once, as Ready needs a majority.
func OpenMember(c MemberConfig) (*Member, error) {
	return openMember(c, memberConfig(c.Logger), openBolt)
}

func memberConfig(logger *slog.Logger) *raft.Config {
	conf := baseConfig(logger, electionTimeout)
	conf.CommitTimeout = electionTimeout // nobody waits for a follower's own catalog
	conf.BatchApplyCh = true             // commands that come during a write share the next
	conf.ShutdownOnRemove = false
	return conf
}

func openMember(c MemberConfig, conf *raft.Config, openDB dbOpener) (*Member, error) {
	if c.Logger = cmp.Or(c.Logger, slog.Default()); c.Dial == nil {
		c.Dial = c.Key.Dial
	}
	c.Peers = slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(c.Peers), c.Address))))
	if err := checkCompany(c); err != nil {
		return nil, err
	}
	r, err := recall(c, conf, openDB)
	if err != nil {
		return nil, fmt.Errorf("open the catalog in %s: %w", c.Dir, err)
	}
	m := &Member{
		config: c, id: r.id, blank: r.blank(), refusals: peer.NewRefusalLog(c.Logger),
		rejoined: make(chan struct{}, 1), ownCalls: make(chan net.Conn), started: make(chan struct{}),
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	withdraw := m.takeUpDuty()
	m.halt = sync.OnceValue(m.shutDown)
	m.streams = &streams{m, make(chan net.Conn), make(chan struct{})}
	m.client = newClient(JoinConfig{Addresses: c.Peers, Node: m.id, Cluster: c.Cluster, Dial: m.dial, Logger: c.Logger}, r.state)
	m.client.member = m

	conf.LocalID = serverID(m.id)
	transport := newTransport(m, conf)
	if m.engine, err = startEngine(conf, r.folder, transport); err != nil {
		m.cancel()
		return nil, errors.Join(fmt.Errorf("open the catalog in %s: %w", c.Dir, err), transport.Close())
	}
	close(m.started)
	m.running.Go(m.accept)
	m.running.Go(m.acceptOwn)
	m.running.Go(m.watchLeadership)
	m.running.Go(func() { m.watchDisk(withdraw) })
	m.client.running.Go(func() {
		if err := m.findCluster(m.client.ctx); err == nil {
			m.client.run()
		} else if m.client.ctx.Err() == nil {
			m.client.fail(err)
		}
	})
	return m, nil
}

// cluster is zero while none is known to be committed.
func (m *Member) cluster() catalog.ClusterID {
	return cmp.Or(m.client.cluster(), m.fsm.state.Cluster())
}

func (m *Member) leaderAddress() string {
	leader, _ := m.raft.LeaderWithID()
	_, address := splitAddress(leader)
	return address
}

// watch returns a wait for future, whose failure is ErrUnavailable. The future
// is seen through even if nobody waits, for Raft may stop only after that.
func (m *Member) watch(future raft.Future) (wait func(context.Context) error) {
	done := make(chan error, 1)
	m.futures.Go(func() { done <- future.Error() })
	return func(ctx context.Context) (err error) {
		select {
		case err = <-done:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		return nil
	}
}

func (m *Member) await(ctx context.Context, future raft.Future) error { return m.watch(future)(ctx) }

// ID returns the member's id, which is new whenever its log is.
func (m *Member) ID() catalog.NodeID { return m.id }

// Ready is closed once the member votes, and a leader has sent it the catalog.
func (m *Member) Ready() <-chan struct{} { return m.client.joined }

// Failed yields an error if the member cannot go on, as when it has been removed.
func (m *Member) Failed() <-chan error { return m.client.failed }

// Catalog returns the catalog, which is the same for the member's whole life.
// Until Ready it is what the member's own log says, committed or not.
func (m *Member) Catalog() *catalog.State { return m.client.state }

// Propose has the leader commit cmd, and returns the catalog's answer once
// Catalog shows it. Without a majority it fails with ErrUnavailable.
func (m *Member) Propose(ctx context.Context, cmd catalog.Command) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	return m.client.Propose(ctx, cmd)
}

// HasQuorum reports whether there is a session with a leader, which may be this member.
func (m *Member) HasQuorum() bool { return m.client.HasQuorum() }

// Sync waits until Catalog shows all that any node has been told. It gives up
// after a moment, and at once if there is no leader.
func (m *Member) Sync(ctx context.Context) {
	if l, _ := m.client.current(); l != nil {
		ctx, cancel := context.WithTimeout(ctx, syncTimeout)
		defer cancel()
		_ = l.ask(ctx, kindSync, nil) // then the caller makes do with what there is
	}
}

// Close hands over the leadership, if it has it, and releases the folder. It may be called again.
func (m *Member) Close() error {
	if t := m.term.Load(); t != nil {
		t.handOver()
	}
	return m.halt()
}

func (m *Member) shutDown() error {
	_ = m.client.Close() // which never fails
	m.cancel()
	close(m.closed)
	_ = m.config.Listener.Close() // its owner may have done so
	m.running.Wait()
	// With its connections closed a leader soon steps down, which answers them all.
	m.futures.Wait()
	return m.release()
}
