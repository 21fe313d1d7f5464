package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
)

// network joins meshes by pipes, for use in a synctest bubble.
type network struct {
	t       *testing.T
	serving sync.WaitGroup

	mu        sync.Mutex
	nodes     map[string]*testNode
	pipes     []net.Conn
	dials     []time.Time
	blackHole bool
	log       strings.Builder
}

func newNetwork(t *testing.T) *network {
	n := &network{t: t, nodes: map[string]*testNode{}}
	t.Cleanup(n.serving.Wait)
	return n
}

func listed(id catalog.NodeID, life catalog.Life) catalog.Node {
	return catalog.Node{ID: id, Life: life, BroadcastAddress: "node", TCPPort: int(id)}
}

// add starts a node, which takes over its address.
func (n *network) add(node catalog.Node) *testNode {
	added := newTestNode(n.t, node, n.dial, slog.New(slog.NewTextHandler(n, nil)))
	n.with(func() { n.nodes[node.TCPAddress()] = added })
	return added
}

func (n *network) with(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *network) dial(ctx context.Context, address string) (net.Conn, error) {
	near, far := net.Pipe()
	n.mu.Lock()
	to, blackHole := n.nodes[address], n.blackHole
	n.dials, n.pipes = append(n.dials, time.Now()), append(n.pipes, near)
	n.mu.Unlock()
	if blackHole {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if to == nil {
		return nil, errors.New("nobody listens")
	}
	n.serving.Go(func() { to.accept(far) })
	return near, nil
}

func (n *network) cut() {
	n.with(func() {
		for _, pipe := range n.pipes {
			pipe.Close()
		}
		n.pipes = nil
	})
}

func (n *network) Write(p []byte) (int, error) {
	n.with(func() { n.log.Write(p) })
	return len(p), nil
}

func (n *network) wantLogged(text string, times int) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if got := strings.Count(n.log.String(), text); got != times {
		n.t.Errorf("%q was logged %d times, want %d:\n%s", text, got, times, &n.log)
	}
}

// testNode is a Handler that holds its Mesh to the contract. It opens each
// link with a kindFirst frame, which must be the first that arrives.
type testNode struct {
	*Mesh
	t      *testing.T
	events chan string

	mu     sync.Mutex
	phases map[catalog.NodeID]phase
}

const (
	kindFirst = FirstKind + iota
	kindText
	kindBad
)

type phase int

const (
	unlinked phase = iota
	linked
	greeted
	inCall
)

func newTestNode(t *testing.T, node catalog.Node, dial Dialer, logger *slog.Logger) *testNode {
	n := &testNode{t: t, events: make(chan string, 1<<16), phases: map[catalog.NodeID]phase{}}
	n.Mesh = NewMesh(Hello{Cluster: 1, From: node.ID, Life: node.Life}, dial, n, logger)
	t.Cleanup(n.Close)
	return n
}

func (n *testNode) accept(conn net.Conn) {
	defer conn.Close()
	if hello, err := welcome(conn, n.self, acceptAll); err == nil {
		n.Serve(conn, hello)
	}
}

func (n *testNode) swap(id catalog.NodeID, to phase) phase {
	n.mu.Lock()
	defer n.mu.Unlock()
	from := n.phases[id]
	n.phases[id] = to
	return from
}

func (n *testNode) Linked(id catalog.NodeID) {
	if p := n.swap(id, inCall); p != unlinked {
		n.t.Errorf("Linked in phase %d", p)
	}
	n.Send(id, kindFirst)
	n.swap(id, linked)
	n.events <- fmt.Sprint("linked ", id)
}

func (n *testNode) Unlinked(id catalog.NodeID) {
	if p := n.swap(id, inCall); p != linked && p != greeted {
		n.t.Errorf("Unlinked in phase %d", p)
	}
	time.Sleep(time.Millisecond) // room for a new link to overlap
	if n.Send(id, kindText) {
		n.t.Error("Send succeeded in Unlinked")
	}
	n.swap(id, unlinked)
	n.events <- fmt.Sprint("unlinked ", id)
}

func (n *testNode) Receive(id catalog.NodeID, kind Kind, payload []byte) error {
	defer n.swap(id, greeted)
	want := greeted
	if kind == kindFirst {
		want = linked
	}
	if p := n.swap(id, inCall); p != want {
		n.t.Errorf("Receive of kind %d in phase %d", kind, p)
	}
	switch kind {
	case kindText:
		n.events <- fmt.Sprintf("%d says %s", id, payload)
	case kindBad:
		return errors.New("makes no sense")
	}
	return nil
}

func (n *testNode) expect(events ...string) {
	n.t.Helper()
	for _, want := range events {
		if got := next(n.t, n.events); got != want {
			n.t.Fatalf("node %d: got %q, want %q", n.self.From, got, want)
		}
	}
}

func (n *testNode) expectQuiet() {
	n.t.Helper()
	select {
	case got := <-n.events:
		n.t.Fatalf("node %d: unexpected %q", n.self.From, got)
	case <-time.After(10 * time.Second):
	}
}
