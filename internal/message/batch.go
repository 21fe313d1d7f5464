package message

import "iter"

// Batch is records that are stored together or not at all.
type Batch struct {
	Producer ProducerID
	Sequence Sequence
	// Width is how many partitions the topic had when the batch was routed, or
	// zero if any would do.
	Width   int
	Count   int
	Records []byte // Count encoded records, end to end
}

// Add appends r to the batch.
func (b *Batch) Add(r *Record) {
	b.Records = r.AppendTo(b.Records)
	b.Count++
}

// Records yields each record, with its encoded size, of bytes that are known to
// be well formed. The record is valid until the next.
func Records(encoded []byte) iter.Seq2[*Record, int] {
	return func(yield func(*Record, int) bool) {
		var r Record
		for len(encoded) > 0 {
			size, err := r.Decode(encoded)
			if err != nil {
				panic(err)
			}
			if !yield(&r, size) {
				return
			}
			encoded = encoded[size:]
		}
	}
}

// Receipt says where a batch was stored.
type Receipt struct {
	ID       ID       // of the first message
	Position Position // of the first message
	Size     uint32   // of all the records
}

// Run is consecutive messages of one batch on their way to a consumer.
type Run struct {
	ID       ID       // of the first message
	Position Position // of the first message
	Time     int64    // when they were stored, in Unix nanoseconds
	Attempts uint16   // 1 on a first delivery
	Count    int
	Records  []byte
}

// MaxAttempts is where the attempt count stops, because some clients read it
// as a signed 16-bit number.
const MaxAttempts = 32767
