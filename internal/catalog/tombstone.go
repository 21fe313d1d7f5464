package catalog

import (
	"cmp"
	"maps"
	"slices"

	"example.com/strand/internal/message"
)

// Tombstone tells a node to delete its copy of a partition or, with
// message.AnyPartition, of a whole topic. Nothing else lets it delete one.
type Tombstone struct {
	Topic     TopicID           `json:"topic"`
	Partition message.Partition `json:"partition"`
}

// Tombstones returns, in order, those that node has not yet cleared.
func (s *State) Tombstones(node NodeID) []Tombstone {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sortedTombstones(node)
}

func (s *tables) sortedTombstones(node NodeID) []Tombstone {
	return slices.SortedFunc(maps.Keys(s.tombstones[node]), func(a, b Tombstone) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
}

func (s *tables) addTombstone(node NodeID, t Tombstone) {
	if s.tombstones[node] == nil {
		s.tombstones[node] = map[Tombstone]struct{}{}
	}
	s.tombstones[node][t] = struct{}{}
}

// ClearTombstone records that a node has deleted what a tombstone named.
type ClearTombstone struct {
	Node      NodeID    `json:"node"`
	Tombstone Tombstone `json:"tombstone"`
}

func (ClearTombstone) op() string { return "clear_tombstone" }

func (c ClearTombstone) apply(s *tables) error {
	delete(s.tombstones[c.Node], c.Tombstone)
	if len(s.tombstones[c.Node]) == 0 {
		delete(s.tombstones, c.Node)
	}
	return nil
}
