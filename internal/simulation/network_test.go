package simulation

import (
	"bytes"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/replication"
)

const (
	mostNodes = 5
	// silenceLimit is how long a link can be dead before an end finds out.
	silenceLimit = 1200 * ms
)

// wire is one direction of a link. It keeps order, and loses only all that
// follows some point.
type wire struct {
	from, to  *process
	back      *wire
	busyUntil time.Duration
	severed   bool
	failing   bool // both ends are going to be told
}

func (x *wire) carry(arrive func()) {
	w := x.to.w
	x.busyUntil = max(x.busyUntil, w.now+w.lag(w.linkTime))
	w.schedule(x.busyUntil, x.to, memory, arrive)
}

// connectAll links the processes that have no link and could have one.
func (w *world) connectAll() {
	able := func(n *node) bool { return n.process != nil && n.process.joined && !n.process.paused }
	for i, a := range w.nodes {
		for _, b := range w.nodes[:i] {
			if x := a.dialled[b.id]; able(a) && able(b) && w.now >= a.apartUntil[b.id] && (x == nil || x.failing) {
				w.connect(a.process, b.process)
			}
		}
	}
}

func (w *world) connect(a, b *process) {
	there := &wire{from: a, to: b}
	there.back = &wire{from: b, to: a, back: there}
	a.dialled[b.id] = there
	for _, x := range []*wire{there, there.back} {
		x.carry(func() {
			if !x.failing {
				x.to.setLink(x.from.id, nil)
				x.to.setLink(x.from.id, x.back)
			}
		})
	}
}

// sever breaks the link between two nodes, if there is one.
func (w *world) sever(a, b *node) {
	if a.id < b.id {
		a, b = b, a
	}
	there := a.dialled[b.id]
	if there == nil || there.failing {
		return
	}
	w.tell("link %d-%d breaks", a.id, b.id)
	w.totals[brokenLinks]++
	for _, x := range []*wire{there, there.back} {
		x.failing = true
		w.after(w.upTo(pick(w, 1, w.linkTime, w.linkTime, silenceLimit)), func() { x.severed = true })
		x.from.after(w.upTo(pick(w, w.linkTime, silenceLimit)), memory, func() {
			if x.from.links[x.to.id] == x {
				x.from.setLink(x.to.id, nil)
			}
		})
	}
}

func (w *world) severAll(n *node) {
	for _, other := range w.nodes {
		w.sever(n, other)
	}
}

func (p *process) setLink(to catalog.NodeID, x *wire) {
	if p.links[to] == x {
		return
	}
	p.w.tell("node %d linked to %d: %v", p.id, to, x != nil)
	p.links[to] = x
	p.eachReplica(func(r *replica) { r.LinkChanged(to, x != nil) })
}

var kindNames = [...]string{
	replication.Probe: "Probe", replication.Hello: "Hello", replication.Start: "Start", replication.Rebuild: "Rebuild",
	replication.Append: "Append", replication.Ack: "Ack", replication.Bye: "Bye", replication.Restock: "Restock",
}

func (p *process) send(to catalog.NodeID, m *replication.Message) bool {
	w, x, s := p.w, p.links[to], p.w.topics[m.Topic-1].shards[m.Partition]
	if w.story != nil {
		w.tell("%s %d>%d %s epoch %d session %d index %d entries %d log %v damaged %v linked %v",
			s.dir, p.id, to, kindNames[m.Kind], m.Epoch, m.Session, m.Index, len(m.Entries), m.Log, m.Damaged, x != nil)
	}
	if s.checkSent(p, m); x == nil {
		return false
	}
	var parts [8][]byte
	data := bytes.Join(m.Encode(parts[:0]), nil)
	x.carry(func() {
		if x.severed || x.to.links[p.id] != x.back {
			x.severed = true
			w.totals[lostMessages]++
			return
		}
		m, err := replication.Decode(data)
		if err != nil {
			w.fail(safety, "%v", err)
		} else if r := x.to.replicas[s]; r != nil {
			r.Receive(p.id, m)
		}
	})
	return true
}
