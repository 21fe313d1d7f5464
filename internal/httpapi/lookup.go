package httpapi

import (
	"slices"
	"strconv"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// peer is a node as clients know it.
type peer struct {
	RemoteAddress    string `json:"remote_address"`
	Hostname         string `json:"hostname"`
	BroadcastAddress string `json:"broadcast_address"`
	TCPPort          int    `json:"tcp_port"`
	HTTPPort         int    `json:"http_port"`
	Version          string `json:"version"`
}

func peerOf(n catalog.Node) peer {
	return peer{n.TCPAddress(), n.Hostname, n.BroadcastAddress, n.TCPPort, n.HTTPPort, n.Version}
}

type lookupReply struct {
	Channels  []string `json:"channels"`
	Producers []peer   `json:"producers"`
	// Only for the partitioned dialect.
	Partitions map[message.Partition]peer `json:"partitions,omitzero"`
	Meta       *topicMeta                 `json:"meta,omitzero"`
}

type topicMeta struct {
	Partitions     int  `json:"partition_num"`
	Replicas       int  `json:"replica"`
	Extended       bool `json:"extend_support"`
	Ordered        bool `json:"ordered"`
	MultiPart      bool `json:"multi_part"`
	NoAutoChannels bool `json:"disable_channel_auto_create"`
}

func (a *lookupAPI) lookup(r *request) (reply, error) {
	name, access := r.topic("topic"), r.query.Get("access")
	if access != "" && access != "r" && access != "w" {
		r.refuse("access", "r or w")
	}
	if r.err != nil {
		return nil, r.err
	}
	partitioned := r.has("access") || r.has("metainfo")
	t := a.cluster.Catalog().Topic(name)
	answer := lookupReply{Channels: []string{}, Producers: []peer{}, Partitions: map[message.Partition]peer{}}
	trusted := r.sees(auth.Inspect, name) // anyone else gets only what is needed to connect
	if trusted {
		answer.Channels = channelNames(t)
	}
	if t == nil {
		if partitioned && access != "w" {
			return objectOf(answer)
		}
		return nil, topicNotFound(name)
	}
	only := r.partition(len(t.Partitions))
	if r.err != nil {
		return nil, r.err
	}
	// Producers are exactly the leaders listed: any other would draw a SUB with no partition.
	// A partition without one lists its last, or clients would take the topic to have shrunk.
	for i, p := range t.Partitions {
		number := message.Partition(i)
		leader, known := a.cluster.Catalog().Node(p.Leader)
		if !known || only != message.AnyPartition && only != number {
			continue
		}
		producer := peerOf(leader)
		if !trusted {
			producer.Hostname = producer.BroadcastAddress
		}
		answer.Partitions[number] = producer
		if !slices.Contains(answer.Producers, producer) {
			answer.Producers = append(answer.Producers, producer)
		}
	}
	if !partitioned {
		answer.Partitions = nil
		return objectOf(answer)
	}
	answer.Meta = &topicMeta{
		Partitions: len(t.Partitions), Replicas: min(len(t.Partitions[0].Replicas), t.Replicas), Extended: t.Extended,
		Ordered: t.Ordered, MultiPart: len(t.Partitions) > 1 && !t.Ordered, NoAutoChannels: t.NoAutoChannels,
	}
	return objectOf(answer)
}

// channelNames takes nil for a topic that does not exist.
func channelNames(t *catalog.Topic) []string {
	names := []string{}
	if t != nil {
		for _, ch := range t.Channels {
			names = append(names, ch.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (a *lookupAPI) topics(r *request) (reply, error) {
	names := []string{}
	for _, t := range r.visible(a.cluster.Catalog().Topics()) {
		names = append(names, message.LocalName(t.Name))
	}
	return objectOf(map[string][]string{"topics": names})
}

func (a *lookupAPI) channels(r *request) (reply, error) {
	name := r.topic("topic")
	if r.err != nil {
		return nil, r.err
	}
	return objectOf(map[string][]string{"channels": channelNames(a.cluster.Catalog().Topic(name))})
}

// nodeRow is a node with what it leads.
type nodeRow struct {
	peer
	Topics     []string            `json:"topics"`
	Tombstones []bool              `json:"tombstones"` // one for each topic
	Partitions map[string][]string `json:"partitions"`
}

func (a *lookupAPI) nodes(r *request) (reply, error) {
	rows, view := []nodeRow{}, a.cluster.Catalog().View()
	topics := r.visible(view.Topics)
	for _, n := range view.Nodes.Where(func(n catalog.Node) bool { return !n.Down }) {
		row := nodeRow{peer: peerOf(n), Topics: []string{}, Partitions: map[string][]string{}}
		for _, t := range topics {
			name := message.LocalName(t.Name)
			for number, p := range t.Partitions {
				if p.Leader == n.ID {
					row.Partitions[name] = append(row.Partitions[name], strconv.Itoa(number))
				}
			}
			if row.Partitions[name] != nil {
				row.Topics = append(row.Topics, name)
			}
		}
		row.Tombstones = make([]bool, len(row.Topics))
		rows = append(rows, row)
	}
	return objectOf(map[string][]nodeRow{"producers": rows})
}

func (a *lookupAPI) info(*request) (reply, error) {
	return objectOf(map[string]string{"version": a.self.Version})
}

func (a *nodeAPI) info(*request) (reply, error) {
	self := a.broker.Self()
	return objectOf(struct {
		Version          string `json:"version"`
		BroadcastAddress string `json:"broadcast_address"`
		Hostname         string `json:"hostname"`
		HTTPPort         int    `json:"http_port"`
		TCPPort          int    `json:"tcp_port"`
		StartTime        int64  `json:"start_time"`
		Partitioned      bool   `json:"ha_support"`
	}{self.Version, self.BroadcastAddress, self.Hostname, self.HTTPPort, self.TCPPort, a.broker.Started().Unix(), true})
}
