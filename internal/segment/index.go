package segment

import (
	"bytes"
	"math"
	"sort"

	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
)

// An index file is a shortcut that can always be rebuilt from its segment.
//
//	 0  "STRANDIX"                       8  version       12  marker
//	16  segment's first index           24  segment's size
//	32  greatest time of a batch
//	40  points, each:  u64 index | u64 offset | i64 greatest time before it | u32 file position
//	    CRC of all the above
const (
	indexMagic     = "STRANDIX"
	indexHeadBytes = 40
	pointBytes     = 28
	pointSpacing   = 32 << 10

	noTime = math.MinInt64
)

// point locates an entry.
type point struct {
	index  Index
	offset message.Offset
	newest int64 // of the earlier batches: unlike their times, this never falls
	at     FilePos
}

// sparseIndex only grows at its end, so a copy is safe to read meanwhile.
type sparseIndex struct {
	points []point
	newest int64
}

func emptyIndex() sparseIndex { return sparseIndex{newest: noTime} }

func (x *sparseIndex) add(e *Entry) {
	var last FilePos
	if n := len(x.points); n > 0 {
		last = x.points[n-1].at
	}
	if e.At-last >= pointSpacing {
		x.points = append(x.points, point{e.Index, e.Offset, x.newest, e.At})
	}
	if e.Count > 0 {
		x.newest = max(x.newest, e.Time)
	}
}

// seek returns the last point that is not too far, or else the start of src.
func (x *sparseIndex) seek(src *source, tooFar func(point) bool) cursor {
	i := sort.Search(len(x.points), func(i int) bool { return tooFar(x.points[i]) })
	if i == 0 {
		return src.start()
	}
	p := x.points[i-1]
	return cursor{int64(p.at), p.index, p.offset}
}

// extend adds the entries from the cursor of s on.
func (x *sparseIndex) extend(s *scanner) error {
	for f := new(frame); s.search(f, s.at); s.pass(f) {
		x.add(&f.Entry)
	}
	return s.err
}

// indexPrefix ties an index file to one state of one segment.
func (l *Log) indexPrefix(s *segment) []byte {
	b := append(be.AppendUint32([]byte(indexMagic), formatVersion), l.marker[:]...)
	return be.AppendUint64(be.AppendUint64(b, uint64(s.index)), uint64(s.bytes))
}

// writeIndex ignores errors: a bad or missing file only costs a scan.
func (l *Log) writeIndex(v *view, x sparseIndex) {
	l.indexing.RLock()
	defer l.indexing.RUnlock()
	if v.era != l.currentEra() {
		return
	}
	b := be.AppendUint64(l.indexPrefix(&v.segment), uint64(x.newest))
	for _, p := range x.points {
		b = be.AppendUint64(b, uint64(p.index))
		b = be.AppendUint64(b, uint64(p.offset))
		b = be.AppendUint64(b, uint64(p.newest))
		b = be.AppendUint32(b, uint32(p.at))
	}
	b = append(b, make([]byte, crcBytes)...)
	stamp(b)
	name := l.path(v.id, indexExt)
	f, err := l.fs.Open(name, vfs.Create)
	if err != nil {
		return
	}
	_, err = f.WriteAt(b, 0)
	_ = f.Close()
	if err != nil || l.trimmed(v.id) { // a reader may have raced Trim
		_ = l.fs.Remove(name)
	}
}

// readIndexFile leaves the points encoded.
func (l *Log) readIndexFile(s *segment) (newest int64, points []byte, ok bool) {
	f, err := l.fs.Open(l.path(s.id, indexExt), vfs.Read)
	if err != nil {
		return 0, nil, false
	}
	b := make([]byte, indexHeadBytes+s.bytes/pointSpacing*pointBytes+crcBytes)
	n, _ := f.ReadAt(b, 0) // the CRC tells whether this is all of it
	_ = f.Close()
	b = b[:n]
	if n < indexHeadBytes+crcBytes || !bytes.HasPrefix(b, l.indexPrefix(s)) || !intact(b) {
		return 0, nil, false
	}
	return int64(be.Uint64(b[32:])), b[indexHeadBytes : n-crcBytes], true
}

func (l *Log) readIndex(s *segment) (sparseIndex, bool) {
	newest, b, ok := l.readIndexFile(s)
	x := sparseIndex{newest: newest, points: make([]point, 0, len(b)/pointBytes)}
	for ; len(b) >= pointBytes; b = b[pointBytes:] {
		x.points = append(x.points, point{
			Index(be.Uint64(b)), message.Offset(be.Uint64(b[8:])), int64(be.Uint64(b[16:])), FilePos(be.Uint32(b[24:])),
		})
	}
	return x, ok
}

// indexOf returns the index of v, which is open as src, rebuilding it if need be.
func (l *Log) indexOf(v *view, src *source) (sparseIndex, error) {
	if !v.sealed {
		return v.activeIndex, nil
	}
	x, ok := l.readIndex(&v.segment)
	if !ok {
		x = emptyIndex()
		s := l.newScanner(src, v, src.start(), scanBytes)
		if err := x.extend(&s); err != nil {
			return x, err
		}
		l.writeIndex(v, x)
	}
	l.rememberNewest(v, x.newest)
	return x, nil
}
