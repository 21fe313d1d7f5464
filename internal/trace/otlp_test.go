package trace_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	collector "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

// span is what the receiver prints.
type span struct {
	Trace, ID, Parent, Name, Kind, Status string
	Time                                  time.Time
	Resource, Attributes                  map[string]any
}

// startReceiver builds and runs the OpenTelemetry Collector's OTLP receiver.
func startReceiver(t *testing.T) (url string, spans *json.Decoder) {
	program := filepath.Join(t.TempDir(), "receiver")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-C", "testdata/receiver", "-buildvcs=false", "-ldflags=-s -w", "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	// Another process can take the port before the receiver does.
	for range 5 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		must(t, listener.Close())
		cmd := exec.CommandContext(t.Context(), program, listener.Addr().String())
		cmd.Stderr = t.Output()
		_, err = cmd.StdinPipe() // ends it, should this process die
		must(t, err)
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		deadline := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
		t.Cleanup(func() { deadline.Stop(); _ = cmd.Wait() })
		if spans = json.NewDecoder(out); spans.Decode(new(string)) == nil {
			return "http://" + listener.Addr().String(), spans
		}
	}
	t.Fatal("the receiver did not start")
	return "", nil
}

func TestExportToTheCollectorsReceiver(t *testing.T) {
	if testing.Short() {
		t.Skip("builds part of the OpenTelemetry Collector")
	}
	url, printed := startReceiver(t)
	config := newConfig(t)
	config.OTLPEndpoint = url
	log := open(t, config)
	const run = 600 // more than one request holds
	id, at := message.NewID(2, 9), noon.UnixNano()
	log.Record([]trace.Event{
		{Time: at, Step: trace.Published, Topic: "orders", ID: id, Count: 1, TraceID: 0xabc},
		{Time: at + 1, Step: trace.DeadLettered, Topic: "orders", Channel: "bill", ID: id, Count: 1, TraceID: 0xabc, Attempts: 3, Host: "w\xff", Reason: message.Rejected},
		{Time: at, Step: trace.Published, Topic: "mail", ID: 1, Count: run},
		{Time: at, Step: trace.Delayed, Topic: "mail", Channel: "c", ID: 2, Count: 1, Due: at + 1e9},
		{Time: at, Step: trace.Dropped, Topic: "mail", Channel: "c", ID: 1, Count: 1_000_000},
	})
	spans := make([]span, run+4)
	for i := range spans {
		must(t, printed.Decode(&spans[i]))
	}

	published, died, mail, delayed, dropped := spans[0], spans[1], spans[2:run+2], spans[run+2], spans[run+3]
	want := span{
		Trace: "00000000000000000000000000000abc", ID: died.ID, Parent: published.ID,
		Name: "dead_lettered orders", Kind: "Internal", Status: "Error", Time: noon.Add(1),
		Resource: map[string]any{"service.name": "nsqd", "service.instance.id": "n1:4150"},
		Attributes: map[string]any{
			"messaging.system": "strand", "messaging.operation.name": "dead_lettered", "messaging.destination.name": "orders",
			"messaging.consumer.group.name": "bill", "messaging.destination.partition.id": "2", "messaging.message.id": "2251799813685258",
			"messaging.client.id": "w?", "strand.offset": 9.0, "strand.trace_id": "2748", "strand.attempts": 3.0, "strand.reason": "rejected",
		},
	}
	if diff := cmp.Diff(want, died); diff != "" {
		t.Error(diff)
	}
	if published.Trace != died.Trace || published.ID == died.ID || published.Parent != "" || published.Kind != "Producer" {
		t.Errorf("the publish: %+v", published)
	}
	if mail[0].Trace == mail[1].Trace || delayed.Trace != mail[1].Trace || delayed.Parent != mail[1].ID || delayed.Attributes["strand.due"] != "2027-01-02T12:00:01Z" {
		t.Errorf("messages with no trace id: %+v, then %+v", mail[:2], delayed)
	}
	if dropped.Attributes["messaging.batch.message_count"] != 1e6 {
		t.Errorf("a long run: %+v", dropped)
	}

	config = newConfig(t)
	config.OTLPEndpoint = url + "/wrong"
	lost := open(t, config)
	lost.Record(numbered(1, 3))
	lost.Close()
	if got := lost.Stats(); got != (trace.Stats{Written: 3, ExportDropped: 3}) {
		t.Errorf("at a wrong path: %+v", got)
	}
}

func TestCollectorsAnswers(t *testing.T) {
	partial, err := proto.Marshal(&collector.ExportTraceServiceResponse{PartialSuccess: &collector.ExportTracePartialSuccess{RejectedSpans: 2}})
	must(t, err)
	for name, c := range map[string]struct {
		status   int // of the first answer; later ones are successes
		body     []byte
		requests int32
		dropped  uint64
	}{
		"busy":     {http.StatusServiceUnavailable, nil, 2, 0},
		"refused":  {http.StatusBadRequest, nil, 1, 5},
		"moved":    {http.StatusFound, nil, 1, 5},
		"partial":  {http.StatusOK, partial, 1, 2},
		"not OTLP": {http.StatusOK, []byte("<html>"), 1, 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if requests.Add(1) == 1 {
					w.Header().Set("Location", "/elsewhere")
					w.WriteHeader(c.status)
					_, _ = w.Write(c.body)
				}
			}))
			defer server.Close()
			config := newConfig(t)
			config.OTLPEndpoint = server.URL
			log := open(t, config)
			log.Record(numbered(1, 5))
			for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
				if requests.Load() >= c.requests && log.Stats().ExportDropped >= c.dropped {
					break
				}
			}
			log.Close()
			if got := log.Stats(); got.ExportDropped != c.dropped || requests.Load() != c.requests {
				t.Errorf("%+v after %d requests", got, requests.Load())
			}
		})
	}
}

func TestSilentCollectorHoldsNothingUp(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer server.Close()
	config := newConfig(t)
	config.OTLPEndpoint = server.URL
	log := open(t, config)
	const total = 2 * trace.QueueEvents
	for first := 1; first < total; first += trace.QueueEvents {
		write(t, log, numbered(first, trace.QueueEvents)...)
	}
	if got := log.Stats(); got.ExportDropped == 0 {
		t.Errorf("the queue is not bounded: %+v", got)
	}
	log.Close()
	if got := log.Stats(); got != (trace.Stats{Written: total, ExportDropped: total}) {
		t.Errorf("stats: %+v", got)
	}
}
