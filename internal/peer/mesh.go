package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
)

const (
	minBackoff = 5 * time.Millisecond
	maxBackoff = 250 * time.Millisecond
	// attemptLimit bounds a dial with its handshake.
	attemptLimit = time.Second
	// settledAfter is the age at which a link's loss is news, not one more
	// failure to get it going.
	settledAfter = time.Second
)

var (
	errReplaced = errors.New("replaced by a newer connection")
	errUnlisted = errors.New("the node has left the cluster")
)

// Handler hears what happens on a Mesh. For one node the calls are Linked,
// any number of Receive, Unlinked, Linked again, and so on, and never overlap.
// Calls for different nodes do. They may call Send and SetNodes, but not Close.
type Handler interface {
	// Linked starts a link. Send already works.
	Linked(catalog.NodeID)
	// Unlinked ends it. Send already fails, and frames that it took may be
	// lost, but never appear on a later link.
	Unlinked(catalog.NodeID)
	// Receive may keep the payload. An error ends the link.
	Receive(from catalog.NodeID, kind Kind, payload []byte) error
}

// Mesh keeps one link to every other node. Of each pair, the lower id dials.
type Mesh struct {
	self    Hello
	dial    Dialer
	handler Handler
	log     *linkLog
	workers sync.WaitGroup

	mu     sync.RWMutex
	closed bool
	listed map[catalog.NodeID]listing
	newest map[catalog.NodeID]*link // may be waiting for the one it replaces
	open   map[catalog.NodeID]*Conn // from Linked until Unlinked
}

// listing is a node as the catalog has it.
type listing struct {
	life         catalog.Life
	address      string
	stopping     bool
	stopDialling context.CancelFunc
}

type link struct {
	conn *Conn
	life catalog.Life
	done chan struct{} // closed when the Handler has heard the last of it
}

// NewMesh returns the mesh of the node self.From, as yet with no links.
func NewMesh(self Hello, dial Dialer, h Handler, logger *slog.Logger) *Mesh {
	self.Purpose = Link
	return &Mesh{
		self: self, dial: dial, handler: h,
		log:    newLinkLog(logger),
		newest: map[catalog.NodeID]*link{},
		open:   map[catalog.NodeID]*Conn{},
	}
}

// SetNodes lists the cluster's nodes, which may include this one. It ends the
// links of nodes that are no longer listed or have restarted, and does not block.
func (m *Mesh) SetNodes(nodes []catalog.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	before := m.listed
	m.listed = make(map[catalog.NodeID]listing, len(nodes))
	for _, node := range nodes {
		id, address := node.ID, node.TCPAddress()
		if old, ok := before[id]; ok && old.life == node.Life && old.address == address {
			old.stopping = node.Stopping
			m.listed[id] = old
			delete(before, id)
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		m.listed[id] = listing{node.Life, address, node.Stopping, cancel}
		if l := m.newest[id]; l != nil && l.life < node.Life {
			l.conn.abort(outlived(id, l.life, node.Life))
		}
		if m.self.From < id {
			m.workers.Go(func() { m.keepLinked(ctx, id, address) })
		}
	}
	for id, old := range before {
		old.stopDialling()
		if _, ok := m.listed[id]; !ok && m.newest[id] != nil {
			m.newest[id].conn.abort(errUnlisted)
		}
	}
}

// Serve runs a Link that was welcomed, until it ends, and closes conn. Catalogs
// lag, so the node need not be listed; but its Life must be the latest known.
func (m *Mesh) Serve(conn net.Conn, hello Hello) {
	m.serve(context.Background(), conn, hello)
}

// Send is Conn.Send on the link to a node. It returns false if there is none.
func (m *Mesh) Send(to catalog.NodeID, kind Kind, parts ...[]byte) bool {
	m.mu.RLock()
	conn := m.open[to]
	m.mu.RUnlock()
	return conn != nil && conn.Send(kind, parts...)
}

// Close ends every link as Conn.Close does, and waits for the last Unlinked.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.closed = true
	for _, node := range m.listed {
		node.stopDialling()
	}
	for _, l := range m.newest {
		l.conn.leave()
	}
	m.mu.Unlock()
	m.workers.Wait()
}

