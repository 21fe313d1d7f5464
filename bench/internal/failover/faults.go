package failover

import (
	"context"

	"example.com/strand/internal/localcluster"
)

// Fault harms a stable cluster that has the topic.
type Fault func(ctx context.Context, cluster *localcluster.Cluster, topic string) error

// These act on the leader of the topic's first partition, and are not undone.
var (
	KillLeader  = onLeader((*localcluster.Member).Kill)
	PauseLeader = onLeader((*localcluster.Member).Pause)
)

func onLeader(harm func(*localcluster.Member)) Fault {
	return func(ctx context.Context, cluster *localcluster.Cluster, topic string) error {
		leader, err := cluster.LeaderOf(ctx, topic, 0)
		if err == nil {
			harm(leader)
		}
		return err
	}
}

// RollingRestart stops each node with SIGTERM, starts it, and waits for a stable cluster.
func RollingRestart(ctx context.Context, cluster *localcluster.Cluster, _ string) error {
	for _, node := range cluster.Nodes() {
		if err := node.Terminate(ctx); err != nil {
			return err
		}
		if err := node.Restart(ctx); err != nil {
			return err
		}
		if _, err := cluster.WaitStable(ctx); err != nil {
			return err
		}
	}
	return nil
}
