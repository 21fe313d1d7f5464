package broker_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/delay/delaytest"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/peer"
	"example.com/strand/internal/vfs/crashfs"
	"example.com/strand/internal/watermark"
)

// cluster is brokers on simulated disks, links and time. Each has its own copy
// of the catalog, which lags. Nobody watches for dead nodes or plans moves.
type cluster struct {
	tweaks []func(*broker.Config)
	away   atomic.Bool // the controllers take no command
	t      *testing.T
	nodes  []*member // node n is at n-1
	tasks  sync.WaitGroup
	ended  chan struct{}

	mu       sync.Mutex
	rng      *rand.Rand
	state    *catalog.State
	commands []catalog.Command
	pipes    map[pair][]net.Conn
	severed  map[pair]bool
}

type pair [2]catalog.NodeID

func pairOf(a, b catalog.NodeID) pair { return pair{min(a, b), max(a, b)} }

// member is a node of a cluster, and its admin.Controller.
type member struct {
	*rig
	c     *cluster
	id    catalog.NodeID
	state *catalog.State
	deaf  bool // to the catalog; guarded by the cluster's mutex
	news  chan struct{}
}

const (
	// Delays are whole ticks, so that events often fall on one instant and race.
	lagTick = time.Millisecond
	// lull outlasts an election, a redial and a round of maintenance.
	lull = 2 * time.Second
)

func simulateCluster(t *testing.T, nodes int, seed uint64, test func(*testing.T, *cluster), tweaks ...func(*broker.Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{tweaks: tweaks,
			t: t, rng: rand.New(rand.NewPCG(seed, 1)), state: catalog.New(), ended: make(chan struct{}),
			pipes: map[pair][]net.Conn{}, severed: map[pair]bool{},
		}
		for i := range nodes {
			c.nodes = append(c.nodes, &member{rig: &rig{t: t, fs: crashfs.New()}, c: c, id: catalog.NodeID(i + 1), state: catalog.New(), news: make(chan struct{}, 1)})
		}
		defer c.stop()
		c.apply(catalog.Found{Cluster: 1})
		for _, m := range c.nodes {
			c.tasks.Go(m.follow)
			m.join()
		}
		time.Sleep(lull)
		test(t, c)
	})
}

func (c *cluster) stop() {
	for _, m := range c.nodes {
		if m.Broker != nil {
			m.stop()
		}
	}
	close(c.ended)
	c.tasks.Wait()
	time.Sleep(lull) // for timers that find nothing left to do
}

func (m *member) join() {
	m.config = broker.DefaultConfig()
	m.config.Logger = slog.New(slog.NewTextHandler(m.t.Output(), &slog.HandlerOptions{Level: slog.LevelError})).With("node", m.id)
	m.config.SegmentBytes, m.config.Dial, m.config.OpenDelays = 64<<10, m.dial, delaytest.Opener(m.fs)
	for _, tweak := range m.c.tweaks {
		tweak(&m.config)
	}
	guard, err := watermark.New(m.fs, minFree, m.config.Logger)
	m.must(err)
	b, err := broker.Open(m.t.Context(), m.config, catalog.Node{ID: m.id, BroadcastAddress: "node", TCPPort: int(m.id)}, m, m.fs, guard)
	m.must(err)
	m.c.with(func() { m.Broker = b })
	<-b.Loaded()
}

func (c *cluster) with(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cluster) lag(ticks int) {
	c.with(func() { ticks = c.rng.IntN(ticks + 1) })
	time.Sleep(time.Duration(ticks) * lagTick)
}

func (c *cluster) commit(cmd catalog.Command) (catalog.Revision, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.state.Apply(cmd)
	if err == nil {
		c.commands = append(c.commands, cmd)
	}
	for _, m := range c.nodes {
		m.wake()
	}
	return c.state.Revision(), err
}

func (c *cluster) apply(cmd catalog.Command) {
	c.t.Helper()
	if _, err := c.commit(cmd); err != nil {
		c.t.Fatal(err)
	}
}

func (m *member) wake() {
	select {
	case m.news <- struct{}{}:
	default:
	}
}

func (m *member) follow() {
	for {
		select {
		case <-m.news:
		case <-m.c.ended:
			return
		}
		var due []catalog.Command
		m.c.with(func() {
			if !m.deaf {
				due = m.c.commands[m.state.Revision():]
			}
		})
		m.c.lag(8)
		for _, cmd := range due {
			if err := m.state.Apply(cmd); err != nil {
				m.t.Errorf("node %d refuses %+v: %v", m.id, cmd, err)
			}
		}
	}
}

