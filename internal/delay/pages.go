package delay

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"math"
	"os"
)

// bbolt trusts its pages: a bad link or length can make it recurse or allocate until the
// process dies, which no recover can stop, and its own Check is as trusting. So they are
// checked here first. These are its structures, in the machine's byte order:
//
//	page     u64 id | u16 flags | u16 count | u32 further pages | elements | keys and values
//	branch   u32 key's distance | u32 key size | u64 child
//	leaf     u32 flags | u32 key's distance | u32 key size | u32 value size
//	bucket   u64 top page | u64 sequence | a leaf page, if the top page is 0
//	root     u32 magic, version, page size, flags | bucket | u64 free list, pages, commit, FNV-1a
const (
	pageHeadBytes = 16
	elementBytes  = 16
	bucketBytes   = 16
	rootBytes     = 64
	rootPages     = 2

	branchFlag   = 0x01
	leafFlag     = 0x02
	freeListFlag = 0x10
	bucketFlag   = 0x01 // of a leaf's element

	// In a larger file the channels' leaves are left unread, or it would be slow to open.
	maxCheckedBytes = 64 << 20
)

var native = binary.NativeEndian

type pageID uint64

// root is what bbolt calls a meta page. Commits write the two in turn.
type root struct {
	top, freeList, end pageID
	commit             uint64
}

func (r root) size() int64 { return int64(r.end) * pageBytes }

// readRoot returns the latest good root, and how many are good.
func readRoot(f *os.File) (latest root, good int, err error) {
	var b [rootBytes]byte
	for i := range int64(rootPages) {
		if _, err := f.ReadAt(b[:], i*pageBytes+pageHeadBytes); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return root{}, 0, err
		}
		sum := fnv.New64a()
		_, _ = sum.Write(b[:56]) // never fails
		if sum.Sum64() != native.Uint64(b[56:]) {
			continue
		}
		good++
		if commit := native.Uint64(b[48:]); commit >= latest.commit {
			latest = root{pageID(native.Uint64(b[16:])), pageID(native.Uint64(b[32:])), pageID(native.Uint64(b[40:])), commit}
		}
	}
	info, err := f.Stat()
	switch {
	case err != nil:
	case good == 0:
		err = damagef("neither of its first two pages is good")
	case info.Size() < latest.size():
		err = damagef("it has %d bytes of %d", info.Size(), latest.size())
	}
	return latest, good, err
}

// checkPages makes sure that each page has just one use. It reports whether a root is
// damaged, and with it perhaps the last commit.
func checkPages(f *os.File) (suspect bool, err error) {
	r, good, err := readRoot(f)
	if err != nil {
		return false, err
	}
	c := checker{file: f, used: make([]bool, r.end), thorough: r.size() <= maxCheckedBytes}
	err = guard(func() error { // an index out of range is damage too
		if err := c.freeList(r.freeList); err != nil {
			return err
		}
		_, err := c.tree(r.top, true)
		return err
	})
	return good < rootPages, err
}

type checker struct {
	file     *os.File
	used     []bool // by page
	thorough bool
}

type page []byte

func (p page) id() pageID           { return pageID(native.Uint64(p)) }
func (p page) flags() uint16        { return native.Uint16(p[8:]) }
func (p page) count() int           { return int(native.Uint16(p[10:])) }
func (p page) further() pageID      { return pageID(native.Uint32(p[12:])) }
func (p page) element(i int) []byte { return p[pageHeadBytes+i*elementBytes:] }

func (c *checker) claim(id pageID) error {
	if id < rootPages || id >= pageID(len(c.used)) || c.used[id] {
		return damagef("page %d is out of range, or has two uses", id)
	}
	c.used[id] = true
	return nil
}

// read claims a page and those that continue it.
func (c *checker) read(id pageID) (page, error) {
	if err := c.claim(id); err != nil {
		return nil, err
	}
	p := make(page, pageBytes)
	if _, err := c.file.ReadAt(p, int64(id)*pageBytes); err != nil {
		return nil, err
	}
	if p.id() != id {
		return nil, damagef("page %d calls itself %d", id, p.id())
	}
	for i := range p.further() {
		if err := c.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	p = append(p, make(page, p.further()*pageBytes)...)
	_, err := c.file.ReadAt(p[pageBytes:], int64(id+1)*pageBytes)
	return p, err
}

func (c *checker) freeList(id pageID) error {
	p, err := c.read(id)
	if err != nil {
		return err
	}
	if p.flags() != freeListFlag {
		return damagef("page %d is not the free list", id)
	}
	count, ids := uint64(p.count()), p[pageHeadBytes:]
	if count == math.MaxUint16 {
		count, ids = native.Uint64(ids), ids[8:]
	}
	for i := range count {
		if err := c.claim(pageID(native.Uint64(ids[8*i:]))); err != nil {
			return err
		}
	}
	return nil
}

// tree checks the pages from id down, and reports whether that one is a leaf.
func (c *checker) tree(id pageID, allLeaves bool) (leaf bool, err error) {
	p, err := c.read(id)
	if err != nil {
		return false, err
	}
	if p.flags() != branchFlag {
		return true, c.leaf(p)
	}
	if !p.packed() || p.count() == 0 {
		return false, damagef("page %d is not a good branch", id)
	}
	for i, overLeaves := 0, false; i < p.count() && err == nil; i++ {
		child := pageID(native.Uint64(p.element(i)[8:]))
		if overLeaves && !allLeaves {
			err = c.claim(child)
		} else {
			overLeaves, err = c.tree(child, allLeaves)
		}
	}
	return false, err
}

func (c *checker) leaf(p page) (err error) {
	// Only a bucket that lies within its parent can be empty.
	if p.flags() != leafFlag || !p.packed() || (p.count() == 0 && len(p) > pageHeadBytes) {
		return damagef("page %d is not a good leaf", p.id())
	}
	for i := 0; i < p.count() && err == nil; i++ {
		e := p.element(i)
		if native.Uint32(e)&bucketFlag == 0 {
			continue
		}
		bucket := e[native.Uint32(e[4:])+native.Uint32(e[8:]):]
		if top := pageID(native.Uint64(bucket)); top != 0 {
			_, err = c.tree(top, c.thorough)
		} else {
			err = c.leaf(bucket[bucketBytes:native.Uint32(e[12:])])
		}
	}
	return err
}

// packed reports whether the keys and values follow the elements with no gap, within p.
func (p page) packed() bool {
	end := int64(pageHeadBytes + p.count()*elementBytes)
	for i := 0; i < p.count() && end <= int64(len(p)); i++ {
		e := p.element(i)
		if p.flags() == leafFlag {
			e = e[4:]
		}
		if int64(pageHeadBytes+i*elementBytes)+int64(native.Uint32(e)) != end {
			return false
		}
		end += int64(native.Uint32(e[4:]))
		if p.flags() == leafFlag {
			end += int64(native.Uint32(e[8:]))
		}
	}
	return end <= int64(len(p))
}
