package peer

import (
	"hash/crc32"
	"io"
	"net"
)

const (
	// borrowBytes is the size from which a part is written from where it lies.
	// A smaller one costs less to copy than to list in a writev.
	borrowBytes = 2 << 10
	// referenceBytes is charged for each queued frame and part, so that empty
	// ones fill the queue too.
	referenceBytes = 24
	// Buffers that a backlog grew past these sizes are not kept for reuse.
	keepBytes      = 1 << 20
	keepReferences = 16 << 10
)

// queue holds frames that wait to be written, as references to their parts.
type queue struct {
	frames []queuedFrame
	parts  [][]byte // of all frames, in order
	bytes  int
}

type queuedFrame struct {
	kind        Kind
	size, parts int
}

func (q *queue) add(kind Kind, size int, parts ...[]byte) {
	q.frames = append(q.frames, queuedFrame{kind, size, len(parts)})
	q.parts = append(q.parts, parts...)
	q.bytes += size + referenceBytes*(1+len(parts))
}

func (q *queue) reset() {
	*q = queue{frames: emptied(q.frames, keepReferences), parts: emptied(q.parts, keepReferences)}
}

// emptied returns s ready for reuse and holding on to nothing.
func emptied[T any](s []T, keep int) []T {
	if cap(s) > keep {
		return nil
	}
	clear(s)
	return s[:0]
}

// encoder turns queues into writes, reusing its buffers.
type encoder struct {
	copied []byte      // headers and small parts
	pieces [][]byte    // stretches of copied, and between them the large parts
	unsent net.Buffers // a field, since a local would escape on each write
}

// write sends all of q, with one writev if out is a socket.
func (e *encoder) write(out io.Writer, q *queue) (err error) {
	// If copied moves as it grows, earlier pieces stay valid in the old array.
	start, rest := 0, q.parts
	cut := func() {
		if start < len(e.copied) {
			e.pieces = append(e.pieces, e.copied[start:])
			start = len(e.copied)
		}
	}
	for _, frame := range q.frames {
		parts := rest[:frame.parts]
		rest = rest[frame.parts:]
		var sum uint32
		for _, part := range parts {
			sum = crc32.Update(sum, castagnoli, part)
		}
		e.copied = appendHeader(e.copied, frame.kind, frame.size, sum)
		for _, part := range parts {
			if len(part) < borrowBytes {
				e.copied = append(e.copied, part...)
				continue
			}
			cut()
			e.pieces = append(e.pieces, part)
		}
	}
	cut()

	if conn, ok := out.(*sealed); ok {
		err = conn.writeAll(e.pieces...)
	} else {
		e.unsent = e.pieces
		_, err = e.unsent.WriteTo(out)
	}
	*e = encoder{copied: emptied(e.copied, keepBytes), pieces: emptied(e.pieces, keepReferences)}
	return err
}
