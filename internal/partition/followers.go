package partition

import (
	"fmt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/replication"
	"example.com/strand/internal/segment"
)

var (
	errShort   = fmt.Errorf("%w: too few replicas are in sync", ErrNotWritable)
	errStalled = fmt.Errorf("%w: its leader can reach neither a follower nor the controllers", ErrNotWritable)
)

// followers is a leader's side of replication.
type followers struct {
	feeds     map[catalog.NodeID]*feed
	outgoing  replication.Message // reused, as Send keeps none of it
	shared    bool                // entries have been sent, so none can be taken back
	stalled   bool
	resigned  bool
	cramped   bool // a follower has run out of room since the last Maintain
	bestOfBad bool // it was elected in spite of its damage
	reviewDue channel.Instant
}

// feed is what the leader keeps of one session, beside its replication.Peer.
type feed struct {
	told    segment.Index // the commit index last sent
	reading bool          // a task reads the files for it
	hint    segment.Hint
	stock   *stocktake // while it is being sent the delayed index
}

func (p *Partition) send(to *replication.Peer, m replication.Message) {
	m.Topic, m.Partition, m.Epoch, m.Session = p.topic.ID, p.number, p.epoch, to.Session
	p.outgoing = m
	if sent := p.env.Send(to.Node, &p.outgoing); m.Kind == replication.Probe {
		to.Probed(sent)
	} else if !sent {
		to.Lose()
	}
	p.outgoing = replication.Message{}
}

func (p *Partition) askForHello(peers ...*replication.Peer) {
	for _, peer := range peers {
		p.send(peer, replication.Message{Kind: replication.Probe})
	}
}

// receive takes a message from another replica.
func (p *Partition) receive(from catalog.NodeID, m *replication.Message) {
	if m.Epoch > p.epoch {
		p.depose()
		return
	}
	p.withPeer(from, func(peer *replication.Peer) {
		switch {
		case m.Epoch != p.epoch:
		case m.Kind == replication.Hello && p.leader.Admits(peer, m):
			p.greet(peer, m)
		case m.Session != peer.Session || m.Session == 0:
		case m.Kind == replication.Ack:
			if p.leader.Acked(peer, m.Index); p.feeds[from].stock != nil {
				p.feeds[from].stock.welcome = true
			}
			p.ship(peer)
		case m.Kind == replication.Bye:
			p.cramped = p.cramped || m.Full && !p.placement().Joining(from) // a newcomer has nothing to free
			peer.Lose()
		}
	})
}

// linkChanged starts afresh with a node whose link has come or gone.
func (p *Partition) linkChanged(node catalog.NodeID, linked bool) {
	p.withPeer(node, func(peer *replication.Peer) {
		if linked {
			p.askForHello(peer)
		} else {
			peer.Lose()
		}
	})
}

func (p *Partition) withPeer(node catalog.NodeID, f func(*replication.Peer)) {
	p.mu.Lock()
	if peer := p.leader.Peer(node); peer != nil && p.stopped == nil {
		f(peer)
		p.advance()
	}
	p.unlockAndConfirm()
}

func (p *Partition) greet(peer *replication.Peer, hello *replication.Message) {
	own := p.outline()
	p.leader.Greet(peer, hello, &own, len(p.damage) > 0)
	if p.feeds == nil {
		p.feeds = map[catalog.NodeID]*feed{}
	}
	if p.feeds[peer.Node] = new(feed); !peer.Rebuild {
		p.send(peer, replication.Message{Kind: replication.Start, Index: peer.Sent, Last: peer.Backlog})
	}
	p.ship(peer)
}

// ship sends a follower what it lacks: from memory if that is uncommitted, and
// otherwise from the files.
func (p *Partition) ship(peer *replication.Peer) {
	if peer.Session == 0 || p.stopped != nil || peer.Barred() || p.feeds[peer.Node].reading {
		return
	}
	if f := p.feeds[peer.Node]; f.stock != nil {
		p.sendStock(peer, f)
		return
	}
	if peer.Rebuild || peer.Sent < p.end.Index {
		p.catchUp(peer)
		return
	}
	for peer.Sent < p.last() && peer.Ready() {
		entries := p.uncommitted[peer.Sent-p.end.Index:]
		n := 0
		for size := 0; n < len(entries) && size < maxGroupBytes; n++ {
			size += len(entries[n].Payload)
		}
		p.sendEntries(peer, entries[:n])
	}
	if peer.Session != 0 && peer.Sent == p.last() {
		peer.Near()
	}
}

// sendEntries returns how many bytes they are.
func (p *Partition) sendEntries(peer *replication.Peer, entries []segment.Entry) (bytes int) {
	for i := range entries {
		bytes += int(cost(&entries[i]))
	}
	if len(entries) > 0 {
		p.shared = true
		peer.Shipped(entries[len(entries)-1].Index, bytes)
	}
	p.feeds[peer.Node].told = p.end.Index
	p.send(peer, replication.Message{Kind: replication.Append, Index: p.end.Index, Entries: entries})
	return bytes
}

// remind calls on the followers that have no session, and lets the others know
// of a commit that no later entry has told them of.
func (p *Partition) remind() {
	for _, peer := range p.leader.Peers() {
		if peer.Session == 0 {
			p.askForHello(peer)
		} else if !peer.Rebuild && p.feeds[peer.Node].told < p.end.Index {
			p.sendEntries(peer, nil)
		}
	}
}

// review proposes any change of the in-sync set, and sees that a wait for the
// followers is timed.
func (p *Partition) review() {
	if len(p.leader.Peers()) == 0 || p.stopped != nil {
		p.stalled = false
		return
	}
	if change, ok := p.leader.Review(); ok {
		change.Ref = p.topic.Ref(p.number)
		p.env.Propose(change)
	}
	if p.reviewDue == channel.Never && p.leader.Busy(p.last()) {
		p.reviewDue = p.env.Now().Mono.Add(replication.TickEvery)
		p.wakeBy(p.reviewDue)
	}
	stalled := p.leader.Stalled()
	if stalled && !p.stalled {
		p.logger.Warn("dropping consumers and refusing publishes", "error", errStalled)
		p.dropAllConsumers(errStalled)
		p.failPublishes(errStalled)
	}
	p.stalled = stalled
	if len(p.placement().InSync) < 2 {
		return
	}
	if p.leader.DiskStuck() {
		p.resign("a write to its disk does not end")
	} else if len(p.damage) > 0 && !p.bestOfBad {
		p.resign("its log is damaged")
	}
}
