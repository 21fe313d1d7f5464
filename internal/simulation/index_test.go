package simulation

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"example.com/strand/internal/delay"
	"example.com/strand/internal/delay/delaytest"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/vfs/crashfs"
)

const indexName = "delayed.db"

// shelf is what a log has put in the delayed index and not finished. Entries share one until it changes.
type shelf map[slot]shelving

type slot struct {
	channel int
	offset  message.Offset
}

type shelving struct {
	by     *entry
	record []byte
}

func (s shelf) slots() []slot {
	return slices.SortedFunc(maps.Keys(s), func(a, b slot) int { return cmp.Or(cmp.Compare(a.channel, b.channel), cmp.Compare(a.offset, b.offset)) })
}

func (s *shard) indexFile() string { return path.Join(s.dir, indexName) }

// openIndex opens a copy of a node's index. One that is missing or damaged is empty.
func (s *shard) openIndex(n *node) delay.Store {
	scratch := crashfs.New()
	if s.hasIndex(n) {
		overwrite(scratch, indexName, n.read(s.indexFile()))
	}
	store, err := delaytest.Opener(scratch)(indexName)
	if err != nil {
		store, err = delaytest.Opener(scratch)("empty")
	}
	must(err)
	return store
}

func overwrite(disk *crashfs.FS, name string, data []byte) {
	f, err := disk.Open(name, vfs.Create)
	must(err)
	_, err = f.WriteAt(data, 0)
	must(err)
	must(f.Sync())
	must(disk.SyncDir(path.Dir(name)))
}

// lacks returns a message that a node's log has shelved, that matters, and that its index does not hold.
func (s *shard) lacks(n *node, matters func(slot, shelving) bool) *note {
	var store delay.Store
	log := s.logs[n.id]
	for _, at := range log.shelf.slots() {
		if !matters(at, log.shelf[at]) {
			continue
		}
		if store == nil {
			store = s.openIndex(n)
		}
		m, _, err := store.Get(s.topic.spec.Channels[at.channel].ID, at.offset)
		if must(err); !bytes.Equal(m.Record, log.shelf[at].record) {
			return log.noteAt(at.offset)
		}
	}
	return nil
}

// checkStock checks that a node's index has each unconsumed message whose move there is
// no longer in its log, leaving out a segment that it is about to delete.
func (s *shard) checkStock(n *node, doing, deleting string) {
	log := s.logs[n.id]
	if s.unvouched &^= 1 << n.id; len(log.shelf) == 0 {
		return
	}
	names := slices.DeleteFunc(s.segments(n), func(name string) bool { return name == deleting })
	head := headOf(n.read(names[0]))
	if head == nil {
		return
	}
	gone := segment.Index(be.Uint64(head[16:]))
	missing := s.lacks(n, func(at slot, m shelving) bool {
		matters := m.by.index <= gone && !s.mayEnd(s.present(log), at.channel, at.offset)
		if matters {
			s.w.totals[outlived]++
		}
		return matters
	})
	if missing != nil {
		s.fail("node %d %s, and has the delayed %v in neither its log nor its index", n.id, doing, missing)
	}
}

// present returns an entry that could follow log now, in the latest epoch.
func (s *shard) present(log *entry) *entry {
	return &entry{entryID: entryID{log.index + 1, s.placement().Epoch}, before: log, time: s.w.nodes[0].wall()}
}

// unsettledIndex says how a replica's index differs from its log.
func (s *shard) unsettledIndex(n *node) string {
	if missing := s.lacks(n, func(slot, shelving) bool { return true }); missing != nil {
		return fmt.Sprintf("does not have %v in the index of node %d", missing, n.id)
	}
	if !s.hasIndex(n) || len(s.logs[n.id].shelf) > 0 {
		return ""
	}
	// The file itself may stay until a later write records the last removal as committed.
	channels, err := s.openIndex(n).Channels()
	if must(err); len(channels) > 0 {
		return fmt.Sprintf("has nothing delayed, and still messages in the index of node %d", n.id)
	}
	return ""
}

func (s *shard) hasIndex(n *node) bool {
	_, err := n.disk.Size(s.indexFile())
	return err == nil
}

// spoilIndex deletes or damages the index of a node that is down, or puts an old copy back.
func (n *node) spoilIndex(s *shard) {
	w, file, old := n.w, s.indexFile(), s.oldIndex[n.id]
	how := pick(w, indexLost, indexFlipped, indexStale)
	switch {
	case how == indexStale && old != nil:
		overwrite(n.disk, file, old)
		s.stale = true
	case how == indexFlipped:
		data := n.read(file)
		data[w.rng.IntN(len(data))] ^= 1 << w.rng.IntN(8)
		overwrite(n.disk, file, data)
	default:
		how = indexLost
		must(n.disk.Remove(file))
		must(n.disk.SyncDir(s.dir))
	}
	w.tell("node %d: %s: %s", n.id, how, file)
	w.totals[how]++
	s.spoiled(n.id, "", s.logs[n.id])
}