// keepLinked dials a node whenever it has no link, until ctx ends.
func (m *Mesh) keepLinked(ctx context.Context, id catalog.NodeID, address string) {
	backoff := minBackoff
	for ctx.Err() == nil {
		m.mu.RLock()
		current := m.newest[id]
		m.mu.RUnlock()
		if current != nil {
			select {
			case <-current.done:
			case <-ctx.Done():
			}
			continue
		}

		start := time.Now()
		if m.attempt(ctx, id, address) {
			backoff = minBackoff
		}
		select {
		case <-time.After(backoff - time.Since(start)):
		case <-ctx.Done():
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// attempt dials once, runs the link, and reports whether it had settled.
func (m *Mesh) attempt(ctx context.Context, id catalog.NodeID, address string) bool {
	hello := m.self
	hello.To = id
	bounded, cancel := context.WithTimeout(ctx, attemptLimit)
	socket, other, err := Greet(bounded, m.dial, address, hello)
	cancel()
	if err != nil {
		if ctx.Err() == nil {
			m.log.trouble("cannot link", m.party(id, address), err)
		}
		return false
	}
	return m.serve(ctx, socket, other)
}

// serve runs a link, unless ctx has ended, and reports whether it had settled.
func (m *Mesh) serve(ctx context.Context, socket net.Conn, other Hello) bool {
	id, remote := other.From, socket.RemoteAddr().String()
	l := &link{conn: NewConn(socket), life: other.Life, done: make(chan struct{})}
	older, err := m.admit(ctx, id, l)
	if err != nil {
		m.log.trouble("link refused", m.party(id, remote), err)
		l.conn.dismiss(err)
		l.conn.Close()
		return false
	}
	defer m.retire(id, l)
	if older != nil {
		older.conn.abort(errReplaced)
		<-older.done
	}
	if l.conn.ended() {
		l.conn.Close()
		return false
	}

	m.mu.Lock()
	m.open[id] = l.conn
	m.mu.Unlock()
	m.log.linked(m.party(id, remote))
	m.handler.Linked(id)
	start := time.Now()
	err = l.conn.Run(func(kind Kind, payload []byte) error { return m.handler.Receive(id, kind, payload) })
	m.mu.Lock()
	delete(m.open, id)
	m.mu.Unlock()
	m.handler.Unlinked(id)

	settled := time.Since(start) >= settledAfter
	if settled {
		m.log.forget(id)
	}
	lost := m.party(id, remote)
	lost.leaving = lost.leaving || errors.Is(err, errUnlisted)
	m.log.trouble("link lost", lost, err)
	return settled
}

// party describes a node by its listing, or by address if it has none.
func (m *Mesh) party(id catalog.NodeID, address string) party {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return party{id, cmp.Or(m.listed[id].address, address), m.listed[id].stopping}
}

// admit makes l the newest link to a node, and returns the one that was.
func (m *Mesh) admit(ctx context.Context, id catalog.NodeID, l *link) (*link, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	older, latest := m.newest[id], m.listed[id].life
	if older != nil {
		latest = max(latest, older.life)
	}
	switch {
	case m.closed || ctx.Err() != nil:
		return nil, net.ErrClosed
	case id == 0:
		return nil, errors.New("a link must name the node that it comes from")
	case id == m.self.From:
		return nil, fmt.Errorf("both ends claim to be node %d", id)
	case l.life < latest:
		return nil, outlived(id, l.life, latest)
	}
	m.newest[id] = l
	m.workers.Add(1)
	return older, nil
}

// retire undoes admit.
func (m *Mesh) retire(id catalog.NodeID, l *link) {
	m.mu.Lock()
	if m.newest[id] == l {
		delete(m.newest, id)
	}
	m.mu.Unlock()
	close(l.done)
	m.workers.Done()
}

func outlived(id catalog.NodeID, life, latest catalog.Life) error {
	return fmt.Errorf("node %d has started again: its life is %d, not %d", id, latest, life)
}
