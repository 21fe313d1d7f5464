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

type ids = []NodeID

func start(id NodeID) Command { return startIn(id, 1) }

func startIn(id NodeID, life Life) Command {
	return StartNode{Node{ID: id, Life: life, TCPPort: int(id)}}
}

func down(id NodeID) Command { return SetDown{id, 1, true} }

// ref is the first partition of topic t, if that was the first topic made.
var ref = Ref{"t", 1, 0}

func first(s *State) *Placement { return &s.Topic("t").Partitions[0] }

// cluster has nodes 1 to n, and topic t with one partition on the first of them.
func cluster(t *testing.T, n NodeID, replicas int) *State {
	s := New()
	for id := range n {
		apply(t, s, start(id+1))
	}
	return apply(t, s, CreateTopic{Name: "t", Partitions: 1, Replicas: replicas, Fsync: true})
}

// inSync has t's leader change its in-sync set, knowing that 10 is committed.
func inSync(t *testing.T, s *State, nodes ...NodeID) *State {
	t.Helper()
	return apply(t, s, SetInSync{ref, first(s).Version, nodes, map[NodeID]Life{1: 1, 2: 1, 3: 1, 4: 1}, 10, false, nil})
}

func refuses(t *testing.T, s *State, cmd Command, want error, text string) {
	t.Helper()
	before := dump(t, s)
	if err := s.Apply(cmd); !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		t.Fatalf("%#v: got %v, want %v with %q", cmd, err, want, text)
	}
	equal(t, dump(t, s), before)
}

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
		Partitions: []Placement{{Leader: 1, Epoch: 1, Replicas: []NodeID{1}, InSync: []NodeID{1}, MinInSync: 1}},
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
		{CreateTopic{Name: "u", Partitions: 1, MinInSync: 2}, ErrInvalid, "2 replicas in sync"},
		{SetDown{Node: 2}, ErrNodeNotFound, "2"},
		{StopNode{1, 2}, ErrStale, "started again"},
		{Resign{Ref: Ref{"t", 2, 0}}, ErrTopicNotFound, "id 2"},
		{Resign{Ref: Ref{"t", 1, 1}}, ErrInvalid, "no partition 1"},
		{SetReplicas{"t", 1, 2, 0}, ErrInvalid, "than the cluster has nodes (1)"},
		{SetReplicas{"t", 1, 1, 2}, ErrInvalid, "2 replicas in sync"},
		{SetReplicas{"t", 2, 1, 0}, ErrTopicNotFound, "id 2"},
		{DrainNode{2, true}, ErrNodeNotFound, "2"},
		{RemoveNode{2}, ErrNodeNotFound, "2"},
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
		refuses(t, s, tc.cmd, tc.want, tc.text)
	}
	if err := New().Apply(CreateTopic{Name: "t", Partitions: 1}); !errors.Is(err, ErrInvalid) {
		t.Errorf("a topic with no node to hold it: %v", err)
	}
}

func TestStartNodeRaisesItsOwnEpochs(t *testing.T) {
	moved := Node{ID: 2, Life: 2, Hostname: "h", BroadcastAddress: "b", TCPPort: 1, HTTPPort: 2, Version: "v"}
	s := apply(t, New(), start(2), start(1), CreateTopic{Name: "t", Partitions: 2, Replicas: 1}, StartNode{moved}, StartNode{moved})
	equal(t, s.Topic("t").Partitions, []Placement{
		{Leader: 1, Epoch: 1, Replicas: ids{1}, InSync: ids{1}, MinInSync: 1},
		{Leader: 2, Epoch: 2, Replicas: ids{2}, InSync: ids{2}, MinInSync: 1, Version: 1},
	})
	equal(t, s.Nodes()[1], moved)
	refuses(t, s, start(2), ErrStale, "started again")
}

