// Package replication decides what a partition's replicas send each other,
// which entries are committed, who is in sync, and what a follower must drop.
// It does no I/O and reads no clock.
package replication

import (
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/segment"
)

// TickEvery is how often a Leader that is Busy must be ticked. Time is counted
// in ticks so that a leader that was itself paused blames nobody else.
const TickEvery = 250 * time.Millisecond

const (
	linkTicks  = 1  // a follower may take to be linked
	joinTicks  = 4  // a joining follower may hold up commits without moving
	lagTicks   = 20 // likewise one that is in sync
	diskTicks  = 40 // the leader's own write may take
	stallTicks = 8  // commits may wait for a lost follower's removal
)

// Leader tracks what the replicas hold, for one epoch.
type Leader struct {
	self      catalog.NodeID
	placement catalog.Placement
	first     segment.Index // the epoch's first entry
	peers     []*Peer
	asked     []catalog.NodeID // the in-sync set last proposed, or else the catalog's
	recorded  bool             // a proposal has named a committed entry

	synced segment.Index // by this replica
	// Invariant: committed never falls, and rises only to what this replica and
	// every awaited peer have synced.
	committed segment.Index

	disk, commits watch
}

// NewLeader starts an epoch on a log that ends at last and is known to be
// committed up to committed.
func NewLeader(p *catalog.Placement, committed, last segment.Index) *Leader {
	l := &Leader{self: p.Leader, first: last + 1, synced: last, committed: committed}
	l.adopt(p)
	return l
}

// Place takes a later placement of the same epoch, and returns the new peers.
func (l *Leader) Place(p *catalog.Placement) []*Peer {
	if p.Version == l.placement.Version {
		return nil
	}
	return l.adopt(p)
}

// adopt ends every proposal, as each named an earlier version.
func (l *Leader) adopt(p *catalog.Placement) (added []*Peer) {
	var peers []*Peer
	for _, node := range p.Replicas {
		if node == l.self {
			continue
		}
		// The leader may not have seen the placement in which this one was away.
		peer := l.Peer(node)
		if peer == nil || p.Evicted != l.placement.Evicted && !p.Synced(node) {
			peer = &Peer{Node: node}
			added = append(added, peer)
		}
		peer.inSync, peer.proposed = p.Synced(node), false
		peer.eligible, peer.denounced = slices.Contains(p.Eligible, node), false
		peer.joining = peer.joining && !peer.inSync
		peers = append(peers, peer)
	}
	l.placement, l.peers, l.asked = *p, peers, p.InSync
	l.advance()
	return added
}

// Committed returns the index of the last committed entry.
func (l *Leader) Committed() segment.Index { return l.committed }

// Established reports whether an entry of this epoch is committed. Until then
// the leader does not know how much of its log is, and delivers nothing.
func (l *Leader) Established() bool { return l.committed >= l.first }

// MayConfirm reports whether a committed message is on enough replicas to be confirmed.
func (l *Leader) MayConfirm() bool { return !l.placement.Short() }

// Peers returns the other replicas.
func (l *Leader) Peers() []*Peer { return l.peers }

// Peer returns the replica on node, or nil.
func (l *Leader) Peer(node catalog.NodeID) *Peer {
	for _, p := range l.peers {
		if p.Node == node {
			return p
		}
	}
	return nil
}

// Synced records that this replica has synced its log up to index.
func (l *Leader) Synced(index segment.Index) {
	l.synced = index
	l.advance()
}

// Admits reports whether a Hello is surely from the replica that the peer's node has now.
func (l *Leader) Admits(p *Peer, hello *Message) bool {
	return p.inSync || hello.Version >= l.placement.Evicted
}

// Greet begins a session with a peer whose Hello is m. own is the leader's log.
// The peer is rebuilt if it is damaged, or either log has lost the place where
// they part. But a damaged leader might lack what only the peer still has.
func (l *Leader) Greet(p *Peer, m *Message, own *Outline, ownDamaged bool) {
	p.Lose()
	p.Session, p.life, p.Backlog = m.Session, m.Life, own.Last
	p.lost, p.unlinked, p.watch = false, false, watch{}
	p.Sent = Match(own, &m.Log)
	if p.Rebuild = m.Damaged && !ownDamaged || p.Sent+1 < max(own.First, m.Log.First); p.Rebuild {
		p.Sent = 0
	}
	p.synced, p.short = p.Sent, p.Sent < l.committed
	p.unfit = p.unfit || p.Rebuild && (m.Damaged || m.Log.Last >= own.First) || m.Log.Last < l.placement.Confirmed
	l.advance()
}

