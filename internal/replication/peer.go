package replication

import (
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/segment"
)

// windowBytes is how far a follower that is behind may be sent past what it has
// synced. Publishers bound what is sent to the others.
const windowBytes = 8 << 20

// Peer is another replica, as its leader knows it.
type Peer struct {
	Node    catalog.NodeID
	Session Session       // zero if there is none
	Sent    segment.Index // the last entry sent, or found to be there
	// Rebuild says that its log is of no use, and that it has yet to be told.
	Rebuild bool
	// Backlog is where the leader's log ended when the session began.
	Backlog segment.Index

	life    catalog.Life
	synced  segment.Index
	flights []flight

	// Commits wait for it if any of these is set.
	inSync   bool // in the catalog
	joining  bool // it has nearly caught up
	proposed bool // a command that adds it may yet take effect

	unlinked bool
	lost     bool // its session ended, and it has not begun another
	short    bool // it came back without entries that were committed
	// unfit says that it may lack entries that were confirmed, or will once it is emptied.
	unfit, denounced bool // and that a proposal has said so
	eligible         bool // in the catalog
	watch
}

// flight is entries that were sent together, and are not yet synced.
type flight struct {
	last  segment.Index
	bytes int
}

// watch counts the ticks in a row at which a replica was behind and had not moved.
type watch struct {
	seen  segment.Index
	stuck int
}

func (w *watch) tick(synced, last segment.Index) int {
	if w.stuck++; synced >= last || synced != w.seen {
		w.seen, w.stuck = synced, 0
	}
	return w.stuck
}

func (p *Peer) awaited() bool { return p.inSync || p.joining || p.proposed }

// InSync reports whether the catalog has the peer in the in-sync set.
func (p *Peer) InSync() bool { return p.inSync }

// Barred reports whether the peer must be sent nothing yet. Part-way through
// being made whole, an eligible member could pass for whole in an election.
func (p *Peer) Barred() bool { return p.unfit && p.eligible }

// HasRoom reports whether more may be sent to a peer that is behind.
func (p *Peer) HasRoom() bool {
	bytes := 0
	for _, f := range p.flights {
		bytes += f.bytes
	}
	return bytes < windowBytes
}

// Ready reports whether the peer may be sent the newest entries.
func (p *Peer) Ready() bool { return p.Session != 0 && !p.Rebuild && (p.awaited() || p.HasRoom()) }

// Shipped records that the entries up to last, of so many bytes, were sent.
func (p *Peer) Shipped(last segment.Index, bytes int) {
	p.Sent, p.Rebuild, p.flights = last, false, append(p.flights, flight{last, bytes})
}

// Near says that the peer has been sent all that there was. Commits now wait
// for it, or under load it might never be seen to hold them all.
func (p *Peer) Near() { p.joining = !p.inSync }

// Probed says whether there was a link to send a Probe on. Without one, the peer
// gets only a moment: links are being made when a node has just started.
func (p *Peer) Probed(linked bool) { p.unlinked = !linked }

// Lose ends the peer's session.
func (p *Peer) Lose() {
	p.Session, p.lost, p.joining, p.flights = 0, true, false, nil
}

func (p *Peer) acked(index segment.Index) {
	p.synced = max(p.synced, index)
	p.flights = slices.DeleteFunc(p.flights, func(f flight) bool { return f.last <= index })
}
