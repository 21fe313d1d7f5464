package simulation

import (
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/placement"
)

const planEvery = 250 * ms

// controller stands for the controllers and their Raft log.
type controller struct {
	catalog   *catalog.State
	commands  []catalog.Command // those that took effect
	planner   *placement.Planner
	awayUntil time.Duration
}

func (w *world) openController() {
	w.catalog = catalog.New()
	w.plan()
}

// plan is the periodic work of the controllers' leader.
func (w *world) plan() {
	w.after(planEvery, w.plan)
	w.connectAll()
	if w.now < w.awayUntil {
		w.planner = nil
		return
	}
	if w.planner == nil {
		w.planner = placement.New(placement.Config{ReplaceAfter: w.replaceAfter})
		for _, n := range w.nodes {
			n.heard = w.now
		}
	}
	for _, n := range w.nodes {
		if p := n.process; p != nil && !p.paused && w.now >= n.offlineUntil {
			n.heard = w.now
		}
		known, ok := w.catalog.Node(n.id)
		if ok && known.Down != (w.now-n.heard >= w.downAfter) {
			w.submit(catalog.SetDown{Node: n.id, Life: known.Life, Down: !known.Down})
		}
		if known.Draining && w.healed {
			w.submit(catalog.DrainNode{Node: n.id})
		}
	}
	for _, c := range w.planner.Plan(w.catalog, w.now) {
		w.submit(c)
	}
}

// submit is a controller's own proposal, which is lost if they are away.
func (w *world) submit(c catalog.Command) {
	w.after(w.lag(w.raftTime), func() {
		if w.now >= w.awayUntil {
			w.apply(c)
		}
	})
}

// reachable returns when the node can next talk to the controllers.
func (n *node) reachable() time.Duration { return max(n.w.now, n.w.awayUntil, n.offlineUntil) }

// propose sends a process's commands in order. Each may also take effect again, much later.
func (p *process) propose(c catalog.Command) {
	w := p.w
	p.proposedUntil = max(p.proposedUntil, p.reachable()+w.lag(w.raftTime))
	arrive := func() {
		if p.dead && w.chance(0.5) {
			return
		}
		if w.apply(c) && p.dead {
			w.totals[lateProposals]++
		}
	}
	w.schedule(p.proposedUntil, nil, memory, arrive)
	if !w.healed && w.chance(0.1) {
		w.schedule(p.proposedUntil+w.spell(), nil, memory, arrive)
	}
}

// apply commits a command, and reports whether it took effect.
func (w *world) apply(c catalog.Command) bool {
	if err := w.catalog.Apply(c); err != nil {
		w.tell("catalog refuses %T%+v: %v", c, c, err)
		return false
	}
	w.tell("catalog applies %T%+v", c, c)
	switch c := c.(type) {
	case catalog.FinishMove:
		w.totals[moves]++
	case catalog.CastVote:
		w.shard(c.Ref).voters[c.Epoch] |= 1 << c.Vote.Node
	}
	w.commands = append(w.commands, c)
	for _, t := range w.topics {
		t.changed()
	}
	for _, n := range w.nodes {
		if n.process != nil {
			n.process.feed()
		}
	}
	return true
}

// feed has the commands so far reach the process's own catalog.
func (p *process) feed() {
	w, end := p.w, len(p.w.commands)
	p.fedUntil = max(p.fedUntil, p.reachable()+w.lag(w.raftTime))
	w.schedule(p.fedUntil, p, memory, func() {
		for ; p.applied < end; p.applied++ {
			if err := p.catalog.Apply(w.commands[p.applied]); err != nil {
				w.fail(safety, "node %d's catalog has drifted: %v", p.id, err)
			}
		}
		if p.syncing != nil && p.syncing.need == task && p.keepsRoles() {
			p.reconcile()
		} else {
			p.after(0, turn, p.reconcile)
		}
	})
}

// keepsRoles reports whether the process can act on its catalog without waiting for the disk.
func (p *process) keepsRoles() bool {
	return !slices.ContainsFunc(p.w.topics, func(t *topic) bool {
		spec := p.catalog.Topic(t.name)
		return spec != nil && slices.ContainsFunc(t.shards[:len(spec.Partitions)], func(s *shard) bool {
			r, next := p.replicas[s], &spec.Partitions[s.number]
			if r == nil || !next.Holds(p.id) {
				return r != nil || next.Holds(p.id)
			}
			return r.placement().Epoch != next.Epoch || r.placement().Electing != next.Electing
		})
	})
}
