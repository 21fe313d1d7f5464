package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"example.com/strand/internal/localcluster"
)

// fault starts on a stable cluster. The nemesis heals every link and revives every
// member afterwards.
type fault struct {
	name string
	harm func(context.Context, *nemesis) error
}

// blow is what can be done to any one member.
type blow struct {
	format string // takes the member
	strike func(context.Context, *localcluster.Cluster, *localcluster.Member) error
}

var (
	kill  = sure("kill %s", func(_ *localcluster.Cluster, m *localcluster.Member) { m.Kill() })
	blows = []blow{
		kill,
		{"terminate %s", func(ctx context.Context, _ *localcluster.Cluster, m *localcluster.Member) error {
			return m.Terminate(ctx)
		}},
		sure("pause %s", func(_ *localcluster.Cluster, m *localcluster.Member) { m.Pause() }),
		sure("isolate %s", (*localcluster.Cluster).Isolate),
		sure("cut what %s sends", func(c *localcluster.Cluster, m *localcluster.Member) {
			for _, other := range c.Members() {
				c.CutOneWay(m, other)
			}
		}),
		sure("cut what %s receives", func(c *localcluster.Cluster, m *localcluster.Member) {
			for _, other := range c.Members() {
				c.CutOneWay(other, m)
			}
		}),
	}
	unplug = sure("isolate %s from clients too", func(c *localcluster.Cluster, m *localcluster.Member) {
		c.Isolate(m)
		c.CutClients(m)
	})
)

// sure makes a blow that cannot fail.
func sure(format string, strike func(*localcluster.Cluster, *localcluster.Member)) blow {
	return blow{format, func(_ context.Context, c *localcluster.Cluster, m *localcluster.Member) error {
		strike(c, m)
		return nil
	}}
}

func (b blow) on(ctx context.Context, n *nemesis, m *localcluster.Member) error {
	n.say(b.format, m)
	return b.strike(ctx, n.cluster, m)
}

// onOneOf is the fault of striking a random member of a group.
func (b blow) onOneOf(name string, group func(*localcluster.Cluster) []*localcluster.Member) fault {
	return fault{fmt.Sprintf(b.format, name), func(ctx context.Context, n *nemesis) error {
		return b.on(ctx, n, n.shuffled(group(n.cluster))[0])
	}}
}

func allFaults() []fault {
	faults := []fault{
		unplug.onOneOf("a node", (*localcluster.Cluster).Nodes),
		{"cut between two nodes", func(_ context.Context, n *nemesis) error { return cutPair(n, n.cluster.Nodes()) }},
		{"cut between any two members", func(_ context.Context, n *nemesis) error { return cutPair(n, n.cluster.Members()) }},
		{"two nodes at once", func(ctx context.Context, n *nemesis) error { return strikeTwo(ctx, n, n.cluster.Nodes()) }},
		{"any two members at once", func(ctx context.Context, n *nemesis) error { return strikeTwo(ctx, n, n.cluster.Members()) }},
		{"kill two nodes in quick succession", killInSuccession},
		{"kill all", killAll},
		{"empty a follower", emptyFollower},
		{"delete a node's delayed indexes", deleteIndexes},
	}
	for _, b := range blows {
		faults = append(faults, b.onOneOf("a node", (*localcluster.Cluster).Nodes), b.onOneOf("a controller", (*localcluster.Cluster).Lookupds))
	}
	return faults
}

func cutPair(n *nemesis, members []*localcluster.Member) error {
	pair := n.shuffled(members)
	if n.random.IntN(2) == 0 {
		n.say("cut between %s and %s", pair[0], pair[1])
		n.cluster.Cut(pair[0], pair[1])
	} else {
		n.say("cut what %s sends to %s", pair[0], pair[1])
		n.cluster.CutOneWay(pair[0], pair[1])
	}
	return nil
}

func strikeTwo(ctx context.Context, n *nemesis, members []*localcluster.Member) error {
	for _, m := range n.shuffled(members)[:2] {
		if err := blows[n.random.IntN(len(blows))].on(ctx, n, m); err != nil {
			return err
		}
	}
	return nil
}

// killInSuccession takes the second node while the first is still coming back.
func killInSuccession(ctx context.Context, n *nemesis) error {
	nodes := n.shuffled(n.cluster.Nodes())
	if err := kill.on(ctx, n, nodes[0]); err != nil {
		return err
	}
	n.hold(ctx, 200*time.Millisecond)
	n.say("start %s", nodes[0])
	if err := nodes[0].Launch(); err != nil {
		return err
	}
	n.hold(ctx, 200*time.Millisecond)
	return kill.on(ctx, n, nodes[1])
}

func killAll(_ context.Context, n *nemesis) error {
	n.say("kill all")
	n.cluster.KillAll()
	return nil
}

// emptyFollower first makes a follower of a node, since each leads something.
func emptyFollower(ctx context.Context, n *nemesis) error {
	node := n.shuffled(n.cluster.Nodes())[0]
	if _, err := n.cluster.WaitStable(ctx); err != nil { // the topic may have just grown
		return err
	}
	if err := kill.on(ctx, n, node); err != nil {
		return err
	}
	id := node.ID()
	if _, err := n.cluster.WaitFor(ctx, "others to lead in place of "+node.Name, func(s localcluster.Stats) bool {
		return !slices.ContainsFunc(s.Topics, func(t localcluster.TopicStats) bool {
			return slices.ContainsFunc(t.Partitions, func(p localcluster.PartitionStats) bool { return p.Electing || p.Leader == id })
		})
	}); err != nil {
		return err
	}
	n.say("empty the topics folder of %s", node)
	return node.WipeTopics()
}

func deleteIndexes(ctx context.Context, n *nemesis) error {
	node := n.shuffled(n.cluster.Nodes())[0]
	if err := kill.on(ctx, n, node); err != nil {
		return err
	}
	files, err := node.DelayedIndexes()
	n.say("delete the %d delayed indexes of %s", len(files), node)
	for _, file := range files {
		err = errors.Join(err, os.Remove(file))
	}
	return err
}
