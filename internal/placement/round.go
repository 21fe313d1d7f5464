package placement

import (
	"math"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// round is the making of one plan.
type round struct {
	config   Config
	catalog  *catalog.State
	now, due time.Duration

	nodes   catalog.Roster
	status  map[catalog.NodeID]clock[status]
	gone    map[catalog.NodeID]bool // down, and not expected back
	steady  catalog.Roster          // Available for a while
	load    catalog.Load
	held    map[catalog.NodeID]bool // has a replica, even one that is leaving
	copying map[catalog.NodeID]int
	parts   []part
	topics  [][]part // parts, cut up by topic

	commands     []catalog.Command
	resignations int // among them
}

// part is a partition that is not ephemeral.
type part struct {
	*catalog.Placement
	ref     catalog.Ref
	topic   *catalog.Topic
	history *history
	// scales count what this plan has decided so far.
	scales catalog.Scales
	// idle says that it has a leader, and no step in this plan yet.
	idle bool
}

// survey brings the planner's memory up to date, and begins a round.
func (pl *Planner) survey(c *catalog.State, now time.Duration) *round {
	view := c.View()
	r := &round{
		config: pl.config, catalog: c, now: now, due: never, nodes: view.Nodes, load: catalog.NewLoad(),
		status: map[catalog.NodeID]clock[status]{}, gone: map[catalog.NodeID]bool{},
		held: map[catalog.NodeID]bool{}, copying: map[catalog.NodeID]int{},
	}
	for _, n := range r.nodes {
		r.status[n.ID] = pl.nodes[n.ID].seeing(status{n.Life, n.Down, n.Stopping}, now)
		r.gone[n.ID] = n.Down && (n.Removing || r.nodes.Superseded(n) || r.unchanged(n.ID, pl.config.ReplaceAfter))
	}
	r.steady = r.nodes.Where(func(n catalog.Node) bool { return n.Available() && r.unchanged(n.ID, steadyAfter) })

	topics, count := slices.DeleteFunc(view.Topics, (*catalog.Topic).Ephemeral), 0
	for _, t := range topics {
		count += len(t.Partitions)
	}
	r.parts = make([]part, 0, count)
	histories := make(map[catalog.TopicID][]history, len(topics))
	for _, t := range topics {
		known := pl.topics[t.ID]
		histories[t.ID] = append(known, make([]history, max(len(t.Partitions)-len(known), 0))...)
		r.addTopic(t, histories[t.ID])
	}
	pl.revision, pl.nodes, pl.topics = view.Revision, r.status, histories
	return r
}

func (r *round) addTopic(t *catalog.Topic, histories []history) {
	scales, first := catalog.Scales{Nodes: r.nodes, Topic: catalog.NewLoad(), Cluster: r.load}, len(r.parts)
	for i := range t.Partitions {
		p := &t.Partitions[i]
		histories[i].see(p, r.now)
		scales.Add(p, 1)
		led := !p.Electing && !r.nodes.Get(p.Leader).Down
		r.parts = append(r.parts, part{p, t.Ref(message.Partition(i)), t, &histories[i], scales, led})
		for _, node := range p.Replicas {
			r.held[node] = true
			if led && p.Joining(node) && !p.Synced(node) {
				r.copying[node]++
			}
		}
	}
	r.topics = append(r.topics, r.parts[first:])
}

// lasted reports whether d has passed, and if not has the planner look again when it has.
func (r *round) lasted(since, d time.Duration) bool {
	if r.now-since >= d {
		return true
	}
	r.due = min(r.due, since+min(d, never-since))
	return false
}

// unchanged reports whether a node has been up, or down, for d.
func (r *round) unchanged(node catalog.NodeID, d time.Duration) bool {
	return r.lasted(r.status[node].since, d)
}

func (r *round) full() bool { return len(r.commands) >= maxSteps }

func (r *round) each(parts []part, pass func(*part)) {
	for i := 0; i < len(parts) && !r.full(); i++ {
		if parts[i].idle {
			pass(&parts[i])
		}
	}
}

// even reports whether the steady nodes' counts are within one of each other.
func (r *round) even(counts map[catalog.NodeID]int) bool {
	least, most := math.MaxInt, 0
	for i := range r.steady {
		count := counts[r.steady[i].ID]
		least, most = min(least, count), max(most, count)
	}
	return most-least <= 1
}

// try adds step to the plan, unless the catalog would refuse it.
func (r *round) try(p *part, step catalog.Step) bool {
	if r.catalog.Check(step) != nil {
		return false
	}
	r.commands, p.idle = append(r.commands, step), false
	return true
}

// shift counts a replica as having moved. Either node may be zero.
func (p *part) shift(from, to catalog.NodeID) {
	for _, l := range []catalog.Load{p.scales.Topic, p.scales.Cluster} {
		l.Replicas[from]--
		l.Replicas[to]++
	}
}

// staying returns the replicas that no move is taking away, other than but.
func (p *part) staying(but catalog.NodeID) []catalog.NodeID {
	return slices.DeleteFunc(slices.Clone(p.Replicas), func(node catalog.NodeID) bool { return node == but || p.Leaving(node) })
}

// cost is that of the replica that node has.
func (p *part) cost(node catalog.NodeID) catalog.Cost {
	c := p.scales.Cost(p.scales.Nodes.Get(node), p.staying(node))
	c.Topic, c.Cluster = c.Topic-1, c.Cluster-1
	return c
}

func (r *round) endElection(p *part) {
	if !p.Electing || !r.lasted(p.history.epoch.since, awaitInSyncAfter) {
		return
	}
	ballot := catalog.CloseBallot{Ref: p.ref, Epoch: p.Epoch, Patience: catalog.AwaitInSync}
	if r.lasted(p.history.epoch.since, awaitNoneAfter) {
		ballot.Patience = catalog.AwaitNone
	}
	if r.catalog.Decides(ballot) {
		r.commands = append(r.commands, ballot)
		return
	}
	for _, node := range p.Members() {
		if ballot.Patience == catalog.AwaitNone && r.nodes.Get(node).Lost() && r.drop(p, node) {
			return
		}
	}
}

func (r *round) forgetNodes() {
	for _, n := range r.nodes {
		if n.Removing && !r.held[n.ID] {
			r.commands = append(r.commands, catalog.ForgetNode{Node: n.ID})
		}
	}
}
