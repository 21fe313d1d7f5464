package httpapi

import (
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/placement"
	"example.com/strand/internal/segment"
)

type clusterReply struct {
	Quorum bool           `json:"quorum"`
	Stable bool           `json:"stable"`
	Moving int            `json:"moving"`
	Nodes  []clusterNode  `json:"nodes"`
	Topics []clusterTopic `json:"topics"`
}

type clusterNode struct {
	ID          catalog.NodeID `json:"id"`
	TCPAddress  string         `json:"tcp_address"`
	HTTPAddress string         `json:"http_address"`
	Zone        string         `json:"zone"`
	Up          bool           `json:"up"`
	Stopping    bool           `json:"stopping"`
	Draining    bool           `json:"draining"`
	Removing    bool           `json:"removing"`
	Leaders     int            `json:"leaders"`
	Replicas    int            `json:"replicas"`
}

type clusterTopic struct {
	Name       string             `json:"name"`
	Vhost      message.Vhost      `json:"vhost"`
	Replicas   int                `json:"replicator"`
	Partitions []clusterPartition `json:"partitions"`
}

type clusterPartition struct {
	Partition int              `json:"partition"`
	Leader    catalog.NodeID   `json:"leader"`
	Epoch     segment.Epoch    `json:"epoch"`
	Electing  bool             `json:"electing"`
	Writable  bool             `json:"writable"`
	Replicas  []catalog.NodeID `json:"replicas"`
	InSync    []catalog.NodeID `json:"in_sync"`
	MinInSync int              `json:"min_in_sync"`
	Eligible  []catalog.NodeID `json:"eligible,omitempty"`
	Pinned    bool             `json:"pinned,omitzero"`
	Moves     []catalog.Move   `json:"moves,omitempty"`
	Awaits    string           `json:"waiting_for,omitzero"`
}

func (a *lookupAPI) hasQuorum() bool {
	q, ok := a.cluster.(Quorum)
	return !ok || q.HasQuorum()
}

func (a *lookupAPI) clusterStats(r *request) (reply, error) {
	r.widen()
	view, quorum := a.cluster.Catalog().View(), a.hasQuorum()
	answer := clusterReply{Quorum: quorum, Stable: quorum && placement.Stable(a.cluster.Catalog(), view), Nodes: []clusterNode{}, Topics: []clusterTopic{}}
	leaders, replicas := map[catalog.NodeID]int{}, map[catalog.NodeID]int{}
	for _, t := range r.visible(view.Topics) {
		row := clusterTopic{Replicas: t.Replicas}
		row.Vhost, row.Name = message.SplitTopic(t.Name)
		for i := range t.Partitions {
			p := &t.Partitions[i]
			row.Partitions = append(row.Partitions, clusterPartition{
				Partition: i, Leader: p.Leader, Epoch: p.Epoch, Electing: p.Electing,
				Writable: p.Writable() && !view.Nodes.Get(p.Leader).Down,
				Replicas: p.Replicas, InSync: p.InSync, MinInSync: p.MinInSync, Eligible: p.Eligible,
				Pinned: p.Pinned, Moves: p.Moves, Awaits: placement.Awaits(view.Nodes, t, p),
			})
			answer.Moving += len(p.Moves)
			if !p.Electing {
				leaders[p.Leader]++
			}
			for _, node := range p.Replicas {
				replicas[node]++
			}
		}
		answer.Topics = append(answer.Topics, row)
	}
	for _, n := range view.Nodes {
		answer.Nodes = append(answer.Nodes, clusterNode{
			ID: n.ID, TCPAddress: n.TCPAddress(), HTTPAddress: n.HTTPAddress(), Zone: n.Zone,
			Up: !n.Down, Stopping: n.Stopping, Draining: n.Draining, Removing: n.Removing,
			Leaders: leaders[n.ID], Replicas: replicas[n.ID],
		})
	}
	return objectOf(answer)
}
