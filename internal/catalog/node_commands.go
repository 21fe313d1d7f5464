package catalog

import (
	"fmt"
	"slices"

	"example.com/strand/internal/message"
)

// Found gives the cluster its id, unless it has one.
type Found struct {
	Cluster ClusterID `json:"cluster"`
}

func (Found) op() string { return "found" }

func (c Found) apply(s *tables) error {
	if s.cluster == 0 {
		s.cluster = c.Cluster
	}
	return nil
}

// StartNode registers a node in a new life. Each partition that it led takes a
// new epoch, so that nothing it writes can be confused with an earlier life's.
type StartNode struct {
	Node Node `json:"node"`
}

func (StartNode) op() string { return "start_node" }

func (c StartNode) apply(s *tables) error {
	n, old := c.Node, s.nodes[c.Node.ID]
	switch {
	case n.ID == 0 || n.Life == 0:
		return fmt.Errorf("%w: a node's id and life cannot be zero", ErrInvalid)
	case s.removed.Has(n.ID):
		return fmt.Errorf("%w: node %d was removed from the cluster; start it on an empty folder to add it anew", ErrInvalid, n.ID)
	case n.Life < old.Life:
		return fmt.Errorf("%w: node %d has started again since", ErrStale, n.ID)
	}
	n.Down, n.Stopping, n.Draining, n.Removing = false, false, old.Draining, old.Removing
	s.putNode(n)
	if n.Life > old.Life {
		s.dropEphemerals(n.ID)
		s.eachPartition(func(p *Placement) bool { return p.LedBy(n.ID) }, func(_ *Topic, p *Placement) { p.callElection(0) })
		s.eachPartition(func(p *Placement) bool { return p.voteOf(n.ID) >= 0 }, func(_ *Topic, p *Placement) { p.withdraw(n.ID) })
	}
	s.review(n.ID)
	return nil
}

// dropEphemerals deletes what lived only in a node's memory, or for its clients.
func (s *tables) dropEphemerals(node NodeID) {
	for _, t := range s.topics {
		if message.Ephemeral(t.Name) && slices.ContainsFunc(t.Partitions, func(p Placement) bool { return p.Leader == node }) {
			s.deleteTopic(t)
			continue
		}
		for _, ch := range t.Channels {
			if message.Ephemeral(ch.Name) && (len(ch.Users) == 0 || slices.Contains(ch.Users, node)) {
				_ = LeaveChannel{t.Name, ch.Name, ch.ID, node}.apply(s) // the channel exists
			}
		}
	}
}

// inLife returns a node, unless it has started again since life.
func (s *tables) inLife(id NodeID, life Life) (Node, error) {
	n, err := s.node(id)
	if err == nil && n.Life != life {
		return n, fmt.Errorf("%w: node %d has started again since", ErrStale, id)
	}
	return n, err
}

// SetDown records whether the controllers hear from a node. The partitions that
// a node leads hold elections when it goes down.
type SetDown struct {
	Node NodeID `json:"node"`
	Life Life   `json:"life"`
	Down bool   `json:"down"`
}

func (SetDown) op() string { return "set_down" }

func (c SetDown) apply(s *tables) error {
	n, err := s.inLife(c.Node, c.Life)
	if err != nil || n.Down == c.Down {
		return err
	}
	n.Down = c.Down
	if s.putNode(n); n.Down {
		s.dropEphemerals(n.ID)
	}
	s.review(n.ID)
	return nil
}

// StopNode has a node hand over what it leads, before it exits.
type StopNode struct {
	Node NodeID `json:"node"`
	Life Life   `json:"life"`
}

func (StopNode) op() string { return "stop_node" }

func (c StopNode) apply(s *tables) error {
	n, err := s.inLife(c.Node, c.Life)
	if err == nil {
		n.Stopping = true
		s.putNode(n)
		s.review(n.ID)
	}
	return err
}
