package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// ErrPayloadSize reports a payload of an MPUB body that is empty or too big.
var ErrPayloadSize = errors.New("bad payload size")

// ReadSize reads the signed size that precedes a body.
func ReadSize(r *bufio.Reader) (int, error) { return sizeOf(Borrow(r, 4)) }

func sizeOf(b []byte, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	return int(int32(binary.BigEndian.Uint32(b))), nil
}

// Borrow reads n bytes, which are valid only until the next read.
func Borrow(r *bufio.Reader, n int) ([]byte, error) {
	if n > r.Size() {
		b := make([]byte, n)
		_, err := io.ReadFull(r, b)
		return b, err
	}
	b, err := r.Peek(n)
	_, _ = r.Discard(len(b)) // cannot fail after Peek
	return b, err
}

// ReadMultiBody reads an MPUB body of at most maxBody bytes, lending each payload to use:
//
//	i32 count | count × (i32 size, payload)
//
// It goes by these sizes alone, because Java clients overstate the outer one.
func ReadMultiBody(r *bufio.Reader, maxBody, maxPayload int, use func(payload []byte)) error {
	return BorrowMultiBody(func(n int) ([]byte, error) { return Borrow(r, n) }, maxBody, maxPayload, use)
}

// BorrowMultiBody is ReadMultiBody for a caller that has its own way to Borrow.
func BorrowMultiBody(borrow func(n int) ([]byte, error), maxBody, maxPayload int, use func(payload []byte)) error {
	count, err := sizeOf(borrow(4))
	if err != nil {
		return err
	}
	const leastBytes = 5
	left := maxBody - 4
	if count < 1 || count > left/leastBytes {
		return fmt.Errorf("%w: a count of %d messages is outside 1 to %d", ErrMalformed, count, left/leastBytes)
	}
	for i := range count {
		size, err := sizeOf(borrow(4))
		if err != nil {
			return err
		}
		if size < 1 || size > maxPayload {
			return fmt.Errorf("%w: message %d has %d bytes, outside 1 to %d", ErrPayloadSize, i, size, maxPayload)
		}
		if left -= 4 + size; left < 0 {
			return fmt.Errorf("%w: the messages come to more than %d bytes", ErrMalformed, maxBody)
		}
		payload, err := borrow(size)
		if err != nil {
			return err
		}
		use(payload)
	}
	return nil
}
