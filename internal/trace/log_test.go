package trace_test

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func newConfig(t testing.TB) trace.Config {
	config := trace.DefaultConfig()
	config.Dir = filepath.Join(t.TempDir(), "trace")
	config.Node = "n1:4150"
	config.Logger = slog.New(slog.DiscardHandler)
	return config
}

func open(t testing.TB, config trace.Config) *trace.Log {
	t.Helper()
	log, err := trace.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(log.Close)
	return log
}

func write(t testing.TB, log *trace.Log, events ...trace.Event) {
	t.Helper()
	log.Record(events)
	if err := log.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func search(t testing.TB, log *trace.Log, q trace.Query) []trace.Found {
	t.Helper()
	found, err := log.Search(t.Context(), q)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestTimeline(t *testing.T) {
	log := open(t, newConfig(t))
	id, at := message.NewID(3, 41), noon.UnixNano()
	log.Record([]trace.Event{
		{Time: at, Step: trace.Delivered, Topic: "orders", Channel: "bill", ID: id, Count: 1, TraceID: 7, Attempts: 1, Host: "w1"},
		{Time: at + 2, Step: trace.Dropped, Topic: "orders", Channel: "mail", ID: id - 40, Count: 5000, Reason: message.LengthLimit},
		{Time: at + 1, Step: trace.Delayed, Topic: "orders", Channel: "bill", ID: id, Count: 1, TraceID: 7, Due: at + 1e9},
		{Time: at, Step: trace.Published, Topic: "orders", ID: id, Count: 1, TraceID: 7, Host: "shop"},
		{Time: at, Step: trace.Published, Topic: "orders2", ID: id, Count: 1, TraceID: 77},
	})
	want := []trace.Found{
		{Time: noon, Step: trace.Published, TraceID: 7, Host: "shop"},
		{Time: noon, Step: trace.Delivered, Channel: "bill", TraceID: 7, Attempts: 1, Host: "w1"},
		{Time: noon.Add(1), Step: trace.Delayed, Channel: "bill", TraceID: 7, Due: noon.Add(time.Second)},
		{Time: noon.Add(2), Step: trace.Dropped, Channel: "mail", Reason: message.LengthLimit},
	}
	for i := range want {
		f := &want[i]
		f.Node, f.Topic, f.ID, f.Partition, f.Offset = "n1:4150", "orders", id, 3, 41
	}
	if diff := cmp.Diff(want[:3], search(t, log, trace.Query{TraceID: 7})); diff != "" {
		t.Errorf("by trace id: %s", diff)
	}
	if diff := cmp.Diff(want, search(t, log, trace.Query{Topic: "orders", ID: id})); diff != "" {
		t.Errorf("by id: %s", diff)
	}
	if got := log.Stats(); got != (trace.Stats{Written: 5004}) {
		t.Errorf("stats: %+v", got)
	}
}
