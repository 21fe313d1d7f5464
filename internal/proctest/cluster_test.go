package proctest_test

import (
	"slices"
	"testing"

	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// This holds only if the proxies know the real programs by their greetings.
func TestIsolatedLeaderIsReplaced(t *testing.T) {
	ctx := t.Context()
	cluster := proctest.StartCluster(t, localcluster.Config{Lookupds: 3, Nodes: 2, Proxied: true})
	_, err := cluster.AddNode(ctx)
	must(t, err)
	must(t, cluster.CreateTopic(ctx, "t", 1, 3))
	_, err = cluster.WaitStable(ctx)
	must(t, err)
	leader, err := cluster.LeaderOf(ctx, "t", 0)
	must(t, err)

	cluster.Isolate(leader)
	_, err = cluster.WaitFor(ctx, "another leader", func(s localcluster.Stats) bool {
		return slices.ContainsFunc(s.Partitions("t"), func(p localcluster.PartitionStats) bool {
			return p.Writable && p.Leader != leader.ID()
		})
	})
	must(t, err)

	cluster.Heal()
	stats, err := cluster.WaitStable(ctx)
	must(t, err)
	if inSync := stats.Partitions("t")[0].InSync; !slices.Contains(inSync, leader.ID()) {
		t.Errorf("%s is not back among %v", leader, inSync)
	}
	must(t, cluster.Stop(ctx))
}
