package catalog

import (
	"fmt"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var anyCommand = rapid.Custom(func(t *rapid.T) Command {
	topic := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "topic")
	channel := rapid.SampledFrom([]string{"x", "y", "z#ephemeral", "bad name"}).Draw(t, "channel")
	flag, n := rapid.Bool().Draw(t, "flag"), rapid.IntRange(0, 3).Draw(t, "n")
	return rapid.SampledFrom([]Command{
		CreateChannel{topic, channel, flag},
		CreateTopic{Name: topic, Partitions: n, Ordered: flag},
		DeleteChannel{topic, channel, ChannelID(n)},
		PauseChannel{topic, channel, flag},
		SetOrder{topic, channel, Order(n % 3)},
		PauseTopic{topic, flag},
		start(NodeID(n)),
		DeleteTopic{topic, TopicID(n)},
		ClearTombstone{1, TopicID(n)},
	}).Draw(t, "command")
})

func TestCommandProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, replica := New(), New()
		seen := map[*Topic]string{}
		for _, cmd := range append([]Command{start(1)}, rapid.SliceOfN(anyCommand, 20, 60).Draw(t, "commands")...) {
			before := dump(t, s)
			err := s.Apply(cmd)
			after := dump(t, s)
			if err != nil && after != before {
				t.Fatalf("%#v failed, yet changed the state", cmd)
			}

			if err := replica.Restore([]byte(before)); err != nil {
				t.Fatal(err)
			}
			if got := replica.Apply(cmd); fmt.Sprint(got) != fmt.Sprint(err) || dump(t, replica) != after {
				t.Fatalf("%#v acts differently on a restored state", cmd)
			}

			if _, raisesEpochs := cmd.(StartNode); !raisesEpochs {
				if _ = replica.Apply(cmd); dump(t, replica) != after {
					t.Fatalf("%#v is not idempotent", cmd)
				}
			}

			for _, topic := range s.Topics() {
				if seen[topic] == "" {
					seen[topic] = fmt.Sprint(topic)
				}
			}
		}
		for topic, was := range seen {
			if fmt.Sprint(topic) != was {
				t.Fatalf("%s changed in place to %v", was, topic)
			}
		}
	})
}

func TestReadersDuringChanges(t *testing.T) {
	s := withTopic(t)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		for range 500 {
			if got := s.Topics()[0]; got.Partitions[0].Leader != 1 || len(got.Channels) > 1 || len(s.Nodes()) != 1 {
				t.Errorf("read %+v", got)
			}
		}
	})
	for range 100 {
		apply(t, s, start(1), CreateChannel{Topic: "t", Channel: "c"}, DeleteChannel{Topic: "t", Channel: "c"})
		if err := s.Restore([]byte(dump(t, s))); err != nil {
			t.Fatal(err)
		}
	}
}
