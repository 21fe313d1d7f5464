package catalog

import (
	"fmt"
	"maps"
	"slices"
)

const snapshotKind = "snapshot"

type snapshot struct {
	Cluster     ClusterID              `json:"cluster"`
	Revision    Revision               `json:"revision"`
	LastTopic   TopicID                `json:"last_topic"`
	LastChannel ChannelID              `json:"last_channel"`
	Nodes       []Node                 `json:"nodes"`
	Topics      []*Topic               `json:"topics"`
	Removed     Roster                 `json:"removed,omitzero"`
	Tombstones  map[NodeID][]Tombstone `json:"tombstones"`
	Terms       []Mark                 `json:"terms,omitzero"`
	Users       []storedUser           `json:"users,omitzero"`
	Vhosts      []Vhost                `json:"vhosts,omitzero"`
}

// Snapshot encodes the whole state. Equal states give equal bytes.
func (s *State) Snapshot() ([]byte, error) {
	s.mu.RLock()
	users, vhosts := s.access.stored()
	snap := snapshot{s.cluster, s.revision, s.lastTopic, s.lastChannel, s.sortedNodes(), s.sortedTopics(), s.removed, map[NodeID][]Tombstone{}, s.terms, users, vhosts}
	for node := range s.tombstones {
		snap.Tombstones[node] = s.sortedTombstones(node)
	}
	s.mu.RUnlock()
	return seal(snapshotKind, snap)
}

// Restore replaces the whole state with a snapshot's. After an error nothing
// has changed.
func (s *State) Restore(data []byte) error {
	restored, err := readSnapshot(data)
	if err != nil {
		return fmt.Errorf("catalog snapshot: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	restored.touched = Changes{slices.AppendSeq(slices.Collect(maps.Keys(s.topics)), maps.Keys(restored.topics)), true}
	s.tables = restored
	s.announce()
	return nil
}

func readSnapshot(data []byte) (tables, error) {
	kind, body, err := unseal(data)
	if err != nil {
		return tables{}, err
	}
	if kind != snapshotKind {
		return tables{}, fmt.Errorf("found %.40q in its place", kind)
	}
	var snap snapshot
	if err := unmarshalStrict(body, &snap); err != nil {
		return tables{}, err
	}
	s := newTables()
	if s.access, err = restoreAccess(snap.Users, snap.Vhosts); err != nil {
		return tables{}, err
	}
	s.cluster, s.revision, s.removed, s.terms = snap.Cluster, snap.Revision, snap.Removed, snap.Terms
	s.lastTopic, s.lastChannel = snap.LastTopic, snap.LastChannel
	for _, n := range snap.Nodes {
		s.nodes[n.ID] = n
	}
	for i, t := range snap.Topics {
		if t == nil {
			return tables{}, fmt.Errorf("topic %d is null", i)
		}
		s.put(*t)
	}
	for node, ids := range snap.Tombstones {
		for _, id := range ids {
			s.addTombstone(node, id)
		}
	}
	return s, nil
}
