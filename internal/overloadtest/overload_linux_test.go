package overloadtest

import (
	"bufio"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/strand/internal/proctest"
	"example.com/strand/internal/wire"
)

var (
	stallers = flag.Int("stallers", 600, "connections that stall in a message; the other kinds are in proportion")
	sent     = flag.Int("sent", 99, "percent of the message that they send first")
	duration = flag.Duration("duration", 2*time.Second, "how long the good client works among them")
)

const (
	largest  = 1 << 20
	capBytes = 512_000_000
	patience = 2 * time.Minute // only a failing test uses it up
)

func TestMain(m *testing.M) { proctest.Main(m) }

func TestStalledClientsLeaveRoomForAGoodOne(t *testing.T) {
	t.Setenv("GOMEMLIMIT", strconv.Itoa(capBytes*3/4)) // as nsqd sets it in a cgroup with that cap
	nsqd := proctest.Start(t, t.TempDir(), "--min-free-disk", "1MiB")
	large := strings.Repeat("x", largest)
	backlog := dial(t, nsqd.TCPAddress)
	const readersPerChannel = 20
	readers := *stallers * 2 / 5
	channel := func(reader int) string { return fmt.Sprint("c", reader/readersPerChannel) }
	backlog.call(command("PUB backlog", large))
	for i := 0; i < readers; i += readersPerChannel {
		must(t, exchange(nsqd.HTTPAddress, "/channel/create?topic=backlog&channel="+channel(i), ""))
	}
	for range readersPerChannel {
		backlog.call(command("PUB backlog", large))
	}
	good := newGoodClient(t, nsqd, "early")
	good.round(large)

	bad := crowd{t: t}
	defer bad.leave()
	part := large[:largest**sent/100]
	for range *stallers {
		bad.join(nsqd.TCPAddress, wire.Magic+"PUB stalled\n"+size(largest), part)
	}
	for range *stallers / 10 {
		bad.join(nsqd.HTTPAddress, fmt.Sprintf("POST /pub?topic=stalled HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", largest), part)
		bad.join(nsqd.HTTPAddress, "GET /messages?topic=backlog HTTP/1.1\r\nHost: localhost\r\n\r\n")
	}
	for i := range readers {
		bad.join(nsqd.TCPAddress, wire.Magic+"SUB backlog "+channel(i)+"\nRDY 1\n")
	}
	unread := strings.Repeat(command("PUB_TRACE unread", "\x00\x00\x00\x00\x00\x00\x00\x00x"), 8000)
	for range *stallers / 10 {
		bad.join(nsqd.TCPAddress, wire.Magic, unread)
	}

	late := newGoodClient(t, nsqd, "late")
	rounds, slowest := 0, time.Duration(0)
	for began := time.Now(); rounds < 4 || time.Since(began) < *duration; rounds++ {
		start := time.Now()
		[]*goodClient{good, late}[rounds%2].round(large)
		slowest = max(slowest, time.Since(start))
	}
	peak := peakBytes(t, nsqd.PID())
	t.Logf("peak %d MB; %d rounds, the slowest in %v; %d TCP clients cut off", peak/1e6, rounds, slowest.Round(time.Millisecond), strings.Count(nsqd.Stderr(), "too slow"))
	if peak > capBytes {
		t.Errorf("nsqd took %d bytes, over %d", peak, capBytes)
	}
	if code := nsqd.Terminate(); code != 0 {
		t.Errorf("nsqd stopped with code %d", code)
	}
}

func peakBytes(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	must(t, err)
	return kib << 10
}

// crowd is clients that send what they are given, and then neither send nor read.
type crowd struct {
	t       *testing.T
	conns   []net.Conn
	sending sync.WaitGroup
}

// narrow makes loopback like a real link, whose buffers in the kernel hide far less.
var narrow = net.Dialer{Control: func(_, _ string, c syscall.RawConn) error {
	return c.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400)
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4<<10)
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 16<<10)
	})
}}

func (c *crowd) join(address string, parts ...string) {
	conn, err := narrow.Dial("tcp", address)
	must(c.t, err)
	c.conns = append(c.conns, conn)
	c.sending.Go(func() {
		for _, part := range parts {
			// Unlike a conversion, this makes no copy for each client.
			_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{strings.NewReader(part)}, make([]byte, 16<<10))
		}
	})
}

func (c *crowd) leave() {
	for _, conn := range c.conns {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}
	c.sending.Wait()
}

// goodClient fails the test if it is ever refused or cut off.
type goodClient struct {
	http, topic         string
	publisher, consumer *conn
}

func newGoodClient(t *testing.T, nsqd *proctest.Process, topic string) *goodClient {
	g := &goodClient{nsqd.HTTPAddress, topic, dial(t, nsqd.TCPAddress), dial(t, nsqd.TCPAddress)}
	g.consumer.call("SUB " + topic + " c\nRDY 1\n")
	return g
}

// round passes a small and a large message through each door.
func (g *goodClient) round(large string) {
	for _, body := range []string{"small", large} {
		g.publisher.call(command("PUB "+g.topic, body))
		g.consume(body)
		must(g.publisher.t, exchange(g.http, "/pub?topic="+g.topic, body))
		g.consume(body)
	}
}

func (g *goodClient) consume(body string) {
	const idAt, bodyAt = 10, 10 + wire.IDBytes
	data := g.consumer.next(wire.FrameMessage)
	if string(data[bodyAt:]) != body {
		g.consumer.t.Fatalf("got a message of %d bytes, want %d", len(data)-bodyAt, len(body))
	}
	g.consumer.send("FIN " + string(data[idAt:bodyAt]) + "\n")
}

var web = http.Client{Timeout: patience}

func exchange(address, path, body string) error {
	resp, err := web.Post("http://"+address+path, "", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s %s", path, resp.Status, text)
	}
	return err
}

type conn struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func dial(t *testing.T, address string) *conn {
	socket, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	c := &conn{socket, t, bufio.NewReader(socket)}
	c.send(wire.Magic)
	return c
}

func (c *conn) send(text string) {
	must(c.t, c.SetDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(c, text)
	must(c.t, err)
}

func (c *conn) call(text string) {
	c.send(text)
	c.next(wire.FrameResponse)
}

func (c *conn) next(want wire.FrameType) []byte {
	for {
		typ, data, err := wire.ReadFrame(c.in, 2*largest)
		if string(data) == wire.Heartbeat {
			continue
		} else if err != nil || typ != want {
			c.t.Fatalf("got frame %d %.200q, error %v", typ, data, err)
		}
		return data
	}
}

func size(n int) string { return string(binary.BigEndian.AppendUint32(nil, uint32(n))) }

func command(line, body string) string { return line + "\n" + size(len(body)) + body }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
