package catalog

import (
	"fmt"
	"slices"
)

// minWithout returns p's MinInSync once node has gone. It falls only if an
// operator is emptying the node, and leaves the partition too few others.
func (s *tables) minWithout(p *Placement, node NodeID) int {
	if !s.nodes[node].Draining {
		return p.MinInSync
	}
	return min(p.MinInSync, max(len(s.sortedNodes().homes(p)), 1))
}

// hasLeader returns an error unless p has a leader that the controllers hear from.
func (s *tables) hasLeader(p *Placement) error {
	if p.Electing || s.nodes[p.Leader].Down {
		return fmt.Errorf("%w: the partition has no leader", ErrStale)
	}
	return nil
}

// canSpare returns an error unless p can do without its replica on node.
func (s *tables) canSpare(p *Placement, node NodeID) error {
	if err := s.hasLeader(p); err != nil {
		return err
	}
	if p.Leader == node {
		return fmt.Errorf("%w: node %d leads the partition", ErrStale, node)
	}
	left := slices.DeleteFunc(without(p.InSync, node), func(id NodeID) bool { return s.nodes[id].Down })
	if needed := s.minWithout(p, node); p.IsMember(node) && len(left) < needed {
		return fmt.Errorf("%w: without node %d, %d would be in sync of the %d needed", ErrStale, node, len(left), needed)
	}
	return nil
}

// evict takes node's replica out of p, and has the node delete it.
func (s *tables) evict(t *Topic, p *Placement, r Ref, node NodeID) {
	// Without a leader, the Eligible may be all that is left, and a lower minimum would dismiss them.
	if s.hasLeader(p) == nil {
		p.MinInSync = s.minWithout(p, node)
	}
	p.Replicas, p.InSync, p.Eligible = without(p.Replicas, node), without(p.InSync, node), without(p.Eligible, node)
	p.setInSync(t, p.InSync, 0)
	p.Evicted = p.Version
	var moves []Move
	for _, m := range p.Moves {
		if m.From == node {
			m = Move{To: m.To, Reason: ReasonGain}
		}
		if m.To != node {
			moves = append(moves, m)
		}
	}
	p.Moves = moves
	if p.PinnedLeader == node {
		p.PinnedLeader = 0
	}
	s.addTombstone(node, Tombstone{t.ID, r.Partition})
	if p.Electing {
		p.withdraw(node)
		if p.Heir == node {
			p.Heir = 0
		}
		if p.Leader == node {
			p.Leader = p.InSync[0]
		}
		s.count(t, p, AwaitAll)
	}
}

// DropReplica removes a replica with none in its place: one too many, or one
// that an operator wants off its node and that has nowhere to go.
type DropReplica struct {
	Ref
	Version uint64 `json:"version"`
	Node    NodeID `json:"node"`
}

func (DropReplica) op() string { return "drop_replica" }

func (c DropReplica) check(s *tables) error {
	t, p, err := s.findAt(c.Ref, c.Version)
	if err != nil {
		return err
	}
	n, nodes := s.nodes[c.Node], s.sortedNodes()
	switch {
	case !p.Holds(c.Node):
		return fmt.Errorf("%w: node %d has no replica of %s", ErrInvalid, c.Node, c.Name())
	case p.Electing && n.Lost() && s.hasCandidate(p):
		return nil // the election may be waiting for a vote that will never come
	case len(p.Replicas) > t.Replicas && len(p.Moves) == 0:
	case n.Draining && len(nodes.Spares(p)) == 0 && (n.Lost() || len(nodes.homes(p)) >= t.fewestReplicas()):
	default:
		return fmt.Errorf("%w: %s needs another replica in place of node %d's", ErrStale, c.Name(), c.Node)
	}
	return s.canSpare(p, c.Node)
}

// hasCandidate reports whether a node that is up and in sync has voted with a sound log.
func (s *tables) hasCandidate(p *Placement) bool {
	return slices.ContainsFunc(p.Votes, func(v Vote) bool { return p.Synced(v.Node) && p.sound(v) && !s.nodes[v.Node].Down })
}

func (c DropReplica) apply(s *tables) error {
	return s.take(c, c.Ref, func(t *Topic, p *Placement) { s.evict(t, p, c.Ref, c.Node) })
}

// fewestReplicas is how far draining a node may shrink the topic's partitions.
func (t *Topic) fewestReplicas() int {
	if t.ChoseReplicas {
		return t.Replicas
	}
	return max(t.MinInSync, 1)
}

// FitMinInSync brings a partition's MinInSync to what its topic now wants, and
// down to the nodes that are left if it has lost replicas to an operator.
type FitMinInSync struct {
	Ref
	Version uint64 `json:"version"`
}

func (FitMinInSync) op() string { return "fit_min_in_sync" }

// FittingMinInSync returns what FitMinInSync would set for p, a partition of t.
func (r Roster) FittingMinInSync(t *Topic, p *Placement) int {
	fit := min(max(p.MinInSync, len(p.InSync)), t.WantedInSync())
	if fit > len(p.Replicas) {
		fit = min(fit, len(p.Replicas)+len(r.Spares(p)))
	}
	return fit
}

func (c FitMinInSync) check(s *tables) error {
	_, p, err := s.findAt(c.Ref, c.Version)
	if err != nil {
		return err
	}
	return s.hasLeader(p)
}

func (c FitMinInSync) apply(s *tables) error {
	return s.take(c, c.Ref, func(t *Topic, p *Placement) {
		p.MinInSync = s.sortedNodes().FittingMinInSync(t, p)
		p.setInSync(t, p.InSync, 0)
	})
}
