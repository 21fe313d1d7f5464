package catalog

import (
	"fmt"

	"example.com/strand/internal/message"
)

// What a cluster can hold. A command that asks for more fails with ErrLimit.
// Every node must refuse the same commands, so these are not settings.
const (
	MaxTopics        = 100_000
	MaxPartitions    = 500_000 // of all topics
	MaxChannels      = 500_000 // of all topics
	MaxTopicChannels = 10_000
	MaxUsers         = 10_000
	MaxVhosts        = 10_000
	MaxPermissions   = 50_000 // pairs of a user and a vhost

	// ParkingRoom is how far the topics that park dead letters may go beyond
	// the limits on topics and partitions, a vhost's too.
	ParkingRoom = 1_000
)

// Sizes beyond which a command is invalid.
const (
	MaxUserNameBytes = 128
	MaxPatternBytes  = 1024
	maxPatternParts  = 2 * MaxPatternBytes
)

type limits struct{ topics, partitions, channels, topicChannels, users, vhosts, permissions, parking int }

var standardLimits = limits{MaxTopics, MaxPartitions, MaxChannels, MaxTopicChannels, MaxUsers, MaxVhosts, MaxPermissions, ParkingRoom}

func errLimit(holder string, most int, things string) error {
	return fmt.Errorf("%w: %s can have at most %d %s", ErrLimit, holder, most, things)
}

// tally is kept up to date with the topics, so that no limit needs a count.
type tally struct {
	topics               map[message.Vhost]int
	partitions, channels int
}

// add counts t, which may be nil, n times.
func (c *tally) add(t *Topic, n int) {
	if t == nil {
		return
	}
	vhost, _ := message.SplitTopic(t.Name)
	if c.topics[vhost] += n; c.topics[vhost] == 0 {
		delete(c.topics, vhost)
	}
	c.partitions += n * len(t.Partitions)
	c.channels += n * len(t.Channels)
}

// TopicsIn returns how many topics a vhost has.
func (s *State) TopicsIn(vhost message.Vhost) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.tally.topics[vhost]
}

func (s *tables) roomForTopic(c CreateTopic) error {
	name, _ := message.SplitTopic(c.Name)
	spare := 0
	if c.Parking {
		spare = s.limits.parking
	}
	switch v, err := s.access.Vhost(name); {
	case err != nil:
		return err
	case v.MaxTopics > 0 && s.tally.topics[name]-spare >= v.MaxTopics:
		return errLimit(fmt.Sprintf("vhost %q", name), v.MaxTopics, "topics (its max_topics)")
	case len(s.topics)-spare >= s.limits.topics:
		return errLimit("a cluster", s.limits.topics, "topics")
	}
	return s.roomForPartitions(c.Partitions - spare)
}

func (s *tables) roomForPartitions(n int) error {
	if s.tally.partitions+n > s.limits.partitions {
		return errLimit("a cluster", s.limits.partitions, "partitions")
	}
	return nil
}

func (s *tables) roomForChannel(t *Topic) error {
	switch {
	case len(t.Channels) >= s.limits.topicChannels:
		return errLimit("a topic", s.limits.topicChannels, "channels")
	case s.tally.channels >= s.limits.channels:
		return errLimit("a cluster", s.limits.channels, "channels")
	}
	return nil
}
