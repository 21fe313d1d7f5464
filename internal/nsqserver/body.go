package nsqserver

import (
	"bufio"
	"bytes"
	"io"
	"sync"

	"example.com/strand/internal/quota"
	"example.com/strand/internal/wire"
)

// widen gives the connection a full read buffer, with unread before what is to come, and reports
// whether it lacked one. It starts with a small one, as thousands may be idle or stalled.
func (c *conn) widen(unread []byte) bool {
	if c.in.Size() >= readBufferBytes {
		return false
	}
	c.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(bytes.Clone(unread)), c.in), readBufferBytes)
	return true
}

// readSize reads the size of a body, refusing one that is out of range before any of it is read.
func (c *conn) readSize(verb string, limit int, code wire.Code) (int, error) {
	size, err := wire.ReadSize(c.in)
	if err == nil && (size < 1 || size > limit) {
		err = wire.Errorf(code, "%s has a body of %d bytes, outside 1 to %d", verb, size, limit)
	}
	return size, err
}

// borrowBody reads a body that is valid until the next read.
func (c *conn) borrowBody(verb string, limit int) ([]byte, error) {
	size, err := c.readSize(verb, limit, wire.BadBody)
	if err != nil {
		return nil, err
	}
	if size <= c.in.Size() {
		return wire.Borrow(c.in, size)
	}
	body := intake{c: c, announced: size, limit: size}
	defer body.release()
	return body.own(size)
}

// intake is a body on its way in, and its share of the node's memory.
type intake struct {
	c                *conn
	announced, limit int // a client may misstate the size of an MPUB
	read, reserved   int
	scratch          *[]byte
}

// scratches holds large payloads until they are copied into their records.
var scratches = sync.Pool{New: func() any { return new([]byte) }}

// borrow reads the next n bytes, which are valid until the next read.
func (b *intake) borrow(n int) ([]byte, error) {
	if err := b.reserve(n); err != nil {
		return nil, err
	}
	if n <= b.c.in.Size() {
		return wire.Borrow(b.c.in, n)
	}
	if b.scratch == nil {
		if b.scratch = scratches.Get().(*[]byte); cap(*b.scratch) > b.reserved {
			*b.scratch = nil // a stall would pin more than was paid for
		}
	}
	var err error
	*b.scratch, err = quota.Append((*b.scratch)[:0], b.c.in, n)
	return *b.scratch, err
}

// own reads the next n bytes into new memory.
func (b *intake) own(n int) ([]byte, error) {
	if err := b.reserve(n); err != nil {
		return nil, err
	}
	if n <= quota.SmallBytes {
		arrived, err := wire.Borrow(b.c.in, n)
		return bytes.Clone(arrived), err
	}
	return quota.Append(nil, b.c.in, n)
}

// reserve waits until the next n bytes may be read.
func (b *intake) reserve(n int) error {
	c := b.c
	b.read += n
	// Asking as soon as it is plain that the body is large saves growing its memory twice.
	if b.read <= max(b.reserved, quota.SmallBytes) && (b.reserved > 0 || min(b.announced, c.in.Buffered()) <= quota.SmallBytes) {
		return nil
	}
	if _, err := c.in.Peek(min(n, quota.SmallBytes)); err != nil {
		return err
	}
	want := b.announced
	if b.read > want {
		want = b.limit // the clock may be running, so a circle of such waits is cut
	}
	c.replies.awaitRoom() // or one that reads no replies would hold its share for good
	more := want - b.reserved
	if b.reserved = want; c.socket.receiving.Take(more) != nil {
		return c.socket.endingOr(nil)
	}
	c.socket.receiving.StartClock()
	return nil
}

// makeRoom returns records with room for n more bytes, and for as much of the rest as is paid for.
func (b *intake) makeRoom(records []byte, n int) []byte {
	const recordOverhead = 16
	paid := b.reserved
	if b.announced <= quota.SmallBytes {
		paid = max(paid, b.announced)
	}
	return quota.Grow(records, n, paid+recordOverhead-len(records))
}

// arrived says that the client has sent it all, and any further wait is the node's. A client that
// was cut off at the last moment is refused now, as a stock one cannot take an error out of turn.
func (b *intake) arrived() error {
	account := b.c.socket.receiving
	if account.Trust(); b.reserved == 0 {
		return nil
	}
	if account.StopClock(); account.Condemned() {
		return quotaRefusal(quota.ErrSlow)
	}
	return nil
}

// release may be called again.
func (b *intake) release() {
	if b.scratch != nil {
		scratches.Put(b.scratch)
		b.scratch = nil
	}
	if b.reserved > 0 {
		b.c.socket.receiving.StopClock()
		b.c.socket.receiving.Give(b.reserved)
		b.reserved = 0
	}
}

// write sends frames. If it cannot, the connection ends.
func (c *conn) write(frames []byte) bool {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	_, err := c.out.Write(frames)
	if err != nil {
		_ = c.socket.Close()
	}
	return err == nil
}
