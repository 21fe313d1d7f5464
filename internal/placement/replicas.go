package placement

import (
	"cmp"
	"slices"

	"example.com/strand/internal/catalog"
)

// advance finishes or cancels one of p's moves.
func (r *round) advance(p *part) {
	for _, m := range p.Moves {
		if r.pointless(p, m) && r.try(p, catalog.CancelMove{Ref: p.ref, Version: p.Version, Move: m}) ||
			p.Synced(m.To) && r.try(p, catalog.FinishMove{Ref: p.ref, Version: p.Version, Move: m}) {
			return
		}
	}
}

// pointless reports whether m cannot be finished, or no longer needs to be.
func (r *round) pointless(p *part, m catalog.Move) bool {
	from, to := r.nodes.Get(m.From), r.nodes.Get(m.To)
	switch {
	case to.Draining || r.gone[to.ID] || to.Down && p.Short() && r.unchanged(to.ID, rescueDownAfter):
		return true
	case p.Synced(to.ID):
		// The partition has since come to want both.
		left := slices.DeleteFunc(p.staying(0), func(node catalog.NodeID) bool { return r.gone[node] })
		return from.Available() && len(left) < p.topic.Replicas
	case m.Reason == catalog.ReasonGain:
		return len(p.staying(0)) > p.topic.Replicas
	case m.Reason == catalog.ReasonReplace:
		return from.Available() && p.Synced(from.ID)
	case m.Reason == catalog.ReasonDrain:
		return !from.Draining && !from.Down
	}
	return false
}

// rescue brings in a replica for a partition that has too few in sync.
//
// One that is catching up on a long log looks just like one that cannot reach
// the leader. So none is dropped for being slow: it gets a rival, at most one,
// and the first in sync stays.
func (r *round) rescue(p *part) {
	if !p.Short() {
		return
	}
	var coming int
	var missing []catalog.NodeID
	for _, node := range p.Replicas {
		switch {
		case p.Synced(node):
		case p.Joining(node):
			coming++
		case r.overdue(p, node):
			missing = append(missing, node)
		}
	}
	needed := p.MinInSync - len(p.InSync)
	if len(missing) == 0 || coming > needed ||
		coming == needed && !r.lasted(p.history.version.since, max(r.config.ReplaceAfter, rescueUpAfter)) {
		return
	}
	from := slices.MaxFunc(missing, func(a, b catalog.NodeID) int {
		return cmp.Or(
			catalog.By(a, b, func(node catalog.NodeID) bool { return !p.Leaving(node) }),
			catalog.By(a, b, func(node catalog.NodeID) bool { return r.nodes.Get(node).Down }),
		)
	})
	r.bringIn(p, from, catalog.ReasonReplace)
}

// overdue reports whether a Short partition has waited long enough for node.
func (r *round) overdue(p *part, node catalog.NodeID) bool {
	if r.nodes.Get(node).Down {
		return r.gone[node] || r.unchanged(node, rescueDownAfter)
	}
	return r.unchanged(node, rescueUpAfter) && r.lasted(p.history.short.since, rescueUpAfter)
}

// repair gives p the replicas that its topic wants, on nodes that are to keep them.
func (r *round) repair(p *part) {
	if p.MinInSync != r.nodes.FittingMinInSync(p.topic, p.Placement) {
		r.try(p, catalog.FitMinInSync{Ref: p.ref, Version: p.Version})
		return
	}
	if slices.ContainsFunc(p.Moves, func(m catalog.Move) bool { return !p.Synced(m.To) }) {
		return
	}
	if len(p.Replicas) > p.topic.Replicas && len(p.Moves) == 0 {
		r.drop(p, r.leastUseful(p))
		return
	}
	staying := p.staying(0)
	for _, node := range staying {
		draining := r.nodes.Get(node).Draining
		if r.gone[node] && r.bringIn(p, node, catalog.ReasonReplace) ||
			draining && (r.bringIn(p, node, catalog.ReasonDrain) || !r.awaitsSpare(p, node) && r.drop(p, node)) {
			return
		}
	}
	if len(staying) < p.topic.Replicas {
		r.bringIn(p, 0, catalog.ReasonGain)
	}
}

