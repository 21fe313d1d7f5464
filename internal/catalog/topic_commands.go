package catalog

import (
	"cmp"
	"fmt"
	"slices"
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
	MinInSync      int           `json:"min_in_sync,omitzero"`
	Ordered        bool          `json:"ordered"`
	Extended       bool          `json:"extended"`
	Fsync          bool          `json:"fsync"`
	NoAutoChannels bool          `json:"no_auto_channels"`
	Retention      time.Duration `json:"retention_ns"`
	RetentionBytes int64         `json:"retention_bytes,omitzero"`
	// Parking says that a broker needs the topic to park dead letters, so it may use the ParkingRoom.
	Parking bool `json:"parking,omitzero"`
}

func (CreateTopic) op() string { return "create_topic" }

func (c CreateTopic) apply(s *tables) error {
	if err := message.CheckTopic(c.Name); err != nil {
		return fmt.Errorf("%w: topic %w", ErrInvalid, err)
	}
	if s.topics[c.Name] != nil {
		return fmt.Errorf("%w: %q", ErrTopicExists, c.Name)
	}
	if err := c.check(s.sortedNodes().Size()); err != nil {
		return fmt.Errorf("%w: topic %q %w", ErrInvalid, c.Name, err)
	}
	if err := s.roomForTopic(c); err != nil {
		return err
	}
	t := Topic{
		ID:             s.lastTopic + 1,
		Name:           c.Name,
		Ordered:        c.Ordered,
		Extended:       c.Extended,
		Fsync:          c.Fsync,
		NoAutoChannels: c.NoAutoChannels,
		Retention:      c.Retention,
		RetentionBytes: c.RetentionBytes,
		Replicas:       cmp.Or(c.Replicas, defaultReplicas),
		ChoseReplicas:  c.Replicas != 0,
		MinInSync:      c.MinInSync,
	}
	if message.Ephemeral(c.Name) {
		t.Replicas = 1
	}
	var err error
	if t.Partitions, err = s.place(&t, c.Partitions); err == nil {
		s.lastTopic = s.put(t).ID
	}
	return err
}

func (c CreateTopic) check(nodes int) error {
	if c.Partitions < 1 || c.Partitions > message.MaxPartitions {
		return fmt.Errorf("needs 1 to %d partitions, not %d", message.MaxPartitions, c.Partitions)
	}
	return cmp.Or(checkRetention(c.Retention, c.RetentionBytes), checkCopies(c.Name, c.Replicas, c.MinInSync, nodes))
}

func checkRetention(age time.Duration, bytes int64) error {
	switch {
	case age < 0:
		return fmt.Errorf("cannot have a negative retention (%v)", age)
	case bytes < 0:
		return fmt.Errorf("cannot have a negative retention_bytes (%d)", bytes)
	}
	return nil
}

// UpdateTopic changes those of a topic's settings that it names.
type UpdateTopic struct {
	Topic          string         `json:"topic"`
	ID             TopicID        `json:"id"`
	Retention      *time.Duration `json:"retention_ns,omitzero"`
	RetentionBytes *int64         `json:"retention_bytes,omitzero"`
	// Extend lets the topic take headers. There is no way back, as its log may then have some.
	Extend         bool  `json:"extend,omitzero"`
	NoAutoChannels *bool `json:"no_auto_channels,omitzero"`
}

func (UpdateTopic) op() string { return "update_topic" }

func (c UpdateTopic) apply(s *tables) error {
	old, _, err := s.find(Ref{Topic: c.Topic, ID: c.ID})
	if err != nil {
		return err
	}
	t := *old
	t.Retention, t.RetentionBytes = *cmp.Or(c.Retention, &t.Retention), *cmp.Or(c.RetentionBytes, &t.RetentionBytes)
	t.Extended, t.NoAutoChannels = t.Extended || c.Extend, *cmp.Or(c.NoAutoChannels, &t.NoAutoChannels)
	if err := checkRetention(t.Retention, t.RetentionBytes); err != nil {
		return fmt.Errorf("%w: topic %q %w", ErrInvalid, t.Name, err)
	}
	s.put(t)
	return nil
}

