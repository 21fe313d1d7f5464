package controller

import (
	"maps"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

const (
	// tickEvery is how often the leader plans, and how finely it measures absence.
	tickEvery = 250 * time.Millisecond
	// grace is the time that nodes have to find a new leader. They may first
	// spend peer.SilenceLimit on the old one.
	grace = 3 * time.Second
)

// incarnation is a node in one life.
type incarnation struct {
	node catalog.NodeID
	life catalog.Life
}

type presence struct {
	attached bool
	patience time.Duration // left, unless attached
	why      string        // it is down, once patience has run out
}

// liveness decides which nodes are down, for one term of one leader. It counts
// ticks and reads no clock, so a pause of the leader is not held against them.
type liveness map[incarnation]presence

// attach notes an open session.
func (l liveness) attach(who incarnation) { l[who] = presence{attached: true} }

// detach notes the end of a session. One that fell silent has had its time.
func (l liveness) detach(who incarnation, silent bool) {
	l[who] = presence{patience: peer.SilenceLimit, why: "its session closed, and it opened no other"}
	if silent {
		l[who] = presence{why: "it fell silent"}
	}
}

// refute notes a probe's proof that the process is gone. A session outweighs it.
func (l liveness) refute(who incarnation, why string) {
	if !l[who].attached {
		l[who] = presence{why: why}
	}
}

func (l liveness) tick() {
	for who, p := range l {
		p.patience = max(0, p.patience-tickEvery)
		l[who] = p
	}
}

// review returns the commands that would make the catalog true, and the nodes to probe.
func (l liveness) review(nodes []catalog.Node) (changes []catalog.SetDown, missing []catalog.Node) {
	current := map[incarnation]bool{}
	for _, n := range nodes {
		who := incarnation{n.ID, n.Life}
		current[who] = true
		p, known := l[who]
		if !known {
			p = presence{patience: grace, why: "it has not found the new leader"}
			l[who] = p
		}
		switch {
		case p.attached != n.Down: // the catalog is right
		case p.attached || p.patience == 0:
			changes = append(changes, catalog.SetDown{Node: n.ID, Life: n.Life, Down: !p.attached})
		default:
			missing = append(missing, n)
		}
	}
	maps.DeleteFunc(l, func(who incarnation, p presence) bool { return !current[who] && !p.attached })
	return changes, missing
}
