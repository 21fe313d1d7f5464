package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/peer"
	"example.com/strand/internal/replication"
)

// The kinds of frame on a link between nodes.
const (
	kindReplicate = peer.FirstKind + iota // a replication.Message
	kindPublish                           // a forwarded batch
	kindReceipt                           // its answer
	kindGuest                             // from a forwarded consumer to the leader
	kindHost                              // and back
)

// peers is the node's side of its links to the others.
type peers struct {
	b        *Broker
	hello    peer.Hello
	mesh     *peer.Mesh
	lobby    peer.Lobby
	refusals peer.RefusalLog
	forwards forwards
	relays   relays
}

func newPeers(b *Broker) *peers {
	p := &peers{b: b, hello: peer.Hello{Cluster: b.Catalog().Cluster(), From: b.self.ID, Life: b.self.Life}}
	p.refusals = peer.NewRefusalLog(b.config.Logger)
	p.forwards.init()
	p.relays.init()
	p.mesh = peer.NewMesh(p.hello, b.config.Dial, p, b.config.Logger)
	return p
}

func (p *peers) setNodes(nodes []catalog.Node) { p.mesh.SetNodes(nodes) }

func (p *peers) close() { p.mesh.Close() }

// ServePeer serves another of the cluster's programs, which has sent
// peer.Magic through in. It returns at once, and conn is the broker's.
func (b *Broker) ServePeer(conn net.Conn, in io.Reader) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.closed {
		_ = conn.Close()
		return
	}
	b.background.Go(func() { b.servePeer(conn, in) })
}

func (b *Broker) servePeer(conn net.Conn, in io.Reader) {
	welcomed := context.AfterFunc(b.running, func() { _ = conn.Close() })
	leave := b.peers.lobby.Enter(conn)
	proven, hello, err := b.config.PeerKey.Welcome(conn, in, b.peers.hello, func(h peer.Hello) error {
		switch known, _ := b.Catalog().Node(h.From); {
		case b.config.Dial == nil:
			return errors.New("this nsqd is standalone: it was started without --lookupd-tcp-address")
		case h.Purpose == peer.Probe:
		case h.Purpose != peer.Link && h.Purpose != peer.Call:
			return fmt.Errorf("this is an nsqd, which serves no %.20q; an nsqlookupd does", h.Purpose)
		case h.Cluster == 0:
			return errors.New("this is an nsqd, not an nsqlookupd, and takes no caller from outside its cluster")
		case h.Purpose == peer.Link && h.Life < known.Life:
			return fmt.Errorf("node %d has started again since", h.From)
		}
		return nil
	})
	leave()
	switch welcomed(); {
	case err != nil:
		b.peers.refusals.Add(conn.RemoteAddr(), err)
	case hello.Purpose == peer.Link:
		b.peers.mesh.Serve(proven, hello)
	case hello.Purpose == peer.Call:
		_ = admin.Serve(b.running, proven, b.perform) // the caller reports a failure
	}
	_ = conn.Close()
}

func (p *peers) replicate(to catalog.NodeID, m *replication.Message) bool {
	var parts [8][]byte
	return p.mesh.Send(to, kindReplicate, m.Encode(parts[:0])...)
}

// Receive implements peer.Handler.
func (p *peers) Receive(from catalog.NodeID, kind peer.Kind, payload []byte) error {
	switch kind {
	case kindReplicate:
		m, err := replication.Decode(payload)
		if err != nil {
			return err
		}
		if t := p.b.withID(m.Topic); t != nil {
			if r := t.replica(m.Partition); r != nil {
				r.Receive(from, m)
			}
		}
		return nil
	case kindPublish:
		return p.receivePublish(from, codec.NewDecoder(payload))
	case kindReceipt:
		return p.forwards.receiveReceipt(codec.NewDecoder(payload))
	case kindGuest:
		return p.fromGuest(from, codec.NewDecoder(payload))
	case kindHost:
		return p.fromHost(from, codec.NewDecoder(payload))
	}
	return fmt.Errorf("a frame of kind %d is unknown to this version of Strand", kind)
}

// Linked implements peer.Handler.
func (p *peers) Linked(node catalog.NodeID) { p.tellReplicas(node, true) }

// Unlinked implements peer.Handler.
func (p *peers) Unlinked(node catalog.NodeID) {
	p.tellReplicas(node, false)
	p.forwards.abandon(node)
	p.relays.abandon(node)
}

func (p *peers) tellReplicas(node catalog.NodeID, linked bool) {
	for _, t := range p.b.placedTopics() {
		for _, r := range t.view.Load().replicas {
			if r != nil {
				r.LinkChanged(node, linked)
			}
		}
	}
}
