package clustertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/auth"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/httpapi"
	"example.com/strand/internal/loopback"
	"example.com/strand/internal/nsqserver"
	"example.com/strand/internal/peer"
	planning "example.com/strand/internal/placement"
	"example.com/strand/internal/quota"
	"example.com/strand/internal/vfs/crashfs"
	"example.com/strand/internal/watermark"
	"example.com/strand/internal/workload"
)

// bench is three nodes in this process, for faults that real ones cannot be given.
// Their disks can lose power. Their controller is the real catalog and planner,
// but can delay commands, and takes a node for down only when the test says so.
type bench struct {
	*load
	t      *testing.T
	state  *catalog.State
	nodes  []*benchNode
	logger *slog.Logger

	mu       sync.Mutex
	delaying bool
	delayed  []catalog.SetInSync
}

type benchNode struct {
	*bench
	self catalog.Node
	fs   *crashfs.FS
	stop func() // nil while it is off

	// Under the bench's lock:
	off, cutOff bool
	accepted    []net.Conn
	links       []net.Conn // to other nodes, whichever dialled
}

// startBench returns with a load on a topic of one partition.
func startBench(t *testing.T) *bench {
	inTurn(t)
	b := &bench{t: t, state: catalog.New(), logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	must(t, b.Propose(t.Context(), catalog.Found{Cluster: 1}))
	for id := range catalog.NodeID(3) {
		var address string
		must(t, loopback.Reserve(&address))
		b.nodes = append(b.nodes, &benchNode{bench: b, self: nodeAt(t, id+1, address), fs: crashfs.New()})
	}
	t.Cleanup(func() { b.cutPower(0, b.nodes...) })
	b.recover()
	var planner sync.WaitGroup
	planner.Go(b.plan)
	t.Cleanup(planner.Wait)

	server := httptest.NewUnstartedServer(nil)
	lookup := server.Listener.Addr().String()
	access := httpapi.Access{Guard: auth.New(auth.Config{}, b.Catalog())}
	t.Cleanup(access.Guard.Close)
	server.Config.Handler = httpapi.LookupHandler(admin.New(b, admin.Remote(b, peer.TCP, 0)), nodeAt(t, 0, lookup), access, b.logger)
	server.Start()
	t.Cleanup(server.Close)
	for _, path := range append([]string{"/topic/create?partition_num=1&replicator=3&orderedmulti=true&topic=" + topic}, workload.SetupPaths(topic)...) {
		_, err := loopback.Call(t.Context(), http.MethodPost, lookup, path)
		must(t, err)
	}
	b.load = newLoad(t, []string{lookup})
	b.awaitInSync(b.nodes...)
	return b
}

func nodeAt(t *testing.T, id catalog.NodeID, address string) catalog.Node {
	at, err := net.ResolveTCPAddr("tcp", address)
	must(t, err)
	return catalog.Node{ID: id, BroadcastAddress: loopback.Host, TCPPort: at.Port, HTTPPort: at.Port}
}

func (b *bench) Catalog() *catalog.State { return b.state }

func (b *bench) Propose(_ context.Context, cmd catalog.Command) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state.Apply(cmd)
}

func (b *bench) plan() {
	planner := planning.New(planning.Config{ReplaceAfter: time.Hour})
	for began := time.Now(); b.t.Context().Err() == nil; workload.Sleep(b.t.Context(), 250*time.Millisecond) {
		for _, cmd := range planner.Plan(b.state, time.Since(began)) {
			_ = b.Propose(b.t.Context(), cmd) // one that is stale is planned afresh
		}
	}
}

// Propose is the node's way to the controller.
func (n *benchNode) Propose(_ context.Context, cmd catalog.Command) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.off {
		return errors.New("the node has no power")
	}
	if batch, ok := cmd.(catalog.Batch); ok && n.delaying {
		cmd = catalog.Batch{Commands: slices.DeleteFunc(slices.Clone(batch.Commands), func(c catalog.Command) bool {
			change, ok := c.(catalog.SetInSync)
			if ok {
				n.delayed = append(n.delayed, change)
			}
			return ok
		})}
	}
	return n.state.Apply(cmd)
}

// delayChanges says whether changes of the in-sync set are kept from the catalog.
func (b *bench) delayChanges(delaying bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.delaying = delaying
}

// awaitDelayed takes the oldest delayed change that asks for so many in sync.
func (b *bench) awaitDelayed(size int) (change catalog.SetInSync) {
	b.t.Helper()
	eventually(b.t, "the leader to propose a change", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		for len(b.delayed) > 0 && len(change.InSync) != size {
			change, b.delayed = b.delayed[0], b.delayed[1:]
		}
		return len(change.InSync) == size
	})
	return change
}

func (n *benchNode) dial(ctx context.Context, address string) (net.Conn, error) {
	to := n.nodes[slices.IndexFunc(n.nodes, func(other *benchNode) bool { return other.self.TCPAddress() == address })]
	conn, err := peer.TCP(ctx, address)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.off || n.cutOff || to.cutOff {
		return nil, errors.Join(errors.New("the link is cut"), conn.Close())
	}
	n.links, to.links = append(n.links, conn), append(to.links, conn)
	return conn, nil
}

