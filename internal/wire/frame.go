// Package wire is the NSQ TCP framing and Strand's additions to it, shared by
// the server and the client. Integers are big-endian.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Magic opens every connection.
const Magic = "  V2"

// FrameType says what a frame from the server holds.
type FrameType uint32

// The frame types. FrameRun and FrameWithdrawn go only to a consumer that sent
// SUB_BATCH. FrameRoute holds a Route in JSON. It is pushed, outside the order
// of replies, to a connection that sent ROUTE or SUB_BATCH for the topic.
const (
	FrameResponse FrameType = iota
	FrameError
	FrameMessage
	FrameRun
	FrameRoute
	FrameWithdrawn
)

// Fixed responses.
const (
	OK        = "OK"
	Heartbeat = "_heartbeat_"
	CloseWait = "CLOSE_WAIT"
)

// MaxBodyBytes is the ceiling on a server's --max-body-size, so that a client
// can refuse an absurd frame before it allocates.
const MaxBodyBytes = 256 << 20

// ErrMalformed reports bytes that break the protocol.
var ErrMalformed = errors.New("malformed frame")

// AppendFrameHeader starts a frame that holds size bytes of data.
func AppendFrameHeader(dst []byte, typ FrameType, size int) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(4+size))
	return binary.BigEndian.AppendUint32(dst, uint32(typ))
}

// AppendFrame appends a whole frame.
func AppendFrame(dst []byte, typ FrameType, data []byte) []byte {
	return append(AppendFrameHeader(dst, typ, len(data)), data...)
}

// ReadFrame reads one frame of at most limit bytes of data into new memory.
func ReadFrame(r *bufio.Reader, limit int) (FrameType, []byte, error) {
	head, err := r.Peek(8)
	if err != nil {
		return 0, nil, err
	}
	size, typ := int64(binary.BigEndian.Uint32(head))-4, FrameType(binary.BigEndian.Uint32(head[4:]))
	if size < 0 || size > int64(limit) {
		return 0, nil, fmt.Errorf("%w: size %d is outside 0 to %d", ErrMalformed, size, limit)
	}
	_, _ = r.Discard(8) // cannot fail after Peek
	data := make([]byte, size)
	_, err = io.ReadFull(r, data)
	return typ, data, err
}