// checkCopies checks a topic's counts, each of which is zero for the default.
func checkCopies(name string, replicas, minInSync, nodes int) error {
	most := min(cmp.Or(replicas, defaultReplicas), nodes)
	switch {
	case replicas < 0:
		return fmt.Errorf("cannot have %d replicas", replicas)
	case max(replicas, 1) > nodes:
		return fmt.Errorf("needs more replicas (%d) than the cluster has nodes (%d)", max(replicas, 1), nodes)
	case max(replicas, minInSync) > 1 && message.Ephemeral(name):
		return fmt.Errorf("is ephemeral, so it has one replica, not %d", max(replicas, minInSync))
	case minInSync < 0 || minInSync > most:
		return fmt.Errorf("cannot have %d replicas in sync, as it would have only %d", minInSync, most)
	}
	return nil
}

// SetReplicas changes how many replicas a topic wants, and how many of them
// must be in sync. Zero leaves either as it is. The partitions follow by Steps.
type SetReplicas struct {
	Topic     string  `json:"topic"`
	ID        TopicID `json:"id"`
	Replicas  int     `json:"replicas,omitzero"`
	MinInSync int     `json:"min_in_sync,omitzero"`
}

func (SetReplicas) op() string { return "set_replicas" }

func (c SetReplicas) apply(s *tables) error {
	old, _, err := s.find(Ref{Topic: c.Topic, ID: c.ID})
	if err != nil {
		return err
	}
	t, nodes, chosen := *old, s.sortedNodes().Size(), c.Replicas
	if t.ChoseReplicas {
		// Having lost nodes does not keep a topic from asking for what it did, or less.
		nodes, chosen = max(nodes, t.Replicas), cmp.Or(chosen, t.Replicas)
	}
	if err := checkCopies(t.Name, chosen, c.MinInSync, nodes); err != nil {
		return fmt.Errorf("%w: topic %q %w", ErrInvalid, t.Name, err)
	}
	t.Replicas, t.ChoseReplicas = cmp.Or(chosen, t.Replicas), chosen != 0
	t.MinInSync = min(cmp.Or(c.MinInSync, t.MinInSync), t.Replicas)
	s.put(t)
	return nil
}

// DeleteTopic removes a topic and its channels, and leaves a tombstone for
// each node that holds its data.
type DeleteTopic struct {
	Topic string `json:"topic"`
	// ID, unless zero, spares a later topic of the same name: the command then
	// fails with ErrTopicNotFound.
	ID TopicID `json:"id"`
	// Via is the node that was asked, if any. One that the topic shuns is refused, as
	// nsqadmin follows a tombstone with a deletion that is meant for that node alone.
	Via NodeID `json:"via,omitzero"`
}

func (DeleteTopic) op() string { return "delete_topic" }

func (c DeleteTopic) apply(s *tables) error {
	t, err := s.topic(c.Topic)
	switch {
	case err != nil:
		return err
	case c.ID != 0 && c.ID != t.ID:
		return fmt.Errorf("%w: %q with id %d", ErrTopicNotFound, c.Topic, c.ID)
	case slices.Contains(t.Shunned, c.Via):
		return fmt.Errorf("%w, and the call would delete %q from every node; "+
			"to do that, call /topic/delete on a lookup address, or first /topic/tombstone with restore=true", ErrShunned, c.Topic)
	}
	s.deleteTopic(&t)
	return nil
}

// ShunNode notes that an operator has tombstoned a node for a topic, or has restored it.
type ShunNode struct {
	Topic   string `json:"topic"`
	Node    NodeID `json:"node"`
	Shunned bool   `json:"shunned"`
}

func (ShunNode) op() string { return "shun_node" }

func (c ShunNode) apply(s *tables) error {
	t, err := s.topic(c.Topic)
	if err != nil || slices.Contains(t.Shunned, c.Node) == c.Shunned {
		return err
	}
	if t.Shunned = without(t.Shunned, c.Node); c.Shunned {
		t.Shunned = append(t.Shunned, c.Node)
	}
	s.put(t)
	return nil
}

func (s *tables) deleteTopic(t *Topic) {
	s.touch(t.Name)
	s.tally.add(s.topics[t.Name], -1)
	delete(s.topics, t.Name)
	for _, p := range t.Partitions {
		for _, node := range p.Replicas {
			s.addTombstone(node, Tombstone{t.ID, message.AnyPartition})
		}
	}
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
