package nsq_test

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// failsWith checks that err is of exactly one kind, and has the given causes.
func failsWith(t testing.TB, err, kind error, causes ...error) {
	t.Helper()
	for _, k := range []error{nsq.ErrRefused, nsq.ErrOutcomeUnknown, nsq.ErrClosed} {
		if errors.Is(err, k) != errors.Is(kind, k) {
			t.Fatalf("got error %v, want only %q", err, kind)
		}
	}
	for _, cause := range causes {
		if !errors.Is(err, cause) {
			t.Fatalf("got error %v, want the cause %q", err, cause)
		}
	}
}

func mentions(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that mentions %q", err, text)
	}
}

func receive[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func background(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

type option func(*nsq.Config)

func config(options ...option) *nsq.Config {
	cfg := nsq.NewConfig()
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.PubTimeout, cfg.DialTimeout = 2*patience, patience
	for _, o := range options {
		o(cfg)
	}
	return cfg
}

func newProducer(t testing.TB, address string, options ...option) *nsq.Producer {
	t.Helper()
	p, err := nsq.NewProducer(address, config(options...))
	must(t, err)
	t.Cleanup(func() { _ = p.StopContext(t.Context()) })
	return p
}

func newConsumer(t testing.TB, handlers int, handle nsq.HandlerFunc, options ...option) *nsq.Consumer {
	t.Helper()
	c, err := nsq.NewConsumer("t", "c", config(options...))
	must(t, err)
	c.AddConcurrentHandlers(handle, handlers)
	t.Cleanup(func() { _ = c.StopContext(t.Context()) })
	return c
}

func listen(t testing.TB) *net.TCPListener {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func serveHTTP(t testing.TB, handler http.HandlerFunc) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

// lookupOf serves a lookup address that lists the given nodes.
func lookupOf(t testing.TB, nodes ...string) string { return serveHTTP(t, listing(nodes...)) }

func listing(nodes ...string) http.HandlerFunc {
	var list []string
	for _, address := range nodes {
		host, port, _ := net.SplitHostPort(address)
		list = append(list, fmt.Sprintf(`{"broadcast_address":%q,"tcp_port":%s}`, host, port))
	}
	return func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"producers":[%s]}`, strings.Join(list, ","))
	}
}

// mock is a node that a test plays by hand.
type mock struct {
	t        *testing.T
	listener *net.TCPListener
	address  string
	features wire.Features
}

func newMock(t *testing.T) *mock {
	l := listen(t)
	return &mock{t: t, listener: l, address: l.Addr().String(), features: wire.Features{
		Strand: wire.Version, MaxRdyCount: 100, MsgTimeout: 3600_000, MaxMsgSize: 1 << 20, MaxBodySize: 5 << 20, MaxReqTimeout: 3600_000,
	}}
}

// peer is the mock's end of one connection.
type peer struct {
	t    *testing.T
	conn net.Conn
	r    *bufio.Reader
}

// greeted accepts a connection and reads its IDENTIFY.
func (m *mock) greeted() *peer {
	m.t.Helper()
	must(m.t, m.listener.SetDeadline(time.Now().Add(patience)))
	conn, err := m.listener.Accept()
	must(m.t, err)
	m.t.Cleanup(func() { _ = conn.Close() })
	must(m.t, conn.SetDeadline(time.Now().Add(patience)))
	p := &peer{m.t, conn, bufio.NewReader(conn)}
	p.expect(wire.Magic + "IDENTIFY")
	p.body()
	return p
}

func (m *mock) accept() *peer {
	m.t.Helper()
	p := m.greeted()
	p.respondJSON(m.features)
	return p
}

// routed accepts a producer and answers its ROUTE.
func (m *mock) routed(route wire.Route) *peer {
	m.t.Helper()
	p := m.accept()
	p.route(route)
	return p
}

// subscribed accepts a consumer and answers its SUB_BATCH.
func (m *mock) subscribed(ready int) *peer {
	m.t.Helper()
	p := m.accept()
	p.expect("SUB_BATCH t c plain")
	p.respond(wire.OK)
	p.expect(fmt.Sprint("RDY ", ready))
	return p
}

func (m *mock) connect(c *nsq.Consumer, ready int) *peer {
	m.t.Helper()
	connected := background(func() error { return c.ConnectToNSQD(m.address, -1) })
	p := m.subscribed(ready)
	must(m.t, receive(m.t, connected))
	return p
}

func partitions(topic uint64, n int) wire.Route {
	return wire.Route{Topic: "t", ID: wire.NewRouteID(topic, n), Extended: true, Leaders: make([]string, n)}
}

func (p *peer) line() string {
	p.t.Helper()
	line, err := p.r.ReadString('\n')
	must(p.t, err)
	return strings.TrimSuffix(line, "\n")
}

func (p *peer) expect(line string) {
	p.t.Helper()
	if got := p.line(); got != line {
		p.t.Fatalf("got command %q, want %q", got, line)
	}
}

func (p *peer) body() []byte {
	p.t.Helper()
	var size uint32
	must(p.t, binary.Read(p.r, binary.BigEndian, &size))
	body := make([]byte, size)
	_, err := io.ReadFull(p.r, body)
	must(p.t, err)
	return body
}

func (p *peer) send(data []byte) {
	p.t.Helper()
	_, err := p.conn.Write(data)
	must(p.t, err)
}

func (p *peer) respond(data string) { p.send(wire.AppendFrame(nil, wire.FrameResponse, []byte(data))) }

func (p *peer) respondJSON(v any) {
	data, err := json.Marshal(v)
	must(p.t, err)
	p.respond(string(data))
}

func (p *peer) refuse(code wire.Code) {
	p.send(wire.AppendFrame(nil, wire.FrameError, []byte(code+" says the mock")))
}

func (p *peer) route(route wire.Route) {
	p.t.Helper()
	if line := p.line(); !strings.HasPrefix(line, "ROUTE t ") {
		p.t.Fatalf("got command %q, want ROUTE", line)
	}
	p.respondJSON(route)
}

func (p *peer) push(route wire.Route) {
	data, err := json.Marshal(route)
	must(p.t, err)
	p.send(wire.AppendFrame(nil, wire.FrameRoute, data))
}

// sync checks that the client has read all that was sent, and sent nothing else.
func (p *peer) sync() {
	p.t.Helper()
	p.respond(wire.Heartbeat)
	p.expect("NOP")
}

func (p *peer) hangUp() { _ = p.conn.Close() }

func (p *peer) expectHangUp() {
	p.t.Helper()
	if _, err := io.Copy(io.Discard, p.r); errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatal("the client kept the connection")
	}
}

// published is one PUB_BATCH, in a form that compares with ==.
type published struct {
	partition message.Partition
	route     wire.RouteID
	producer  message.ProducerID
	sequence  message.Sequence
	records   string // "key=body key=body"
}

func (p *peer) batch() (got published) {
	p.t.Helper()
	line := p.line()
	if _, err := fmt.Sscanf(line, "PUB_BATCH t %d", &got.partition); err != nil {
		p.t.Fatalf("got command %q, want PUB_BATCH", line)
	}
	route, b, err := wire.ParseBatch(p.body())
	must(p.t, err)
	var records []string
	for rest := b.Records; len(rest) > 0; {
		var r message.Record
		n, err := r.Decode(rest)
		must(p.t, err)
		records, rest = append(records, fmt.Sprintf("%s=%s", r.Key, r.Body)), rest[n:]
	}
	got.route, got.producer, got.sequence, got.records = route, b.Producer, b.Sequence, strings.Join(records, " ")
	return got
}

func (p *peer) confirm(id message.ID) {
	p.respond(string(wire.AppendReceipt(nil, message.Receipt{ID: id, Position: 1000}, 0)))
}

func runFrame(id message.ID, attempts uint16, bodies ...string) []byte {
	return runStoredAt(0, id, attempts, bodies...)
}

func runStoredAt(stored int64, id message.ID, attempts uint16, bodies ...string) []byte {
	var b message.Batch
	for _, body := range bodies {
		b.Add(&message.Record{Body: []byte(body)})
	}
	run := message.Run{ID: id, Time: stored, Attempts: attempts, Count: b.Count, Records: b.Records}
	return append(wire.AppendRunHeader(nil, &run), run.Records...)
}

func (p *peer) deliver(id message.ID, attempts uint16, bodies ...string) {
	p.send(runFrame(id, attempts, bodies...))
}

// expectFins reads FIN_BATCH commands until they have named exactly ids, in order.
func (p *peer) expectFins(ids ...message.ID) {
	p.t.Helper()
	var got []message.ID
	for len(got) < len(ids) {
		p.expect(wire.CmdFinBatch)
		spans, err := wire.ParseSpans(nil, p.body(), 100)
		must(p.t, err)
		for _, s := range spans {
			for i := range s.Count {
				got = append(got, s.First+message.ID(i))
			}
		}
	}
	equal(p.t, "finished", fmt.Sprint(got), fmt.Sprint(ids))
}

// expectAbout reads a command that names a message, whose id holds no newline.
func (p *peer) expectAbout(verb string, id message.ID, rest string) {
	p.t.Helper()
	p.expect(verb + " " + string(wire.AppendID(nil, id, 0)) + rest)
}

// answerProbe reads the client's question whether id is still in flight.
func (p *peer) answerProbe(id message.ID, inFlight bool) {
	p.t.Helper()
	p.expectAbout("TOUCH", id, "")
	if !inFlight {
		p.send(wire.AppendFrame(nil, wire.FrameError, fmt.Appendf(nil, "%s message %016x is not in flight", wire.TouchFailed, id)))
	}
	p.route(partitions(1, 1))
}

func (p *peer) expectRejection(id message.ID, want message.Rejection) {
	p.t.Helper()
	p.expect(wire.CmdReject)
	gotID, got, err := wire.ParseReject(p.body())
	must(p.t, err)
	equal(p.t, "rejected", gotID, id)
	equal(p.t, "rejection", got, want)
}

// logLines is a Logger that keeps what it is given.
type logLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *logLines) Output(_ int, line string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, line)
	return nil
}

func (l *logLines) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(strings.Join(l.lines, "\n"), text)
}