// Acked records that a peer has synced the log up to index.
func (l *Leader) Acked(p *Peer, index segment.Index) {
	p.acked(min(index, p.Sent))
	l.advance()
	p.unfit = p.unfit && !l.whole(p)
}

// advance commits what the whole in-sync set holds. Entries of earlier epochs
// commit only along with one of this epoch.
func (l *Leader) advance() {
	least := l.synced
	for _, p := range l.peers {
		if p.awaited() {
			least = min(least, p.synced)
		}
	}
	if least >= l.first {
		l.committed = max(l.committed, least)
	}
}

// Review returns the change of the in-sync set to propose, if there is a new
// one. Commits wait for a replica from the moment that it is proposed, and until
// the catalog shows it removed.
func (l *Leader) Review() (catalog.SetInSync, bool) {
	l.advance()
	// Until the catalog knows of one committed entry, an emptied replica would pass for whole.
	unrecorded := l.placement.Confirmed == 0 && !l.recorded && l.Established()
	news := func(p *Peer) bool {
		return l.wants(p) != slices.Contains(l.asked, p.Node) || p.Barred() && !p.denounced
	}
	if !unrecorded && !slices.ContainsFunc(l.peers, news) {
		return catalog.SetInSync{}, false
	}
	// The command says how much a replica that it drops has to hold, so that should be all that can be confirmed with it.
	if slices.ContainsFunc(l.peers, func(p *Peer) bool { return p.inSync && p.lost && p.synced > l.synced }) {
		return catalog.SetInSync{}, false
	}
	c := catalog.SetInSync{
		Version: l.placement.Version, Committed: l.committed, Established: l.Established(),
		InSync: []catalog.NodeID{l.self}, Lives: map[catalog.NodeID]catalog.Life{},
	}
	for _, p := range l.peers {
		if p.denounced = p.unfit; p.unfit {
			c.Unfit = append(c.Unfit, p.Node)
		}
		if !l.wants(p) {
			continue
		}
		if c.InSync = append(c.InSync, p.Node); !p.inSync {
			p.proposed, c.Lives[p.Node] = true, p.life
		}
	}
	l.asked, l.recorded = c.InSync, l.recorded || c.Established
	return c, true
}

func (l *Leader) whole(p *Peer) bool { return l.Established() && p.synced >= l.committed }

func (l *Leader) wants(p *Peer) bool {
	whole := l.whole(p)
	if p.inSync {
		return !p.lost && (!p.short || whole)
	}
	return p.Session != 0 && whole
}

// Tick gives up on the followers that hold commits up without moving. The log ends at last.
func (l *Leader) Tick(last segment.Index) {
	for _, p := range l.peers {
		stuck := p.tick(p.synced, last)
		if p.inSync && stuck > lagTicks || p.joining && stuck > joinTicks || p.unlinked && stuck > linkTicks {
			p.Lose()
		}
	}
	l.disk.tick(l.synced, last)
	if l.commits.tick(l.committed, last); !l.blocked() {
		l.commits.stuck = 0
	}
}

func (l *Leader) blocked() bool {
	return slices.ContainsFunc(l.peers, func(p *Peer) bool { return p.lost && p.awaited() })
}

// Busy reports whether there is anything for Tick to watch.
func (l *Leader) Busy(last segment.Index) bool { return len(l.peers) > 0 && l.committed < last }

// Stalled reports whether the leader cannot commit: it has lost a follower and
// has not been able to remove it, so it may well have been replaced.
func (l *Leader) Stalled() bool { return l.commits.stuck > stallTicks && l.blocked() }

// DiskStuck reports whether this replica's own write has taken too long.
func (l *Leader) DiskStuck() bool { return l.disk.stuck > diskTicks }
