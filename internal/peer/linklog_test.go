package peer

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestGreetingAnHTTPPort(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	_, _, err := Greet(t.Context(), TCP, server.Listener.Addr().String(), Hello{Purpose: Session, From: 1})
	wantError(t, err, "this is an HTTP port")
}

func TestRefusalsAreLoggedOncePerCause(t *testing.T) {
	bubble(t, func(_ *testing.T, n *network) {
		refusals := NewRefusalLog(slog.New(slog.NewTextHandler(n, nil)))
		for port := range 20 {
			refusals.Add(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}, errors.New([]string{"odd", "even"}[port%2]))
		}
		n.wantLogged(`msg="refusing a peer" address=127.0.0.1:`, 2)
	})
}

func TestOnlyAnUnplannedLossIsAWarning(t *testing.T) {
	for stopping, level := range map[bool]string{true: "INFO", false: "WARN"} {
		bubble(t, func(_ *testing.T, n *network) {
			second := listed(2, 1)
			a, b := n.add(listed(1, 1)), n.add(second)
			a.list(second)
			time.Sleep(2 * settledAfter)
			n.wantLogged("msg=linked peer=2 address=node:2", 1)
			second.Stopping = stopping
			a.list(second)
			n.with(func() { n.blackHole = true })
			b.Close()
			time.Sleep(2 * attemptLimit)
			n.wantLogged(`level=`+level+` msg="link lost" peer=2 address=node:2`, 1)
			if stopping {
				n.wantLogged("level=WARN", 0)
			}
		})
	}
}
