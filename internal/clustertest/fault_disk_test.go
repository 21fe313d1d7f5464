package clustertest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"example.com/strand/internal/segment"
	"example.com/strand/internal/workload"
)

func flipBit(t *testing.T, file string, at int64) {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	data[at] ^= 1
	must(t, os.WriteFile(file, data, 0o644))
}

// committedBatch finds a batch of messages in the log's last file, or else in its second.
func committedBatch(t *testing.T, dir string, log stored, active bool) (file string, batch segment.Entry, found bool) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*.seg"))
	must(t, err)
	if len(files) < 4 {
		return "", batch, false
	}
	if file = files[1]; active {
		file = files[len(files)-1]
	}
	var first segment.Index
	_, err = fmt.Sscanf(filepath.Base(file), "%d-", &first)
	must(t, err)
	committed := log.entries[len(log.entries)-1].Commit
	i := slices.IndexFunc(log.entries, func(e segment.Entry) bool { return e.Index > first && e.Index <= committed && e.Count > 0 })
	if i < 0 {
		return "", batch, false
	}
	return file, log.entries[i], true
}

// The replica is damaged while all are down, so it is still in sync, and the first in line to lead.
func TestDamagedReplicaIsRepaired(t *testing.T) {
	t.Parallel()
	const entryHeaderBytes = 80
	// A cut between two entries leaves no sign in the file.
	cut := func(t *testing.T, file string, e segment.Entry) { must(t, os.Truncate(file, int64(e.At))) }
	flip := func(t *testing.T, file string, e segment.Entry) {
		flipBit(t, file, int64(e.At)+entryHeaderBytes+int64(len(e.Payload))-1)
	}
	for name, test := range map[string]struct {
		active bool
		damage func(t *testing.T, file string, batch segment.Entry)
	}{
		"active segment cut short":          {true, cut},
		"old segment cut short":             {false, cut},
		"bit flipped in the active segment": {true, flip},
		"bit flipped in an old segment":     {false, flip},
		"every file gone":                   {false, func(t *testing.T, file string, _ segment.Entry) { must(t, os.RemoveAll(filepath.Dir(file))) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t, setup{nodeFlags: tinySegments})
			l := r.startLoad()
			victim, whole := r.stopAndDamage(test.active, test.damage)
			others := slices.DeleteFunc(r.Nodes(), func(m *member) bool { return m == victim })
			r.revive(others...)
			r.recover()
			eventually(t, "the repair", func() bool {
				log, err := readFolder(t, whole.dir)
				return err == nil && log.first == whole.first && log.tip.Offset >= whole.tip.Offset
			})
			r.stable()
			for _, m := range others {
				r.restart(m)
			}
			l.flows()
			r.verify()
		})
	}
}

// undamaged is a replica as it was.
type undamaged struct {
	stored
	dir string
}

func (r *rig) stopAndDamage(active bool, damage func(*testing.T, string, segment.Entry)) (*member, undamaged) {
	for ; ; r.recover() {
		_, followers := r.roles()
		victim := followers[0]
		dir := r.replicaFolder(victim)
		r.awaitReplica(victim, "to have a batch to damage", func(s stored) bool {
			_, _, found := committedBatch(r.t, dir, s, active)
			return found
		})
		r.KillAll()
		whole := r.replicaOn(victim)
		file, batch, found := committedBatch(r.t, dir, whole, active)
		if !found { // it had just begun a segment
			continue
		}
		damage(r.t, file, batch)
		if left, err := readFolder(r.t, dir); err == nil && left.tip.Index >= batch.Index {
			r.t.Fatalf("entry %d is still readable", batch.Index)
		}
		return victim, undamaged{whole, dir}
	}
}

func TestFollowerBehindTheOldestSegmentIsRebuilt(t *testing.T) {
	r := startRig(t, setup{nodeFlags: tinySegments, topicOptions: []string{"retention=1s"}})
	l := r.startLoad(func(c *workload.Config) { c.AuditAtOnce = true })
	leader, followers := r.roles()
	late := followers[0]
	late.Kill()
	end := r.replicaOn(late).tip.Index
	r.awaitReplica(leader, "to start past the follower's end", func(s stored) bool { return s.first > end+1 })
	r.recover()
	r.awaitLogged(late, "rebuilding this replica")

	// The channels' progress came to it in a snapshot, and shows only if it leads.
	leader, _ = r.roles()
	if leader != late {
		leader.Kill()
	}
	if successor := r.awaitSuccessor(leader); successor != late {
		t.Fatalf("%s leads, and not the rebuilt %s", successor, late)
	}
	l.flows()
	r.verify()
}

func TestTopicIsMadeAgainWhileAReplicaIsAway(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"killed", "cut off"} {
		t.Run("old leader "+name, func(t *testing.T) {
			r := startRig(t, setup{})
			must(t, r.oneKeyPublisher()("of the deleted topic"))
			away, _ := r.roles()
			old := r.replicaFolder(away)
			leaderLosses[name](r, away)
			r.awaitSuccessor(away)
			r.post("/topic/delete?topic=" + topic)
			must(t, r.CreateTopic(t.Context(), topic, 1, 3, "orderedmulti=true"))
			for _, path := range workload.SetupPaths(topic) {
				r.post(path)
			}
			l := r.startLoad() // which takes the old message for a phantom
			if got := r.replicaOn(away).bodies(); len(got) != 1 {
				t.Fatalf("the absent replica holds %q", got)
			}
			r.recover()
			leader, _ := r.roles()
			leader.Kill()
			l.flows()
			r.verify()
			if r.replicaFolder(away) == old {
				t.Errorf("%s is still in use", old)
			}
		})
	}
}
