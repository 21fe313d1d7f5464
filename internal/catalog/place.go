package catalog

import (
	"fmt"
	"slices"
)

// place returns placements for n more partitions of t.
func (s *tables) place(t *Topic, n int) ([]Placement, error) {
	nodes := slices.DeleteFunc(s.sortedNodes(), func(n Node) bool { return !n.Available() })
	if len(nodes) == 0 {
		return nil, fmt.Errorf("%w: no node is up to hold topic %q", ErrInvalid, t.Name)
	}
	placements := make([]Placement, n)
	for p := range placements {
		ids := make([]NodeID, min(t.Replicas, len(nodes)))
		for r := range ids {
			ids[r] = nodes[(int(t.ID)+len(t.Partitions)+p+r)%len(nodes)].ID
		}
		placements[p] = Placement{Leader: ids[0], Epoch: 1, Replicas: ids, InSync: ids, MinInSync: min(t.WantedInSync(), len(ids))}
	}
	return placements, nil
}
