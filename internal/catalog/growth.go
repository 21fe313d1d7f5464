package catalog

import (
	"fmt"
	"slices"

	"example.com/strand/internal/message"
)

// Origin ties a partition to the one that had its keys before the topic grew.
type Origin struct {
	Parent message.Partition `json:"parent"`
	// Open is set once the parent has committed a barrier, after which it stores
	// none of this partition's keys. Only then does this one take publishes.
	Open    bool           `json:"open"`
	Barrier message.Offset `json:"barrier"`
	// Gated are the channels that have not finished the parent up to the barrier.
	// While they keep order, they do not read this partition.
	Gated []ChannelID `json:"gated,omitzero"`
}

// Gates reports whether a channel has yet to finish what came before the partition.
func (p *Placement) Gates(id ChannelID) bool {
	return p.Origin != nil && slices.Contains(p.Origin.Gated, id)
}

// KeepsOrder reports whether the topic is ordered or has a channel that is.
func (t *Topic) KeepsOrder() bool {
	return t.Ordered || slices.ContainsFunc(t.Channels, func(ch Channel) bool { return ch.Order != OrderNone })
}

// GrowTopic adds partitions, unless the topic has that many already.
type GrowTopic struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
}

func (GrowTopic) op() string { return "grow_topic" }

func (c GrowTopic) apply(s *tables) error {
	t, err := s.topic(c.Topic)
	had := len(t.Partitions)
	if err != nil || had == c.Partitions {
		return err
	}
	if err := c.check(&t); err != nil {
		return fmt.Errorf("%w: topic %q %w", ErrInvalid, t.Name, err)
	}
	if err := s.roomForPartitions(c.Partitions - had); err != nil {
		return err
	}
	added, err := s.place(&t, c.Partitions-had)
	if err != nil {
		return err
	}
	if t.KeepsOrder() {
		t.GrownAt = s.revision + 1
		var gated []ChannelID
		for _, ch := range t.Channels {
			gated = append(gated, ch.ID)
		}
		for i := range added {
			added[i].Origin = &Origin{Parent: message.Partition(i % had), Gated: gated}
		}
	} else {
		t.Rehashed = true
	}
	t.Partitions = slices.Concat(t.Partitions, added)
	s.put(t)
	return nil
}

func (c GrowTopic) check(t *Topic) error {
	switch had := len(t.Partitions); {
	case c.Partitions < had || c.Partitions > message.MaxPartitions:
		return fmt.Errorf("has %d partitions and can grow to at most %d, so it cannot have %d", had, message.MaxPartitions, c.Partitions)
	case t.OwnHash:
		return fmt.Errorf("cannot grow beyond %d partitions: a producer has placed keys with a Hasher of its own", had)
	case t.KeepsOrder() && c.Partitions%had != 0:
		return fmt.Errorf("keeps order, so it grows by a whole multiple of its %d partitions, not to %d", had, c.Partitions)
	case slices.ContainsFunc(t.Partitions, func(p Placement) bool { return p.Unopened() }):
		return fmt.Errorf("is still growing to %d partitions", had)
	}
	return nil
}

// NoteOwnHash records that a producer places a topic's keys in its own way.
type NoteOwnHash struct {
	Topic string `json:"topic"`
}

func (NoteOwnHash) op() string { return "note_own_hash" }

func (c NoteOwnHash) apply(s *tables) error {
	t, err := s.topic(c.Topic)
	if err == nil && !t.OwnHash {
		t.OwnHash = true
		s.put(t)
	}
	return err
}

// PassBarrier is a parent's report to a child, which Ref names: its barrier is
// committed, and these channels have finished all before it.
type PassBarrier struct {
	Ref
	Barrier  message.Offset `json:"barrier"`
	Channels []ChannelID    `json:"channels,omitzero"`
}

func (PassBarrier) op() string { return "pass_barrier" }

func (c PassBarrier) apply(s *tables) error {
	_, p, err := s.find(c.Ref)
	if err != nil {
		return err
	}
	if p.Origin == nil {
		return fmt.Errorf("%w: partition %d of topic %s has no parent", ErrInvalid, c.Partition, c.Topic)
	}
	_, p = s.draft(c.Ref)
	p.Origin = &Origin{p.Origin.Parent, true, c.Barrier, without(p.Origin.Gated, c.Channels...)}
	return nil
}

// regate changes the gated channels of each of t's partitions that has a parent.
func (t *Topic) regate(change func([]ChannelID) []ChannelID) {
	if t.GrownAt == 0 {
		return
	}
	t.Partitions = slices.Clone(t.Partitions)
	for i, p := range t.Partitions {
		if p.Origin != nil {
			origin := *p.Origin
			origin.Gated = change(origin.Gated)
			t.Partitions[i].Origin = &origin
		}
	}
}
