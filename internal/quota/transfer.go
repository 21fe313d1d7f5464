package quota

import (
	"io"
	"net"
	"slices"
)

// SmallBytes is the most of a body that is read without asking a budget. A door
// asks for the whole of a larger one, so that none waits half-read for another,
// but only once this much has arrived, so that an announcement costs nothing.
const SmallBytes = 4 << 10

// Grow makes room in dst for need more bytes, of the left that are announced. It
// takes few steps, so that little is copied, and yet follows what has arrived.
func Grow(dst []byte, need, left int) []byte {
	const firstBytes, factor = 256 << 10, 8
	if cap(dst)-len(dst) >= need {
		return dst
	}
	size := len(dst) + left
	for size > firstBytes && size/factor >= len(dst)+need {
		size /= factor
	}
	if size < len(dst)+need {
		return slices.Grow(dst, need)
	}
	return append(make([]byte, 0, size), dst...)
}

// Append appends to dst the next n bytes of r, or those that come before an error.
func Append(dst []byte, r io.Reader, n int) ([]byte, error) {
	for end := len(dst) + n; len(dst) < end; {
		dst = Grow(dst, 1, end-len(dst))
		read, err := r.Read(dst[len(dst):min(cap(dst), end)])
		if dst = dst[:len(dst)+read]; err != nil && len(dst) < end {
			return dst, err
		}
	}
	return dst, nil
}

// Write writes p in pieces, so that a client that takes a long write steadily is not seen to stall.
func (a *Account) Write(w io.Writer, p []byte) (written int, err error) {
	const pieceBytes = 384 << 10
	for written < len(p) && err == nil {
		var n int
		n, err = w.Write(p[written:min(written+pieceBytes, len(p))])
		a.Moved(n)
		written += n
	}
	return written, err
}

// Reset closes the connection of a client that is cut off, and frees what the kernel holds for it.
func Reset(c net.Conn) {
	if tcp, ok := c.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // it fails only on a socket that is closed
	}
	_ = c.Close()
}
