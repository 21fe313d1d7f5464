package placement

import (
	"cmp"
	"slices"

	"example.com/strand/internal/catalog"
)

// handOver moves p's leadership to where an operator pinned it, or off a replica that is to go.
func (r *round) handOver(p *part) {
	replaced := slices.ContainsFunc(p.Moves, func(m catalog.Move) bool { return m.From == p.Leader && p.Synced(m.To) })
	mustGo := replaced || r.nodes.Get(p.Leader).Draining
	if !mustGo && (p.PinnedLeader == p.Leader || !r.steady.Has(p.PinnedLeader)) {
		return
	}
	heirs := slices.DeleteFunc(slices.Clone(p.InSync), func(node catalog.NodeID) bool {
		return node == p.Leader || p.Leaving(node) || !r.nodes.Get(node).Available() || !mustGo && node != p.PinnedLeader
	})
	if len(heirs) > 0 && r.mayResign(p) {
		r.resign(p, slices.MinFunc(heirs, func(a, b catalog.NodeID) int {
			return cmp.Or(catalog.By(a, b, func(node catalog.NodeID) bool { return node != p.PinnedLeader }), p.scales.CompareLeaders(a, b))
		}))
	}
}

// mayResign spaces out the elections of a partition whose heirs keep losing them.
func (r *round) mayResign(p *part) bool {
	const mostDoublings = 7
	return p.history.snubs == 0 || r.lasted(p.history.epoch.since, steadyAfter<<min(p.history.snubs-1, mostDoublings))
}

func (r *round) resign(p *part, heir catalog.NodeID) {
	r.commands, p.idle = append(r.commands, catalog.Resign{Ref: p.ref, Epoch: p.Epoch, Heir: heir}), false
	p.history.heir, p.history.resigned = heir, p.Epoch
	r.resignations++
	for _, l := range []catalog.Load{p.scales.Topic, p.scales.Cluster} {
		l.Leaders[p.Leader]--
		l.Leaders[heir]++
	}
}

// balanceLeaders evens out each topic's leaders, and then the cluster's by moves
// that leave their topics as even.
func (r *round) balanceLeaders() {
	for _, parts := range r.topics {
		r.level(parts, parts[0].scales.Topic.Leaders, func(*part, catalog.NodeID) bool { return true })
	}
	r.level(r.parts, r.load.Leaders, func(p *part, heir catalog.NodeID) bool {
		return p.scales.Topic.Leaders[heir] < p.scales.Topic.Leaders[p.Leader]
	})
}

// pass is a leader and a node that could follow it.
type pass struct{ from, to catalog.NodeID }

// leveller passes leadership from nodes that lead more to those that lead less.
// Two such nodes may share no partition, so it passes along chains of others.
type leveller struct {
	nodes   catalog.Roster
	leads   map[catalog.NodeID]int
	allowed func(p *part, heir catalog.NodeID) bool
	offers  map[pass][]*part
}

func (r *round) level(parts []part, leads map[catalog.NodeID]int, allowed func(*part, catalog.NodeID) bool) {
	if len(parts) < 2 || r.full() || r.even(leads) {
		return
	}
	l := leveller{r.steady, leads, allowed, map[pass][]*part{}}
	for i := range parts {
		p := &parts[i]
		if !p.idle || len(p.Moves) > 0 || p.PinnedLeader == p.Leader || !r.lasted(p.history.version.since, steadyAfter) || !r.mayResign(p) {
			continue
		}
		for _, heir := range p.InSync {
			l.offers[pass{p.Leader, heir}] = append(l.offers[pass{p.Leader, heir}], p)
		}
	}
	for chain := l.next(); chain != nil && !r.full() && r.resignations < 2*catalog.ElectionsAtOnce; chain = l.next() {
		offered := make([]*part, len(chain))
		for i, link := range chain {
			offered[i] = l.offer(link)
		}
		for i, p := range offered {
			r.resign(p, chain[i].to)
		}
	}
}

// offer returns a partition whose leadership can take link, or nil.
func (l *leveller) offer(link pass) *part {
	for ; len(l.offers[link]) > 0; l.offers[link] = l.offers[link][1:] {
		if p := l.offers[link][0]; p.idle && l.allowed(p, link.to) {
			return p
		}
	}
	return nil
}

// next returns a shortest chain from the busiest node that has one to a node
// that leads at least two fewer, or nil.
func (l *leveller) next() []pass {
	order := slices.SortedStableFunc(slices.Values(l.nodes), func(a, b catalog.Node) int { return cmp.Compare(l.leads[a.ID], l.leads[b.ID]) })
	for _, source := range slices.Backward(order) {
		before := map[catalog.NodeID]catalog.NodeID{source.ID: 0}
		for queue := []catalog.NodeID{source.ID}; len(queue) > 0; queue = queue[1:] {
			for _, n := range order {
				if _, seen := before[n.ID]; seen || l.offer(pass{queue[0], n.ID}) == nil {
					continue
				}
				before[n.ID], queue = queue[0], append(queue, n.ID)
				if l.leads[source.ID]-l.leads[n.ID] > 1 {
					var chain []pass
					for to := n.ID; to != source.ID; to = before[to] {
						chain = append(chain, pass{before[to], to})
					}
					return chain
				}
			}
		}
	}
	return nil
}
