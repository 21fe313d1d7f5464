// Package message defines what a message is: its record encoding, which is the
// same on the wire and on disk, and the numbers that locate it.
package message

import "github.com/spaolacci/murmur3"

// MaxPartitions is the most partitions that a topic can have.
const MaxPartitions = 1024

// Partition numbers a topic's partitions from zero.
type Partition int

// AnyPartition leaves the choice to the broker.
const AnyPartition Partition = -1

// Offset counts a partition's messages from zero, with no gaps.
type Offset uint64

// Position counts the record bytes that precede a message in its partition.
// The partitioned NSQ dialect calls this the offset.
type Position uint64

// TraceID is a publisher's label for following a message. Zero means none.
type TraceID uint64

// ProducerID names one sender's stream of batches to one partition, so that a
// retry can be recognised. Zero means none.
type ProducerID uint64

// Sequence numbers a producer's batches from one.
type Sequence uint64

// RetryWindow is how many of a producer's latest batches a partition can
// recognise, and so how many a producer may leave unanswered.
const RetryWindow = 8

// ID identifies a message within its topic. It is never zero, and consecutive
// messages of a partition have consecutive ids.
type ID uint64

const offsetBits = 50

// NewID returns the id of the message at offset in partition.
func NewID(partition Partition, offset Offset) ID {
	return ID(partition)<<offsetBits | ID(offset+1)
}

// Partition returns the partition that holds the message.
func (id ID) Partition() Partition { return Partition(id >> offsetBits) }

// Offset returns the message's offset in its partition.
func (id ID) Offset() Offset { return Offset(id&(1<<offsetBits-1)) - 1 }

// Range is the offsets from Start up to, but not including, End.
type Range struct{ Start, End Offset }

// Contains reports whether o is in the range.
func (r Range) Contains(o Offset) bool { return r.Start <= o && o < r.End }

// Span is Count consecutive ids.
type Span struct {
	First ID
	Count uint32
}

// AppendID adds id to spans, extending the last span where it can.
func AppendID(spans []Span, id ID) []Span {
	if n := len(spans) - 1; n >= 0 && spans[n].First+ID(spans[n].Count) == id {
		spans[n].Count++
		return spans
	}
	return append(spans, Span{id, 1})
}

// PartitionOf returns the partition, out of count, that holds key's messages.
func PartitionOf(key []byte, count int) Partition {
	if count == 1 {
		return 0
	}
	h := murmur3.New32() // murmur3.Sum32 trips the race detector's pointer check
	_, _ = h.Write(key)
	return Partition(h.Sum32() % uint32(count))
}
