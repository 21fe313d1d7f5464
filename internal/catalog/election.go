package catalog

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/strand/internal/segment"
)

// Vote is what a member holds, told once it has stopped following earlier epochs.
type Vote struct {
	Node      NodeID        `json:"node"`
	LastEpoch segment.Epoch `json:"last_epoch"`
	Last      segment.Index `json:"last"`
	Committed segment.Index `json:"committed"`
	// Proven says that the log has matched a leader's since it was read from
	// disk. Otherwise it may have been cut short, which it cannot tell by itself.
	Proven  bool `json:"proven,omitzero"`
	Damaged bool `json:"damaged,omitzero"`
}

func (v Vote) compare(w Vote) int {
	return cmp.Or(cmp.Compare(v.LastEpoch, w.LastEpoch), cmp.Compare(v.Last, w.Last))
}

// ElectionsAtOnce is how many planned elections can be held together, and all be brief.
const ElectionsAtOnce = 16

// Patience says how long an election has gone on.
type Patience uint8

// The stages of an election.
const (
	// AwaitAll waits for every member that is up.
	AwaitAll Patience = iota
	// AwaitInSync settles for the votes that there are, if one in sync can lead.
	AwaitInSync
	// AwaitNone also lets an Eligible member lead, or one compared only with a damaged one.
	AwaitNone
)

// callElection starts a new epoch, which fences the old leader.
func (p *Placement) callElection(heir NodeID) {
	p.Epoch, p.Version, p.Votes = p.Epoch+1, p.Version+1, nil
	if p.Electing = len(p.Members()) > 1; p.Electing {
		p.Heir = heir
	}
}

// winner returns who may lead, if anyone.
func (s *tables) winner(p *Placement, patience Patience) (Vote, bool) {
	voted := func(node NodeID) bool { return p.voteOf(node) >= 0 }
	absent := slices.DeleteFunc(p.Members(), voted)
	if patience == AwaitAll && slices.ContainsFunc(absent, func(node NodeID) bool { return !s.nodes[node].Down }) {
		return Vote{}, false
	}
	inSyncAbsent := slices.ContainsFunc(p.InSync, func(node NodeID) bool { return !voted(node) })
	for _, stage := range []struct {
		open bool
		may  func(Vote) bool
	}{
		{true, func(v Vote) bool {
			witnessed := !inSyncAbsent || slices.ContainsFunc(p.Votes, func(w Vote) bool {
				return w.Node != v.Node && (p.sound(w) || patience == AwaitNone)
			})
			return p.Synced(v.Node) && p.sound(v) && (v.Proven || witnessed && p.longest(v))
		}},
		{!inSyncAbsent || patience == AwaitNone, func(v Vote) bool {
			return slices.Contains(p.Eligible, v.Node) && p.sound(v) && p.longest(v)
		}},
		// Every copy is damaged, so the longest serves what it can, as a single copy does.
		{len(absent) == 0 && !slices.ContainsFunc(p.Votes, p.sound), func(v Vote) bool {
			return !slices.ContainsFunc(p.Votes, func(w Vote) bool { return w.compare(v) > 0 })
		}},
	} {
		able := slices.DeleteFunc(slices.Clone(p.Votes), func(v Vote) bool { return s.nodes[v.Node].Down || !stage.may(v) })
		if stage.open && len(able) > 0 {
			return slices.MaxFunc(able, func(v, w Vote) int { return s.prefer(p, v, w) }), true
		}
	}
	return Vote{}, false
}

func (p *Placement) voteOf(node NodeID) int {
	return slices.IndexFunc(p.Votes, func(v Vote) bool { return v.Node == node })
}

// sound reports whether v shows no sign of having lost data.
func (p *Placement) sound(v Vote) bool { return !v.Damaged && v.Last >= p.Confirmed }

// longest reports whether no sound log goes further than v.
func (p *Placement) longest(v Vote) bool {
	return !slices.ContainsFunc(p.Votes, func(w Vote) bool { return p.sound(w) && w.compare(v) > 0 })
}

// prefer ranks two votes that may both lead.
func (s *tables) prefer(p *Placement, v, w Vote) int {
	return cmp.Or(
		By(v.Node, w.Node, func(node NodeID) bool { return !s.nodes[node].Stopping }),
		By(v.Node, w.Node, func(node NodeID) bool { return node == p.Heir }),
		By(v.Node, w.Node, func(node NodeID) bool { return node != p.Leader }),
		v.compare(w),
		cmp.Compare(slices.Index(p.Replicas, w.Node), slices.Index(p.Replicas, v.Node)),
	)
}

