package catalog

import (
	"fmt"
	"slices"
)

// StartNode registers or updates a node. Each partition that it leads takes a
// new epoch, so that nothing it writes can be confused with an earlier life's.
type StartNode struct {
	Node Node `json:"node"`
}

func (StartNode) op() string { return "start_node" }

func (c StartNode) apply(s *tables) error {
	if c.Node.ID == 0 {
		return fmt.Errorf("%w: a node's id cannot be zero", ErrInvalid)
	}
	s.nodes[c.Node.ID] = c.Node
	leads := func(p Placement) bool { return p.Leader == c.Node.ID }
	for _, old := range s.topics {
		if !slices.ContainsFunc(old.Partitions, leads) {
			continue
		}
		t := *old
		t.Partitions = slices.Clone(t.Partitions)
		for i, p := range t.Partitions {
			if leads(p) {
				t.Partitions[i].Epoch++
			}
		}
		s.put(t)
	}
	return nil
}

// ClearTombstone records that a node has removed a deleted topic's data.
type ClearTombstone struct {
	Node NodeID  `json:"node"`
	ID   TopicID `json:"id"`
}

func (ClearTombstone) op() string { return "clear_tombstone" }

func (c ClearTombstone) apply(s *tables) error {
	delete(s.tombstones[c.Node], c.ID)
	if len(s.tombstones[c.Node]) == 0 {
		delete(s.tombstones, c.Node)
	}
	return nil
}
