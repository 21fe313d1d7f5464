package nsqserver_test

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/node"
	"example.com/strand/internal/quota"
	"example.com/strand/internal/wire"
)

// grantsT is an auth server in memory, which spares each made-up secret the time of a hash.
type grantsT struct{}

func (grantsT) RoundTrip(*http.Request) (*http.Response, error) {
	const grant = `{"ttl":60,"identity":"any","authorizations":[{"topic":"^t$","channels":[".*"],"permissions":["publish","subscribe"]}]}`
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(grant))}, nil
}

// Whatever a client sends, it gets whole frames and then a close, and the broker stays healthy.
func FuzzConnection(f *testing.F) {
	s := startNode(f, smallLimits, func(c *node.Config) {
		c.Broker.AutoCreate, c.Broker.Logger = false, slog.New(slog.DiscardHandler)
		c.TCP.Snappy, c.TCP.Deflate = false, false // so that the replies can be read
	})
	s.createTopic("t", 2, func(c *catalog.CreateTopic) { c.Fsync, c.NoAutoChannels = false, true })
	must(f, s.Broker().CreateChannel(f.Context(), "t", "c"))
	route := s.dial(f, asNative).route("t plain").ID

	// TCP would run out of ports.
	l, err := net.Listen("unix", filepath.Join(f.TempDir(), "s"))
	must(f, err)
	s.config.TCP.Quota = quota.New(s.config.Quota)
	s.serveFar(l, auth.Config{Anonymous: []netip.Prefix{elsewhere}, Servers: []string{"127.0.0.1:1"}, Client: &http.Client{Transport: grantsT{}}})
	secret := s.addUser(shop, "u", catalog.RoleNone, catalog.Permission{Write: "^t$", Read: "^t$"})
	s.createTopic(shop.Topic("t"), 1, func(c *catalog.CreateTopic) { c.Fsync = false })

	id := u64(1) + u64(0)
	for _, seed := range []string{
		cmd("PUB t", "x") + cmd("MPUB t", multi("a", "b")) + "NOP\n",
		cmd("PUB_TRACE t 1", u64(1)+"x") + cmd("MPUB_EXT t 0", multi(ext(`{"##key":"k","##trace_id":"1"}`, "x"))),
		identify(`{"feature_negotiation":true,"sample_rate":50}`) + "SUB t c\nRDY 5\nFIN 0000000000000001\nCLS\n",
		identify(`{"extend_support":true}`) + "SUB_ORDERED t c 0\nRDY 2\nTOUCH " + id + "\nREQ " + id + " 1\nFIN " + id + "\n",
		asNative + "ROUTE t plain\n" + pubBatch("t 0", route, 1, 1, record("x")) + "SUB_BATCH t c plain\nRDY 9\n" + cmd("FIN_BATCH", span(1, 2)),
		cmd("DPUB t 1", "x") + cmd("PUB_EXT t 0", ext(`{"##delay":1,"##ttl":"9","##client_dispatch_tag":"a"}`, "x")),
		identify(`{"desired_tag":"a","ext_filter":`+isEU+`}`) + "SUB_ADVANCED t c 0 timestamp:1\nRDY 1\n",
		asNative + "SUB_BATCH t c plain start\nRDY 1\n" + reject(1, message.Rejection{Detail: "why"}),
		cmd("AUTH", secret) + cmd("PUB t", "x") + cmd("AUTH", "again"),
		asNative + cmd("AUTH", "token") + "ROUTE u plain\n" + cmd("PUB shop/t", "x") + "SUB t c\n",
		cmd("AUTH", "guest:guest") + "AUTH u:p\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		conn, err := net.Dial("unix", l.Addr().String())
		must(t, err)
		var sending sync.WaitGroup
		defer sending.Wait()
		defer conn.Close()
		must(t, conn.SetDeadline(time.Now().Add(patience)))
		sending.Go(func() {
			_, _ = conn.Write(append([]byte(wire.Magic), input...)) // the server may have refused it already
			_ = conn.(*net.UnixConn).CloseWrite()
		})
		for in := bufio.NewReader(conn); ; {
			if _, err := in.Peek(1); errors.Is(err, io.EOF) {
				break
			}
			typ, data, err := wire.ReadFrame(in, wire.MaxBodyBytes)
			if err != nil || typ > wire.FrameWithdrawn || typ == wire.FrameError && wire.ParseError(data).Text == "" {
				t.Fatalf("frame type %d %.200q, error %v", typ, data, err)
			}
		}
		must(t, s.Broker().Health(s.Broker().Stats("t")))
	})
}
