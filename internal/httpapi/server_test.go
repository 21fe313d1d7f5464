package httpapi

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/quota"
)

// pipes is a listener on which fake time passes.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if c, ok := <-p; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

// serveOne serves h to a single client, which has sent request.
func serveOne(t *testing.T, h http.HandlerFunc, request string) (*Server, net.Conn) {
	admitted := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := seat(r); err != nil {
			t.Error(err)
		}
		h(w, r)
	})
	s, l := NewServer(admitted, quota.New(quota.DefaultConfig()), slog.New(slog.DiscardHandler)), make(pipes)
	go func() {
		if err := s.Serve(l); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(s.Close)
	client, server := net.Pipe()
	l <- server
	fmt.Fprint(client, request)
	return s, client
}

const wholeRequest = "GET / HTTP/1.1\r\nHost: x\r\n\r\n"

func TestStalledClientsAreDropped(t *testing.T) {
	for name, c := range map[string]struct {
		request string
		reads   bool
		after   time.Duration
	}{
		"in the headers": {"POST / HT", true, headerTimeout},
		"in the body":    {"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nabc", true, readTimeout},
		"idle":           {wholeRequest, true, idleTimeout},
		"not reading":    {wholeRequest, false, writeTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, client := serveOne(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }, c.request)
				began := time.Now()
				if c.reads {
					_, _ = io.ReadAll(client)
				}
				s.conns.Wait()
				if took := time.Since(began); took < c.after || took > c.after+time.Second {
					t.Errorf("dropped after %v, want %v", took, c.after)
				}
			})
		})
	}
}

func TestCloseAnswersARequestUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, client := serveOne(t, func(http.ResponseWriter, *http.Request) { time.Sleep(closeGrace / 2) }, wholeRequest)
		synctest.Wait()
		var closing sync.WaitGroup
		closing.Go(s.Close)
		defer closing.Wait()
		if got, _ := io.ReadAll(client); !strings.HasPrefix(string(got), "HTTP/1.1 200") {
			t.Errorf("got %q", got)
		}
	})
}

func TestCloseEndsAndAwaitsASlowHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		returned := false
		s, _ := serveOne(t, func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			time.Sleep(time.Second)
			returned = true
		}, wholeRequest)
		synctest.Wait()
		if s.Close(); !returned {
			t.Error("Close returned before the handler")
		}
	})
}

func FuzzMergeHeaders(f *testing.F) {
	f.Add([]byte(`{"a":1,"b":[null]}`), "<x>")
	f.Add([]byte(`null`), "")
	f.Add([]byte(nil), "\xff")
	f.Fuzz(func(t *testing.T, ext []byte, value string) {
		merged, err := mergeHeaders(ext, http.Header{"X-Nsqext-A": {value}})
		if err != nil {
			return
		}
		var fields map[string]json.RawMessage
		var got string
		if json.Unmarshal(merged, &fields) != nil || json.Unmarshal(fields["a"], &got) != nil || got != value {
			t.Errorf("merged %q and %q into %q", ext, value, merged)
		}
	})
}
