package httpapi

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// tombstone has lookups stop naming a node for a topic. Hiding a leader would only
// strand its messages, so the lead of each partition goes to another replica.
func (a *lookupAPI) tombstone(r *request, deadline time.Time) (gauge, error) {
	name, node, restore := r.topic("topic"), a.presentNode(r, "node"), r.boolean("restore", false)
	t, err := a.existingTopic(r, name)
	if err != nil {
		return nil, err
	}
	// This comes first, since nsqadmin goes on to its deletion even if the rest fails.
	if err := a.propose(r, catalog.ShunNode{Topic: name, Node: node, Shunned: !restore}); err != nil {
		return nil, err
	}
	if restore {
		return finished, a.restoreLeader(r, t, node, deadline)
	}
	heirs, err := heirsOf(t, node, a.cluster.Catalog().Nodes())
	for i := 0; i < len(heirs) && err == nil; i++ {
		if number := message.Partition(i); heirs[i] != 0 {
			err = a.compareAndSet(r, t, number, deadline, func(version uint64) catalog.Command {
				return catalog.MovePartition{Ref: t.Ref(number), Version: version, To: heirs[i], Lead: true}
			})
		}
	}
	return a.eachPartition(t, func(_ catalog.Roster, _ *catalog.Topic, p *catalog.Placement) string {
		if p.Leader == node {
			return "another leader"
		}
		return ""
	}), err
}

// heirsOf picks a leader other than node for each partition that node could lead. Those that
// it only follows keep theirs, pinned, or balancing would hand it some of them instead.
func heirsOf(t *catalog.Topic, node catalog.NodeID, nodes catalog.Roster) ([]catalog.NodeID, error) {
	heirs := make([]catalog.NodeID, len(t.Partitions))
	for i, p := range t.Partitions {
		if !p.Holds(node) {
			continue
		}
		fit := slices.DeleteFunc(slices.Clone(p.InSync), func(id catalog.NodeID) bool { return id == node || !nodes.Get(id).Available() })
		switch {
		case slices.Contains(fit, p.Leader):
			heirs[i] = p.Leader
		case len(fit) > 0:
			heirs[i] = fit[i%len(fit)]
		case p.Leader == node:
			return nil, &failure{http.StatusConflict, "NO_OTHER_REPLICA", fmt.Sprintf(
				"no other node is in sync for %s; /topic/partition/move takes it elsewhere", localName(t.Ref(message.Partition(i))))}
		}
	}
	return heirs, nil
}

func localName(ref catalog.Ref) string {
	ref.Topic = message.LocalName(ref.Topic)
	return ref.Name()
}

func (a *lookupAPI) restoreLeader(r *request, t *catalog.Topic, node catalog.NodeID, deadline time.Time) (err error) {
	for i := 0; i < len(t.Partitions) && err == nil; i++ {
		if p, number := &t.Partitions[i], message.Partition(i); p.Holds(node) && p.PinnedLeader != 0 && p.PinnedLeader != node {
			err = a.compareAndSet(r, t, number, deadline, func(version uint64) catalog.Command {
				return catalog.Unpin{Ref: t.Ref(number), Version: version}
			})
		}
	}
	return err
}
