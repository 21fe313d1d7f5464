package catalog

import (
	"fmt"
	"slices"
)

// Reason says why a replica moves.
type Reason string

// The reasons for a move.
const (
	ReasonGain     Reason = "gain"    // the partition has too few replicas
	ReasonReplace  Reason = "replace" // From is down, or cannot get in sync
	ReasonDrain    Reason = "drain"
	ReasonZone     Reason = "zone"
	ReasonBalance  Reason = "balance"
	ReasonOperator Reason = "operator"
)

// Move is a replica on its way. Both nodes are among the Replicas until To is in sync.
type Move struct {
	From   NodeID `json:"from,omitzero"` // zero if no replica is to go
	To     NodeID `json:"to"`
	Reason Reason `json:"reason"`
}

// Leaving reports whether a move is taking node's replica away.
func (p *Placement) Leaving(node NodeID) bool {
	return slices.ContainsFunc(p.Moves, func(m Move) bool { return m.From == node })
}

// Joining reports whether a move is bringing node its replica.
func (p *Placement) Joining(node NodeID) bool {
	return slices.ContainsFunc(p.Moves, func(m Move) bool { return m.To == node })
}

// Step is a command that is planned from a view that may be old, and so is
// checked in full when it is applied.
type Step interface {
	Command
	check(*tables) error
}

// Check returns the error that applying step would.
func (s *State) Check(step Step) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return step.check(&s.tables)
}

// take changes the partition r, if step passes its check.
func (s *tables) take(step Step, r Ref, change func(*Topic, *Placement)) error {
	err := step.check(s)
	if err == nil {
		change(s.draft(r))
	}
	return err
}

// StartMove adds a replica, which then catches up.
type StartMove struct {
	Ref
	Version uint64 `json:"version"`
	Move    Move   `json:"move"`
}

func (StartMove) op() string { return "start_move" }

func (c StartMove) check(s *tables) error {
	t, p, err := s.findAt(c.Ref, c.Version)
	if err != nil {
		return err
	}
	to, err := s.node(c.Move.To)
	_, buried := s.tombstones[to.ID][Tombstone{t.ID, c.Partition}]
	switch from := c.Move.From; {
	case err != nil:
		return err
	case t.Ephemeral():
		return fmt.Errorf("%w: topic %s is ephemeral, so it stays on its node", ErrInvalid, t.Name)
	case from != 0 && (!p.Holds(from) || p.Joining(from)):
		return fmt.Errorf("%w: node %d has no replica of %s", ErrInvalid, from, c.Name())
	case p.Holds(to.ID):
		return fmt.Errorf("%w: node %d already has a replica of %s", ErrInvalid, to.ID, c.Name())
	case !to.Available():
		return fmt.Errorf("%w: node %d is down, stopping or draining", ErrInvalid, to.ID)
	case buried:
		return fmt.Errorf("%w: node %d has yet to delete its old replica of %s", ErrStale, to.ID, c.Name())
	}
	return nil
}

func (c StartMove) apply(s *tables) error {
	return s.take(c, c.Ref, func(_ *Topic, p *Placement) {
		p.Replicas, p.Moves = append(slices.Clip(p.Replicas), c.Move.To), append(slices.Clip(p.Moves), c.Move)
		p.Version++
	})
}

func (s *tables) findMove(r Ref, version uint64, m Move) (*Placement, error) {
	_, p, err := s.findAt(r, version)
	if err == nil && !slices.Contains(p.Moves, m) {
		err = fmt.Errorf("%w: no replica of %s is on its way to node %d", ErrStale, r.Name(), m.To)
	}
	return p, err
}

// FinishMove removes the old replica, once the new one is in sync.
type FinishMove struct {
	Ref
	Version uint64 `json:"version"`
	Move    Move   `json:"move"`
}

func (FinishMove) op() string { return "finish_move" }

func (c FinishMove) check(s *tables) error {
	p, err := s.findMove(c.Ref, c.Version, c.Move)
	switch {
	case err != nil:
		return err
	case !p.Synced(c.Move.To) || s.nodes[c.Move.To].Down:
		return fmt.Errorf("%w: node %d is not in sync", ErrStale, c.Move.To)
	case c.Move.From == 0:
		return nil
	}
	return s.canSpare(p, c.Move.From)
}

func (c FinishMove) apply(s *tables) error {
	return s.take(c, c.Ref, func(t *Topic, p *Placement) {
		p.Moves, p.Version = without(p.Moves, c.Move), p.Version+1
		if c.Move.From != 0 {
			s.evict(t, p, c.Ref, c.Move.From)
		}
	})
}

// CancelMove keeps the old replica. The new one goes, unless it is a member by now.
type CancelMove struct {
	Ref
	Version uint64 `json:"version"`
	Move    Move   `json:"move"`
}

func (CancelMove) op() string { return "cancel_move" }

func (c CancelMove) check(s *tables) error {
	_, err := s.findMove(c.Ref, c.Version, c.Move)
	return err
}

func (c CancelMove) apply(s *tables) error {
	return s.take(c, c.Ref, func(t *Topic, p *Placement) {
		p.Moves, p.Version = without(p.Moves, c.Move), p.Version+1
		if !p.IsMember(c.Move.To) {
			s.evict(t, p, c.Ref, c.Move.To)
		}
	})
}

// MovePartition is an operator's move of one replica, which pins the partition.
// With Lead, To is to lead; if it has a replica already, nothing else moves.
type MovePartition struct {
	Ref
	Version uint64 `json:"version"`
	From    NodeID `json:"from,omitzero"`
	To      NodeID `json:"to"`
	Lead    bool   `json:"lead,omitzero"`
}

func (MovePartition) op() string { return "move_partition" }

func (c MovePartition) apply(s *tables) error {
	_, p, err := s.findAt(c.Ref, c.Version)
	if err != nil {
		return err
	}
	move := Move{c.From, c.To, ReasonOperator}
	switch there := p.Holds(c.To) && (c.Lead || !p.Holds(c.From)); {
	case slices.Contains(p.Moves, move):
	case len(p.Moves) > 0:
		return fmt.Errorf("%w: a replica of %s is still on its way to node %d", ErrStale, c.Name(), p.Moves[0].To)
	case there && !s.nodes[c.To].Available():
		return fmt.Errorf("%w: node %d is down, stopping or draining", ErrInvalid, c.To)
	case there:
	case c.From == 0:
		return fmt.Errorf("%w: node %d has no replica of %s, so one must be moved from another", ErrInvalid, c.To, c.Name())
	default:
		if err := (StartMove{c.Ref, c.Version, move}).apply(s); err != nil {
			return err
		}
	}
	leader := p.PinnedLeader
	if c.Lead {
		leader = c.To
	} else if leader == c.From {
		leader = 0
	}
	s.pin(c.Ref, true, leader)
	return nil
}

// Unpin leaves a partition's place to the cluster again.
type Unpin struct {
	Ref
	Version uint64 `json:"version"`
}

func (Unpin) op() string { return "unpin" }

func (c Unpin) apply(s *tables) error {
	_, _, err := s.findAt(c.Ref, c.Version)
	if err == nil {
		s.pin(c.Ref, false, 0)
	}
	return err
}

func (s *tables) pin(r Ref, pinned bool, leader NodeID) {
	if _, p := s.draft(r); p.Pinned != pinned || p.PinnedLeader != leader {
		p.Pinned, p.PinnedLeader, p.Version = pinned, leader, p.Version+1
	}
}
