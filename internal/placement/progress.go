package placement

import (
	"fmt"
	"slices"

	"example.com/strand/internal/catalog"
)

// Awaits says in words what keeps p, a partition of t, from having a leader and
// all its replicas in sync where they are to stay. It returns "" if nothing does.
func Awaits(nodes catalog.Roster, t *catalog.Topic, p *catalog.Placement) string {
	if p.Electing {
		return "an election"
	}
	for _, m := range p.Moves {
		if !p.Synced(m.To) && !nodes.Get(m.To).Down {
			return fmt.Sprintf("node %d to catch up", m.To)
		}
	}
	for _, node := range p.Replicas {
		if nodes.Get(node).Down {
			return fmt.Sprintf("node %d, which is down", node)
		}
		if !p.Synced(node) {
			return fmt.Sprintf("node %d to catch up", node)
		}
	}
	if t.Ephemeral() {
		return ""
	}
	spare := len(nodes.Spares(p)) > 0
	leaving := slices.IndexFunc(p.Replicas, func(node catalog.NodeID) bool { return nodes.Get(node).Draining })
	switch {
	case p.Unopened():
		return fmt.Sprintf("the barrier in partition %d", p.Origin.Parent)
	case len(p.Moves) > 0:
		return fmt.Sprintf("the end of the move to node %d", p.Moves[0].To)
	case len(p.Replicas) > t.Replicas:
		return "the removal of a replica"
	case spare && (leaving >= 0 || len(p.Replicas) < t.Replicas):
		return "its turn to be copied"
	case leaving >= 0:
		return fmt.Sprintf("a node to take the place of node %d", p.Replicas[leaving])
	case len(p.Replicas) < t.Replicas && t.ChoseReplicas:
		return "a node to hold another replica"
	case p.MinInSync != nodes.FittingMinInSync(t, p):
		return "its new min_in_sync"
	case p.PinnedLeader != 0 && p.PinnedLeader != p.Leader:
		return fmt.Sprintf("node %d to take the lead", p.PinnedLeader)
	}
	return ""
}

// Stable reports whether no partition awaits anything, and nothing would move
// however long the cluster stayed as it is. It is false if c has moved on from view.
func Stable(c *catalog.State, view catalog.View) bool {
	for _, t := range view.Topics {
		for i := range t.Partitions {
			if Awaits(view.Nodes, t, &t.Partitions[i]) != "" {
				return false
			}
		}
	}
	// A tombstone may be all that holds a move back.
	if slices.ContainsFunc(view.Nodes, func(n catalog.Node) bool { return !n.Down && len(c.Tombstones(n.ID)) > 0 }) {
		return false
	}
	pl := New(Config{})
	pl.survey(c, 0)
	return len(pl.Plan(c, steadyAfter)) == 0 && c.Revision() == view.Revision
}
