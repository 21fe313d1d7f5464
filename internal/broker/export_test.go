package broker

import (
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/peer"
)

// Traffic counts what a node remembers about work that it shares with others.
type Traffic struct{ Forwards, Relays, Guests int }

func (b *Broker) Traffic() Traffic {
	p := b.peers
	p.forwards.mu.Lock()
	defer p.forwards.mu.Unlock()
	p.relays.mu.Lock()
	defer p.relays.mu.Unlock()
	return Traffic{len(p.forwards.pending), len(p.relays.out), len(p.relays.guests)}
}

// ReceiveFrame hands the node a frame of the nth kind. Since ids are random, one
// for a forwarded consumer is put after the id of one that exists.
func (b *Broker) ReceiveFrame(from catalog.NodeID, nth uint8, payload []byte) error {
	kind, p := kindReplicate+peer.Kind(nth), b.peers
	var id []byte
	p.relays.mu.Lock()
	for key := range p.relays.guests {
		if kind == kindGuest {
			id = codec.Append(nil, key.id)
		}
	}
	for key := range p.relays.out {
		if kind == kindHost {
			id = codec.Append(nil, key.id)
		}
	}
	p.relays.mu.Unlock()
	return p.Receive(from, kind, append(id, payload...))
}
