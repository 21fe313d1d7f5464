package nsq

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

const (
	readBufferBytes = 32 << 10
	maxReplyBytes   = 1 << 20 // room for a Route of MaxPartitions long names
	cmdNop          = "NOP\n"
)

// conn is a connection to a node. One goroutine may read while another writes.
type conn struct {
	cfg      *Config
	address  string // as dialled, which is the name that TLS checks
	tcp      *net.TCPConn
	tls      *tls.Conn     // nil without TLS
	records  *recordSocket // between those two
	r        *bufio.Reader
	w        io.Writer
	features wire.Features
}

// ask sends a command and returns its reply, before the connection is shared.
func (c *conn) ask(command []byte) ([]byte, error) {
	for {
		if len(command) > 0 {
			if err := c.write(command); err != nil {
				return nil, err
			}
		}
		typ, data, err := wire.ReadFrame(c.r, maxReplyBytes)
		switch {
		case err != nil:
			return nil, err
		case typ == wire.FrameRoute: // another follows SUB_BATCH
			command = nil
		case typ == wire.FrameError:
			return nil, ErrProtocol{string(data)}
		case typ != wire.FrameResponse:
			return nil, unexpectedFrame(typ, data)
		case string(data) == wire.Heartbeat:
			command = []byte(cmdNop)
		default:
			return data, nil
		}
	}
}

// write sends the chunks in one system call, unless they are compressed. Under
// TLS it makes one for each gatherBytes.
func (c *conn) write(chunks ...[]byte) error {
	if c.cfg.WriteTimeout > 0 {
		if err := c.tcp.SetWriteDeadline(time.Now().Add(c.cfg.WriteTimeout)); err != nil {
			return err
		}
	}
	if c.records == nil {
		return c.writeChunks(chunks)
	}
	c.records.gather()
	err := c.writeChunks(chunks)
	return cmp.Or(err, c.records.flush())
}

func (c *conn) writeChunks(chunks [][]byte) error {
	if len(chunks) == 1 {
		_, err := c.w.Write(chunks[0])
		return err
	}
	buffers := net.Buffers(chunks)
	_, err := buffers.WriteTo(c.w)
	return err
}

func (c *conn) closeWrite() error {
	if c.tls != nil {
		if err := c.tls.CloseWrite(); err != nil {
			return err
		}
	}
	return c.tcp.CloseWrite()
}

func (c *conn) close() { _ = c.tcp.Close() }

// run reads and writes on a goroutine each, until either fails or ctx ends. It
// returns the first error.
func (c *conn) run(ctx context.Context, read func() error, write func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer c.close()
	defer context.AfterFunc(ctx, c.close)()
	written := make(chan struct{})
	go func() {
		defer close(written)
		cancel(write(ctx))
	}()
	cancel(read())
	<-written
	return context.Cause(ctx)
}

// timedReader fails a read that brings nothing within the timeout.
type timedReader struct {
	socket  net.Conn
	timeout time.Duration
}

func (r timedReader) Read(p []byte) (int, error) {
	if r.timeout > 0 {
		if err := r.socket.SetReadDeadline(time.Now().Add(r.timeout)); err != nil {
			return 0, err
		}
	}
	return r.socket.Read(p)
}

func expectOK(reply []byte, err error) error {
	if err == nil && string(reply) != wire.OK {
		return unexpectedFrame(wire.FrameResponse, reply)
	}
	return err
}

func unexpectedFrame(typ wire.FrameType, data []byte) error {
	return fmt.Errorf("%w: did not expect type %d, %.80q", wire.ErrMalformed, typ, data)
}

func orderArg(ordered bool) string {
	if ordered {
		return wire.ArgOrdered
	}
	return wire.ArgPlain
}

func routeCommand(topic string, ordered, ownHash bool) []byte {
	command := fmt.Appendf(nil, "%s %s %s", wire.CmdRoute, topic, orderArg(ordered))
	if ownHash {
		command = append(command, " "+wire.ArgOwnHash...)
	}
	return append(command, '\n')
}

func parseRoute(reply []byte, err error) (wire.Route, error) {
	var route wire.Route
	if err != nil {
		return route, err
	}
	if json.Unmarshal(reply, &route) != nil || len(route.Leaders) < 1 || len(route.Leaders) > message.MaxPartitions ||
		slices.ContainsFunc(route.Closed, func(i int) bool { return i < 0 || i >= len(route.Leaders) }) {
		return route, fmt.Errorf("%w: %.80q is not a route", wire.ErrMalformed, reply)
	}
	return route, nil
}
