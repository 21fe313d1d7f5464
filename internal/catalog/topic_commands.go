package catalog

import (
	"cmp"
	"fmt"
	"time"

	"example.com/strand/internal/message"
)

const defaultReplicas = 3

// CreateTopic makes a topic and places its partitions, or fails with
// ErrTopicExists.
type CreateTopic struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions"`
	// Replicas, if zero, wants three and settles for as many as there are nodes.
	Replicas       int           `json:"replicas"`
	Ordered        bool          `json:"ordered"`
	Extended       bool          `json:"extended"`
	Fsync          bool          `json:"fsync"`
	NoAutoChannels bool          `json:"no_auto_channels"`
	Retention      time.Duration `json:"retention_ns"`
}

func (CreateTopic) op() string { return "create_topic" }

func (c CreateTopic) apply(s *tables) error {
	if err := message.CheckName(c.Name); err != nil {
		return fmt.Errorf("%w: topic %w", ErrInvalid, err)
	}
	if s.topics[c.Name] != nil {
		return fmt.Errorf("%w: %q", ErrTopicExists, c.Name)
	}
	if err := c.check(len(s.nodes)); err != nil {
		return fmt.Errorf("%w: topic %q %w", ErrInvalid, c.Name, err)
	}
	s.lastTopic++
	replicas := cmp.Or(c.Replicas, defaultReplicas)
	s.put(Topic{
		ID:             s.lastTopic,
		Name:           c.Name,
		Ordered:        c.Ordered,
		Extended:       c.Extended,
		Fsync:          c.Fsync,
		NoAutoChannels: c.NoAutoChannels,
		Retention:      c.Retention,
		Replicas:       replicas,
		Partitions:     place(s.sortedNodes(), c.Partitions, replicas),
	})
	return nil
}

func (c CreateTopic) check(nodes int) error {
	switch {
	case c.Partitions < 1 || c.Partitions > message.MaxPartitions:
		return fmt.Errorf("needs 1 to %d partitions, not %d", message.MaxPartitions, c.Partitions)
	case c.Replicas < 0:
		return fmt.Errorf("cannot have %d replicas", c.Replicas)
	case max(c.Replicas, 1) > nodes:
		return fmt.Errorf("needs more replicas (%d) than the cluster has nodes (%d)", max(c.Replicas, 1), nodes)
	case c.Retention < 0:
		return fmt.Errorf("cannot have a negative retention (%v)", c.Retention)
	}
	return nil
}

// place deals partitions out to the nodes in turn.
func place(nodes []Node, partitions, replicas int) []Placement {
	placements := make([]Placement, partitions)
	for p := range placements {
		ids := make([]NodeID, min(replicas, len(nodes)))
		for r := range ids {
			ids[r] = nodes[(p+r)%len(nodes)].ID
		}
		placements[p] = Placement{Leader: ids[0], Epoch: 1, Replicas: ids, InSync: ids}
	}
	return placements
}

// DeleteTopic removes a topic and its channels, and leaves a tombstone for
// each node that holds its data.
type DeleteTopic struct {
	Topic string `json:"topic"`
	// ID, unless zero, spares a later topic of the same name: the command then
	// fails with ErrTopicNotFound.
	ID TopicID `json:"id"`
}

func (DeleteTopic) op() string { return "delete_topic" }

func (c DeleteTopic) apply(s *tables) error {
	t, err := s.topic(c.Topic)
	switch {
	case err != nil:
		return err
	case c.ID != 0 && c.ID != t.ID:
		return fmt.Errorf("%w: %q with id %d", ErrTopicNotFound, c.Topic, c.ID)
	}
	delete(s.topics, t.Name)
	for _, p := range t.Partitions {
		for _, node := range p.Replicas {
			s.addTombstone(node, t.ID)
		}
	}
	return nil
}

// PauseTopic stops or resumes delivery to all of a topic's channels.
type PauseTopic struct {
	Topic  string `json:"topic"`
	Paused bool   `json:"paused"`
}

func (PauseTopic) op() string { return "pause_topic" }

func (c PauseTopic) apply(s *tables) error {
	t, err := s.topic(c.Topic)
	if err == nil && t.Paused != c.Paused {
		t.Paused = c.Paused
		s.put(t)
	}
	return err
}
