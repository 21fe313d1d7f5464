package replication

import (
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/segment"
)

// Follower decides whom a replica listens to.
type Follower struct {
	epoch    segment.Epoch
	electing bool
	session  Session // zero if there is none
}

// Place takes the partition's placement, and reports whether it has a new
// epoch or leader. From then on the earlier epochs are fenced.
func (f *Follower) Place(p *catalog.Placement) (moved bool) {
	moved = p.Epoch != f.epoch || p.Electing != f.electing
	f.epoch, f.electing = p.Epoch, p.Electing
	return moved
}

// Placed reports whether Place has been called.
func (f *Follower) Placed() bool { return f.epoch != 0 }

// Outdates reports whether m comes from an epoch that has ended.
func (f *Follower) Outdates(m *Message) bool { return m.Epoch < f.epoch }

// Admits reports whether m, which is not outdated, belongs to the session.
func (f *Follower) Admits(m *Message) bool { return f.session != 0 && m.Session == f.session }

// SetSession begins a session, or with zero ends one.
func (f *Follower) SetSession(s Session) { f.session = s }

// MayCut reports whether a follower may drop what follows match, when it knows
// its log to be committed up to committed. It gives up a committed entry only
// if a leader has since been elected who might lack it, and so knows that the
// entry was never confirmed.
func MayCut(p *catalog.Placement, history History, committed, match segment.Index) bool {
	return match >= committed || history.Precedes(committed, p.Rewound)
}
