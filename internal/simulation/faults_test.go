package simulation

import (
	"time"

	"example.com/strand/internal/catalog"
)

// fault strikes a node, or the cluster near it.
type fault struct {
	name   string
	weight int
	strike func(*world, *node)
}

var faults = []fault{
	{"power cut", 4, onProcess(func(p *process) { p.die(true) })},
	{"kill", 2, onProcess(func(p *process) { p.die(false) })},
	{"death in a write", 4, func(w *world, n *node) { n.diesIn = 1 + w.rng.IntN(pick(w, 4, 20)) }},
	{"blackout", 1, (*world).blackout},
	{"graceful stop", 2, onProcess(func(p *process) { p.after(0, memory, p.stop) })},
	{"pause", 2, onProcess((*process).pause)},
	{"broken link", 3, func(w *world, n *node) { w.part(n, pick(w, w.nodes...), pick(w, 0, w.spell())) }},
	{"network partition", 4, (*world).split},
	{"cut off from the controllers", 2, func(w *world, n *node) { n.offlineUntil = w.now + w.spell() }},
	{"controllers away", 1, func(w *world, _ *node) { w.awayUntil = w.now + w.spell() }},
	{"wrongly marked down", 2, (*world).slander},
	{"failed sync", 2, func(w *world, n *node) { n.failsIn = 1 + w.rng.IntN(6) }},
	{"hung disk", 1, func(w *world, n *node) { n.hangsFor = pick(w, w.spell(), 12*time.Second) }},
	{"full disk", 2, (*world).exhaust},
	{"move", 2, (*world).move},
	{"drain", 1, (*world).drain},
	{"change of replica count", 1, (*world).resize},
	{"growth", 2, (*world).grow},
	{"an operator's action", 4, (*world).meddle},
}

// planFaults schedules the faults, each amid publishes, and returns how long they
// go on. A seed leaves some kinds out, so that the others come thick.
func (w *world) planFaults() (end time.Duration) {
	bag := []fault{pick(w, faults...)}
	for _, f := range faults {
		if w.chance(0.6) {
			for range f.weight {
				bag = append(bag, f)
			}
		}
	}
	busy := 3 * (w.syncTime + w.linkTime)
	for range 4 + w.rng.IntN(pick(w, 10, 10, 10, 50)) {
		end += w.upTo(pick(w, busy, 4*w.raftTime, time.Second, 4*time.Second))
		w.after(end, func() {
			t := pick(w, w.topics...)
			pick(w, t.producers...).burst(2 * busy)
			w.after(w.upTo(busy), func() { w.strike(pick(w, bag...), pick(w, t.shards...).placement()) })
		})
	}
	if w.floods {
		w.after(w.upTo(end), w.topics[0].producers[0].flood)
	}
	return end + 2*busy + w.spell()
}

func (w *world) strike(f fault, near *catalog.Placement) {
	id := pick(w, near.Leader, near.Leader, pick(w, near.Replicas...), pick(w, near.Replicas...), pick(w, w.nodes...).id)
	w.tell("FAULT at node %d: %s", id, f.name)
	f.strike(w, w.node(id))
}

func onProcess(f func(*process)) func(*world, *node) {
	return func(_ *world, n *node) {
		if n.process != nil {
			f(n.process)
		}
	}
}

func (w *world) blackout(*node) {
	w.totals[blackouts]++
	for _, n := range w.nodes {
		if n.process != nil {
			n.process.die(true)
		}
	}
}

func (p *process) pause() {
	w := p.w
	w.totals[pauses]++
	p.paused = true
	w.after(silenceLimit, func() {
		if p.paused && !p.dead {
			w.severAll(p.node)
		}
	})
	w.after(w.spell(), func() {
		w.tell("node %d resumes", p.id)
		p.paused = false
		p.unpark()
	})
}

// part keeps two nodes apart for d.
func (w *world) part(a, b *node, d time.Duration) {
	w.sever(a, b)
	a.apartUntil[b.id], b.apartUntil[a.id] = w.now+d, w.now+d
}

// split cuts n, and maybe another, off from the rest and maybe from the controllers.
func (w *world) split(n *node) {
	d, ally, offline := w.spell(), pick(w, n, pick(w, w.nodes...)), w.chance(0.7)
	for _, a := range []*node{n, ally} {
		for _, b := range w.nodes {
			if b != n && b != ally {
				w.part(a, b, d)
			}
		}
		if offline {
			a.offlineUntil = w.now + d
		}
	}
}

// slander marks a node down, and sometimes keeps that from it.
func (w *world) slander(n *node) {
	if w.chance(0.5) {
		n.offlineUntil = w.now + w.spell()
	}
	w.submit(catalog.SetDown{Node: n.id, Life: n.lives, Down: true})
}

func (w *world) exhaust(n *node) {
	if n.atWatermark = w.chance(0.3); !n.atWatermark {
		n.fillDisk(pick[int64](w, 0, 200, 5000))
	}
	w.after(w.spell(), n.freeDisk)
}

func (w *world) move(from *node) {
	s := pick(w, pick(w, w.topics...).shards...)
	w.submit(catalog.MovePartition{
		Ref: s.topic.spec.Ref(s.number), Version: s.placement().Version, From: from.id, To: pick(w, w.nodes...).id, Lead: w.chance(0.5),
	})
}

func (w *world) drain(n *node) { w.submit(catalog.DrainNode{Node: n.id, Draining: true}) }

func (w *world) resize(*node) {
	w.submit(catalog.SetReplicas{Topic: pick(w, w.topics...).name, Replicas: w.someReplicas()})
}

func (w *world) grow(*node) {
	if t := pick(w, w.topics...); len(t.shards) <= 2 && t.spec.KeepsOrder() && w.apply(catalog.GrowTopic{Topic: t.name, Partitions: 2 * len(t.shards)}) {
		w.totals[growths]++
		pick(w, t.producers...).lookUp()
	}
}

// heal stops all faults. Those that have a set end still run to it.
func (w *world) heal() {
	w.tell("HEALING")
	w.healed = true
	for _, n := range w.nodes {
		n.diskFaults = diskFaults{}
		n.freeDisk()
	}
}
