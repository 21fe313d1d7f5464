package localcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/loopback"
)

const (
	// patience bounds each wait, so that a context without a deadline will do.
	patience     = 2 * time.Minute
	statsTimeout = 5 * time.Second
)

// Stats is the answer to GET /cluster/stats.
type Stats struct {
	Stable bool         `json:"stable"`
	Nodes  []NodeStats  `json:"nodes"`
	Topics []TopicStats `json:"topics"`
}

// NodeStats is a node as the lookupds see it.
type NodeStats struct {
	ID          catalog.NodeID `json:"id"`
	TCPAddress  string         `json:"tcp_address"`
	HTTPAddress string         `json:"http_address"`
	Zone        string         `json:"zone"`
	Up          bool           `json:"up"`
	Draining    bool           `json:"draining"`
	Leaders     int            `json:"leaders"`
	Replicas    int            `json:"replicas"`
}

// TopicStats lists a topic's partitions.
type TopicStats struct {
	Name       string           `json:"name"`
	Partitions []PartitionStats `json:"partitions"`
}

// PartitionStats says where a partition is.
type PartitionStats struct {
	Partition int              `json:"partition"`
	Leader    catalog.NodeID   `json:"leader"`
	Epoch     uint64           `json:"epoch"`
	Electing  bool             `json:"electing"`
	Writable  bool             `json:"writable"`
	Replicas  []catalog.NodeID `json:"replicas"`
	InSync    []catalog.NodeID `json:"in_sync"`
}

// Node returns the zero value for a node that is not listed.
func (s Stats) Node(id catalog.NodeID) NodeStats {
	if i := slices.IndexFunc(s.Nodes, func(n NodeStats) bool { return n.ID == id }); i >= 0 {
		return s.Nodes[i]
	}
	return NodeStats{}
}

// Partitions returns none for a topic that is not listed.
func (s Stats) Partitions(topic string) []PartitionStats {
	if i := slices.IndexFunc(s.Topics, func(t TopicStats) bool { return t.Name == topic }); i >= 0 {
		return s.Topics[i].Partitions
	}
	return nil
}

// lookupdsToAsk puts the sound ones first, since the others may be silent or behind.
func (c *Cluster) lookupdsToAsk() []*Member {
	var sound, rest []*Member
	for _, m := range c.Lookupds() {
		if m.sound() {
			sound = append(sound, m)
		} else {
			rest = append(rest, m)
		}
	}
	return append(sound, rest...)
}

// Stats asks the lookupds in turn until one answers.
func (c *Cluster) Stats(ctx context.Context) (Stats, error) {
	var errs []error
	for _, m := range c.lookupdsToAsk() {
		stats, err := m.Stats(ctx)
		if err == nil {
			return stats, nil
		}
		errs = append(errs, fmt.Errorf("%s: %w", m, err))
	}
	return Stats{}, errors.Join(errs...)
}

// Stats returns the cluster as this member sees it.
func (m *Member) Stats(ctx context.Context) (stats Stats, err error) {
	ctx, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	body, err := loopback.Call(ctx, http.MethodGet, m.HTTPAddress, "/cluster/stats")
	if err == nil {
		err = json.Unmarshal(body, &stats)
	}
	return stats, err
}

// WaitFor polls until the stats meet a condition, which what names in the error.
func (c *Cluster) WaitFor(ctx context.Context, what string, met func(Stats) bool) (Stats, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	last := "no lookupd answered"
	for {
		began := time.Now()
		stats, err := c.Stats(ctx)
		switch {
		case err == nil && met(stats):
			return stats, nil
		case err == nil:
			last = fmt.Sprintf("the stats were %.4000s", fmt.Sprintf("%+v", stats))
		case ctx.Err() == nil:
			last = err.Error()
		}
		select {
		case <-ctx.Done():
			return stats, fmt.Errorf("waiting for %s: %w; %s", what, context.Cause(ctx), last)
		case <-time.After(20*time.Millisecond + 4*time.Since(began)): // large stats must not load the cluster
		}
	}
}

// WaitStable waits until every partition has a leader and all its replicas in
// sync, and the lookupds have noticed which nodes are running.
func (c *Cluster) WaitStable(ctx context.Context) (Stats, error) {
	return c.WaitFor(ctx, "a stable cluster", func(s Stats) bool {
		return s.Stable && !slices.ContainsFunc(c.Nodes(), func(m *Member) bool {
			up := s.Node(m.ID()).Up
			return up && !m.Running() || !up && m.sound()
		})
	})
}

// LeaderOf waits until the partition has a leader that is running, and returns it.
func (c *Cluster) LeaderOf(ctx context.Context, topic string, partition int) (*Member, error) {
	var leader *Member
	_, err := c.WaitFor(ctx, fmt.Sprintf("a leader of partition %d of %s", partition, topic), func(s Stats) bool {
		return slices.ContainsFunc(s.Partitions(topic), func(p PartitionStats) bool {
			if p.Partition != partition || p.Electing {
				return false
			}
			leader = c.Member(p.Leader)
			return leader != nil && leader.Running()
		})
	})
	return leader, err
}

// Post sends one request to one lookupd, a sound one if there is any.
func (c *Cluster) Post(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := loopback.Call(ctx, http.MethodPost, c.lookupdsToAsk()[0].HTTPAddress, path)
	return err
}

// CreateTopic returns once the topic takes publishes. Each option is one more
// parameter, such as "orderedmulti=true".
func (c *Cluster) CreateTopic(ctx context.Context, topic string, partitions, copies int, options ...string) error {
	path := fmt.Sprintf("/topic/create?topic=%s&partition_num=%d&replicator=%d", url.QueryEscape(topic), partitions, copies)
	return c.Post(ctx, strings.Join(append([]string{path}, options...), "&"))
}
