package trace

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/bits"

	"github.com/bits-and-blooms/bloom/v3"

	"example.com/strand/internal/message"
)

// An index file is a head, then one record for each block of lines:
//
//	| start (8) | end (8) | scales (8) | Bloom filter | CRC-32C (4) |
//
// It only ever rules blocks out. Bytes that no good record covers are searched, so an index
// that is missing, short or damaged costs time and hides nothing. The checksums are seeded
// with the log file's first line, which makes every record of another file's index bad.
const (
	indexHead = "STRANDTX\x00\x00\x00\x01"

	// A block ends at either limit. With 16 bits a key, about 1 block in 1,700 is read in vain.
	blockBytes   = 256 << 10
	blockKeys    = 1280
	filterWords  = blockKeys * 16 / 64
	filterHashes = 8

	filterAt    = 24
	checksumAt  = filterAt + 8*filterWords
	recordBytes = checksumAt + 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// scale is the number of low bits that a key leaves off a message id. A run of ids is filed at
// a scale coarse enough for two keys to cover it, however long it is.
type scale uint8

const scaleStep = 4

func scaleOf(count uint64) scale {
	return scale(max(bits.Len64(count-1)+scaleStep-1, scaleStep) / scaleStep * scaleStep)
}

func (s scale) bit() uint64 { return 1 << (s / scaleStep) }

// bucket is the ids of a topic that are equal at some scale.
type bucket struct {
	topic  string
	scale  scale
	number message.ID
}

func (k bucket) appendKey(b []byte) []byte {
	return append(append(binary.BigEndian.AppendUint64(b, uint64(k.number)), byte(k.scale)), k.topic...)
}

func appendTraceKey(b []byte, id message.TraceID) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(id))
}

// extent is the bytes of a log file from start up to end.
type extent struct{ start, end int64 }

// block sums up the events in some lines.
type block struct {
	scales uint64
	words  [filterWords]uint64
	filter *bloom.BloomFilter // over words

	keys int
	last bucket
	key  []byte
}

func newBlock() *block {
	b := new(block)
	b.filter = bloom.From(b.words[:], filterHashes)
	return b
}

func (b *block) reset() { *b = block{filter: b.filter, key: b.key} }

func (b *block) add(e *Event) {
	if e.TraceID != 0 {
		b.addKey(appendTraceKey(b.key[:0], e.TraceID))
	}
	s := scaleOf(e.messages())
	b.scales |= s.bit()
	for _, id := range [...]message.ID{e.ID, e.ID + message.ID(e.messages()-1)} {
		if k := (bucket{e.Topic, s, id >> s}); k != b.last {
			b.last = k
			b.addKey(k.appendKey(b.key[:0]))
		}
	}
}

func (b *block) addKey(key []byte) {
	b.filter.Add(key)
	b.key = key
	b.keys++
}

// mayHold is false only if no event in the block answers q.
func (b *block) mayHold(q *Query) bool {
	if q.TraceID != 0 {
		b.key = appendTraceKey(b.key[:0], q.TraceID)
		return b.filter.Test(b.key)
	}
	for s := scale(scaleStep); s <= 64; s += scaleStep {
		if b.scales&s.bit() == 0 {
			continue
		}
		if b.key = (bucket{q.Topic, s, q.ID >> s}).appendKey(b.key[:0]); b.filter.Test(b.key) {
			return true
		}
	}
	return false
}

func (b *block) encode(record *[recordBytes]byte, of extent, seed uint32) {
	binary.BigEndian.PutUint64(record[0:], uint64(of.start))
	binary.BigEndian.PutUint64(record[8:], uint64(of.end))
	binary.BigEndian.PutUint64(record[16:], b.scales)
	for i := range b.words {
		binary.BigEndian.PutUint64(record[filterAt+8*i:], b.words[i])
	}
	binary.BigEndian.PutUint32(record[checksumAt:], crc32.Update(seed, castagnoli, record[:checksumAt]))
}

func (b *block) decode(record *[recordBytes]byte, seed uint32) (of extent, ok bool) {
	if binary.BigEndian.Uint32(record[checksumAt:]) != crc32.Update(seed, castagnoli, record[:checksumAt]) {
		return extent{}, false
	}
	b.scales = binary.BigEndian.Uint64(record[16:])
	for i := range b.words {
		b.words[i] = binary.BigEndian.Uint64(record[filterAt+8*i:])
	}
	return extent{int64(binary.BigEndian.Uint64(record[0:])), int64(binary.BigEndian.Uint64(record[8:]))}, true
}

// candidates returns, in order, the parts of all that index does not rule out for q.
func candidates(index *bufio.Reader, seed uint32, all extent, q *Query) []extent {
	var head [len(indexHead)]byte
	if _, err := io.ReadFull(index, head[:]); err != nil || string(head[:]) != indexHead {
		return []extent{all}
	}
	var found []extent
	for b := newBlock(); ; {
		record, err := index.Peek(recordBytes)
		if err != nil {
			return append(found, all)
		}
		of, ok := b.decode((*[recordBytes]byte)(record), seed)
		if ok && all.start <= of.start && of.start < of.end && of.end <= all.end && !b.mayHold(q) {
			if all.start < of.start {
				found = append(found, extent{all.start, of.start})
			}
			all.start = of.end
		}
		_, _ = index.Discard(recordBytes) // they are buffered
	}
}
