package catalog

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/strand/internal/message"
)

func apply(t *testing.T, s *State, commands ...Command) *State {
	t.Helper()
	for _, c := range commands {
		if err := s.Apply(c); err != nil {
			t.Fatalf("%#v: %v", c, err)
		}
	}
	return s
}

func start(id NodeID) Command { return StartNode{Node{ID: id}} }

func withTopic(t *testing.T) *State {
	return apply(t, New(), start(1), CreateTopic{Name: "t", Partitions: 1})
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func TestCreateTopic(t *testing.T) {
	s := apply(t, New(), start(1),
		CreateTopic{Name: "b", Partitions: 1, Ordered: true, Extended: true, Fsync: true, NoAutoChannels: true, Retention: time.Hour},
		CreateTopic{Name: "a", Partitions: message.MaxPartitions, Replicas: 1},
		PauseTopic{"b", true})
	equal(t, s.Topic("b"), &Topic{
		ID: 1, Name: "b", Ordered: true, Extended: true, Fsync: true, Paused: true, NoAutoChannels: true,
		Retention: time.Hour, Replicas: 3,
		Partitions: []Placement{{Leader: 1, Epoch: 1, Replicas: []NodeID{1}, InSync: []NodeID{1}}},
	})
	equal(t, len(s.Topic("a").Partitions), message.MaxPartitions)
	equal(t, s.Topics(), []*Topic{s.Topic("a"), s.Topic("b")})
	equal(t, s.Topic("c"), nil)
}

func TestRefusals(t *testing.T) {
	s := apply(t, withTopic(t), CreateChannel{Topic: "t", Channel: "c"})
	for _, tc := range []struct {
		cmd  Command
		want error
		text string
	}{
		{start(0), ErrInvalid, "zero"},
		{CreateTopic{Name: "a b", Partitions: 1}, ErrInvalid, `"a b"`},
		{CreateTopic{Name: "u"}, ErrInvalid, "1 to 1024 partitions"},
		{CreateTopic{Name: "u", Partitions: 1025}, ErrInvalid, "not 1025"},
		{CreateTopic{Name: "u", Partitions: 1, Replicas: -1}, ErrInvalid, "-1 replicas"},
		{CreateTopic{Name: "u", Partitions: 1, Replicas: 2}, ErrInvalid, "replicas (2) than the cluster has nodes (1)"},
		{CreateTopic{Name: "u", Partitions: 1, Retention: -1}, ErrInvalid, "retention"},
		{CreateTopic{Name: "t", Partitions: 2}, ErrTopicExists, `"t"`},
		{DeleteTopic{Topic: "u"}, ErrTopicNotFound, `"u"`},
		{DeleteTopic{Topic: "t", ID: 2}, ErrTopicNotFound, "id 2"},
		{PauseTopic{Topic: "u"}, ErrTopicNotFound, `"u"`},
		{CreateChannel{Topic: "u", Channel: "c"}, ErrTopicNotFound, `"u"`},
		{CreateChannel{Topic: "t"}, ErrInvalid, "channel name"},
		{DeleteChannel{Topic: "t", Channel: "d"}, ErrChannelNotFound, `"d" in topic "t"`},
		{DeleteChannel{Topic: "t", Channel: "c", ID: 2}, ErrChannelNotFound, "id 2"},
		{PauseChannel{Topic: "u", Channel: "c"}, ErrTopicNotFound, `"u"`},
		{SetOrder{Topic: "t", Channel: "d"}, ErrChannelNotFound, `"d"`},
		{SetOrder{Topic: "t", Channel: "c", Order: 3}, ErrInvalid, "order"},
	} {
		if err := s.Apply(tc.cmd); !errors.Is(err, tc.want) || !strings.Contains(err.Error(), tc.text) {
			t.Errorf("%#v: got %v, want %v with %q", tc.cmd, err, tc.want, tc.text)
		}
	}
	if err := New().Apply(CreateTopic{Name: "t", Partitions: 1}); !errors.Is(err, ErrInvalid) {
		t.Errorf("a topic with no node to hold it: %v", err)
	}
}

func TestStartNodeRaisesItsOwnEpochs(t *testing.T) {
	moved := Node{ID: 2, Hostname: "h", BroadcastAddress: "b", TCPPort: 1, HTTPPort: 2, Version: "v"}
	s := apply(t, New(), start(2), start(1), CreateTopic{Name: "t", Partitions: 2}, StartNode{moved})
	equal(t, s.Topic("t").Partitions, []Placement{
		{Leader: 1, Epoch: 1, Replicas: []NodeID{1, 2}, InSync: []NodeID{1, 2}},
		{Leader: 2, Epoch: 2, Replicas: []NodeID{2, 1}, InSync: []NodeID{2, 1}},
	})
	equal(t, s.Nodes(), []Node{{ID: 1}, moved})
	if n, ok := s.Node(2); !ok || n != moved {
		t.Fatalf("node 2 is %v", n)
	}
}

func TestDeleteTopic(t *testing.T) {
	s := apply(t, New(), start(1), start(2), CreateTopic{Name: "t", Partitions: 1},
		CreateChannel{Topic: "t", Channel: "c"})
	equal(t, s.Topic("t").ID, 1)
	equal(t, s.Tombstones(1), nil)

	apply(t, s, DeleteTopic{Topic: "t", ID: 1}, CreateTopic{Name: "t", Partitions: 1, Replicas: 1})
	equal(t, s.Topic("t").Channels, nil)
	apply(t, s, DeleteTopic{Topic: "t"})
	equal(t, s.Tombstones(1), []TopicID{1, 2})

	apply(t, s, ClearTombstone{1, 1}, ClearTombstone{1, 1}, ClearTombstone{9, 1})
	equal(t, s.Tombstones(1), []TopicID{2})
	equal(t, s.Tombstones(2), []TopicID{1})
}

func TestFromStart(t *testing.T) {
	for _, tc := range []struct{ created, fromStart []string }{
		{[]string{"a", "b", "c#ephemeral"}, []string{"a"}},
		{[]string{"a#ephemeral", "b#ephemeral", "c", "d"}, []string{"a#ephemeral", "c"}},
	} {
		s := withTopic(t)
		for _, name := range tc.created {
			apply(t, s, CreateChannel{Topic: "t", Channel: name})
			ch, _ := s.Topic("t").Channel(name)
			if ch.FromStart != slices.Contains(tc.fromStart, name) {
				t.Errorf("in %v: %+v", tc.created, ch)
			}
		}
	}
}

func TestChannelChanges(t *testing.T) {
	s := withTopic(t)
	for _, step := range []struct {
		cmd  Command
		want Channel
	}{
		{CreateChannel{"t", "c", false}, Channel{1, "c", OrderNone, false, true}},
		{CreateChannel{"t", "c", true}, Channel{1, "c", OrderKey, false, true}},
		{CreateChannel{"t", "c", false}, Channel{1, "c", OrderKey, false, true}},
		{SetOrder{"t", "c", OrderPartition}, Channel{1, "c", OrderPartition, false, true}},
		{CreateChannel{"t", "c", true}, Channel{1, "c", OrderPartition, false, true}},
		{PauseChannel{"t", "c", true}, Channel{1, "c", OrderPartition, true, true}},
		{SetOrder{"t", "c", OrderNone}, Channel{1, "c", OrderNone, true, true}},
		{DeleteChannel{"t", "c", 1}, Channel{}},
		{CreateChannel{"t", "c", true}, Channel{2, "c", OrderKey, false, true}},
		{DeleteTopic{Topic: "t"}, Channel{}},
		{CreateTopic{Name: "t", Partitions: 1, Ordered: true}, Channel{}},
		{CreateChannel{"t", "c", false}, Channel{3, "c", OrderKey, false, true}},
		{SetOrder{"t", "c", OrderNone}, Channel{3, "c", OrderNone, false, true}},
		{CreateChannel{"t", "c", false}, Channel{3, "c", OrderNone, false, true}},
	} {
		var got Channel
		if topic := apply(t, s, step.cmd).Topic("t"); topic != nil {
			got, _ = topic.Channel("c")
		}
		if got != step.want {
			t.Fatalf("after %#v: got %+v, want %+v", step.cmd, got, step.want)
		}
	}
}

func TestParseOrder(t *testing.T) {
	for text, want := range map[string]string{
		"false": "none", "None": "none", "TRUE": "key", "key": "key", "Partition": "partition",
	} {
		if got, err := ParseOrder(text); err != nil || got.String() != want {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "1", "keys"} {
		if _, err := ParseOrder(text); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
