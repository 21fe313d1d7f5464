package nsq

import (
	"bufio"
	"context"
	"encoding/binary"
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
	tcp      *net.TCPConn
	r        *bufio.Reader
	w        io.Writer
	features wire.Features
}

// dial connects, identifies and runs setup, all within DialTimeout.
func dial(ctx context.Context, cfg *Config, address string, setup func(*conn) error) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, cfg.DialTimeout)
	defer cancel()
	socket, err := (&net.Dialer{LocalAddr: cfg.LocalAddr}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &conn{cfg: cfg, tcp: socket.(*net.TCPConn), w: socket}
	c.r = bufio.NewReaderSize(timedReader{c.tcp, cfg.ReadTimeout}, readBufferBytes)

	inTime := context.AfterFunc(ctx, c.close)
	if err = c.identify(); err == nil && setup != nil {
		err = setup(c)
	}
	if !inTime() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.close()
		return nil, fmt.Errorf("handshake with %s: %w", address, err)
	}
	return c, nil
}

func (c *conn) identify() error {
	var tag []byte
	if c.cfg.DesiredTag != "" {
		tag, _ = json.Marshal(c.cfg.DesiredTag) // a string always marshals
	}
	body, err := json.Marshal(wire.Identify{
		ClientID:           c.cfg.ClientID,
		Hostname:           c.cfg.Hostname,
		UserAgent:          c.cfg.UserAgent,
		FeatureNegotiation: true,
		Snappy:             c.cfg.Snappy,
		Deflate:            c.cfg.Deflate,
		DeflateLevel:       c.cfg.DeflateLevel,
		HeartbeatInterval:  c.cfg.HeartbeatInterval.Milliseconds(),
		MsgTimeout:         c.cfg.MsgTimeout.Milliseconds(),
		DesiredTag:         tag,
		ExtFilter:          []byte(c.cfg.ExtFilter.canonical()),
		Strand:             wire.Version,
	})
	if err != nil {
		return err
	}
	command := binary.BigEndian.AppendUint32([]byte(wire.Magic+"IDENTIFY\n"), uint32(len(body)))
	reply, err := c.ask(append(command, body...))
	if code := codeOf(err); code == wire.BadBody || code == wire.BadProtocol || code == wire.IdentifyFailed {
		return ErrIdentify{err.Error()}
	}
	if err != nil {
		return err
	}
	f := &c.features
	switch {
	case json.Unmarshal(reply, f) != nil || f.Strand != wire.Version:
		return ErrIdentify{fmt.Sprintf("the server does not speak version %d of Strand's protocol", wire.Version)}
	case f.AuthRequired || f.TLSv1:
		return ErrIdentify{"the server requires authentication or TLS"}
	case min(f.MaxRdyCount, f.MaxMsgSize, f.MaxBodySize) < 1 || f.MsgTimeout < 1:
		return ErrIdentify{"the server did not state its limits"}
	case !f.Snappy && !f.Deflate:
		return nil
	}
	r, w, err := f.Compress(c.r, c.w)
	if err != nil {
		return err
	}
	c.r, c.w = bufio.NewReaderSize(r, readBufferBytes), w
	return expectOK(c.ask(nil))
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

// write sends the chunks in one system call, unless they are compressed.
func (c *conn) write(chunks ...[]byte) error {
	if c.cfg.WriteTimeout > 0 {
		if err := c.tcp.SetWriteDeadline(time.Now().Add(c.cfg.WriteTimeout)); err != nil {
			return err
		}
	}
	if len(chunks) == 1 {
		_, err := c.w.Write(chunks[0])
		return err
	}
	buffers := net.Buffers(chunks)
	_, err := buffers.WriteTo(c.w)
	return err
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
