package node

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/lookupd"
	"example.com/strand/internal/loopback"
)

const patience = 30 * time.Second

func lookupdAt(t *testing.T, address string) *lookupd.Lookupd {
	c := lookupd.DefaultConfig()
	c.DataPath, c.TCPAddress, c.HTTPAddress = t.TempDir(), address, "127.0.0.1:0"
	c.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	l, err := lookupd.Start(c)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func awaitPing(t *testing.T, address string, status int, text string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	var body []byte
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if resp, err := client.Get("http://" + address + "/ping"); err == nil {
			body, _ = io.ReadAll(resp.Body)
			resp.Body.Close()
			if resp.StatusCode == status && strings.Contains(string(body), text) {
				return
			}
		}
	}
	t.Fatalf("got %q, want %d with %q", body, status, text)
}

func TestPingSaysWhatAStartWaitsFor(t *testing.T) {
	c := testConfig(t)
	c.Lookupds = make([]string, 1)
	must(t, loopback.Reserve(&c.HTTPAddress, &c.Lookupds[0]))
	started := make(chan *Node, 1)
	go func() {
		n, _ := Start(t.Context(), c) // the pings show a failure
		started <- n
	}()
	awaitPing(t, c.HTTPAddress, http.StatusServiceUnavailable, "waiting for a majority of the nsqlookupds")
	lookupdAt(t, c.Lookupds[0])
	awaitPing(t, c.HTTPAddress, http.StatusOK, "OK")
	must(t, (<-started).Close())
}

func TestRemovalIsNoFailure(t *testing.T) {
	c := testConfig(t)
	c.Lookupds = []string{lookupdAt(t, "127.0.0.1:0").TCPAddress()}
	stays := mustStart(t, c)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	c.DataPath, c.Broker.Logger = t.TempDir(), slog.New(slog.NewTextHandler(log, nil))
	goes := mustStart(t, c)
	id := goes.Broker().Self().ID

	must(t, stays.Broker().Propose(t.Context(), catalog.RemoveNode{Node: id}))
	select {
	case err := <-goes.Failed():
		must(t, err)
	case <-time.After(patience):
		t.Fatal("the node goes on")
	}
	must(t, goes.Close())
	logged, err := os.ReadFile(log.Name())
	must(t, err)
	for _, want := range []string{fmt.Sprintf(" node=%d data=", id), `level=INFO msg="stopping, as this node was removed`} {
		if !strings.Contains(string(logged), want) {
			t.Errorf("no %q in:\n%s", want, logged)
		}
	}
}
