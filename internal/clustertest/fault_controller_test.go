package clustertest

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/strand/internal/controller"
	"example.com/strand/internal/loopback"
	"example.com/strand/internal/workload"
)

func TestLoadFlowsForAMinuteWithNoController(t *testing.T) {
	r := startRig(t, setup{lookupds: 3, partitions: 3, idle: true})
	l := r.startLoad(func(c *workload.Config) { c.Rate = 50 })
	for _, m := range r.Lookupds() {
		m.Kill()
	}
	for began := time.Now(); time.Since(began) < time.Minute; {
		l.flows()
		eventually(t, "the consumers to keep up", func() bool { return l.Unhandled() == 0 })
	}
	r.verify()
}

func TestEveryProcessIsKilledAtOnce(t *testing.T) {
	r := startRig(t, setup{lookupds: 3, partitions: 3})
	l := r.startLoad()
	for range 2 {
		r.KillAll()
		r.recover()
		l.flows()
	}
	r.verify()
}

func TestControllerWithAnEmptyDiskDeletesNoTopic(t *testing.T) {
	r := startRig(t, setup{lookupds: 3})
	r.startLoad()
	victim := r.Lookupds()[0]
	must(t, victim.Wipe())
	r.returnAloneAndRejoin(victim)
	r.verify()
}

func TestControllerWithADamagedSnapshotDeletesNoTopic(t *testing.T) {
	r := startRig(t, setup{lookupds: 3})
	victim := r.Lookupds()[0]
	snapshot := r.forceSnapshot(victim)
	r.startLoad()
	victim.Kill()
	info, err := os.Stat(snapshot)
	must(t, err)
	flipBit(t, snapshot, info.Size()/2)
	r.returnAloneAndRejoin(victim)
	r.awaitLogged(victim, "set the damaged catalog aside")
	r.verify()
}

// forceSnapshot commits enough changes for a controller to take one, and returns its file.
func (r *rig) forceSnapshot(m *member) (file string) {
	const changes = 1100
	var posts errgroup.Group
	posts.SetLimit(32)
	for range changes {
		posts.Go(func() error { return r.Post(r.t.Context(), "/topic/unpause?topic="+topic) })
	}
	must(r.t, posts.Wait())
	eventually(r.t, "a snapshot", func() bool {
		files, err := filepath.Glob(filepath.Join(m.DataPath, "catalog", "snapshots", "*[0-9]", "state.bin"))
		must(r.t, err)
		if len(files) > 0 {
			file = files[0]
		}
		return file != ""
	})
	return file
}

// returnAloneAndRejoin makes a controller that knows nothing the only one that the
// nodes can reach. Once it has rejoined, a majority must be able to rest on it.
func (r *rig) returnAloneAndRejoin(victim *member) {
	t, others := r.t, r.Lookupds()[1:]
	for _, m := range others {
		m.Kill()
	}
	must(t, victim.Launch())
	for began := time.Now(); time.Since(began) < 3*time.Second; {
		r.loads[0].flows()
	}
	r.recover()
	eventually(t, "the controller to know the topic again", func() bool {
		s, err := victim.Stats(t.Context())
		return err == nil && len(s.Partitions(topic)) == 1
	})
	r.awaitVoter(victim)
	others[0].Kill()
	leader, _ := r.roles()
	leader.Kill()
	r.awaitSuccessor(leader)
	r.loads[0].flows()
}

// awaitVoter waits until a controller votes again, and its earlier self no longer counts.
func (r *rig) awaitVoter(m *member) {
	r.t.Helper()
	eventually(r.t, m.Name+" to vote", func() bool {
		var answer struct{ Members []controller.MemberInfo }
		body, err := loopback.Call(r.t.Context(), http.MethodGet, m.HTTPAddress, "/cluster/members")
		return err == nil && json.Unmarshal(body, &answer) == nil && len(answer.Members) == len(r.Lookupds()) &&
			!slices.ContainsFunc(answer.Members, func(i controller.MemberInfo) bool { return !i.Voter || !i.Reachable })
	})
}
