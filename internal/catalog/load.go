package catalog

import (
	"cmp"
	"maps"
)

// Load counts what each node holds, of one topic or of many.
type Load struct {
	Replicas, Leaders map[NodeID]int
}

// NewLoad returns a count of nothing.
func NewLoad() Load { return Load{map[NodeID]int{}, map[NodeID]int{}} }

// Add counts p n times, as it will be once its moves and its election end.
func (l Load) Add(p *Placement, n int) {
	for _, node := range p.Replicas {
		if !p.Leaving(node) {
			l.Replicas[node] += n
		}
	}
	l.Leaders[cmp.Or(p.Heir, p.Leader)] += n
}

// AddTopic counts each of t's partitions n times.
func (l Load) AddTopic(t *Topic, n int) {
	for i := range t.Partitions {
		l.Add(&t.Partitions[i], n)
	}
}

// Cost is how much company a replica has on a node. A replica belongs where it is least.
type Cost struct {
	Zone    int // its partition's other replicas in the node's zone
	Topic   int // its topic's other replicas on the node
	Cluster int // all other replicas on the node
}

// Compare orders costs: zones matter most, and then the topic.
func (c Cost) Compare(d Cost) int {
	return cmp.Or(cmp.Compare(c.Zone, d.Zone), cmp.Compare(c.Topic, d.Topic), cmp.Compare(c.Cluster, d.Cluster))
}

// Scales weigh nodes for the partitions of one topic.
type Scales struct {
	Nodes          Roster
	Topic, Cluster Load
}

// Add counts p n times.
func (s Scales) Add(p *Placement, n int) {
	s.Topic.Add(p, n)
	s.Cluster.Add(p, n)
}

// Cost is that of a replica on n, which is not yet counted, beside others of its partition.
func (s Scales) Cost(n Node, others []NodeID) Cost {
	c := Cost{Topic: s.Topic.Replicas[n.ID], Cluster: s.Cluster.Replicas[n.ID]}
	for _, other := range others {
		if n.Zone != "" && s.Nodes.Get(other).Zone == n.Zone {
			c.Zone++
		}
	}
	return c
}

// CompareLeaders orders nodes by how much they lead.
func (s Scales) CompareLeaders(a, b NodeID) int {
	return cmp.Or(cmp.Compare(s.Topic.Leaders[a], s.Topic.Leaders[b]), cmp.Compare(s.Cluster.Leaders[a], s.Cluster.Leaders[b]))
}

// census is the whole cluster's load, brought up to date only when it is needed.
// Ephemeral topics are counted apart, so that their coming and going moves no data.
type census struct {
	durable, ephemeral Load
	outdated           map[string]*Topic // as last counted, which may be nil
}

func newCensus() census { return census{NewLoad(), NewLoad(), map[string]*Topic{}} }

func (c census) of(t *Topic) Load {
	if t.Ephemeral() {
		return c.ephemeral
	}
	return c.durable
}

// loadBeside returns a copy of the load of all topics of t's kind.
func (s *tables) loadBeside(t *Topic) Load {
	for name, was := range s.census.outdated {
		if was != nil {
			s.census.of(was).AddTopic(was, -1)
		}
		if is := s.topics[name]; is != nil {
			s.census.of(is).AddTopic(is, 1)
		}
		delete(s.drafts, name) // what is counted must not change
	}
	s.census.outdated = map[string]*Topic{}
	l := s.census.of(t)
	return Load{maps.Clone(l.Replicas), maps.Clone(l.Leaders)}
}
