package catalog

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// drawCommand returns a command that has a fair chance of being accepted.
func drawCommand(t *rapid.T, s *State) Command {
	name := rapid.SampledFrom([]string{"a", "a", "a", "b", "e#ephemeral"}).Draw(t, "topic")
	channel := rapid.SampledFrom([]string{"x", "y", "z#ephemeral", "bad name"}).Draw(t, "channel")
	flag, n := rapid.Bool().Draw(t, "flag"), rapid.IntRange(0, 3).Draw(t, "n")
	anyNode := rapid.SampledFrom(ids{1, 2, 3, 4, 5})
	id, other := anyNode.Draw(t, "node"), anyNode.Draw(t, "other")
	node, _ := s.Node(id)
	choices := []Command{
		CreateTopic{Name: name, Partitions: n, Replicas: int(other) % 4, Ordered: flag, Fsync: true},
		startIn(id, node.Life+1), SetDown{id, node.Life, flag}, StopNode{id, node.Life},
		DrainNode{id, flag}, RemoveNode{id}, ForgetNode{id},
	}
	if topic := s.Topic(name); topic != nil {
		number := message.Partition(n % len(topic.Partitions))
		r, p := topic.Ref(number), &topic.Partitions[number]
		holder := rapid.SampledFrom(p.Replicas).Draw(t, "holder")
		voter, _ := s.Node(holder)
		move := rapid.SampledFrom(append([]Move{{holder, other, ReasonBalance}}, p.Moves...)).Draw(t, "move")
		vote := CastVote{r, p.Epoch, voter.Life, Vote{Node: holder, Last: segment.Index(n), Proven: flag, Damaged: id == 5}}
		all := SetInSync{r, p.Version, p.Replicas, map[NodeID]Life{holder: voter.Life}, segment.Index(n), true, nil}
		choices = slices.Concat([]Command{
			vote, all, FinishMove{r, p.Version, move}, StartMove{r, p.Version, move}, DropReplica{r, p.Version, holder},
			SetInSync{r, p.Version, without(p.InSync, holder), nil, segment.Index(n), n%2 == 0, nil},
			Resign{r, p.Epoch, holder}, CloseBallot{r, p.Epoch, Patience(n % 3)}, CancelMove{r, p.Version, move},
			MovePartition{r, p.Version, holder, other, flag}, Unpin{r, p.Version}, FitMinInSync{r, p.Version},
			SetReplicas{name, topic.ID, n, int(other) % 3}, GrowTopic{name, 2 * n}, PassBarrier{r, 1, []ChannelID{ChannelID(n)}},
			ClearTombstone{id, Tombstone{topic.ID, number}},
			Batch{commands{vote, CreateTopic{Name: "b", Partitions: 1}, Resign{r, p.Epoch, holder}}},
		}, choices, []Command{
			CreateChannel{Topic: name, Channel: channel, Ordered: flag, User: id}, LeaveChannel{name, channel, ChannelID(n), id}, DeleteChannel{name, channel, ChannelID(n)},
			PauseChannel{name, channel, flag}, SetOrder{name, channel, Order(n % 3)}, PauseTopic{name, flag}, DeleteTopic{name, TopicID(n), other},
			ShunNode{name, id, flag}, SkipChannel{name, channel, flag},
			SetPolicy{name, channel, Policy{MaxAttempts: n % 2}, Policy{MaxAttempts: int(id) - 2}}, SetFilter{name, channel, "f"[:n%2], "fg"[:id%3], flag},
			SetTraced{name, channel[:n%2], flag}, UpdateTopic{Topic: name, ID: topic.ID, RetentionBytes: new(int64(n - 1)), Extend: flag},
		})
	}
	return rapid.SampledFrom(choices).Draw(t, "command")
}

func subset(some, all ids) bool { return len(without(some, all...)) == 0 }

func distinct(all ids) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(all)))) == len(all)
}

