package simulation

import (
	"path"
	"slices"
	"syscall"
	"time"

	"example.com/strand/internal/vfs"
	"example.com/strand/internal/vfs/crashfs"
)

const (
	roomyDisk  = 1 << 40
	segmentExt = ".seg"
)

// diskFaults is what lies in wait on a node's disk.
type diskFaults struct {
	diesIn      int // changes, unless zero
	failsIn     int // syncs, unless zero
	hangsFor    time.Duration
	atWatermark bool
}

func countDown(n *int) bool {
	*n = max(*n-1, -1)
	return *n == 0
}

// beforeChange is the disk's hook. It springs faults, lets a sync take time, and
// shows the ledger what becomes durable.
func (p *process) beforeChange(op crashfs.Op) error {
	w, syncs := p.w, op.Kind == crashfs.OpSync || op.Kind == crashfs.OpSyncDir
	if countDown(&p.diesIn) {
		p.die(w.chance(0.7))
	} else if syncs && p.syncing == nil && w.current.need != memory {
		p.awaitDisk()
	}
	if p.dead {
		w.totals[deathsMidWrite]++
		panic(death{})
	}
	if syncs && countDown(&p.failsIn) {
		w.tell("node %d fails to sync %s", p.id, op.Name)
		w.totals[failedSyncs]++
		return syscall.EIO
	}
	if op.Kind != crashfs.OpWrite {
		if s := w.shards[path.Dir(op.Name)]; s != nil {
			s.observe(p.node, op)
		}
	}
	return nil
}

func (p *process) awaitDisk() {
	d := p.w.lag(p.w.syncTime)
	if p.hangsFor > 0 {
		p.w.tell("node %d's disk hangs for %v", p.id, p.hangsFor)
		p.w.totals[stuckDisks]++
		d, p.hangsFor = p.hangsFor, 0
	}
	p.syncing = p.w.current
	p.w.runFor(d)
	p.syncing = nil
}

// fillDisk leaves the disk so many bytes.
func (n *node) fillDisk(left int64) {
	n.disk.SetCapacity(roomyDisk)
	space, err := n.disk.Space()
	must(err)
	n.disk.SetCapacity(space.Total - space.Free + left)
}

func (n *node) freeDisk() {
	n.disk.SetCapacity(roomyDisk)
	n.atWatermark = false
}

// spoil damages one replica of a node that is down, if its partition can afford that.
func (n *node) spoil() {
	w := n.w
	shards := pick(w, w.topics...).shards
	if i := slices.IndexFunc(shards, func(s *shard) bool { return s.hasIndex(n) && s.affordsLoss(n.id) }); i >= 0 && w.chance(0.7) {
		n.spoilIndex(shards[i])
		return
	}
	s := pick(w, shards...)
	names := s.segments(n)
	if len(names) == 0 || !s.affordsLoss(n.id) {
		return
	}
	newest := names[len(names)-1]
	file, how := pick(w, pick(w, names...), newest), pick(w, emptied, cutShort, flipped)
	data := n.read(file)
	for len(data) > 0 && data[len(data)-1] == 0 { // padding
		data = data[:len(data)-1]
	}
	if len(data) == 0 {
		return
	}
	at := len(data) - 1 - w.rng.IntN(min(len(data), pick(w, 300, len(data))))
	w.tell("node %d: %s: %s at byte %d of %d", n.id, how, file, at, len(data))
	w.totals[how]++
	if how == emptied {
		must(n.disk.RemoveAll(s.dir))
		s.spoiled(n.id, "", s.root)
		return
	}
	f, err := n.disk.Open(file, vfs.Write)
	must(err)
	if how == cutShort {
		err = f.Truncate(int64(at))
	} else {
		_, err = f.WriteAt([]byte{data[at] ^ 1<<w.rng.IntN(8)}, int64(at))
	}
	must(err)
	must(f.Sync())
	s.spoiled(n.id, file, s.root)
}

// segments returns a node's files of the log, oldest first.
func (s *shard) segments(n *node) (files []string) {
	names, _ := n.disk.List(s.dir) // it may have no replica
	for _, name := range names {
		if path.Ext(name) == segmentExt {
			files = append(files, path.Join(s.dir, name))
		}
	}
	return files
}

func (n *node) read(name string) []byte {
	size, err := n.disk.Size(name)
	must(err)
	f, err := n.disk.Open(name, vfs.Read)
	must(err)
	n.w.buffer = slices.Grow(n.w.buffer[:0], int(size))[:size]
	_, err = f.ReadAt(n.w.buffer, 0)
	must(err)
	return n.w.buffer
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
