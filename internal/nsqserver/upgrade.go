package nsqserver

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"

	"example.com/strand/internal/quota"
	"example.com/strand/internal/wire"
)

// startTLS is the handshake that follows the reply to IDENTIFY.
func (c *conn) startTLS() error {
	c.replies.drain()
	c.widen(nil) // the reader may nap whenever this buffer runs dry
	beneath := &underlay{Conn: c.socket, in: c.in}
	secure := tls.Server(beneath, c.config.TLS)
	ctx, cancel := context.WithTimeout(c.socket.ctx, c.config.Quota.HandshakeTimeout())
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		// The client could not read an error frame. TLS has sent it an alert, if one applies.
		c.limits.Logger.Info("a TLS handshake failed", "client", c.client.RemoteAddress, "error", err.Error())
		return errRefused
	}
	state := secure.ConnectionState()
	c.tls, c.client.TLSVersion, c.client.TLSCipherSuite = secure, tls.VersionName(state.Version), tls.CipherSuiteName(state.CipherSuite)
	c.switchTo(secure, gathering{secure, beneath})
	if err := c.greet(); err != nil {
		return err
	}
	c.replies.add(reply{data: wire.OK})
	return nil
}

// underlay is the socket as TLS sees it. It reads from the old input, so what was sent ahead in
// the clear fails the handshake and is never a command, and one read takes many small records.
type underlay struct {
	net.Conn
	in *bufio.Reader

	mu       sync.Mutex    // as TLS also writes while it reads
	gathered *bufio.Writer // nil while records go straight out
}

func (u *underlay) Read(p []byte) (int, error) { return u.in.Read(p) }

func (u *underlay) Write(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.gathered != nil {
		return u.gathered.Write(p)
	}
	return u.Conn.Write(p)
}

const recordBytes, gatherBytes = 16 << 10, 128 << 10

// gatherers is shared, so that only a connection in the middle of a large write holds one.
var gatherers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, gatherBytes) }}

// gathering writes through TLS, which by itself makes a system call for each record.
type gathering struct {
	secure  *tls.Conn
	beneath *underlay
}

func (g gathering) Write(p []byte) (int, error) {
	if len(p) < 4*recordBytes {
		return g.secure.Write(p)
	}
	u, w := g.beneath, gatherers.Get().(*bufio.Writer)
	defer gatherers.Put(w)
	defer w.Reset(nil)
	w.Reset(u.Conn)
	u.mu.Lock()
	u.gathered = w
	u.mu.Unlock()
	n, err := g.secure.Write(p)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.gathered = nil
	return n, cmp.Or(err, w.Flush())
}

// startCompression begins what features agreed on, inside TLS if there is any.
func (c *conn) startCompression(features *wire.Features) error {
	c.replies.drain()
	in, out, err := features.Compress(c.in, c.out)
	if err != nil {
		return wire.Errorf(wire.IdentifyFailed, "%v", err)
	}
	c.client.Snappy, c.client.Deflate = features.Snappy, features.Deflate
	c.switchTo(decompressed{in}, out)
	c.replies.add(reply{data: wire.OK})
	return nil
}

func (c *conn) switchTo(in io.Reader, out io.Writer) {
	c.in = bufio.NewReaderSize(in, quota.SmallBytes)
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.out = out
}

// decompressed tells the client why its stream cannot be read, unless the socket is the cause.
type decompressed struct{ io.Reader }

func (d decompressed) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if err == nil || endOfInput(err) {
		return n, err
	}
	_, network := errors.AsType[net.Error](err)
	if _, refusal := errors.AsType[*wire.Error](err); !network && !refusal {
		err = wire.Errorf(wire.Invalid, "cannot decompress the input: %v", err)
	}
	return n, err
}
