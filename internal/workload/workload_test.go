package workload

import (
	"log/slog"
	"net/http"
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
func TestLoadSeesPlantedMessages(t *testing.T) {
	const topic, keys = "orders", 32
	node := proctest.Start(t, t.TempDir(), proctest.LastingAddresses(t)...)
	for _, path := range append([]string{"/topic/create?partition_num=2&orderedmulti=true&topic=" + topic}, SetupPaths(topic)...) {
		_, err := loopback.Call(t.Context(), http.MethodPost, node.HTTPAddress, path)
		must(t, err)
	}
	w, err := Start(t.Context(), Config{
		Topic: topic, Lookups: []string{node.HTTPAddress}, Producers: 2, Keys: keys, Rate: 500,
		PubTimeout: 30 * time.Second, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	defer w.Close()
	for !w.checker.sent(label{0, 1}) { // so message 0 has had its answer
		time.Sleep(time.Millisecond)
	}
	node.Kill()
	node = node.Restart()
	producer, err := nsq.NewProducer(node.TCPAddress, nsq.NewConfig())
	must(t, err)
	defer producer.Stop()
	for _, body := range []string{"0 0 0", "stray"} {
		_, _, _, err := producer.PublishOrdered(topic, []byte("0"), []byte(body))
		must(t, err)
	}
	must(t, w.Finish())

	if got := w.Counts(); got.Confirmed < keys || got.Lost != 0 || got.Reordered != 0 || got.StoredTwice != 1 || got.Phantom == 0 {
		t.Errorf("got %+v", got)
	}
}