// count ends p's election, if it can.
func (s *tables) count(t *Topic, p *Placement, patience Patience) {
	if !p.Electing {
		return
	}
	won, ok := s.winner(p, patience)
	if !ok {
		return
	}
	inSync := []NodeID{won.Node}
	if p.Synced(won.Node) {
		inSync = slices.DeleteFunc(slices.Clone(p.InSync), func(node NodeID) bool {
			i := p.voteOf(node)
			return node != won.Node &&
				(i < 0 || s.nodes[node].Down || p.Votes[i].Last < won.Committed || p.sound(won) && !p.sound(p.Votes[i]))
		})
		// One that is stopping may be gone before the winner has heard from it, and would hold commits up.
		staying := slices.DeleteFunc(slices.Clone(inSync), func(node NodeID) bool { return node != won.Node && s.nodes[node].Stopping })
		if len(staying) >= p.MinInSync {
			inSync = staying
		}
	} else {
		p.Rewound = p.Epoch
	}
	p.setInSync(t, inSync, won.Committed)
	p.Confirmed = min(p.Confirmed, won.Last)
	p.Leader, p.Electing, p.Heir, p.Votes = won.Node, false, 0, nil
}

// review calls or ends elections after a change in the state of node.
func (s *tables) review(node NodeID) {
	s.eachPartition(func(p *Placement) bool {
		return p.IsMember(node) && (p.Electing || s.needsSuccessor(p))
	}, func(t *Topic, p *Placement) {
		if !p.Electing {
			p.callElection(0)
		}
		s.count(t, p, AwaitAll)
	})
}

// needsSuccessor reports whether p's leader is going or gone, and another could
// take over. Without one it keeps the post, as it may still be serving.
func (s *tables) needsSuccessor(p *Placement) bool {
	leader, heirs := s.nodes[p.Leader], p.InSync
	if leader.Down {
		heirs = p.Members()
	}
	return (leader.Down || leader.Stopping) && slices.ContainsFunc(heirs, func(node NodeID) bool {
		return !s.nodes[node].Down && !s.nodes[node].Stopping
	})
}

// Resign ends an epoch, for a leader that has failed or is to be replaced.
type Resign struct {
	Ref
	Epoch segment.Epoch `json:"epoch"`
	Heir  NodeID        `json:"heir,omitzero"`
}

func (Resign) op() string { return "resign" }

func (c Resign) apply(s *tables) error {
	_, p, err := s.find(c.Ref)
	if err != nil {
		return err
	}
	if p.Epoch != c.Epoch || p.Electing {
		return fmt.Errorf("%w: epoch %d has ended", ErrStale, c.Epoch)
	}
	_, p = s.draft(c.Ref)
	p.callElection(c.Heir)
	return nil
}

// CastVote gives a member's vote, and elects a leader if that was the last one needed.
type CastVote struct {
	Ref
	Epoch segment.Epoch `json:"epoch"`
	Life  Life          `json:"life"`
	Vote  Vote          `json:"vote"`
}

func (CastVote) op() string { return "cast_vote" }

func (c CastVote) apply(s *tables) error {
	_, p, err := s.find(c.Ref)
	if err != nil {
		return err
	}
	if node := c.Vote.Node; !p.Electing || p.Epoch != c.Epoch || !p.IsMember(node) || s.nodes[node].Life != c.Life {
		return fmt.Errorf("%w: node %d has no vote in epoch %d", ErrStale, node, c.Epoch)
	}
	t, p := s.draft(c.Ref)
	p.withdraw(c.Vote.Node)
	p.Votes = append(p.Votes, c.Vote)
	if t.Fsync && !p.Short() { // even a damaged log shows how much the others must hold
		p.Confirmed = max(p.Confirmed, c.Vote.Committed)
	}
	s.count(t, p, AwaitAll)
	return nil
}

func (p *Placement) withdraw(node NodeID) {
	p.Votes = slices.DeleteFunc(slices.Clone(p.Votes), func(v Vote) bool { return v.Node == node })
}

// CloseBallot counts an election's votes without waiting for more. It fails
// with ErrStale unless that elects a leader.
type CloseBallot struct {
	Ref
	Epoch    segment.Epoch `json:"epoch"`
	Patience Patience      `json:"patience"`
}

func (CloseBallot) op() string { return "close_ballot" }

func (c CloseBallot) apply(s *tables) error {
	if !s.decides(c) {
		return fmt.Errorf("%w: epoch %d has no election that can end", ErrStale, c.Epoch)
	}
	t, p := s.draft(c.Ref)
	s.count(t, p, c.Patience)
	return nil
}

func (s *tables) decides(c CloseBallot) bool {
	_, p, err := s.find(c.Ref)
	if err != nil || !p.Electing || p.Epoch != c.Epoch {
		return false
	}
	_, ok := s.winner(p, c.Patience)
	return ok
}

// Decides reports whether c would elect a leader.
func (s *State) Decides(c CloseBallot) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.decides(c)
}
