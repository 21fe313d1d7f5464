package controller

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
	"example.com/strand/internal/placement"
)

// rig is members and nodes on loopback. They know each other by made-up
// addresses, so that one which restarts needs no port back.
type rig struct {
	t       *testing.T
	dir     string
	members map[string]*Member // those that run
	disks   map[string]*disk

	mu    sync.Mutex
	ports map[string]string
	log   bytes.Buffer
}

var three = []string{"a:1", "b:1", "c:1"}

// newRig founds a cluster of the given members, if any.
func newRig(t *testing.T, founders ...string) *rig {
	t.Helper()
	r := &rig{t: t, dir: t.TempDir(), members: map[string]*Member{}, disks: map[string]*disk{}, ports: map[string]string{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.log.String())
		}
	})
	for _, address := range founders {
		r.start(address, founders...)
	}
	r.ready(founders...)
	return r
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) logger(who string) *slog.Logger {
	return slog.New(slog.NewTextHandler(r, nil)).With("at", who)
}

func (r *rig) logged(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(r.log.String(), text)
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	eventually(r.t, "a log of "+text, func() bool { return r.logged(text) > 0 })
}

func (r *rig) listen(address string) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(r.t, err)
	r.route(address, l.Addr().String())
	return l
}

// route with no port makes address refuse connections.
func (r *rig) route(address, port string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ports[address] = port
}

func (r *rig) dial(ctx context.Context, address string) (net.Conn, error) {
	r.mu.Lock()
	port := r.ports[address]
	r.mu.Unlock()
	if port == "" {
		return nil, syscall.ECONNREFUSED
	}
	return peer.TCP(ctx, port)
}

func (r *rig) folder(address string) string { return filepath.Join(r.dir, address[:1]) }

func (r *rig) config(address string, peers ...string) MemberConfig {
	return MemberConfig{
		Dir: r.folder(address), Listener: r.listen(address), Address: address, HTTPAddress: address + "1", Peers: peers,
		Placement: placement.Config{ReplaceAfter: time.Hour}, Dial: r.dial, Logger: r.logger(address),
	}
}

func (r *rig) open(c MemberConfig) (*Member, error) {
	conf := memberConfig(c.Logger)
	conf.TrailingLogs = 2
	r.disks[c.Address] = newDisk(plenty)
	m, err := openMember(c, conf, r.disks[c.Address].open)
	if err != nil {
		r.route(c.Address, "")
		c.Listener.Close()
		return nil, err
	}
	r.members[c.Address] = m
	r.t.Cleanup(func() {
		r.route(c.Address, "")
		check(r.t, m.halt())
	})
	return m, nil
}

func (r *rig) start(address string, peers ...string) *Member {
	r.t.Helper()
	m, err := r.open(r.config(address, peers...))
	check(r.t, err)
	return m
}

func (r *rig) ready(addresses ...string) {
	r.t.Helper()
	for _, address := range addresses {
		select {
		case <-r.members[address].Ready():
		case err := <-r.members[address].Failed():
			r.t.Fatalf("%s: %v", address, err)
		case <-time.After(time.Minute):
			r.t.Fatalf("%s is not ready", address)
		}
	}
}

// kill stops members with no handover.
func (r *rig) kill(addresses ...string) {
	r.t.Helper()
	for _, address := range addresses {
		r.route(address, "")
		check(r.t, r.members[address].halt())
		delete(r.members, address)
	}
}

// roles waits for a leader that all running members follow.
func (r *rig) roles() (leader string, followers []string) {
	r.t.Helper()
	eventually(r.t, "a leader", func() bool {
		leader, followers = "", nil
		for address, m := range r.members {
			if l, _ := m.client.current(); l == nil {
				return false
			} else if m.term.Load() != nil {
				leader = address
			} else {
				followers = append(followers, address)
			}
		}
		return leader != ""
	})
	return leader, followers
}

