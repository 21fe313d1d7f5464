package catalog

import "slices"

// Roster is a list of nodes.
type Roster []Node

// Get returns the node that has id, or the zero Node.
func (r Roster) Get(id NodeID) Node {
	for i := range r {
		if r[i].ID == id {
			return r[i]
		}
	}
	return Node{}
}

// Has reports whether a node has id.
func (r Roster) Has(id NodeID) bool { return r.Get(id).ID != 0 }

// Where returns the nodes that match.
func (r Roster) Where(matches func(Node) bool) Roster {
	return slices.DeleteFunc(slices.Clone(r), func(n Node) bool { return !matches(n) })
}

// Superseded reports whether n is down and another has its address, as when
// its disk was replaced.
func (r Roster) Superseded(n Node) bool {
	return n.Down && slices.ContainsFunc(r, func(other Node) bool {
		return !other.Down && other.TCPPort == n.TCPPort && other.BroadcastAddress == n.BroadcastAddress
	})
}

// Size counts the nodes that can hold replicas, now or once they are back.
func (r Roster) Size() int {
	return len(r.Where(func(n Node) bool { return !n.Draining && !r.Superseded(n) }))
}

// Spares returns the nodes that could take a new replica of p.
func (r Roster) Spares(p *Placement) Roster {
	return r.Where(func(n Node) bool { return n.Available() && !p.Holds(n.ID) })
}

// homes returns where p's replicas can be once the draining nodes are empty.
func (r Roster) homes(p *Placement) Roster {
	return r.Where(func(n Node) bool { return n.Available() || !n.Draining && p.Holds(n.ID) })
}
