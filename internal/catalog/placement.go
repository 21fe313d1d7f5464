package catalog

import (
	"fmt"
	"slices"

	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// Placement says which nodes hold a partition, and which may lead it.
//
// Invariant: every member, which is a node in InSync or Eligible, has synced
// every confirmed message. Only a member ever leads.
type Placement struct {
	// Leader is the latest leader. It leads unless Electing.
	Leader   NodeID        `json:"leader"`
	Epoch    segment.Epoch `json:"epoch"`
	Replicas []NodeID      `json:"replicas"`
	InSync   []NodeID      `json:"in_sync"`
	// MinInSync is how many must be in sync for a publish to be confirmed.
	MinInSync int `json:"min_in_sync"`
	// Eligible left InSync since it was last large enough. They lack only what
	// was committed with too few copies to be confirmed.
	Eligible []NodeID `json:"eligible,omitzero"`
	// Confirmed is an index that every member had synced. One that now ends
	// below it has lost data.
	Confirmed segment.Index `json:"confirmed,omitzero"`
	// Rewound is the latest epoch whose leader was only Eligible. It may lack
	// entries that earlier epochs committed.
	Rewound segment.Epoch `json:"rewound,omitzero"`
	// Version rises with each change of leader, replicas or members.
	Version uint64 `json:"version"`
	// Evicted is the Version at which a replica was last removed. Its node may
	// have been given a new, empty one since.
	Evicted uint64 `json:"evicted,omitzero"`

	Electing bool   `json:"electing,omitzero"`
	Heir     NodeID `json:"heir,omitzero"` // wins the election if it safely can
	Votes    []Vote `json:"votes,omitzero"`

	Moves []Move `json:"moves,omitzero"`
	// Pinned says that an operator has placed the partition, so its replicas are
	// not moved for the sake of balance. PinnedLeader leads whenever it can.
	Pinned       bool   `json:"pinned,omitzero"`
	PinnedLeader NodeID `json:"pinned_leader,omitzero"`

	// Origin is set if the partition was added to a topic that keeps order.
	Origin *Origin `json:"origin,omitzero"`
}

// LedBy reports whether node leads the partition now.
func (p *Placement) LedBy(node NodeID) bool { return !p.Electing && p.Leader == node }

// Members returns the nodes that may lead.
func (p *Placement) Members() []NodeID { return slices.Concat(p.InSync, p.Eligible) }

// IsMember reports whether node may lead.
func (p *Placement) IsMember(node NodeID) bool {
	return p.Synced(node) || slices.Contains(p.Eligible, node)
}

// Holds reports whether node has a replica, or is getting one.
func (p *Placement) Holds(node NodeID) bool { return slices.Contains(p.Replicas, node) }

// Synced reports whether node is in sync.
func (p *Placement) Synced(node NodeID) bool { return slices.Contains(p.InSync, node) }

// Short reports whether too few replicas are in sync to confirm a publish.
func (p *Placement) Short() bool { return len(p.InSync) < p.MinInSync }

// Unopened reports whether the partition waits for its parent's barrier.
func (p *Placement) Unopened() bool { return p.Origin != nil && !p.Origin.Open }

// Writable reports whether the partition takes publishes.
func (p *Placement) Writable() bool { return !p.Electing && !p.Short() && !p.Unopened() }

// setInSync replaces the in-sync set of a partition of t. committed is an index
// that its leader knows to be committed.
func (p *Placement) setInSync(t *Topic, inSync []NodeID, committed segment.Index) {
	if !p.Short() && t.Fsync {
		p.Confirmed = max(p.Confirmed, committed)
	}
	members := p.Members()
	p.InSync, p.Eligible = inSync, nil
	if p.MinInSync = max(p.MinInSync, min(t.WantedInSync(), len(inSync))); p.Short() {
		p.Eligible = without(members, inSync...)
	}
	p.Version++
}

// without returns a new slice, or nil if none is left.
func without[T comparable](all []T, unwanted ...T) (rest []T) {
	for _, v := range all {
		if !slices.Contains(unwanted, v) {
			rest = append(rest, v)
		}
	}
	return rest
}

// Ref names a partition, and not that of a later topic with the same name.
type Ref struct {
	Topic     string            `json:"topic"`
	ID        TopicID           `json:"id"`
	Partition message.Partition `json:"partition"`
}

// Name is how messages for people name the partition.
func (r Ref) Name() string { return fmt.Sprintf("%s/%d", r.Topic, r.Partition) }

// Ref names one of the topic's partitions.
func (t *Topic) Ref(number message.Partition) Ref { return Ref{t.Name, t.ID, number} }

// find returns a partition, for reading.
func (s *tables) find(r Ref) (*Topic, *Placement, error) {
	t := s.topics[r.Topic]
	if t == nil || t.ID != r.ID {
		return nil, nil, fmt.Errorf("%w: %.80q with id %d", ErrTopicNotFound, r.Topic, r.ID)
	}
	if r.Partition < 0 || int(r.Partition) >= len(t.Partitions) {
		return nil, nil, fmt.Errorf("%w: topic %s has no partition %d", ErrInvalid, t.Name, r.Partition)
	}
	return t, &t.Partitions[r.Partition], nil
}

// findAt is find for a compare-and-set.
func (s *tables) findAt(r Ref, version uint64) (*Topic, *Placement, error) {
	t, p, err := s.find(r)
	if err == nil && p.Version != version {
		err = fmt.Errorf("%w: the placement is at version %d, not %d", ErrStale, p.Version, version)
	}
	return t, p, err
}

// draft returns a partition that exists, for changing. Its slices are still
// shared with readers. A topic is copied only once in each Apply, however many
// of its partitions change.
func (s *tables) draft(r Ref) (*Topic, *Placement) {
	t := s.topics[r.Topic]
	if s.drafts[t.Name] != t {
		copied := *t
		copied.Partitions = slices.Clone(t.Partitions)
		t = s.put(copied)
		s.drafts[t.Name] = t
	}
	return t, &t.Partitions[r.Partition]
}

// eachPartition changes every partition that matches.
func (s *tables) eachPartition(matches func(*Placement) bool, change func(*Topic, *Placement)) {
	for _, t := range s.topics {
		for i := range t.Partitions {
			if matches(&t.Partitions[i]) {
				change(s.draft(t.Ref(message.Partition(i))))
			}
		}
	}
}

// SetInSync is a leader's compare-and-set of its in-sync set.
type SetInSync struct {
	Ref
	Version uint64   `json:"version"`
	InSync  []NodeID `json:"in_sync"`
	// Lives are those in which the new members caught up. One that has since
	// restarted may have lost its disk, and is left out.
	Lives     map[NodeID]Life `json:"lives,omitzero"`
	Committed segment.Index   `json:"committed"`
	// Established says that the leader has committed in its epoch.
	Established bool `json:"established,omitzero"`
	// Unfit have lost data, and so may not be Eligible.
	Unfit []NodeID `json:"unfit,omitzero"`
}

func (SetInSync) op() string { return "set_in_sync" }

func (c SetInSync) apply(s *tables) error {
	_, p, err := s.find(c.Ref)
	switch {
	case err != nil:
		return err
	case p.Version != c.Version || p.Electing:
		return fmt.Errorf("%w: the placement is at version %d, not %d", ErrStale, p.Version, c.Version)
	case !slices.Contains(c.InSync, p.Leader):
		return fmt.Errorf("%w: an in-sync set must hold its leader", ErrInvalid)
	}
	var inSync []NodeID
	for _, node := range p.Replicas {
		if slices.Contains(c.InSync, node) && (p.Synced(node) || c.Lives[node] == s.nodes[node].Life) {
			inSync = append(inSync, node)
		}
	}
	t, p := s.draft(c.Ref)
	if c.Established && s.cutOff(p, inSync) {
		p.callElection(0)
	} else {
		p.setInSync(t, inSync, c.Committed)
		p.Eligible = without(p.Eligible, c.Unfit...)
	}
	return nil
}

// cutOff reports whether p's leader would be left with too few in sync while
// enough others are up to do without it. The trouble is then likely its own, and
// one of those that it would drop should lead instead.
func (s *tables) cutOff(p *Placement, inSync []NodeID) bool {
	others := slices.DeleteFunc(without(p.Replicas, p.Leader), func(node NodeID) bool { return s.nodes[node].Down || s.nodes[node].Stopping })
	return !p.Short() && len(inSync) < p.MinInSync && len(others) >= p.MinInSync && slices.ContainsFunc(others, p.Synced)
}
