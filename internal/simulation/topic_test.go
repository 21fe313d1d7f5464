package simulation

import (
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const (
	mostChannels = 2

	// A message has one of these tags, or none. Some consumers want the first, and some channels drop the second.
	wantedTag, noiseTag = "wanted", "noise"
	noiseFilter         = `{"type":1,"inverse":true,"filter_ext_key":"kind","filter_data":"` + noiseTag + `"}`
)

// topic is one with its producers.
type topic struct {
	w         *world
	name      string
	spec      *catalog.Topic // in the controllers' catalog
	shards    []*shard
	producers []*producer
}

func (w *world) createTopic(name string) {
	t := &topic{w: w, name: name}
	// In one batch, so that no channel starts after a message.
	create := []catalog.Command{catalog.CreateTopic{Name: name, Partitions: pick(w, 1, 1, 1, 2, 3), Replicas: w.someReplicas(), Fsync: true, Extended: true}}
	channels := pick(w, []string{"ordered"}, []string{"plain"}, []string{"plain", "ordered"}, []string{"ordered", "plain"})
	if w.floods {
		channels = []string{"plain"}
	}
	for _, channel := range channels {
		c := catalog.CreateChannel{Topic: name, Channel: channel, Ordered: channel == "ordered", Policy: w.somePolicy()}
		if w.sorts && w.chance(0.5) {
			c.Filter = noiseFilter
		}
		create = append(create, c)
	}
	w.apply(catalog.Batch{Commands: create})
	w.topics = append(w.topics, t)
	t.changed()
	for range pick(w, 1, 2) {
		t.producers = append(t.producers, newProducer(t))
	}
}

func (w *world) someReplicas() int {
	if w.spoils {
		return pick(w, 2, 3)
	}
	return pick(w, 0, 1, 2, 2, 2, 3, 3) // zero is the default, which a drain may shrink
}

// changed takes the catalog's latest version of the topic.
func (t *topic) changed() {
	w, old := t.w, t.spec
	if t.spec = w.catalog.Topic(t.name); t.spec == old {
		return
	}
	for i, p := range t.spec.Partitions {
		if i == len(t.shards) {
			t.addShard()
			continue
		}
		was := &old.Partitions[i]
		if was.Version != p.Version {
			p.Origin = nil // its address is no part of the story
			w.tell("%s is now %+v", t.shards[i].dir, p)
		}
		if was.Electing && !p.Electing {
			w.totals[elections]++
		}
		if was.Rewound != p.Rewound {
			w.totals[rewinds]++
		}
		if len(p.InSync) < len(was.InSync) {
			w.totals[removals]++
		}
		t.shards[i].checkMembers()
	}
}

func (t *topic) channelIndex(id catalog.ChannelID) int {
	return slices.IndexFunc(t.spec.Channels, func(ch catalog.Channel) bool { return ch.ID == id })
}

// publishEverywhere has a new message published to each partition.
func (t *topic) publishEverywhere() {
	p := newProducer(t)
	t.producers = append(t.producers, p)
	for _, s := range t.shards {
		key := p.newKey()
		for message.PartitionOf(key.name, len(t.shards)) != s.number {
			key = p.newKey()
		}
		p.publish(key)
	}
	p.route()
}
