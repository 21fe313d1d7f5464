package nsqserver_test

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"example.com/strand/internal/node"
	"example.com/strand/internal/peer"
	"example.com/strand/internal/wire"
)

func tightQuotas(c *node.Config) {
	c.Quota.ReceivingBytes, c.Quota.UnconfirmedBytes, c.Quota.SendingBytes = 1<<20, 1<<20, 1<<20
}

func TestAFullNodeRefusesClientsButHearsPeers(t *testing.T) {
	s := start(t, func(c *node.Config) { c.Quota.MaxConnections = 1 })
	s.connect(t) // has not logged in, and so takes nobody's place
	only := s.dial(t, asClassic)
	extra := s.dial(t)
	extra.refused(wire.TooManyConnections, "--max-connections")
	extra.closed()

	status := func(path string) int {
		req, err := http.NewRequest(http.MethodGet, "http://"+s.HTTPAddress()+path, nil)
		must(t, err)
		req.Close = true
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		must(t, resp.Body.Close())
		return resp.StatusCode
	}
	equal(t, "/stats", status("/stats"), http.StatusServiceUnavailable)
	equal(t, "/ping", status("/ping"), http.StatusOK)
	_, _, err := peer.Greet(t.Context(), peer.TCP, s.TCPAddress(), peer.Hello{Purpose: peer.Probe})
	if err == nil || !strings.Contains(err.Error(), "standalone") {
		t.Errorf("a peer got %v, and not the broker's own answer", err)
	}

	must(t, only.Close())
	eventually(t, "the place is free", func() bool { return status("/stats") == http.StatusOK })
}

func TestAStalledBodyGivesWay(t *testing.T) {
	s := start(t, tightQuotas)
	body := strings.Repeat("x", 1<<20)
	for name, whole := range map[string]string{
		"PUB":              cmd("PUB t", body),
		"understated MPUB": "MPUB t\n" + i32(5000) + multi(body[:4500], body),
	} {
		t.Log(name)
		stalled, good, before := s.dial(t), s.dial(t), s.stored("t")
		stalled.send(whole[:len(whole)-1])
		cut := make(chan struct{})
		go func() {
			_, _ = stalled.in.Peek(1)
			close(cut)
		}()
		eventually(t, "the stalled client is cut off", func() bool {
			good.ok(whole)
			before += strings.Count(whole[:5], "MPUB") + 1
			select {
			case <-cut:
				return true
			default:
				return false
			}
		})
		stalled.refused(wire.Invalid, "too slow")
		equal(t, "messages stored", s.stored("t"), before)
	}
}

func TestManyShareSmallBudgets(t *testing.T) {
	s := start(t, tightQuotas)
	const publishers, each = 8, 5
	body := strings.Repeat("x", 300<<10)
	done := make(chan error, publishers)
	var all []*raw
	for range publishers {
		c := s.dial(t, cmd("PUB t", body))
		all = append(all, c)
	}
	for _, c := range all {
		go func() {
			_, err := c.Write([]byte(strings.Repeat(cmd("MPUB t", multi(body, body)), each)))
			done <- err
		}()
	}
	for _, c := range all {
		for range each {
			c.response(wire.OK)
		}
		must(t, receive(t, done))
	}
	equal(t, "messages stored", s.stored("t"), publishers*(1+2*each))
}

func TestCompressionIsDeclinedWhenItsMemoryIsSpent(t *testing.T) {
	s := start(t, func(c *node.Config) { c.Quota.CompressionBytes = 512 << 10 })
	first, second := s.dial(t), s.dial(t)
	f := first.negotiate(`"snappy":true`)
	in, _, err := f.Compress(first.in, first.TCPConn)
	must(t, err)
	first.in = bufio.NewReader(in)
	first.response(wire.OK)
	equal(t, "snappy", second.negotiate(`"snappy":true`).Snappy, false)
	equal(t, "deflate", second.negotiate(`"deflate":true`).Deflate, false)
	second.ok(cmd("PUB t", "plain"))
}

func TestALongLineOutgrowsTheFirstBuffer(t *testing.T) {
	s := start(t)
	s.dial(t).ok("NOP " + strings.Repeat("x", 15<<10) + "\n" + cmd("PUB t", "x"))
}
