package nsqserver_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// The IDENTIFY commands that select a dialect. Each is answered with OK.
var (
	asClassic     = identify(`{}`)
	asPartitioned = identify(`{"multiplexing":false}`)
	asNative      = identify(`{"strand":1}`)
)

func i32(n int) string             { return string(binary.BigEndian.AppendUint32(nil, uint32(n))) }
func u64(n uint64) string          { return string(binary.BigEndian.AppendUint64(nil, n)) }
func sized(body string) string     { return i32(len(body)) + body }
func cmd(line, body string) string { return line + "\n" + sized(body) }
func identify(json string) string  { return cmd("IDENTIFY", json) }

func multi(payloads ...string) string {
	var body strings.Builder
	body.WriteString(i32(len(payloads)))
	for _, p := range payloads {
		body.WriteString(sized(p))
	}
	return body.String()
}

func ext(headers, body string) string { return i32(len(headers))[2:] + headers + body }

// raw is a client that sends whatever it is told to.
type raw struct {
	*net.TCPConn
	t  testing.TB
	in *bufio.Reader
}

func (s *server) connect(t testing.TB) *raw {
	t.Helper()
	conn, err := net.Dial("tcp", s.TCPAddress())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(2*patience)))
	return &raw{conn.(*net.TCPConn), t, bufio.NewReader(conn)}
}

// dial sends the magic, and then commands that must each be answered with OK.
func (s *server) dial(t testing.TB, commands ...string) *raw {
	t.Helper()
	c := s.connect(t)
	c.send(wire.Magic)
	c.ok(commands...)
	return c
}

func (c *raw) send(text ...string) {
	c.t.Helper()
	_, err := io.WriteString(c.TCPConn, strings.Join(text, ""))
	must(c.t, err)
}

func (c *raw) ok(commands ...string) {
	c.t.Helper()
	c.send(commands...)
	for range commands {
		c.response(wire.OK)
	}
}

// frame reads the next frame that is not a heartbeat.
func (c *raw) frame(want wire.FrameType) []byte {
	c.t.Helper()
	typ, data, err := wire.ReadFrame(c.in, wire.MaxBodyBytes)
	if string(data) == wire.Heartbeat {
		c.send("NOP\n")
		return c.frame(want)
	}
	if typ == wire.FrameRoute && want != typ {
		return c.frame(want)
	}
	if err != nil || typ != want {
		c.t.Fatalf("got frame type %d %.200q, error %v; want type %d", typ, data, err, want)
	}
	return data
}

func (c *raw) response(want string) {
	c.t.Helper()
	equal(c.t, "response", string(c.frame(wire.FrameResponse)), want)
}

func (c *raw) receipt() message.Receipt {
	c.t.Helper()
	r, err := wire.ParseReceipt(c.frame(wire.FrameResponse))
	must(c.t, err)
	return r
}

// refused reads an error whose text holds cause.
func (c *raw) refused(code wire.Code, cause string) {
	c.t.Helper()
	if e := wire.ParseError(c.frame(wire.FrameError)); e.Code != code || e.Text == "" || !strings.Contains(e.Text, cause) {
		c.t.Fatalf("got %q, want %s about %q", e, code, cause)
	}
}

// closed checks that the server ends the connection cleanly, with nothing more to say.
func (c *raw) closed() {
	c.t.Helper()
	if typ, data, err := wire.ReadFrame(c.in, wire.MaxBodyBytes); !errors.Is(err, io.EOF) {
		c.t.Fatalf("got frame type %d %.200q, error %v; want the end", typ, data, err)
	}
	_ = c.Close()
}

// quiet checks that the connection is open, and that nothing arrives in the time of a synced publish.
func (c *raw) quiet() {
	c.t.Helper()
	c.ok(cmd("PUB probe", "x"))
}

// delivery is a message frame. rest is all that follows the id.
type delivery struct {
	time     time.Time
	attempts int
	id, rest string
}

func (c *raw) message() delivery {
	c.t.Helper()
	data := c.frame(wire.FrameMessage)
	return delivery{time.Unix(0, int64(binary.BigEndian.Uint64(data))), int(binary.BigEndian.Uint16(data[8:])), string(data[10:26]), string(data[26:])}
}

func (c *raw) expect(body string, attempts int) delivery {
	c.t.Helper()
	m := c.message()
	equal(c.t, "body", m.rest, body)
	equal(c.t, "attempts", m.attempts, attempts)
	return m
}

func (m delivery) fin() string { return "FIN " + m.id + "\n" }

func (m delivery) hexID(t testing.TB) message.ID {
	id, err := strconv.ParseUint(m.id, 16, 64)
	must(t, err)
	return message.ID(id)
}

// publish stores bodies as one batch, on a connection of its own.
func (s *server) publish(target string, bodies ...string) {
	s.t.Helper()
	_ = s.dial(s.t, cmd("MPUB "+target, multi(bodies...))).Close()
}

// consume finishes n messages of channel c and returns their bodies.
func (s *server) consume(topic string, n int) (bodies []string) {
	s.t.Helper()
	c := s.dial(s.t, "SUB "+topic+" c\n")
	defer c.Close()
	c.send("RDY 100\n")
	for range n {
		m := c.message()
		bodies = append(bodies, m.rest)
		c.send(m.fin())
	}
	c.quiet()
	return bodies
}
