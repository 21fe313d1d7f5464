package catalog

import (
	"fmt"
	"slices"

	"example.com/strand/internal/message"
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

// NewEpoch gives a partition a new epoch, for a leader that starts it again.
type NewEpoch struct {
	Topic     string            `json:"topic"`
	Partition message.Partition `json:"partition"`
}

func (NewEpoch) op() string { return "new_epoch" }

func (c NewEpoch) apply(s *tables) error {
	t, err := s.topic(c.Topic)
	if err != nil {
		return err
	}
	if c.Partition < 0 || int(c.Partition) >= len(t.Partitions) {
		return fmt.Errorf("%w: topic %s has no partition %d", ErrInvalid, t.Name, c.Partition)
	}
	t.Partitions = slices.Clone(t.Partitions)
	t.Partitions[c.Partition].Epoch++
	s.put(t)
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
