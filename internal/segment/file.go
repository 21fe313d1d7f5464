package segment

import (
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"strconv"
	"strings"

	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
)

const (
	segmentExt = ".seg"
	indexExt   = ".idx"
	tempExt    = ".tmp"
	cutExt     = ".cut" // empty; the entries from the index in its name on are being removed

	resetName = "resetting" // empty; the folder is between one log and the next

	segmentMagic  = "STRANDSG"
	formatVersion = 1
	maxFileBytes  = math.MaxUint32 // what a FilePos can reach
)

// id names a segment by its first index and first offset.
type id struct {
	index  Index
	offset message.Offset
}

func idAfter(t Tip) id { return id{t.Index + 1, t.Offset} }

func (i id) name(ext string) string { return fmt.Sprintf("%020d-%020d%s", i.index, i.offset, ext) }

// parseName reports false for any name that id.name did not make.
func parseName(name string) (i id, ext string, ok bool) {
	ext = path.Ext(name)
	first, second, _ := strings.Cut(strings.TrimSuffix(name, ext), "-")
	index, _ := strconv.ParseUint(first, 10, 64)
	offset, _ := strconv.ParseUint(second, 10, 64)
	i = id{Index(index), message.Offset(offset)}
	return i, ext, index > 0 && i.name(ext) == name
}

// head starts a segment file. It is stored twice, so that one flipped bit costs
// nothing.
//
//	| head | head | snapshot | entry | entry | ... | zeros, while active |
//
//	 0  "STRANDSG"                       8  version       12  marker
//	16  tip index                       24  tip offset
//	32  tip position                    40  tip epoch     44  snapshot size
//	48  snapshot CRC  52  CRC of bytes 0-51
type head struct {
	marker        marker
	tip           Tip // before the first entry
	snapshotBytes uint32
	snapshotCRC   uint32
}

const (
	headBytes  = 56
	snapshotAt = 2 * headBytes
)

func (h *head) entriesAt() int64 { return snapshotAt + int64(h.snapshotBytes) }

// encode returns both copies.
func (h *head) encode() []byte {
	b := make([]byte, headBytes, snapshotAt)
	copy(b, segmentMagic)
	be.PutUint32(b[8:], formatVersion)
	copy(b[12:], h.marker[:])
	be.PutUint64(b[16:], uint64(h.tip.Index))
	be.PutUint64(b[24:], uint64(h.tip.Offset))
	be.PutUint64(b[32:], uint64(h.tip.Position))
	be.PutUint32(b[40:], uint32(h.tip.Epoch))
	be.PutUint32(b[44:], h.snapshotBytes)
	be.PutUint32(b[48:], h.snapshotCRC)
	stamp(b)
	return append(b, b...)
}

// readHead returns nil if both copies are damaged.
func readHead(f vfs.File, name string) (*head, error) {
	var both [snapshotAt]byte
	if _, err := f.ReadAt(both[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for _, b := range [][]byte{both[:headBytes], both[headBytes:]} {
		if string(b[:8]) == segmentMagic && be.Uint32(b[8:]) == formatVersion && intact(b) {
			return &head{
				marker: marker(b[12:]),
				tip: Tip{
					Index:    Index(be.Uint64(b[16:])),
					Offset:   message.Offset(be.Uint64(b[24:])),
					Position: message.Position(be.Uint64(b[32:])),
					Epoch:    Epoch(be.Uint32(b[40:])),
				},
				snapshotBytes: be.Uint32(b[44:]),
				snapshotCRC:   be.Uint32(b[48:]),
			}, nil
		}
	}
	// Another version may keep its CRC elsewhere, so none is asked of it.
	if v := be.Uint32(both[8:]); string(both[:8]) == segmentMagic && v != formatVersion && v != 0 {
		return nil, fmt.Errorf("%s has format version %d, and this program reads only version %d", name, v, formatVersion)
	}
	return nil, nil
}

// source is a segment file open for reading.
type source struct {
	vfs.File
	id   id
	name string
	head *head // nil if it is damaged, or belongs under another name
}

func (l *Log) path(i id, ext string) string { return path.Join(l.dir, i.name(ext)) }

func (l *Log) openSource(i id) (*source, error) {
	name := l.path(i, segmentExt)
	f, err := l.fs.Open(name, vfs.Read)
	if err != nil {
		return nil, err
	}
	h, err := readHead(f, name)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	if h != nil && idAfter(h.tip) != i {
		h = nil
	}
	return &source{f, i, name, h}, nil
}

// badStart describes a segment whose heads or snapshot are damaged.
func (s *source) badStart() *Damage {
	return &Damage{File: s.name, To: max(s.start().at, snapshotAt), Offsets: message.Range{Start: s.id.offset, End: s.id.offset}}
}

// release closes the file, which can lose nothing as it was only read.
func (s *source) release() { _ = s.Close() }

// start returns where the first entry is, or where to search for it from.
func (s *source) start() cursor {
	c := cursor{index: s.id.index, offset: s.id.offset}
	if s.head != nil {
		c.at = s.head.entriesAt()
	}
	return c
}
