package placement

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// disturbance is something that befalls a cluster, or that an operator tries. It may be refused.
type disturbance struct {
	Kind, A, B, C int
	Then          time.Duration
}

var disturbances = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) disturbance {
	number := rapid.IntRange(0, 23)
	return disturbance{
		rapid.IntRange(0, 12).Draw(t, "kind"), number.Draw(t, "a"), number.Draw(t, "b"), number.Draw(t, "c"),
		rapid.SampledFrom([]time.Duration{0, tick, 2 * tick, time.Second, 4 * time.Second, replaceAfter + tick}).Draw(t, "then"),
	}
}), 5, 25)

type trial struct {
	*world
	zones    []string
	replicas int // of every topic, unless zero
	joined   catalog.NodeID
	late     []catalog.Command
}

func (w *trial) joinNext() {
	w.joined++
	w.join(w.joined, w.zones[int(w.joined)%len(w.zones)])
}

func (w *trial) disturb(d disturbance) {
	nodes, topics := w.Nodes(), w.Topics()
	n, other, topic := nodes[d.A%len(nodes)], nodes[d.B%len(nodes)], topics[d.C%len(topics)]
	number := message.Partition(d.B % len(topic.Partitions))
	switch d.Kind {
	case 0:
		w.joinNext()
	case 1, 2:
		w.kill(n.ID)
	case 3:
		w.restart(n.ID)
	case 4:
		_ = w.Apply(catalog.DrainNode{Node: n.ID, Draining: !n.Draining})
	case 5:
		if len(nodes) > 1 && w.View().Nodes.Size() > 1 {
			_ = w.Apply(catalog.RemoveNode{Node: n.ID})
		}
	case 6:
		p := topic.Partitions[number]
		_ = w.Apply(catalog.MovePartition{Ref: topic.Ref(number), Version: p.Version, From: p.Replicas[d.A%len(p.Replicas)], To: other.ID, Lead: d.C%2 == 0})
	case 7:
		_ = w.Apply(catalog.CreateTopic{Name: fmt.Sprint("t", d.A), Partitions: d.B/2 + 1, Replicas: w.replicas})
	case 8:
		if w.replicas == 0 {
			_ = w.Apply(catalog.SetReplicas{Topic: topic.Name, ID: topic.ID, Replicas: d.A % 5, MinInSync: d.B % 4})
		}
	case 9:
		w.slow[n.ID] = !w.slow[n.ID]
	case 10:
		w.cut[n.ID] = !w.cut[n.ID]
	case 11:
		w.planner = New(w.planner.config)
	case 12:
		w.do(catalog.Batch{Commands: w.late})
		w.late = w.planner.Plan(w.State, w.now)
	}
	for end := w.now + d.Then; w.now < end; {
		w.run(tick)
		w.each(func(_ *catalog.Topic, ref catalog.Ref, p *catalog.Placement) {
			if !p.Synced(p.Leader) || slices.ContainsFunc(p.Members(), func(id catalog.NodeID) bool { return !p.Holds(id) }) {
				w.t.Fatalf("%s is %+v", ref.Name(), *p)
			}
		})
	}
}

// heal brings every node back, and adds enough for any topic.
func (w *trial) heal() {
	clear(w.slow)
	clear(w.cut)
	for _, n := range w.View().Nodes.Where(func(n catalog.Node) bool { return n.Down }) {
		w.restart(n.ID)
	}
	for w.View().Nodes.Size() < 4 {
		w.joinNext()
	}
	w.settle()
	w.require(w.stable(), "the cluster is stable")
	w.each(func(_ *catalog.Topic, ref catalog.Ref, p *catalog.Placement) {
		w.do(catalog.Unpin{Ref: ref, Version: p.Version})
	})
	w.settle()
}

func TestConvergence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zones := rapid.SampledFrom([][]string{{""}, {"a", "b"}, {"a", "b", "c"}}).Draw(t, "zones")
		replicas, story := rapid.IntRange(0, 3).Draw(t, "replicas"), disturbances.Draw(t, "story")
		play := func() *trial {
			w := &trial{world: newWorld(t), zones: zones, replicas: replicas}
			for range 3 {
				w.joinNext()
			}
			w.create("t", 6, replicas)
			for _, d := range story {
				w.disturb(d)
			}
			w.heal()
			return w
		}
		w := play()
		w.require(reflect.DeepEqual(w.planned, play().planned), "the same story gives the same plans")

		nodes := w.View().Nodes
		w.require(w.stable() && len(nodes.Where(func(n catalog.Node) bool { return n.Removing })) == 0, "all is done")
		byZone := map[string]catalog.Roster{}
		for _, n := range nodes.Where(catalog.Node.Available) {
			byZone[n.Zone] = append(byZone[n.Zone], n)
		}
		w.each(func(topic *catalog.Topic, ref catalog.Ref, p *catalog.Placement) {
			used := map[string]bool{}
			for _, id := range p.Replicas {
				used[nodes.Get(id).Zone] = true
			}
			if len(p.InSync) != topic.Replicas || p.MinInSync != topic.WantedInSync() || len(used) != min(topic.Replicas, len(byZone)) {
				t.Fatalf("%s is %+v", ref.Name(), *p)
			}
		})
		// Zones, or topics with few replicas beside others, can leave leaders no even way.
		for _, peers := range byZone {
			if what := w.uneven(peers, len(zones) == 1 && replicas == 3); what != "" {
				t.Fatalf("uneven among %v: %s", peers, what)
			}
		}
	})
}
