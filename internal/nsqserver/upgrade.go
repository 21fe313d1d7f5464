package nsqserver

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"example.com/strand/internal/wire"
)

// startTLS is the handshake that follows the reply to IDENTIFY.
func (c *conn) startTLS() error {
	c.replies.drain()
	secure := tls.Server(buffered{c.socket, c.in}, c.config.TLS)
	ctx, cancel := context.WithTimeout(c.socket.ctx, c.config.Quota.HandshakeTimeout())
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		// The client could not read an error frame. TLS has sent it an alert, if one applies.
		c.limits.Logger.Info("a TLS handshake failed", "client", c.client.RemoteAddress, "error", err.Error())
		return errRefused
	}
	state := secure.ConnectionState()
	c.tls, c.client.TLSVersion, c.client.TLSCipherSuite = secure, tls.VersionName(state.Version), tls.CipherSuiteName(state.CipherSuite)
	c.switchTo(secure, secure)
	if err := c.greet(); err != nil {
		return err
	}
	c.replies.add(reply{data: wire.OK})
	return nil
}

// buffered puts the old input beneath TLS. What was sent ahead in the clear thus fails the
// handshake, and is never a command. It also lets one read take many small records.
type buffered struct {
	net.Conn
	in *bufio.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.in.Read(p) }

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
	c.in = bufio.NewReaderSize(in, readBufferBytes)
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
