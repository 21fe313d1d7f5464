package placement

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const (
	tick         = 250 * time.Millisecond
	replaceAfter = 20 * time.Second
)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

type ids = []catalog.NodeID

// world is a planner and a catalog, with nodes that vote and catch up at once.
type world struct {
	*catalog.State
	t       tester
	planner *Planner
	now     time.Duration
	planned []catalog.Command
	// slow nodes do not catch up, cut ones also fall out of sync, and mute ones do not vote.
	slow, cut, mute map[catalog.NodeID]bool
}

// newWorld has a node for each zone given, with ids from 1.
func newWorld(t tester, zones ...string) *world {
	w := &world{
		State: catalog.New(), t: t, planner: New(Config{ReplaceAfter: replaceAfter}),
		slow: map[catalog.NodeID]bool{}, cut: map[catalog.NodeID]bool{}, mute: map[catalog.NodeID]bool{},
	}
	for i, zone := range zones {
		w.join(catalog.NodeID(i+1), zone)
	}
	return w
}

func plain(t tester, nodes int) *world { return newWorld(t, make([]string, nodes)...) }

func (w *world) do(commands ...catalog.Command) {
	w.t.Helper()
	for _, c := range commands {
		if err := w.Apply(c); err != nil {
			w.t.Fatalf("%#v: %v", c, err)
		}
	}
}

func (w *world) join(id catalog.NodeID, zone string) {
	w.do(catalog.StartNode{Node: catalog.Node{ID: id, Life: 1, TCPPort: int(id), Zone: zone}})
}

func (w *world) node(id catalog.NodeID) catalog.Node {
	n, _ := w.Node(id)
	return n
}

func (w *world) kill(nodes ...catalog.NodeID) {
	for _, id := range nodes {
		w.do(catalog.SetDown{Node: id, Life: w.node(id).Life, Down: true})
	}
}

func (w *world) restart(id catalog.NodeID) {
	n := w.node(id)
	n.Life++
	w.do(catalog.StartNode{Node: n})
}

func (w *world) create(name string, partitions, replicas int) {
	w.t.Helper()
	w.do(catalog.CreateTopic{Name: name, Partitions: partitions, Replicas: replicas, Fsync: true})
}

// first returns the first partition of topic t.
func (w *world) first() *catalog.Placement { return &w.Topic("t").Partitions[0] }

func (w *world) each(visit func(*catalog.Topic, catalog.Ref, *catalog.Placement)) {
	for _, t := range w.Topics() {
		for i := range t.Partitions {
			visit(t, t.Ref(message.Partition(i)), &t.Partitions[i])
		}
	}
}

// react does what the nodes would.
func (w *world) react() {
	var batch catalog.Batch
	nodes := w.View().Nodes
	w.each(func(_ *catalog.Topic, ref catalog.Ref, p *catalog.Placement) {
		if p.Electing {
			for _, id := range p.Members() {
				if n := nodes.Get(id); !n.Down && !w.mute[id] && !slices.ContainsFunc(p.Votes, func(v catalog.Vote) bool { return v.Node == id }) {
					batch.Commands = append(batch.Commands, catalog.CastVote{Ref: ref, Epoch: p.Epoch, Life: n.Life, Vote: catalog.Vote{Node: id, Proven: n.Life == 1}})
				}
			}
			return
		}
		set := catalog.SetInSync{Ref: ref, Version: p.Version, Lives: map[catalog.NodeID]catalog.Life{}}
		for _, id := range p.Replicas {
			if n := nodes.Get(id); id == p.Leader || !n.Down && !w.cut[id] && (p.Synced(id) || !w.slow[id]) {
				set.InSync, set.Lives[id] = append(set.InSync, id), n.Life
			}
		}
		if !nodes.Get(p.Leader).Down && !sameSet(set.InSync, p.InSync) {
			batch.Commands = append(batch.Commands, set)
		}
	})
	for _, n := range nodes.Where(func(n catalog.Node) bool { return !n.Down }) {
		for _, t := range w.Tombstones(n.ID) {
			batch.Commands = append(batch.Commands, catalog.ClearTombstone{Node: n.ID, Tombstone: t})
		}
	}
	if len(batch.Commands) > 0 {
		w.do(batch)
	}
}

func sameSet(a, b ids) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// run fails if the catalog refuses any step, as a planner that proposed such would never rest.
func (w *world) run(d time.Duration) {
	w.t.Helper()
	for end := w.now + d; w.now < end; w.now += tick {
		w.react()
		plan := w.planner.Plan(w.State, w.now)
		w.do(plan...)
		w.planned = append(w.planned, plan...)
	}
}

// settle runs until nothing changes and no timer is left.
func (w *world) settle() {
	w.t.Helper()
	for range 5000 {
		before := w.Revision()
		if w.run(tick); w.Revision() == before {
			if w.planner.due == never {
				return
			}
			w.now = max(w.now, w.planner.due)
		}
	}
	w.t.Fatalf("no rest; the last steps were %+v", w.planned[max(len(w.planned)-6, 0):])
}

func (w *world) stable() bool { return Stable(w.State, w.View()) }

func (w *world) holds(replicas ...catalog.NodeID) {
	w.t.Helper()
	if p := w.first(); !sameSet(p.Replicas, replicas) {
		w.t.Fatalf("want replicas %v, got %+v", replicas, *p)
	}
}

func (w *world) require(ok bool, what string) {
	w.t.Helper()
	if !ok {
		w.t.Fatalf("not so: %s; the first partition is %+v", what, w.Topics()[0].Partitions[0])
	}
}

func planned[C catalog.Command](w *world) (n int) {
	for _, c := range w.planned {
		if _, ok := c.(C); ok {
			n++
		}
	}
	return n
}

// spread is the gap between the most and the least that the nodes hold.
func spread(counts map[catalog.NodeID]int, nodes catalog.Roster) int {
	var held []int
	for _, n := range nodes {
		held = append(held, counts[n.ID])
	}
	return slices.Max(held) - slices.Min(held)
}

// loads returns each topic's load, and under "" the cluster's.
func (w *world) loads() map[string]catalog.Load {
	loads := map[string]catalog.Load{"": catalog.NewLoad()}
	for _, t := range w.Topics() {
		loads[t.Name] = catalog.NewLoad()
		loads[t.Name].AddTopic(t, 1)
		loads[""].AddTopic(t, 1)
	}
	return loads
}

// uneven names what is not within one of even among nodes, if anything.
func (w *world) uneven(nodes catalog.Roster, leaders bool) string {
	loads := w.loads()
	for _, name := range slices.Sorted(maps.Keys(loads)) {
		if l := loads[name]; spread(l.Replicas, nodes) > 1 || leaders && spread(l.Leaders, nodes) > 1 {
			return fmt.Sprintf("%q has %+v", name, l)
		}
	}
	return ""
}

func (w *world) isEven() {
	w.t.Helper()
	if what := w.uneven(w.View().Nodes.Where(catalog.Node.Available), true); what != "" {
		w.t.Fatalf("uneven: %s", what)
	}
}