// wantVoters waits until every running member lists just these, all reachable.
func (r *rig) wantVoters(addresses ...string) {
	r.t.Helper()
	for _, m := range r.members {
		eventually(r.t, fmt.Sprint("the voters ", addresses), func() bool {
			members := m.Members(r.t.Context())
			for _, address := range addresses {
				got, _ := withAddress(members, address)
				if !got.Voter || !got.Reachable || got.ID != r.members[address].ID() || got.HTTPAddress != address+"1" {
					return false
				}
			}
			return len(members) == len(addresses)
		})
	}
}

// wantTopics waits until the running members' own logs have them.
func (r *rig) wantTopics(names ...string) {
	r.t.Helper()
	for address, m := range r.members {
		for _, name := range names {
			eventually(r.t, name+" on "+address, func() bool { return m.fsm.state.Topic(name) != nil && m.Catalog().Topic(name) != nil })
		}
	}
}

// testNode is as much of an nsqd as a controller can see.
type testNode struct {
	*Client
	self    catalog.Node
	life    atomic.Uint64
	kill    func()
	frozen  sync.RWMutex // held while it is paused
	cutOff  atomic.Bool  // it cannot dial
	sockets chan net.Conn
}

func (r *rig) tryJoin(id catalog.NodeID, host string, addresses ...string) (*testNode, error) {
	n := &testNode{self: catalog.Node{ID: id, BroadcastAddress: host, TCPPort: 1}, sockets: make(chan net.Conn, 1<<16)}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		if n.cutOff.Load() {
			return nil, syscall.ENETUNREACH
		}
		socket, err := r.dial(ctx, address)
		if err != nil {
			return nil, err
		}
		n.sockets <- socket
		return pausable{socket, &n.frozen}, nil
	}
	var err error
	if n.Client, err = Join(r.t.Context(), JoinConfig{Addresses: addresses, Node: id, Dial: dial, Logger: r.logger(host)}); err != nil {
		return nil, err
	}
	old, _ := n.Catalog().Node(id)
	n.life.Store(uint64(old.Life + 1))

	l := r.listen(n.self.TCPAddress())
	var serving sync.WaitGroup
	serving.Go(func() { n.answerProbes(l) })
	n.kill = sync.OnceFunc(func() {
		r.route(n.self.TCPAddress(), "")
		l.Close()
		check(r.t, n.Close())
		serving.Wait()
	})
	r.t.Cleanup(n.kill)
	return n, startNode(r.t.Context(), n, n.self)
}

func (r *rig) join(id catalog.NodeID, addresses ...string) *testNode {
	r.t.Helper()
	n, err := r.tryJoin(id, fmt.Sprint("node", id), addresses...)
	check(r.t, err)
	return n
}

func (n *testNode) answerProbes(l net.Listener) {
	for {
		socket, err := l.Accept()
		if err != nil {
			return
		}
		if _, err := io.ReadFull(socket, make([]byte, len(peer.Magic))); err == nil {
			self := peer.Hello{From: n.self.ID, Life: catalog.Life(n.life.Load())}
			_, _, _ = (*peer.Key)(nil).Welcome(pausable{socket, &n.frozen}, socket, self, func(peer.Hello) error { return nil })
		}
		socket.Close()
	}
}

// disconnect closes every connection that n has dialled.
func (n *testNode) disconnect() {
	for range len(n.sockets) {
		(<-n.sockets).Close()
	}
}

// pausable writes nothing while its process is paused.
type pausable struct {
	net.Conn
	frozen *sync.RWMutex
}

func (p pausable) Write(b []byte) (int, error) {
	p.frozen.RLock()
	defer p.frozen.RUnlock()
	return p.Conn.Write(b)
}

func awaitDown(t *testing.T, c proposer, id catalog.NodeID, down bool) {
	t.Helper()
	eventually(t, fmt.Sprintf("node %d to have down=%v", id, down), func() bool {
		n, ok := c.Catalog().Node(id)
		return ok && n.Down == down
	})
}

func wantFinal(t *testing.T, err error, text string) {
	t.Helper()
	if !isFinal(err) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want a final refusal with %q", err, text)
	}
}

func failureOf(t *testing.T, failed <-chan error) error {
	t.Helper()
	select {
	case err := <-failed:
		return err
	case <-time.After(time.Minute):
		t.Fatal("it has not failed")
		return nil
	}
}
