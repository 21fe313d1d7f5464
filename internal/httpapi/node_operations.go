package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/placement"
)

// proposeTimeout bounds the wait for a majority of the controllers.
const proposeTimeout = 8 * time.Second

// node reads a node's id, TCP address or HTTP address, and finds it among nodes.
func (r *request) node(param string, nodes catalog.Roster) catalog.NodeID {
	name := r.required(param)
	var ids []catalog.NodeID
	for _, n := range nodes {
		if name == strconv.FormatUint(uint64(n.ID), 10) || name == n.TCPAddress() || name == n.HTTPAddress() {
			ids = append(ids, n.ID)
		}
	}
	switch len(ids) {
	case 0:
		r.fail(fmt.Errorf("%w: %s is %.80q, which is no node's id or address; /cluster/stats lists them", catalog.ErrNodeNotFound, param, name))
		return 0
	case 1:
	default:
		r.refuse(param, fmt.Sprintf("one of the ids %v, as those nodes have had the same address", ids))
	}
	return ids[0]
}

// presentNode is node for a call that takes an address to mean the node that has it now.
func (a *lookupAPI) presentNode(r *request, param string) catalog.NodeID {
	nodes := catalog.Roster(a.cluster.Catalog().Nodes())
	return r.node(param, nodes.Where(func(n catalog.Node) bool {
		return !nodes.Superseded(n) || r.query.Get(param) == strconv.FormatUint(uint64(n.ID), 10)
	}))
}

func (a *lookupAPI) propose(r *request, cmd catalog.Command) error {
	if r.err != nil {
		return r.err
	}
	ctx, cancel := context.WithTimeout(r.Context(), proposeTimeout)
	defer cancel()
	return a.cluster.Propose(ctx, cmd)
}

func (a *lookupAPI) drain(r *request, _ time.Time) (gauge, error) {
	id := a.presentNode(r, "node")
	return func() (progress, error) {
		view := a.cluster.Catalog().View()
		if view.Nodes.Has(id) && !view.Nodes.Get(id).Draining {
			return progress{}, cancelled("node %d was undrained", id)
		}
		return leftOn(view, id), nil
	}, a.propose(r, catalog.DrainNode{Node: id, Draining: true})
}

func (a *lookupAPI) undrain(r *request, _ time.Time) (gauge, error) {
	return finished, a.propose(r, catalog.DrainNode{Node: a.presentNode(r, "node")})
}

func finished() (progress, error) { return progress{}, nil }

func (a *lookupAPI) remove(r *request, _ time.Time) (gauge, error) {
	param := "remove_node"
	if !r.has(param) && r.has("node") {
		param = "node"
	}
	// Counting the removed lets the call be repeated, and keeps a repeat from
	// hitting a new node at the same address.
	known := a.cluster.Catalog().View()
	id := r.node(param, slices.Concat(known.Nodes, known.Removed))
	return func() (progress, error) {
		view := a.cluster.Catalog().View()
		if view.Removed.Has(id) {
			return finished()
		}
		if !view.Nodes.Get(id).Removing {
			return progress{}, cancelled("node %d was undrained", id)
		}
		p := leftOn(view, id)
		if p.Left == 0 {
			p.Waiting = []string{"the node to be struck off"}
		}
		return p, nil
	}, a.propose(r, catalog.RemoveNode{Node: id})
}

func leftOn(view catalog.View, id catalog.NodeID) (left progress) {
	for _, t := range view.Topics {
		for i := range t.Partitions {
			if p := &t.Partitions[i]; p.Holds(id) && !t.Ephemeral() {
				left.pending(t, i, cmp.Or(placement.Awaits(view.Nodes, t, p), "its turn"))
			}
		}
	}
	return left
}

func cancelled(format string, id catalog.NodeID) error {
	return &failure{http.StatusConflict, "CANCELLED", fmt.Sprintf(format, id)}
}
