package clustertest

import (
	"cmp"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/proctest"
	"example.com/strand/internal/workload"
)

const (
	topic = "orders"
	// patience bounds each wait. No test asserts speed.
	patience = time.Minute
)

type (
	member    = localcluster.Member
	stats     = localcluster.Stats
	placement = localcluster.PartitionStats
)

// turns bounds the clusters that run at once. They mostly wait, so the number of cores is no guide.
var turns = make(chan struct{}, 6)

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "1000"); err != nil {
		panic(err)
	}
	proctest.Main(m)
}

// inTurn makes t parallel, and waits until there is room for its cluster.
func inTurn(t *testing.T) {
	t.Parallel()
	turns <- struct{}{}
	t.Cleanup(func() { <-turns })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// setup describes a rig. The zero value is one lookupd, three nodes, and an
// ordered topic of one partition in three copies.
type setup struct {
	lookupds, nodes         int
	partitions, copies      int
	topicOptions            []string // more parameters of /topic/create
	lookupdFlags, nodeFlags []string
	// died is told of a process that exits unasked, which otherwise fails the test.
	died func(error)
	// idle is for a test that takes long and does little, and so need not wait its turn.
	idle bool
}

// rig is a cluster of real processes, each behind a proxy, with a topic. Its
// methods fail the test, and so belong to the test's goroutine.
type rig struct {
	*localcluster.Cluster
	t     *testing.T
	setup setup
	loads []*load // that verify has yet to finish
}

// startRig makes t parallel, and returns a stable cluster with no load.
func startRig(t *testing.T, s setup) *rig {
	t.Helper()
	if s.idle {
		t.Parallel()
	} else {
		inTurn(t)
	}
	return newRig(t, s)
}

// newRig is startRig for a test that has its turn already.
func newRig(t *testing.T, s setup) *rig {
	t.Helper()
	r := &rig{t: t, setup: s, Cluster: proctest.StartCluster(t, localcluster.Config{
		Lookupds: cmp.Or(s.lookupds, 1), Nodes: cmp.Or(s.nodes, 3), Proxied: true, Died: s.died,
		LookupdFlags: s.lookupdFlags, NodeFlags: append([]string{"--max-bytes-per-file=64KiB"}, s.nodeFlags...),
	})}
	r.createTopic(topic)
	return r
}

// createTopic makes an ordered topic as the setup says, with the channels that a load needs.
func (r *rig) createTopic(name string) {
	r.t.Helper()
	options := append([]string{"orderedmulti=true"}, r.setup.topicOptions...)
	must(r.t, r.CreateTopic(r.t.Context(), name, cmp.Or(r.setup.partitions, 1), cmp.Or(r.setup.copies, 3), options...))
	for _, path := range workload.SetupPaths(name) {
		r.post(path)
	}
	r.stable()
}

func (r *rig) post(path string) {
	r.t.Helper()
	must(r.t, r.Post(r.t.Context(), path))
}

func (r *rig) stable() stats {
	r.t.Helper()
	s, err := r.WaitStable(r.t.Context())
	must(r.t, err)
	return s
}

func (r *rig) await(what string, met func(stats) bool) stats {
	r.t.Helper()
	s, err := r.WaitFor(r.t.Context(), what, met)
	must(r.t, err)
	return s
}

// awaitPlacement waits on the topic's first partition.
func (r *rig) awaitPlacement(what string, met func(placement) bool) placement {
	r.t.Helper()
	return r.await(what, func(s stats) bool {
		all := s.Partitions(topic)
		return len(all) > 0 && met(all[0])
	}).Partitions(topic)[0]
}

// roles returns who leads the topic's first partition, once one that is running does, and its other replicas.
func (r *rig) roles() (leader *member, followers []*member) {
	r.t.Helper()
	p := r.awaitPlacement("a leader", func(p placement) bool {
		return !p.Electing && r.Member(p.Leader) != nil && r.Member(p.Leader).Running()
	})
	for _, id := range p.Replicas {
		if id != p.Leader {
			followers = append(followers, r.Member(id))
		}
	}
	return r.Member(p.Leader), followers
}

func (r *rig) restart(m *member) {
	r.t.Helper()
	must(r.t, m.Restart(r.t.Context()))
}

// recover heals every link and brings back every member but those gone for good.
// The cluster must then become stable with no other help.
func (r *rig) recover(gone ...*member) stats {
	r.t.Helper()
	r.Heal()
	r.revive(gone...)
	return r.stable()
}

// revive resumes or starts every member but those gone, and waits until they are ready.
func (r *rig) revive(gone ...*member) {
	r.t.Helper()
	members := slices.DeleteFunc(r.Members(), func(m *member) bool { return slices.Contains(gone, m) })
	for _, m := range members {
		if m.Running() {
			m.Resume()
		} else {
			must(r.t, m.Launch())
		}
	}
	for _, m := range members {
		must(r.t, m.WaitReady(r.t.Context()))
	}
}

// verify ends a test. The cluster must recover, each load must have had every
// promise kept, and the replicas of every partition must hold the same entries.
// It leaves every process dead.
func (r *rig) verify(gone ...*member) {
	r.t.Helper()
	r.recover(gone...)
	for len(r.loads) > 0 {
		r.loads[0].finish()
	}
	r.compareReplicas()
}

// logOf returns all that a member has logged, in all its runs.
func (r *rig) logOf(m *member) string {
	r.t.Helper()
	text, err := os.ReadFile(m.LogPath)
	must(r.t, err)
	return string(text)
}

func (r *rig) awaitLogged(m *member, text string) {
	r.t.Helper()
	eventually(r.t, m.Name+" to log "+text, func() bool { return strings.Contains(r.logOf(m), text) })
}
