package clustertest

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs"
)

// stored is what one replica holds.
type stored struct {
	first   segment.Index
	tip     segment.Tip
	entries []segment.Entry
}

type noReplay struct{}

func (noReplay) Restore([]byte) error        { return nil }
func (noReplay) Replay(*segment.Entry) error { return nil }
func (noReplay) Damaged(*segment.Damage)     {}

// readLog reads every entry. Damage is an error. Opening a log may write to it.
func readLog(fsys vfs.FS, dir string) (s stored, err error) {
	log, err := segment.Open(fsys, dir, segment.Options{}, noReplay{})
	if err != nil {
		return s, err
	}
	defer func() { _ = log.Close() }()
	reader := log.NewReader()
	defer reader.Close()
	s.first, s.tip = log.Extent().First, log.Tip()
	var hint segment.Hint
	for next := s.first; next <= s.tip.Index; {
		var entries []segment.Entry
		if entries, hint, err = reader.Entries(next, hint, 1<<20); err != nil {
			return s, err
		}
		s.entries, next = append(s.entries, entries...), next+segment.Index(len(entries))
	}
	return s, nil
}

// readFolder reads a copy of a replica's folder, so its node may be running,
// though that can cause an error.
func readFolder(t *testing.T, dir string) (stored, error) {
	t.Helper()
	scratch := t.TempDir()
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := os.CopyFS(filepath.Join(scratch, "log"), os.DirFS(dir)); err != nil {
		return stored{}, err
	}
	disk, err := vfs.OpenDisk(scratch)
	must(t, err)
	defer func() { _ = disk.Close() }()
	return readLog(disk, "log")
}

// conflict returns the first index at which both hold an entry and those differ, or zero.
func (s stored) conflict(other stored) segment.Index {
	for i := max(s.first, other.first); i <= min(s.tip.Index, other.tip.Index); i++ {
		a, b := s.entries[i-s.first], other.entries[i-other.first]
		a.Commit, b.Commit = 0, 0 // each replica records no more than it had synced
		if a.Header != b.Header || !bytes.Equal(a.Payload, b.Payload) {
			return i
		}
	}
	return 0
}

// mustAgree allows a log to start later, and to lack the last changes of channel
// state, which may have been on their way. It must lack no message at its end.
func mustAgree(t *testing.T, logs map[string]stored) {
	t.Helper()
	for name, log := range logs {
		for otherName, other := range logs {
			if at := log.conflict(other); at != 0 {
				t.Fatalf("%s and %s differ at entry %d:\n%+v\n%+v", name, otherName, at, log.entries[at-log.first], other.entries[at-other.first])
			}
			if log.tip.Offset != other.tip.Offset || log.tip.Position != other.tip.Position {
				t.Fatalf("%s ends at %+v, but %s at %+v", name, log.tip, otherName, other.tip)
			}
		}
	}
}

// foldersOf returns a node's replicas, as paths within its data folder.
func foldersOf(t *testing.T, m *member) []string {
	t.Helper()
	dirs, err := filepath.Glob(filepath.Join(m.DataPath, broker.TopicsDir, "*", "*"))
	must(t, err)
	for i, dir := range dirs {
		dirs[i], err = filepath.Rel(m.DataPath, dir)
		must(t, err)
	}
	return dirs
}

// holders returns the nodes that have each replica's folder, and whether those are just where s says.
func (r *rig) holders(s stats) (holders map[string][]catalog.NodeID, asPlaced bool) {
	holders = map[string][]catalog.NodeID{}
	for _, node := range s.Nodes {
		if m := r.Member(node.ID); m != nil {
			for _, dir := range foldersOf(r.t, m) {
				holders[dir] = append(holders[dir], node.ID)
			}
		}
	}
	describe := func(partition string, nodes []catalog.NodeID) string {
		return fmt.Sprint(partition, slices.Sorted(slices.Values(nodes)))
	}
	var found, placed []string
	for dir, nodes := range holders {
		found = append(found, describe(filepath.Base(dir), nodes))
	}
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			if !message.Ephemeral(t.Name) {
				placed = append(placed, describe(fmt.Sprint(p.Partition), p.Replicas))
			}
		}
	}
	slices.Sort(found)
	slices.Sort(placed)
	return holders, slices.Equal(found, placed)
}

// compareReplicas kills a cluster that takes no more publishes, and reads its logs.
func (r *rig) compareReplicas() {
	r.t.Helper()
	var holders map[string][]catalog.NodeID
	r.await("a stable cluster whose nodes hold just the replicas that they should", func(s stats) (asPlaced bool) {
		holders, asPlaced = r.holders(s)
		return s.Stable && asPlaced
	})
	r.KillAll()
	for _, dir := range slices.Sorted(maps.Keys(holders)) {
		logs := map[string]stored{}
		for _, id := range holders[dir] {
			m := r.Member(id)
			log, err := readFolder(r.t, filepath.Join(m.DataPath, dir))
			if err != nil {
				r.t.Fatalf("reading %s of %s: %v", dir, m, err)
			}
			logs[filepath.Join(m.Name, dir)] = log
		}
		mustAgree(r.t, logs)
	}
}
