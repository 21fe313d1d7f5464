// Package codec reads and writes the varint fields of stored state.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports bytes that no encoder wrote.
var ErrMalformed = errors.New("malformed stored state")

type integer interface {
	~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Append appends each value as an unsigned varint.
func Append[T integer](dst []byte, values ...T) []byte {
	for _, v := range values {
		dst = binary.AppendUvarint(dst, uint64(v))
	}
	return dst
}

// AppendBytes appends b after its length.
func AppendBytes(dst, b []byte) []byte { return append(Append(dst, len(b)), b...) }

// Decoder reads fields in turn. After a bad one the rest read as zero, so
// callers check once, with Close.
type Decoder struct {
	rest []byte
	bad  bool
}

// NewDecoder returns a Decoder that reads src.
func NewDecoder(src []byte) *Decoder { return &Decoder{rest: src} }

// Next reads a value that Append wrote.
func Next[T integer](d *Decoder) T {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.Fail()
		return 0
	}
	d.rest = d.rest[n:]
	return T(v)
}

// Len reads a count of items that each take at least a byte.
func (d *Decoder) Len() int {
	n := Next[uint64](d)
	if n > uint64(len(d.rest)) {
		d.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote.
func (d *Decoder) Bytes() []byte {
	n := d.Len()
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

// Rest returns what has not been read.
func (d *Decoder) Rest() []byte { return d.rest }

// Fail marks the input as malformed.
func (d *Decoder) Fail() { d.rest, d.bad = nil, true }

// Close returns an error unless the input was well formed and all read.
func (d *Decoder) Close() error {
	if d.bad || len(d.rest) > 0 {
		return ErrMalformed
	}
	return nil
}
