package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// TopicStats describes a topic on this node.
type TopicStats struct {
	Spec       *catalog.Topic
	Partitions []partition.Stats // by number; one that the node does not lead has at most Err
	Consumers  map[catalog.ChannelID][]ConsumerStats
}

// ConsumerStats describes a subscription.
type ConsumerStats struct {
	Client
	Counts
	Partition message.Partition // or message.AnyPartition
	Stopped   bool
}

// PublisherStats describes a client that has published.
type PublisherStats struct {
	Client
	Messages map[string]uint64 // by topic
}

// Stats describes the topic called name, or with "" every topic, by name.
func (b *Broker) Stats(name string) []TopicStats {
	var topics []*Topic
	if name == "" {
		topics = b.allTopics()
		slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.name, b.name) })
	} else if t := b.named(name); t != nil {
		topics = []*Topic{t}
	}
	stats := make([]TopicStats, len(topics))
	for i, t := range topics {
		stats[i] = t.stats()
	}
	return stats
}

func (t *Topic) stats() TopicStats {
	v := t.view.Load()
	stats := TopicStats{Spec: v.spec, Partitions: make([]partition.Stats, len(v.replicas)), Consumers: map[catalog.ChannelID][]ConsumerStats{}}
	for i, r := range v.replicas {
		if r != nil {
			stats.Partitions[i] = r.Stats()
		}
	}
	subs := t.subscriptions()
	slices.SortFunc(subs, func(a, b *Subscription) int { return a.client.Connected.Compare(b.client.Connected) })
	for _, s := range subs {
		s.mu.Lock()
		stats.Consumers[s.channel.ID] = append(stats.Consumers[s.channel.ID], ConsumerStats{*s.client, s.counts, s.partition, s.ended != nil})
		s.mu.Unlock()
	}
	return stats
}

// Publishers describes the connected clients that have published, oldest first.
func (b *Broker) Publishers() []PublisherStats {
	b.mu.RLock()
	publishers := slices.Collect(maps.Keys(b.publishers))
	b.mu.RUnlock()
	stats := make([]PublisherStats, len(publishers))
	for i, p := range publishers {
		p.mu.Lock()
		stats[i] = PublisherStats{*p.client, maps.Clone(p.counts)}
		p.mu.Unlock()
	}
	slices.SortFunc(stats, func(a, b PublisherStats) int { return a.Connected.Compare(b.Connected) })
	return stats
}

// mostProblems bounds what Health names, as one lost node can trouble every partition.
const mostProblems = 10

// Health returns what needs an operator, on the disk or in topics, or nil.
func (b *Broker) Health(topics []TopicStats) error {
	var problems []error
	for _, t := range topics {
		for number, p := range t.Partitions {
			if err := cmp.Or(p.Err, p.Shortage); err != nil {
				problems = append(problems, fmt.Errorf("topic %s partition %d: %w", t.Spec.Name, number, err))
			}
			for _, ch := range t.Spec.Channels {
				for _, err := range channelProblems(p.Channels[ch.ID]) {
					problems = append(problems, fmt.Errorf("topic %s partition %d channel %s: %w", t.Spec.Name, number, ch.Name, err))
				}
			}
		}
	}
	if more := len(problems) - mostProblems; more > 0 {
		problems = append(problems[:mostProblems], fmt.Errorf("and %d more", more))
	}
	return errors.Join(b.disk.Err(), errors.Join(problems...))
}

func channelProblems(ch partition.ChannelStats) (problems []error) {
	for _, d := range ch.Damage {
		problems = append(problems, d)
	}
	if ch.LostDelayed > 0 {
		problems = append(problems, fmt.Errorf(
			"%d delayed messages are missing from the delayed index: restore its file, or give them up with POST /channel/skipdamaged", ch.LostDelayed))
	}
	if ch.DeadErr != nil {
		problems = append(problems, fmt.Errorf("dead letters are kept in the channel until they can be published: %w", ch.DeadErr))
	}
	return problems
}
