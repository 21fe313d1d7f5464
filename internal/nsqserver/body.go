package nsqserver

import "example.com/strand/internal/wire"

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
	return wire.Borrow(c.in, size)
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
