package message

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"time"
)

// Limits on a record's optional parts. Java clients read a header length as a
// signed 16-bit number.
const (
	MaxKeyBytes     = 1024
	MaxHeadersBytes = 32767
)

// ErrMalformed reports bytes that are not a record.
var ErrMalformed = errors.New("malformed record")

// Record is one message as its publisher gave it. All but Body is optional.
//
//	uvarint  size of what follows
//	u8       flags: 1 key, 2 trace id, 4 headers, 8 terms
//	uvarint  delay, TTL, channel      if terms are flagged
//	uvarint  key size, key            if flagged
//	u64      trace id                 if flagged
//	uvarint  headers size, headers    if flagged
//	         body
type Record struct {
	Key     []byte
	TraceID TraceID
	Headers []byte // a JSON object
	Body    []byte
	Terms
}

// Terms says when, and to whom, a message is delivered. Its times are relative,
// so that a publisher's clock does not matter.
type Terms struct {
	Delay time.Duration // from when it is stored until it is due
	TTL   time.Duration // from when it is due until it expires; zero for never
	// Channel, unless zero, is the id of the only channel that gets it. Only a
	// broker sets it, to send a dead letter back.
	Channel uint64
}

// MaxTTL keeps every due time and expiry within an int64.
const MaxTTL = 10 * 365 * 24 * time.Hour

func (t Terms) fields() [3]uint64 { return [...]uint64{uint64(t.Delay), uint64(t.TTL), t.Channel} }

func (t *Terms) decode(src []byte) (rest []byte, ok bool) {
	var fields [3]uint64
	for i := range fields {
		v, n := binary.Uvarint(src)
		if n <= 0 {
			return nil, false
		}
		fields[i], src = v, src[n:]
	}
	*t = Terms{time.Duration(fields[0]), time.Duration(fields[1]), fields[2]}
	return src, max(fields[0], fields[1]) <= uint64(MaxTTL)
}

// HasTerms reports whether any of some well-formed records has terms.
func HasTerms(records []byte) bool {
	for len(records) > 0 {
		size, n := binary.Uvarint(records)
		if records[n]&hasTerms != 0 {
			return true
		}
		records = records[n+int(size):]
	}
	return false
}

const (
	hasKey = 1 << iota
	hasTraceID
	hasHeaders
	hasTerms
	knownFlags = hasKey | hasTraceID | hasHeaders | hasTerms
)

// Size returns the number of bytes that AppendTo adds.
func (r *Record) Size() int {
	_, n := r.layout()
	return prefixed(n)
}

func (r *Record) layout() (flags byte, size int) {
	size = 1 + len(r.Body)
	if r.Terms != (Terms{}) {
		flags |= hasTerms
		for _, v := range r.fields() {
			size += varintSize(v)
		}
	}
	if len(r.Key) > 0 {
		flags |= hasKey
		size += prefixed(len(r.Key))
	}
	if r.TraceID != 0 {
		flags |= hasTraceID
		size += 8
	}
	if len(r.Headers) > 0 {
		flags |= hasHeaders
		size += prefixed(len(r.Headers))
	}
	return flags, size
}

func varintSize(v uint64) int { return (bits.Len64(v|1) + 6) / 7 }

func prefixed(n int) int { return varintSize(uint64(n)) + n }

// AppendTo appends the encoded record to dst.
func (r *Record) AppendTo(dst []byte) []byte {
	flags, size := r.layout()
	dst = append(binary.AppendUvarint(dst, uint64(size)), flags)
	if flags&hasTerms != 0 {
		for _, v := range r.fields() {
			dst = binary.AppendUvarint(dst, v)
		}
	}
	if flags&hasKey != 0 {
		dst = append(binary.AppendUvarint(dst, uint64(len(r.Key))), r.Key...)
	}
	if flags&hasTraceID != 0 {
		dst = binary.BigEndian.AppendUint64(dst, uint64(r.TraceID))
	}
	if flags&hasHeaders != 0 {
		dst = append(binary.AppendUvarint(dst, uint64(len(r.Headers))), r.Headers...)
	}
	return append(dst, r.Body...)
}

// Decode sets r to the first record in src and returns its encoded size. The
// fields of r point into src.
func (r *Record) Decode(src []byte) (int, error) {
	rest, after, ok := cutPrefixed(src)
	if !ok || len(rest) == 0 || rest[0]&^knownFlags != 0 {
		return 0, ErrMalformed
	}
	flags, rest := rest[0], rest[1:]
	r.Key, r.TraceID, r.Headers, r.Terms = nil, 0, nil, Terms{}
	if flags&hasTerms != 0 {
		if rest, ok = r.decode(rest); !ok {
			return 0, ErrMalformed
		}
	}
	if flags&hasKey != 0 {
		if r.Key, rest, ok = cutPrefixed(rest); !ok {
			return 0, ErrMalformed
		}
	}
	if flags&hasTraceID != 0 {
		if len(rest) < 8 {
			return 0, ErrMalformed
		}
		r.TraceID, rest = TraceID(binary.BigEndian.Uint64(rest)), rest[8:]
	}
	if flags&hasHeaders != 0 {
		if r.Headers, rest, ok = cutPrefixed(rest); !ok {
			return 0, ErrMalformed
		}
	}
	r.Body = rest
	return len(src) - len(after), nil
}

// cutPrefixed caps the field, so that appending to it cannot reach its neighbour.
func cutPrefixed(src []byte) (field, rest []byte, ok bool) {
	size, n := binary.Uvarint(src)
	if n <= 0 || size > uint64(len(src)-n) {
		return nil, nil, false
	}
	end := n + int(size)
	return src[n:end:end], src[end:], true
}
