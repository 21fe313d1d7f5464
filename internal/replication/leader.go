// Package replication decides which entries of a partition's log are
// committed. It does no I/O.
package replication

import (
	"math"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/segment"
)

// Leader tracks what the in-sync replicas hold, for one epoch.
type Leader struct {
	epoch  segment.Epoch
	first  segment.Index // the epoch's first entry
	synced map[catalog.NodeID]segment.Index
	// Invariant: committed never falls, and once Established it is at most
	// what every in-sync replica has synced.
	committed segment.Index
}

// NewLeader starts an epoch on a log that ends at last and is known to be
// committed up to committed.
func NewLeader(p catalog.Placement, committed, last segment.Index) *Leader {
	l := &Leader{epoch: p.Epoch, first: last + 1, committed: committed, synced: map[catalog.NodeID]segment.Index{}}
	for _, node := range p.InSync {
		l.synced[node] = 0
	}
	return l
}

// Epoch returns the epoch that new entries carry.
func (l *Leader) Epoch() segment.Epoch { return l.epoch }

// Committed returns the index of the last committed entry.
func (l *Leader) Committed() segment.Index { return l.committed }

// Established reports whether an entry of this epoch is committed. Until then
// the leader does not know how much of its log is, and delivers nothing.
func (l *Leader) Established() bool { return l.committed >= l.first }

// Synced records that node holds this leader's log, synced, up to index. An
// entry is committed once the whole in-sync set holds it. Entries of earlier
// epochs commit only along with one of this epoch.
func (l *Leader) Synced(node catalog.NodeID, epoch segment.Epoch, index segment.Index) {
	before, member := l.synced[node]
	if !member || epoch != l.epoch {
		return
	}
	l.synced[node] = max(before, index)
	least := segment.Index(math.MaxUint64)
	for _, i := range l.synced {
		least = min(least, i)
	}
	if least >= l.first {
		l.committed = max(l.committed, least)
	}
}
