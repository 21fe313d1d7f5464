package catalog

import "testing"

func TestGrowingAPlainTopic(t *testing.T) {
	s := apply(t, cluster(t, 3, 1), GrowTopic{"t", 3}, GrowTopic{"t", 3})
	for i, p := range s.Topic("t").Partitions {
		equal(t, p.Replicas, ids{NodeID(i + 1)})
		equal(t, p.Writable(), true)
	}
	refuses(t, s, GrowTopic{"t", 2}, ErrInvalid, "has 3 partitions")
	refuses(t, s, GrowTopic{"t", 1025}, ErrInvalid, "at most 1024")
	refuses(t, s, PassBarrier{Ref: Ref{"t", 1, 1}}, ErrInvalid, "no parent")
	refuses(t, apply(t, s, NoteOwnHash{"t"}), GrowTopic{"t", 4}, ErrInvalid, "Hasher")
}

func TestGrowingKeepsOrder(t *testing.T) {
	s := apply(t, withTopic(t), GrowTopic{"t", 2}, CreateChannel{Topic: "t", Channel: "a", Ordered: true})
	origin := func(number int) Origin { return *s.Topic("t").Partitions[number].Origin }
	refuses(t, s, GrowTopic{"t", 3}, ErrInvalid, "whole multiple")

	apply(t, s, GrowTopic{"t", 4}, CreateChannel{Topic: "t", Channel: "b"})
	equal(t, origin(3), Origin{Parent: 1, Gated: []ChannelID{1, 2}})
	equal(t, s.Topic("t").Partitions[3].Writable(), false)

	apply(t, s, PassBarrier{Ref{"t", 1, 3}, 7, []ChannelID{2}}, PassBarrier{Ref{"t", 1, 3}, 7, nil})
	equal(t, origin(3), Origin{1, true, 7, []ChannelID{1}})
	equal(t, s.Topic("t").Partitions[3].Writable(), true)
	refuses(t, s, GrowTopic{"t", 8}, ErrInvalid, "still growing")

	apply(t, s, PassBarrier{Ref: Ref{"t", 1, 2}}, DeleteChannel{Topic: "t", Channel: "b"}, GrowTopic{"t", 8})
	equal(t, origin(2).Gated, []ChannelID{1})
	equal(t, origin(6), Origin{Parent: 2, Gated: []ChannelID{1}})
}
