package main

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/loopback"
	"example.com/strand/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A standalone node keeps every promise through a kill, so the only violations are
// the two that are slipped in.
func TestWorkloadSeesPlantedMessages(t *testing.T) {
	node := proctest.Start(t, t.TempDir(), proctest.LastingAddresses(t)...)
	for _, path := range append([]string{"/topic/create?partition_num=2&orderedmulti=true&topic=" + topic}, setupPaths...) {
		_, err := loopback.Call(t.Context(), http.MethodPost, node.HTTPAddress, path)
		must(t, err)
	}
	w := newWorkload([]string{node.HTTPAddress}, slog.New(slog.DiscardHandler))
	must(t, w.run(t.Context(), func() error {
		for !w.checker.sent(label{0, 1}) { // so message 0 has had its answer
			time.Sleep(time.Millisecond)
		}
		w.stalls.begin("kill")
		node.Kill()
		node = node.Restart()
		producer, err := nsq.NewProducer(node.TCPAddress, nsq.NewConfig())
		must(t, err)
		defer producer.Stop()
		for _, body := range []string{"0 0 0", "stray"} {
			_, _, _, err := producer.PublishOrdered(topic, []byte("0"), []byte(body))
			must(t, err)
		}
		return nil
	}))

	got := w.checker.counts()
	if got.confirmed < keys || got.lost != 0 || got.reordered != 0 || got.storedTwice != 1 || got.phantom == 0 {
		t.Errorf("got %+v", got)
	}
	var out strings.Builder
	must(t, report(&out, got, w.stalls.byFault()))
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"kill 1 ", "lost 0 ", "reordered 0 ", "stored twice 1 "} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}
