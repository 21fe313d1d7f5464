// Package codec reads and writes the varint fields of stored state, and of what
// nodes send each other.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports bytes that no encoder wrote.
var ErrMalformed = errors.New("malformed fields")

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

// AppendFlag appends one or zero.
func AppendFlag(dst []byte, set bool) []byte {
	if set {
		return append(dst, 1)
	}
	return append(dst, 0)
}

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

// Flag reads what AppendFlag wrote.
func (d *Decoder) Flag() bool { return Next[uint8](d) != 0 }

// Bytes reads what AppendBytes wrote.
func (d *Decoder) Bytes() []byte { return d.Take(d.Len()) }

// Take reads n bytes.
func (d *Decoder) Take(n int) []byte {
	if n > len(d.rest) {
		d.Fail()
		return nil
	}
	b := d.rest[:n:n]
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
