package segment

import (
	"encoding/binary"
	"hash/crc32"

	"example.com/strand/internal/message"
)

// Index counts a log's entries from one.
type Index uint64

// Epoch numbers a partition's leaderships.
type Epoch uint32

// FilePos is a byte position in a segment file.
type FilePos uint32

// Header describes an entry.
type Header struct {
	Index    Index
	Epoch    Epoch
	Commit   Index            // the commit index when the entry was made; never above Index
	Offset   message.Offset   // of its first message; for a state change, of the next
	Position message.Position // likewise
	Time     int64            // Unix nanoseconds; may go backwards
	Count    int              // of records; zero for a state change
	Producer message.ProducerID
	Sequence message.Sequence
}

func (h *Header) offsets() message.Range {
	return message.Range{Start: h.Offset, End: h.Offset + message.Offset(h.Count)}
}

// Entry is a batch of messages or a state change.
type Entry struct {
	Header
	Payload []byte
	At      FilePos // of its header; set by Append and by reads
}

// Tip is the end of a log.
type Tip struct {
	Index    Index            // of the last entry
	Epoch    Epoch            // of the last entry
	Offset   message.Offset   // of the next message
	Position message.Position // of the next message
}

// storedBytes returns the room that e takes in a file.
func (e *Entry) storedBytes() int64 { return headerBytes + int64(len(e.Payload)) }

// tip returns the tip of a log that ends with e.
func (e *Entry) tip() Tip { return Tip{Offset: e.Offset, Position: e.Position}.After(e) }

// After returns the tip once e, which continues t, is appended.
func (t Tip) After(e *Entry) Tip {
	t.Index, t.Epoch = e.Index, e.Epoch
	if e.Count > 0 {
		t.Offset += message.Offset(e.Count)
		t.Position += message.Position(len(e.Payload))
	}
	return t
}

// ContinuedBy reports whether h can be appended at t.
func (t Tip) ContinuedBy(h *Header) bool {
	return h.Index == t.Index+1 && h.Epoch >= t.Epoch && h.Offset == t.Offset && h.Position == t.Position &&
		h.Count == int(uint32(h.Count))
}

// marker starts every entry of one log. It is random and unknown to publishers,
// so nothing in a message can pass for an entry, and never zero, as padding is.
type marker [4]byte

// An entry is this header, then its payload. Numbers are big-endian.
//
//	 0  marker        4  payload size    8  payload CRC   12  count
//	16  index                           24  commit
//	32  offset                          40  position
//	48  time                            56  producer
//	64  sequence                        72  epoch         76  CRC of bytes 0-75
const headerBytes = 80

const crcBytes = 4

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Checksum returns the CRC-32C of b.
func Checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// stamp fills the end of b with the CRC of the rest.
func stamp(b []byte) {
	n := len(b) - crcBytes
	be.PutUint32(b[n:], Checksum(b[:n]))
}

// intact reports whether b is as stamp left it.
func intact(b []byte) bool {
	n := len(b) - crcBytes
	return be.Uint32(b[n:]) == Checksum(b[:n])
}

func encodeHeader(b *[headerBytes]byte, m marker, e *Entry) {
	copy(b[:], m[:])
	be.PutUint32(b[4:], uint32(len(e.Payload)))
	be.PutUint32(b[8:], Checksum(e.Payload))
	be.PutUint32(b[12:], uint32(e.Count))
	be.PutUint64(b[16:], uint64(e.Index))
	be.PutUint64(b[24:], uint64(e.Commit))
	be.PutUint64(b[32:], uint64(e.Offset))
	be.PutUint64(b[40:], uint64(e.Position))
	be.PutUint64(b[48:], uint64(e.Time))
	be.PutUint64(b[56:], uint64(e.Producer))
	be.PutUint64(b[64:], uint64(e.Sequence))
	be.PutUint32(b[72:], uint32(e.Epoch))
	stamp(b[:])
}

// frame is an entry whose header has been checked.
type frame struct {
	Entry
	end        int64 // in its file
	payloadCRC uint32
}

func (f *frame) payloadAt() int64 { return int64(f.At) + headerBytes }

// decode reads the header that starts b, found at position at of a file.
func (f *frame) decode(b []byte, m marker, at int64) bool {
	if len(b) < headerBytes || marker(b) != m || !intact(b[:headerBytes]) {
		return false
	}
	f.Entry = Entry{At: FilePos(at), Header: Header{
		Count:    int(be.Uint32(b[12:])),
		Index:    Index(be.Uint64(b[16:])),
		Commit:   Index(be.Uint64(b[24:])),
		Offset:   message.Offset(be.Uint64(b[32:])),
		Position: message.Position(be.Uint64(b[40:])),
		Time:     int64(be.Uint64(b[48:])),
		Producer: message.ProducerID(be.Uint64(b[56:])),
		Sequence: message.Sequence(be.Uint64(b[64:])),
		Epoch:    Epoch(be.Uint32(b[72:])),
	}}
	f.end, f.payloadCRC = at+headerBytes+int64(be.Uint32(b[4:])), be.Uint32(b[8:])
	return true
}