// sockets lets a power cut close a node's connections before it can say anything more.
type sockets struct {
	net.Listener
	node *benchNode
}

func (s sockets) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	s.node.mu.Lock()
	defer s.node.mu.Unlock()
	if err == nil {
		if s.node.accepted = append(s.node.accepted, conn); s.node.off {
			hangUp(&s.node.accepted)
		}
	}
	return conn, err
}

func hangUp(conns *[]net.Conn) {
	for _, conn := range *conns {
		_ = conn.Close() // it may be closed already
	}
	*conns = nil
}

// setCutOff cuts or restores the node's links to the other nodes. It still reaches the controller.
func (n *benchNode) setCutOff(cutOff bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cutOff = cutOff; cutOff {
		hangUp(&n.links)
	}
}

func (n *benchNode) start() {
	t := n.t
	n.mu.Lock()
	n.off = false
	n.mu.Unlock()
	config := broker.DefaultConfig()
	config.Dial, config.Logger, config.SegmentBytes = n.dial, n.logger.With("node", n.self.ID), 16<<10
	guard, err := watermark.New(n.fs, 64<<10, config.Logger)
	must(t, err)
	listener, err := net.Listen("tcp", n.self.TCPAddress())
	must(t, err)
	b, err := broker.Open(t.Context(), config, n.self, n, n.fs, guard)
	must(t, err)
	door := nsqserver.DefaultConfig()
	door.Version, door.Guard = "1.0.0", auth.New(auth.Config{}, b.Catalog())
	door.Quota = quota.New(quota.DefaultConfig())
	server := nsqserver.New(b, door)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(sockets{listener, n}) }) // it ends with Close
	n.stop = func() {
		_ = b.Close() // on a disk that no longer counts
		server.Close()
		serving.Wait()
		door.Guard.Close()
	}
}

// cutPower silences the nodes at one instant, and leaves each a disk that may have lost whatever was not synced.
func (b *bench) cutPower(seed uint64, nodes ...*benchNode) {
	b.cutPowerThen(func() {}, seed, nodes...)
}

// cutPowerThen calls release before it waits for the nodes, to free the writes that a test holds up.
func (b *bench) cutPowerThen(release func(), seed uint64, nodes ...*benchNode) {
	b.mu.Lock()
	for _, n := range nodes {
		n.off = true
		hangUp(&n.accepted)
		hangUp(&n.links)
	}
	b.mu.Unlock()
	for i, n := range nodes {
		n.fs = n.fs.Crash(seed<<8 + uint64(i))
	}
	release()
	for _, n := range nodes {
		if n.stop != nil {
			n.stop()
			n.stop = nil
		}
	}
}

// lose cuts the nodes' power, and then has the controller notice.
func (b *bench) lose(nodes ...*benchNode) {
	b.cutPower(1, nodes...)
	for _, n := range nodes {
		known, _ := b.state.Node(n.self.ID)
		must(b.t, b.Propose(b.t.Context(), catalog.SetDown{Node: known.ID, Life: known.Life, Down: true}))
	}
}

func (b *bench) placed() catalog.Placement { return b.state.Topic(topic).Partitions[0] }

func (b *bench) roles() (leader *benchNode, followers []*benchNode) {
	var p catalog.Placement
	eventually(b.t, "a leader", func() bool {
		p = b.placed()
		return !p.Electing
	})
	leader = b.nodes[p.Leader-1]
	return leader, slices.DeleteFunc(slices.Clone(b.nodes), func(n *benchNode) bool { return n == leader })
}

func (b *bench) awaitInSync(nodes ...*benchNode) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%d nodes in sync", len(nodes)), func() bool {
		p := b.placed()
		return !p.Electing && len(p.InSync) == len(nodes) && !slices.ContainsFunc(nodes, func(n *benchNode) bool { return !p.Synced(n.self.ID) })
	})
}

// logIn reads a copy of the replica as a power cut would leave it.
func (b *bench) logIn(fs *crashfs.FS) stored {
	b.t.Helper()
	log, err := readLog(fs.Crash(0), fmt.Sprintf("%s/%d/0", broker.TopicsDir, b.state.Topic(topic).ID))
	must(b.t, err)
	return log
}

func (b *bench) recover() {
	b.delayChanges(false)
	for _, n := range b.nodes {
		if n.setCutOff(false); n.stop == nil {
			n.start()
		}
	}
}

// verify is as a rig's.
func (b *bench) verify() {
	b.t.Helper()
	b.recover()
	b.flows()
	b.awaitInSync(b.nodes...)
	b.finish()
	b.cutPower(0, b.nodes...)
	logs := map[string]stored{}
	for _, n := range b.nodes {
		logs[fmt.Sprint("node ", n.self.ID)] = b.logIn(n.fs)
	}
	mustAgree(b.t, logs)
}
