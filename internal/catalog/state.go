// Package catalog is the cluster's replicated state machine: its nodes, users,
// vhosts, topics and channels, and where each partition lives. It does no I/O and
// reads no clock, so the same commands give the same state on every node.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/strand/internal/message"
)

// Reasons for refusing a command.
var (
	ErrTopicNotFound   = errors.New("topic not found")
	ErrChannelNotFound = errors.New("channel not found")
	ErrTopicExists     = errors.New("topic already exists")
	ErrNodeNotFound    = errors.New("node not found")
	ErrStale           = errors.New("request is out of date")
	ErrConflict        = errors.New("another change came first")
	ErrShunned         = errors.New("this node is tombstoned for the topic")
	ErrInvalid         = errors.New("invalid request")
	ErrLimit           = errors.New("limit reached")
	ErrUserNotFound    = errors.New("user not found")
	ErrUserExists      = errors.New("user already exists")
	ErrVhostNotFound   = errors.New("vhost not found")
	ErrVhostExists     = errors.New("vhost already exists")
	ErrVhostInUse      = errors.New("vhost has topics")
)

// State is the catalog. It is safe for concurrent use.
type State struct {
	mu sync.RWMutex
	tables
	changed  chan struct{} // nil if nobody waits
	watchers []*Watcher

	published atomic.Pointer[Access] // tables.access, between commands
}

// tables is what commands change. A command that fails leaves it untouched.
type tables struct {
	cluster     ClusterID
	revision    Revision
	terms       []Mark // where each of the latest began
	lastTopic   TopicID
	lastChannel ChannelID
	nodes       map[NodeID]Node
	topics      map[string]*Topic
	removed     Roster // may never return
	tombstones  map[NodeID]map[Tombstone]struct{}
	census      census
	access      *Access
	tally       tally
	limits      limits

	// Of the Apply under way:
	touched Changes
	drafts  map[string]*Topic // which no reader has seen
}

// New returns an empty catalog.
func New() *State {
	s := &State{tables: newTables()}
	s.published.Store(s.access)
	return s
}

func newTables() tables {
	return tables{
		nodes:      map[NodeID]Node{},
		topics:     map[string]*Topic{},
		tombstones: map[NodeID]map[Tombstone]struct{}{},
		census:     newCensus(),
		access:     newAccess(),
		tally:      tally{topics: map[message.Vhost]int{}},
		limits:     standardLimits,
		drafts:     map[string]*Topic{},
	}
}

// Apply carries out c. After an error nothing has changed.
func (s *State) Apply(c Command) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := c.apply(&s.tables); err != nil {
		return err
	}
	s.revision++
	s.announce()
	return nil
}

// Cluster returns the cluster's id.
func (s *State) Cluster() ClusterID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.cluster
}

// Topic returns the topic called name, or nil.
func (s *State) Topic(name string) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topics[name]
}

// Topics returns every topic, by name.
func (s *State) Topics() []*Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sortedTopics()
}

// Node returns the node that has id.
func (s *State) Node(id NodeID) (Node, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	n, ok := s.nodes[id]
	return n, ok
}

// Nodes returns every node, by id.
func (s *State) Nodes() []Node {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sortedNodes()
}

// View is the catalog as it stood at one moment.
type View struct {
	Revision Revision
	Nodes    Roster
	Removed  Roster
	Topics   []*Topic // by name
}

// View returns nodes and topics that agree with each other.
func (s *State) View() View {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return View{s.revision, s.sortedNodes(), s.removed, s.sortedTopics()}
}

func (s *tables) sortedTopics() []*Topic {
	return slices.SortedFunc(maps.Values(s.topics), func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *tables) sortedNodes() Roster {
	return slices.SortedFunc(maps.Values(s.nodes), func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
}

func (s *tables) node(id NodeID) (Node, error) {
	n, ok := s.nodes[id]
	if !ok {
		return n, fmt.Errorf("%w: %d", ErrNodeNotFound, id)
	}
	return n, nil
}

// topic returns a copy of a topic, for put. It still shares its slices with readers.
func (s *tables) topic(name string) (Topic, error) {
	t := s.topics[name]
	if t == nil {
		return Topic{}, fmt.Errorf("%w: %.80q", ErrTopicNotFound, name)
	}
	return *t, nil
}

func (s *tables) put(t Topic) *Topic {
	s.touch(t.Name)
	s.tally.add(s.topics[t.Name], -1)
	s.tally.add(&t, 1)
	s.topics[t.Name] = &t
	return &t
}

// touch comes before a topic is made, replaced or deleted.
func (s *tables) touch(name string) {
	s.touched.Topics = append(s.touched.Topics, name)
	if _, noted := s.census.outdated[name]; !noted {
		s.census.outdated[name] = s.topics[name]
	}
}

func (s *tables) putNode(n Node) { s.nodes[n.ID], s.touched.Nodes = n, true }
