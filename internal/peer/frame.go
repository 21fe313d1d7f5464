package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"example.com/strand/internal/wire"
)

// Kind tells what a frame holds.
type Kind uint8

const (
	kindHeartbeat Kind = iota // empty
	kindFarewell              // why the sender is closing, as text
	// FirstKind is the lowest Kind that users of a Conn may send.
	FirstKind
)

// MaxFrameBytes bounds a frame's payload. It leaves room for the largest
// batch that a client can publish and whatever is replicated along with it.
const MaxFrameBytes = wire.MaxBodyBytes + 64<<20

// A frame is a header and a payload. Numbers are big-endian, sums CRC-32C.
//
//	0      4      5             9            13
//	| size | kind | payload sum | header sum | payload ...
//
// The header has its own sum so that no memory is spent on a garbled size.
const (
	kindAt       = 4
	payloadSumAt = 5
	headerSumAt  = 9
	headerBytes  = 13
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errGarbled = errors.New("garbled peer frame")
	errGone    = errors.New("connection lost")
)

func appendHeader(b []byte, kind Kind, size int, payloadSum uint32) []byte {
	start := len(b)
	b = binary.BigEndian.AppendUint32(b, uint32(size))
	b = append(b, byte(kind))
	b = binary.BigEndian.AppendUint32(b, payloadSum)
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b[start:], castagnoli))
}

// readFrame returns the next frame, whose payload nothing else uses. An error is
// either errGarbled or errGone.
func readFrame(in *bufio.Reader) (Kind, []byte, error) {
	header, err := in.Peek(headerBytes)
	if err != nil {
		return 0, nil, fmt.Errorf("%w: %w", errGone, err)
	}
	if crc32.Checksum(header[:headerSumAt], castagnoli) != binary.BigEndian.Uint32(header[headerSumAt:]) {
		return 0, nil, fmt.Errorf("%w: the header fails its checksum", errGarbled)
	}
	size, kind := binary.BigEndian.Uint32(header), Kind(header[kindAt])
	sum := binary.BigEndian.Uint32(header[payloadSumAt:])
	limit := uint32(MaxFrameBytes)
	if kind < FirstKind {
		limit = maxTextBytes
	}
	if size > limit {
		return 0, nil, fmt.Errorf("%w: %d bytes of kind %d are over the limit of %d", errGarbled, size, kind, limit)
	}
	_, _ = in.Discard(headerBytes) // cannot fail after Peek

	// Once its buffer is drained, bufio reads a large payload straight into place.
	payload := newPayload(int(size))
	if _, err := io.ReadFull(in, payload); err != nil {
		return 0, nil, fmt.Errorf("%w within a frame: %w", errGone, err)
	}
	if crc32.Checksum(payload, castagnoli) != sum {
		return 0, nil, fmt.Errorf("%w: a payload of kind %d fails its checksum", errGarbled, kind)
	}
	return kind, payload, nil
}