func TestDeleteTopic(t *testing.T) {
	s := apply(t, New(), start(1), start(2), CreateTopic{Name: "t", Partitions: 1},
		CreateChannel{Topic: "t", Channel: "c"})
	equal(t, s.Topic("t").ID, 1)
	equal(t, s.Tombstones(1), nil)

	apply(t, s, DeleteTopic{Topic: "t", ID: 1}, CreateTopic{Name: "t", Partitions: 1, Replicas: 1})
	equal(t, s.Topic("t").Channels, nil)
	apply(t, s, DeleteTopic{Topic: "t"})
	one, two := Tombstone{1, message.AnyPartition}, Tombstone{2, message.AnyPartition}
	equal(t, s.Tombstones(1), []Tombstone{one, two})

	apply(t, s, ClearTombstone{1, one}, ClearTombstone{1, one}, ClearTombstone{9, one})
	equal(t, s.Tombstones(1), []Tombstone{two})
	equal(t, s.Tombstones(2), []Tombstone{one})
}

func TestEphemeralsGoWithTheirUsers(t *testing.T) {
	const name = "c#ephemeral"
	for _, leave := range []Command{LeaveChannel{"t", name, 1, 2}, down(2), startIn(2, 2)} {
		s := apply(t, cluster(t, 2, 0), CreateChannel{Topic: "t", Channel: name, User: 1}, CreateChannel{Topic: "t", Channel: name, User: 2},
			LeaveChannel{"t", name, 1, 1}, LeaveChannel{"t", name, 7, 2})
		equal(t, s.Topic("t").Channels[0].Users, ids{2})
		equal(t, len(apply(t, s, leave).Topic("t").Channels), 0)
	}
	s := apply(t, cluster(t, 2, 0), CreateTopic{Name: "a#ephemeral", Partitions: 1}, CreateTopic{Name: "b#ephemeral", Partitions: 1})
	equal(t, s.Topic("b#ephemeral").Partitions[0].Replicas, ids{2})
	equal(t, apply(t, s, down(2)).Topics(), []*Topic{s.Topic("a#ephemeral"), s.Topic("t")})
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
	channel := func(id ChannelID, order Order, paused bool) Channel {
		return Channel{ID: id, Name: "c", Order: order, Paused: paused, FromStart: true, Settled: true}
	}
	s := withTopic(t)
	for _, step := range []struct {
		cmd  Command
		want Channel
	}{
		{CreateChannel{Topic: "t", Channel: "c"}, channel(1, OrderNone, false)},
		{CreateChannel{Topic: "t", Channel: "c", Ordered: true}, channel(1, OrderKey, false)},
		{CreateChannel{Topic: "t", Channel: "c"}, channel(1, OrderKey, false)},
		{SetOrder{"t", "c", OrderPartition}, channel(1, OrderPartition, false)},
		{CreateChannel{Topic: "t", Channel: "c", Ordered: true}, channel(1, OrderPartition, false)},
		{PauseChannel{"t", "c", true}, channel(1, OrderPartition, true)},
		{SetOrder{"t", "c", OrderNone}, channel(1, OrderNone, true)},
		{DeleteChannel{"t", "c", 1}, Channel{}},
		{CreateChannel{Topic: "t", Channel: "c", Ordered: true}, channel(2, OrderKey, false)},
		{DeleteTopic{Topic: "t"}, Channel{}},
		{CreateTopic{Name: "t", Partitions: 1, Ordered: true}, Channel{}},
		{CreateChannel{Topic: "t", Channel: "c"}, channel(3, OrderKey, false)},
		{SetOrder{"t", "c", OrderNone}, channel(3, OrderNone, false)},
		{CreateChannel{Topic: "t", Channel: "c"}, channel(3, OrderNone, false)},
	} {
		var got Channel
		if topic := apply(t, s, step.cmd).Topic("t"); topic != nil {
			got, _ = topic.Channel("c")
		}
		if !cmp.Equal(got, step.want) {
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