// broken names the invariants that p breaks, given what it was before a command.
func broken(s *State, r Ref, p, was *Placement) (names []string) {
	nodes, lost := s.View().Nodes, without(was.Replicas, p.Replicas...)
	buried := func(id NodeID) bool { return slices.Contains(s.Tombstones(id), Tombstone{r.ID, r.Partition}) }
	byOperator := slices.ContainsFunc(lost, func(id NodeID) bool { return nodes.Get(id).Draining })
	for name, holds := range map[string]bool{
		"replicas are distinct":          distinct(p.Replicas) && distinct(p.Members()),
		"replicas are on known nodes":    !slices.ContainsFunc(p.Replicas, func(id NodeID) bool { return !nodes.Has(id) }),
		"members are replicas":           subset(p.Members(), p.Replicas),
		"the leader is in sync":          p.Synced(p.Leader),
		"only a member comes to lead":    was.IsMember(p.Leader),
		"none is eligible unless short":  p.Short() || len(p.Eligible) == 0,
		"voters are members":             !slices.ContainsFunc(p.Votes, func(v Vote) bool { return !p.Electing || !p.IsMember(v.Node) }),
		"moves are among the replicas":   !slices.ContainsFunc(p.Moves, func(m Move) bool { return !p.Holds(m.To) || m.From != 0 && !p.Holds(m.From) }),
		"no replica has a tombstone":     !slices.ContainsFunc(p.Replicas, buried),
		"one that goes gets a tombstone": len(lost) == 0 || buried(lost[0]),
		"a leader is never removed":      was.Electing || p.Holds(was.Leader),
		"a removal keeps enough in sync": len(lost) == 0 || !was.IsMember(lost[0]) || !p.Short() || was.Electing && byOperator,
		"a removal keeps the minimum":    len(lost) == 0 || p.MinInSync >= was.MinInSync || byOperator,
		"a new leader has a new epoch":   p.Leader == was.Leader || was.Electing || p.Epoch > was.Epoch,
		"a change raises the version":    p.Version > was.Version || slices.Equal(p.Replicas, was.Replicas) && slices.Equal(p.Members(), was.Members()),
	} {
		if !holds {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func checkPartitions(t *rapid.T, s *State, before []*Topic) {
	for _, was := range before {
		now := s.Topic(was.Name)
		for i := 0; now != nil && now.ID == was.ID && i < len(was.Partitions); i++ {
			if names := broken(s, now.Ref(message.Partition(i)), &now.Partitions[i], &was.Partitions[i]); names != nil {
				t.Fatalf("%q:\n%+v became\n%+v", names, was.Partitions[i], now.Partitions[i])
			}
		}
	}
}

func TestCommandProperties(t *testing.T) {
	text := func(topic *Topic) string {
		data, _ := json.Marshal(topic)
		return string(data)
	}
	base := dump(t, apply(t, New(), start(1), start(2), start(3), start(4), CreateTopic{Name: "a", Partitions: 1, Fsync: true}))
	rapid.Check(t, func(t *rapid.T) {
		s, replica, after := New(), New(), base
		if err := s.Restore([]byte(base)); err != nil {
			t.Fatal(err)
		}
		seen := map[*Topic]string{}
		for range 50 {
			cmd, before, topics := drawCommand(t, s), after, s.Topics()
			err := s.Apply(cmd)
			if after = dump(t, s); err != nil && after != before {
				t.Fatalf("%#v failed, yet changed the state", cmd)
			}
			checkPartitions(t, s, topics)

			if err := replica.Restore([]byte(before)); err != nil {
				t.Fatal(err)
			}
			if got := replica.Apply(cmd); fmt.Sprint(got) != fmt.Sprint(err) || dump(t, replica) != after {
				t.Fatalf("%#v acts differently on a restored state", cmd)
			}
			if _, several := cmd.(Batch); !several {
				_ = replica.Apply(cmd)
				if replica.revision = s.revision; dump(t, replica) != after {
					t.Fatalf("%#v is not safe to repeat", cmd)
				}
			}

			for _, topic := range s.Topics() {
				if seen[topic] == "" {
					seen[topic] = text(topic)
				}
			}
		}
		for topic := range seen {
			if text(topic) != seen[topic] {
				t.Fatalf("%s changed in place to %s", seen[topic], text(topic))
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