// setDeaf keeps the catalog's changes from the node, and so holds up elections.
func (m *member) setDeaf(deaf bool) {
	m.c.with(func() { m.deaf = deaf })
	m.wake()
}

func (m *member) Catalog() *catalog.State { return m.state }

func (m *member) Propose(ctx context.Context, cmd catalog.Command) error {
	if m.c.away.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	revision, refusal := m.c.commit(cmd)
	if err := m.state.Await(ctx, func() bool { return m.state.Revision() >= revision }); err != nil {
		return err
	}
	return refusal
}

type slowConn struct {
	net.Conn
	c *cluster
}

func (s slowConn) Write(p []byte) (int, error) {
	s.c.lag(2)
	return s.Conn.Write(p)
}

func (m *member) dial(_ context.Context, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	id, _ := strconv.Atoi(port)
	c, link := m.c, pairOf(m.id, catalog.NodeID(id))
	c.mu.Lock()
	defer c.mu.Unlock()
	to := c.nodes[id-1].Broker
	if to == nil || c.severed[link] {
		return nil, errors.New("no route")
	}
	near, far := net.Pipe()
	c.pipes[link] = append(c.pipes[link], near)
	c.tasks.Go(func() {
		_, _ = io.CopyN(io.Discard, far, int64(len(peer.Magic))) // ServePeer meets any error again
		to.ServePeer(slowConn{far, c}, far)
	})
	return slowConn{near, c}, nil
}

// sever breaks the connections between two nodes, and lets none be made until mend.
func (c *cluster) sever(a, b *member) {
	c.with(func() {
		link := pairOf(a.id, b.id)
		for _, pipe := range c.pipes[link] {
			_ = pipe.Close()
		}
		c.pipes[link], c.severed[link] = nil, true
	})
}

func (c *cluster) mend() { c.with(func() { clear(c.severed) }) }

func (c *cluster) createTopic(partitions, replicas int, ordered bool, channels ...string) {
	c.t.Helper()
	m, cmd := c.nodes[0], broker.NewTopic(topic)
	cmd.Partitions, cmd.Replicas, cmd.Ordered = partitions, replicas, ordered
	m.must(m.CreateTopic(c.t.Context(), cmd))
	for _, name := range channels {
		m.must(m.CreateChannel(c.t.Context(), topic, name))
	}
	time.Sleep(lull)
}

func (c *cluster) placement(number message.Partition) *catalog.Placement {
	return &c.state.Topic(topic).Partitions[number]
}

func (c *cluster) leader(number message.Partition) *member {
	return c.nodes[c.placement(number).Leader-1]
}

// others returns the nodes that do not lead a partition, those with a replica first.
func (c *cluster) others(number message.Partition) (others []*member) {
	p := c.placement(number)
	for _, holds := range []bool{true, false} {
		for _, m := range c.nodes {
			if m.id != p.Leader && p.Holds(m.id) == holds {
				others = append(others, m)
			}
		}
	}
	return others
}

// resign calls an election, unless there is one.
func (c *cluster) resign(number message.Partition, heir *member) {
	_, _ = c.commit(catalog.Resign{Ref: c.state.Topic(topic).Ref(number), Epoch: c.placement(number).Epoch, Heir: heir.id})
}

func (c *cluster) statsOf(number message.Partition) partition.Stats {
	return c.leader(number).Stats(topic)[0].Partitions[number]
}

func (c *cluster) stored() (n int) {
	for i := range c.state.Topic(topic).Partitions {
		n += int(c.statsOf(message.Partition(i)).End)
	}
	return n
}

func (c *cluster) wantNoTraffic() {
	c.t.Helper()
	time.Sleep(lull)
	for _, m := range c.nodes {
		if left := m.Traffic(); left != (broker.Traffic{}) {
			c.t.Errorf("node %d still has %+v", m.id, left)
		}
	}
}

// await is expect for messages that cross links, in any order.
func (c *client) await(want ...string) []delivery {
	c.r.t.Helper()
	time.Sleep(lull)
	got := c.take()
	sameBodies(c.r.t, slices.Sorted(slices.Values(bodiesOf(got))), want)
	return got
}
