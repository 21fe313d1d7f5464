package httpapi

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/quota"
)

// door is a server on fake time, with little memory. Requests to /open do not log in.
type door struct {
	t *testing.T
	l pipes
}

func withDoor(t *testing.T, then func(http.ResponseWriter, *request), test func(*testing.T, door)) {
	synctest.Test(t, func(t *testing.T) {
		config := quota.DefaultConfig()
		config.ReceivingBytes, config.UnconfirmedBytes = 1<<20, 1<<20
		s := NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if r := newRequest(req, &toAnyLogin); req.URL.Path != "/open" && seat(req) == nil {
				if _, err := r.body(bodyLimit{bytes: 1 << 20}); err != nil {
					failureOf(err).write(w, req)
				} else {
					then(w, r)
				}
			}
		}), quota.New(config), slog.New(slog.DiscardHandler))
		d := door{t, make(pipes)}
		go func() { _ = s.Serve(d.l) }()
		defer s.Close()
		test(t, d)
	})
}

func (d door) send(request string) net.Conn {
	client, server := net.Pipe()
	d.l <- server
	go fmt.Fprint(client, request)
	synctest.Wait()
	return client
}

func (d door) expect(c net.Conn, status int, closes bool) {
	d.t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		d.t.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != status || resp.Close != closes {
		d.t.Fatalf("got %s, closing %v, error %v", resp.Status, resp.Close, err)
	}
}

func posting(bytes int) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", bytes, strings.Repeat("\n", bytes))
}

func TestHeadersAndLoginsAreBounded(t *testing.T) {
	withDoor(t, func(http.ResponseWriter, *request) {}, func(_ *testing.T, d door) {
		get := func(path, headers string) net.Conn {
			return d.send("GET " + path + " HTTP/1.1\r\nHost: x\r\n" + headers + "\r\n")
		}
		d.expect(get("/", ""), http.StatusOK, false)
		d.expect(get("/open", ""), http.StatusOK, true)
		for range 100 { // more than the budget holds, were they not given back
			d.expect(get("/", "A: "+strings.Repeat("a", maxHeaderBytes-100)+"\r\n"), http.StatusOK, false)
		}
		d.expect(get("/", strings.Repeat("A: a\r\n", 4000)), http.StatusBadRequest, true)
	})
}

func TestStallsGiveWay(t *testing.T) {
	large := posting(1 << 20)
	for name, c := range map[string]struct{ stalled, good string }{
		"bodies":  {large[:len(large)-1], large},
		"answers": {"GET /messages HTTP/1.1\r\nHost: x\r\n\r\n", "GET /messages HTTP/1.1\r\nHost: x\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			var served atomic.Int64
			answer := make([]byte, 4<<20)
			withDoor(t, func(w http.ResponseWriter, _ *request) { served.Add(1); _, _ = w.Write(answer) }, func(t *testing.T, d door) {
				for range 20 {
					d.send(c.stalled)
				}
				if n := served.Load(); n > 3 {
					t.Errorf("%d answers are held", n)
				}
				began := time.Now()
				if d.expect(d.send(c.good), http.StatusOK, false); time.Since(began) > time.Second {
					t.Errorf("waited %v", time.Since(began))
				}
			})
		})
	}
}

func TestASlowDiskHoldsPublishersBack(t *testing.T) {
	var waiting atomic.Int64
	withDoor(t, func(_ http.ResponseWriter, r *request) {
		defer waiting.Add(-1)
		if n := waiting.Add(1); n > 1 {
			t.Errorf("%d bodies await the disk", n)
		}
		select {
		case <-time.After(3 * time.Second):
		case <-r.Context().Done():
			t.Error("hanging up ended the wait")
		}
	}, func(_ *testing.T, d door) {
		_ = d.send(posting(1 << 20)).Close()
		var clients []net.Conn
		for range 10 {
			clients = append(clients, d.send(posting(1<<20)))
		}
		time.Sleep(40 * time.Second)
		for _, c := range clients {
			d.expect(c, http.StatusOK, false)
		}
	})
}

func TestAGetThatStallsInABodyHoldsUpNoOther(t *testing.T) {
	withDoor(t, func(http.ResponseWriter, *request) {}, func(t *testing.T, d door) {
		const get = "GET /messages HTTP/1.1\r\nHost: x\r\n"
		stalled, began := d.send(get+"Content-Length: 2\r\n\r\n"), time.Now()
		d.expect(d.send(get+"\r\n"), http.StatusOK, false)
		if took := time.Since(began); took > 0 {
			t.Fatalf("answered after %v", took)
		}
		fmt.Fprint(stalled, "{}")
		d.expect(stalled, http.StatusOK, false)
	})
}
