package crashfs

import (
	"maps"
	"math/rand/v2"
	"path"
	"slices"

	"example.com/strand/internal/vfs"
)

// sectorBytes is how much a disk writes atomically.
const sectorBytes = 512

// node is a file or a folder.
type node struct {
	file     *contents
	synced   map[string]*node // a folder's names on disk
	unsynced []link           // and the changes since, in order
}

func newFolder() *node { return &node{synced: map[string]*node{}} }

// link is an atomic change to a folder's names.
type link struct {
	node     *node
	from, to string
}

func (l link) apply(names map[string]*node) {
	if names[l.from] == l.node {
		delete(names, l.from)
	}
	if l.to != "" {
		names[l.to] = l.node
	}
}

func (n *node) syncNames() {
	for _, l := range n.unsynced {
		l.apply(n.synced)
	}
	n.unsynced = nil
}

// contents is how a file on disk differs from the one that programs see.
type contents struct {
	live    vfs.File
	sizes   []int64 // the length on disk, then each since
	written int64   // only zeros ever lay beyond

	// What the disk holds in the sectors that differ, by position. A sync writes
	// the dirty ones. Those that a failed sync abandoned wait to be dirtied again.
	dirty, abandoned map[int64][]byte
}

func newContents(live vfs.File) *contents {
	return &contents{live: live, sizes: []int64{0}, dirty: map[int64][]byte{}, abandoned: map[int64][]byte{}}
}

func (c *contents) size() int64 { return c.sizes[len(c.sizes)-1] }

// soil is called before the bytes in [from, to) change.
func (c *contents) soil(from, to int64) {
	if from < 0 || from >= to {
		return
	}
	for at := from - from%sectorBytes; at < to; at += sectorBytes {
		if _, ok := c.dirty[at]; ok {
			continue
		}
		old, ok := c.abandoned[at]
		if !ok && at < c.written {
			old = make([]byte, sectorBytes)
			_, _ = c.live.ReadAt(old, at) // past the end it stays zero
		}
		delete(c.abandoned, at)
		c.dirty[at] = old
	}
}

func (c *contents) write(through vfs.File, p []byte, at int64) (int, error) {
	c.soil(at, at+int64(len(p)))
	n, err := through.WriteAt(p, at)
	if end := at + int64(n); n > 0 {
		c.written = max(c.written, end)
		if end > c.size() {
			c.sizes = append(c.sizes, end)
		}
	}
	return n, err
}

func (c *contents) truncate(through vfs.File, size int64) error {
	c.soil(size, min(c.size(), c.written))
	err := through.Truncate(size)
	if err == nil {
		c.sizes = append(c.sizes, size)
	}
	return err
}

func (c *contents) sync() {
	c.sizes = append(c.sizes[:0], c.size())
	clear(c.dirty)
}

func (c *contents) failSync() {
	maps.Copy(c.abandoned, c.dirty)
	clear(c.dirty)
}

// Crash returns a copy of the file system as a power cut would leave it, with
// the same capacity and no hook. Each unsynced sector, length and change of
// name is kept or lost by itself; the seed decides which.
func (c *FS) Crash(seed uint64) *FS {
	c.mu.Lock()
	defer c.mu.Unlock()
	rng := rand.New(rand.NewPCG(seed, seed))
	// Fair coins alone would hardly ever lose all of a long write, or just one sector.
	odds := []float64{0, 0.5, 0.5, 0.5, 0.9, 1}
	cut := powerCut{rng: rng, odds: odds[rng.IntN(len(odds))], after: New()}
	cut.copyFolder(c.nodes["."], ".")
	cut.after.capacity = c.capacity
	return cut.after
}

type powerCut struct {
	rng   *rand.Rand
	odds  float64 // that an unsynced change is kept
	after *FS
}

func (p *powerCut) keeps() bool { return p.rng.Float64() < p.odds }

func (p *powerCut) copyFolder(n *node, dir string) {
	names := maps.Clone(n.synced)
	for _, l := range n.unsynced {
		if p.keeps() {
			l.apply(names)
		}
	}
	for _, base := range slices.Sorted(maps.Keys(names)) {
		if child, name := names[base], path.Join(dir, base); child.file != nil {
			p.copyFile(child.file, name)
		} else {
			must(p.after.mkdir(name))
			p.copyFolder(child, name)
		}
	}
	p.after.nodes[dir].syncNames()
}

func (p *powerCut) copyFile(c *contents, name string) {
	size := c.sizes[0]
	for _, s := range c.sizes[1:] {
		if p.keeps() {
			size = s
		}
	}
	data := make([]byte, min(size, c.written))
	_, _ = c.live.ReadAt(data, 0) // past the end it stays zero
	for at := int64(0); at < int64(len(data)); at += sectorBytes {
		old, lost := c.abandoned[at]
		if !lost {
			old, lost = c.dirty[at]
			lost = lost && !p.keeps()
		}
		if lost {
			sector := data[at:min(at+sectorBytes, int64(len(data)))]
			clear(sector[copy(sector, old):])
		}
	}
	must(p.after.create(name))
	copied := p.after.nodes[name].file
	_, err := copied.live.WriteAt(data, 0)
	must(err)
	must(copied.live.Truncate(size))
	copied.sizes[0], copied.written = size, int64(len(data))
}

// must guards steps on a fresh vfs.Mem, which cannot fail.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
