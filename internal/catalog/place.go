package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// ErrTooFewNodes refuses new partitions until more nodes are up.
var ErrTooFewNodes = errors.New("too few nodes are up")

// place returns placements for n more partitions of t.
func (s *tables) place(t *Topic, n int) ([]Placement, error) {
	all := s.sortedNodes()
	nodes := all.Where(Node.Available)
	if needed := max(min(t.WantedInSync(), all.Size()), 1); len(nodes) < needed {
		return nil, fmt.Errorf("%w: topic %q needs %d in sync to take a publish, and only %d of the cluster's %d nodes are up",
			ErrTooFewNodes, t.Name, needed, len(nodes), all.Size())
	}
	scales := Scales{nodes, NewLoad(), s.loadBeside(t)}
	scales.Topic.AddTopic(t, 1)
	placements := make([]Placement, n)
	for i := range placements {
		ids := scales.choose(min(t.Replicas, len(nodes)))
		placements[i] = Placement{Leader: ids[0], Epoch: 1, Replicas: ids, InSync: ids, MinInSync: min(t.WantedInSync(), len(ids))}
		scales.Add(&placements[i], 1)
	}
	return placements, nil
}

// choose returns the n cheapest nodes for a new partition, its leader first.
func (s Scales) choose(n int) (ids []NodeID) {
	for free := s.Nodes; len(ids) < n; {
		best := slices.MinFunc(free, func(a, b Node) int {
			// Among equals, the first place goes to one that is due to lead, and the
			// rest to those that are not, which keeps the others for later partitions.
			due := s.CompareLeaders(a.ID, b.ID)
			if len(ids) > 0 {
				due = -due
			}
			return cmp.Or(s.Cost(a, ids).Compare(s.Cost(b, ids)), due)
		})
		ids, free = append(ids, best.ID), free.Where(func(n Node) bool { return n.ID != best.ID })
	}
	first := slices.Index(ids, slices.MinFunc(ids, s.CompareLeaders))
	ids[0], ids[first] = ids[first], ids[0]
	return ids
}
