package delay

import (
	"encoding/binary"
	"hash/crc32"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// An index is a bbolt file. Numbers are big-endian, and every value ends with the
// CRC-32C of its key and the rest of it.
//
//	bucket                   key                              value
//	"strand"                 "format"                         u32 version
//	                         "mark"                           u64 applied | u8 suspect
//	'm' | u64 channel | CRC  u64 offset | u32 part            that part of the message
//	'o' | u64 channel | CRC  u8 lane | u64 round, at, offset  nothing
//
// A message that is not in the order has been removed, and awaits a sweep.
// Each is cut into parts, so that no page outgrows pageBytes:
//
//	 0  round         8  at            16  due           24  position
//	32  time         40  attempts      42  record size   46  record
const (
	formatVersion = 1

	metaBucket = "strand"
	formatKey  = "format"
	markKey    = "mark"

	headBytes     = 46
	partBytes     = 1900 // four fit in a page, and bbolt never splits fewer than five
	partKeyBytes  = 12
	orderKeyBytes = 25
	nameBytes     = 13
	crcBytes      = 4

	// pageBytes weighs the cost of changing one message against that of the list of
	// free pages, which bbolt holds in memory and writes whole at each commit.
	pageBytes = 8 << 10

	// The order is kept in lanes, which a scan merges. Neighbouring offsets share one, so
	// a run of new messages dirties one lane's pages, however their times are scattered.
	lanes       = 128
	laneOffsets = 1 << 12
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// bucketKind starts the name of a channel's bucket.
type bucketKind byte

const (
	messagesKind bucketKind = 'm'
	orderKind    bucketKind = 'o'
)

func checksum(key, data []byte) uint32 { return crc32.Update(segment.Checksum(key), castagnoli, data) }

// seal returns the value that stores data under key.
func seal(key, data []byte) []byte {
	value := append(make([]byte, 0, len(data)+crcBytes), data...)
	return be.AppendUint32(value, checksum(key, data))
}

// unseal undoes seal. It reports false for damage.
func unseal(key, value []byte) (data []byte, ok bool) {
	n := len(value) - crcBytes
	if n < 0 || n > partBytes || len(key) > orderKeyBytes {
		return nil, false
	}
	return value[:n], be.Uint32(value[n:]) == checksum(key, value[:n])
}

func (k bucketKind) name(channel catalog.ChannelID) []byte {
	return seal(nil, be.AppendUint64([]byte{byte(k)}, uint64(channel)))
}

func parseName(name []byte) (catalog.ChannelID, bool) {
	if _, ok := unseal(nil, name); !ok || len(name) != nameBytes {
		return 0, false
	}
	return catalog.ChannelID(be.Uint64(name[1:])), true
}

func partKey(offset message.Offset, part uint32) []byte {
	return be.AppendUint32(be.AppendUint64(make([]byte, 0, partKeyBytes), uint64(offset)), part)
}

func parsePartKey(key []byte) (offset message.Offset, part uint32) {
	return message.Offset(be.Uint64(key)), be.Uint32(key[8:])
}

func (k Key) lane() byte { return byte(k.Offset / laneOffsets % lanes) }

func (k Key) encode(lane byte) []byte {
	b := append(make([]byte, 0, orderKeyBytes), lane)
	b = be.AppendUint64(b, uint64(k.Round))
	b = be.AppendUint64(b, uint64(k.At))
	return be.AppendUint64(b, uint64(k.Offset))
}

func decodeKey(b []byte) Key {
	return Key{Round(be.Uint64(b[1:])), int64(be.Uint64(b[9:])), message.Offset(be.Uint64(b[17:]))}
}

func (m *Message) appendTo(b []byte) []byte {
	b = be.AppendUint64(b, uint64(m.Round))
	b = be.AppendUint64(b, uint64(m.At))
	b = be.AppendUint64(b, uint64(m.Due))
	b = be.AppendUint64(b, uint64(m.Position))
	b = be.AppendUint64(b, uint64(m.Time))
	b = be.AppendUint16(b, m.Attempts)
	b = be.AppendUint32(b, uint32(len(m.Record)))
	return append(b, m.Record...)
}

// decodeHead returns all of a message but its record, and the size of that.
func decodeHead(offset message.Offset, b []byte) (m Message, recordBytes int) {
	return Message{
		Key:      Key{Round(be.Uint64(b)), int64(be.Uint64(b[8:])), offset},
		Due:      int64(be.Uint64(b[16:])),
		Position: message.Position(be.Uint64(b[24:])),
		Time:     int64(be.Uint64(b[32:])),
		Attempts: be.Uint16(b[40:]),
	}, int(be.Uint32(b[42:]))
}

func (m Mark) encode() []byte {
	b := be.AppendUint64(nil, uint64(m.Applied))
	if m.Suspect {
		return append(b, 1)
	}
	return append(b, 0)
}

func decodeMark(b []byte) Mark { return Mark{segment.Index(be.Uint64(b)), b[8] != 0} }
