package catalog

import (
	"fmt"
	"slices"
	"strings"

	"example.com/strand/internal/message"
)

// DrainNode asks for a node's replicas to move elsewhere. Without Draining it
// takes that back, and a removal too.
type DrainNode struct {
	Node     NodeID `json:"node"`
	Draining bool   `json:"draining"`
}

func (DrainNode) op() string { return "drain_node" }

func (c DrainNode) apply(s *tables) error {
	n, err := s.node(c.Node)
	if err != nil || n.Draining == c.Draining {
		return err
	}
	if c.Draining {
		if err := s.canDrain(n.ID); err != nil {
			return err
		}
	}
	n.Draining, n.Removing = c.Draining, false
	s.putNode(n)
	return nil
}

func (s *tables) canDrain(id NodeID) error {
	others := s.sortedNodes().Where(func(n Node) bool { return n.ID != id })
	stranded := s.name(func(t *Topic, p *Placement) bool {
		homes := others.homes(p)
		return s.displaced(p, id) && (len(homes) < t.fewestReplicas() || !slices.ContainsFunc(homes, Node.Available))
	})
	switch {
	case stranded != "":
		return fmt.Errorf("%w: without node %d, too few nodes are up for the replicas of %s; add a node, or ask for fewer replicas",
			ErrInvalid, id, stranded)
	case others.Size() == 0:
		return fmt.Errorf("%w: node %d is the cluster's last", ErrInvalid, id)
	}
	return nil
}

// displaced reports whether p has a replica on id, or on another node that is being emptied.
func (s *tables) displaced(p *Placement, id NodeID) bool {
	return slices.ContainsFunc(p.Replicas, func(node NodeID) bool { return node == id || s.nodes[node].Draining })
}

// name lists the first few partitions that match, leaving out the ephemeral.
func (s *tables) name(matches func(*Topic, *Placement) bool) string {
	const most = 10
	var names []string
	for _, t := range s.sortedTopics() {
		for i := range t.Partitions {
			if !t.Ephemeral() && matches(t, &t.Partitions[i]) {
				names = append(names, t.Ref(message.Partition(i)).Name())
			}
		}
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// RemoveNode asks for a node to be emptied and then forgotten.
type RemoveNode struct {
	Node NodeID `json:"node"`
}

func (RemoveNode) op() string { return "remove_node" }

func (c RemoveNode) apply(s *tables) error {
	n, err := s.node(c.Node)
	switch {
	case n.Removing || s.removed.Has(c.Node):
		return nil
	case err != nil:
		return err
	case n.Down:
		err = s.canLose(n.ID)
	default:
		err = s.canDrain(n.ID)
	}
	if err == nil {
		n.Draining, n.Removing = true, true
		s.putNode(n)
	}
	return err
}

func (s *tables) canLose(id NodeID) error {
	last := s.name(func(_ *Topic, p *Placement) bool {
		return p.IsMember(id) && !slices.ContainsFunc(p.Members(), func(node NodeID) bool {
			vote := p.voteOf(node)
			return node != id && !s.nodes[node].Lost() && (vote < 0 || p.sound(p.Votes[vote]))
		})
	})
	if last != "" {
		return fmt.Errorf("%w: node %d is down and has the only complete copy of %s; start it again, or delete what it holds", ErrInvalid, id, last)
	}
	others := s.sortedNodes().Where(func(n Node) bool { return n.ID != id })
	weakened := s.name(func(t *Topic, p *Placement) bool {
		return s.displaced(p, id) && len(others.homes(p)) < min(t.MinInSync, p.MinInSync)
	})
	if weakened != "" {
		return fmt.Errorf("%w: without node %d, too few nodes are left for the min_in_sync chosen for %s; lower min_in_sync or add a node first",
			ErrInvalid, id, weakened)
	}
	return nil
}

// ForgetNode ends the removal of a node that holds nothing but ephemeral topics.
type ForgetNode struct {
	Node NodeID `json:"node"`
}

func (ForgetNode) op() string { return "forget_node" }

func (c ForgetNode) check(s *tables) error {
	n, err := s.node(c.Node)
	if err != nil {
		return err
	}
	if !n.Removing {
		return fmt.Errorf("%w: node %d is not being removed", ErrStale, n.ID)
	}
	if held := s.name(func(_ *Topic, p *Placement) bool { return p.Holds(n.ID) }); held != "" {
		return fmt.Errorf("%w: node %d still holds %s", ErrStale, n.ID, held)
	}
	return nil
}

func (c ForgetNode) apply(s *tables) error {
	if err := c.check(s); err != nil {
		return err
	}
	s.dropEphemerals(c.Node)
	s.removed, s.touched.Nodes = append(slices.Clip(s.removed), s.nodes[c.Node]), true
	delete(s.nodes, c.Node)
	delete(s.tombstones, c.Node)
	return nil
}
