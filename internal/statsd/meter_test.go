package statsd

import (
	"slices"
	"strings"
	"testing"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/daemon"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

const ledElsewhere = -1

func topic(name string, ends ...int) []broker.TopicStats {
	t := broker.TopicStats{Spec: &catalog.Topic{Name: name}, Partitions: make([]partition.Stats, len(ends))}
	for i, end := range ends {
		if end != ledElsewhere {
			t.Partitions[i] = partition.Stats{End: message.Offset(end), Channels: map[catalog.ChannelID]partition.ChannelStats{}}
		}
	}
	return []broker.TopicStats{t}
}

func TestCountsFollowLeadership(t *testing.T) {
	m := newMeter(DefaultConfig(), "a.b:1")
	for _, step := range []struct {
		what string
		ends []int
		want string
	}{
		{"a new topic", []int{3, ledElsewhere}, "3"},
		{"a partition gained", []int{5, 1000}, "2"},
		{"a partition lost", []int{ledElsewhere, 1004}, "4"},
		{"a partition added", []int{ledElsewhere, 1004, 6}, "6"},
	} {
		lines := m.read(topic("t", step.ends...), &daemon.Memory{})
		if want := "nsq.a_b_1.topic.t.message_count:" + step.want + "|c\n"; !slices.Contains(lines, want) {
			t.Errorf("after %s, no %q in %q", step.what, want, lines)
		}
	}
}

func TestLeavingOut(t *testing.T) {
	topics := slices.Concat(topic("t", 1), topic("u#ephemeral", 1))
	topics[0].Spec.Channels = []catalog.Channel{{Name: "c"}, {Name: "d#ephemeral"}}
	got := strings.Join(newMeter(Config{ExcludeEphemeral: true}, "").read(topics, nil), "")
	if strings.Contains(got, "ephemeral") || strings.Contains(got, "mem.") || !strings.Contains(got, "\ntopic.t.channel.c.depth:0|g\n") {
		t.Error(got)
	}
}