// awaitsSpare reports whether a node could take the replica on from, now or after a restart.
func (r *round) awaitsSpare(p *part, from catalog.NodeID) bool {
	patient := !r.nodes.Get(from).Lost()
	return slices.ContainsFunc(r.nodes, func(n catalog.Node) bool {
		return !p.Holds(n.ID) && (n.Available() || patient && !n.Draining && !r.gone[n.ID])
	})
}

func (r *round) leastUseful(p *part) catalog.NodeID {
	return slices.MaxFunc(p.Replicas, func(a, b catalog.NodeID) int {
		return cmp.Or(
			catalog.By(a, b, func(node catalog.NodeID) bool { return r.gone[node] }),
			catalog.By(a, b, func(node catalog.NodeID) bool { return r.nodes.Get(node).Draining }),
			catalog.By(a, b, func(node catalog.NodeID) bool { return !p.Synced(node) || r.nodes.Get(node).Down }),
			catalog.By(a, b, func(node catalog.NodeID) bool { return node != p.PinnedLeader }),
			catalog.By(a, b, func(node catalog.NodeID) bool { return node != p.Leader }),
			p.cost(a).Compare(p.cost(b)),
		)
	})
}

func (r *round) drop(p *part, node catalog.NodeID) bool {
	dropped := r.try(p, catalog.DropReplica{Ref: p.ref, Version: p.Version, Node: node})
	if dropped {
		p.shift(node, 0)
	}
	return dropped
}

// bringIn starts a move to the best node that can take it. If that is busy, a
// partition that takes publishes waits for it, to save moving twice.
func (r *round) bringIn(p *part, from catalog.NodeID, reason catalog.Reason) bool {
	spares, others := r.nodes.Spares(p.Placement), p.staying(from)
	slices.SortStableFunc(spares, func(a, b catalog.Node) int { return p.scales.Cost(a, others).Compare(p.scales.Cost(b, others)) })
	for _, to := range spares {
		if !p.Short() && r.copying[to.ID] >= maxCatchUps {
			break
		}
		if r.copying[to.ID] < maxRescues && r.start(p, catalog.Move{From: from, To: to.ID, Reason: reason}) {
			return true
		}
	}
	return false
}

func (r *round) start(p *part, m catalog.Move) bool {
	started := r.try(p, catalog.StartMove{Ref: p.ref, Version: p.Version, Move: m})
	if started {
		r.copying[m.To]++
		p.shift(m.From, m.To)
	}
	return started
}

func (r *round) balanceReplicas() {
	zoned, clusterEven := slices.ContainsFunc(r.nodes, func(n catalog.Node) bool { return n.Zone != "" }), r.even(r.load.Replicas)
	for _, parts := range r.topics {
		even := clusterEven && (len(parts) == 1 || r.even(parts[0].scales.Topic.Replicas))
		r.each(parts, func(p *part) {
			if !even || zoned && slices.ContainsFunc(p.Replicas, func(node catalog.NodeID) bool { return p.cost(node).Zone > 0 }) {
				r.cheapen(p)
			}
		})
	}
}

// cheapen moves p's dearest replica that has a cheaper place.
func (r *round) cheapen(p *part) {
	if p.Pinned || len(p.Moves) > 0 || len(p.Replicas) != p.topic.Replicas || len(p.Replicas) >= len(r.steady) ||
		slices.ContainsFunc(p.Replicas, func(node catalog.NodeID) bool { return !p.Synced(node) || !r.steady.Has(node) }) {
		return
	}
	var best catalog.Move
	var dearest catalog.Cost
	for _, from := range p.Replicas {
		cost, others := p.cost(from), p.staying(from)
		if best.To != 0 && cmp.Or(cost.Compare(dearest), catalog.By(from, best.From, func(node catalog.NodeID) bool { return node != p.Leader })) <= 0 {
			continue
		}
		cheapest := cost
		for _, to := range r.steady {
			if c := p.scales.Cost(to, others); c.Compare(cheapest) < 0 && !p.Holds(to.ID) {
				best, dearest, cheapest = catalog.Move{From: from, To: to.ID, Reason: catalog.ReasonBalance}, cost, c
				if c.Zone < cost.Zone {
					best.Reason = catalog.ReasonZone
				}
			}
		}
	}
	if best.To != 0 && r.copying[best.To] < maxCatchUps {
		r.start(p, best)
	}
}
