package trace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	collector "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	otlp "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"example.com/strand/internal/message"
)

const (
	exportLinger   = 200 * time.Millisecond
	requestSpans   = 512
	requestTimeout = 10 * time.Second
	maxAnswerBytes = 64 << 10
	protobufType   = "application/x-protobuf"

	requestTries = 4
	firstPause   = 250 * time.Millisecond // doubles with each try
	maxPause     = 30 * time.Second
	closeGrace   = 2 * time.Second

	// A longer run is one span, or emptying a channel would crowd out every other event.
	maxRunSpans = 4096
)

// exporter sends events to a collector as spans, over OTLP/HTTP. OpenTelemetry's own exporter
// would link gRPC, and cannot say how many spans it lost. A nil exporter does nothing.
type exporter struct {
	queue  *queue
	losses losses
	cancel context.CancelFunc
	done   chan struct{}

	url      string
	client   *http.Client
	resource *resource.Resource

	spans  []*otlp.Span // waiting to be sent
	events uint64       // in spans
}

func startExporter(config *Config) (*exporter, error) {
	u, err := tracesURL(config.OTLPEndpoint)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	x := &exporter{
		queue:  newQueue(exportLinger),
		losses: losses{logger: config.Logger, warning: "cannot export traces"},
		cancel: cancel,
		done:   make(chan struct{}),
		url:    u.String(),
		client: &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment},
			Timeout:   requestTimeout,
			// A redirect can turn the POST into a GET, whose success would hide the loss.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		resource: &resource.Resource{Attributes: []*common.KeyValue{text("service.name", "nsqd"), text("service.instance.id", config.Node)}},
	}
	go func() {
		defer close(x.done)
		x.queue.serve(func(events []Event) { x.add(ctx, events) }, func() { x.flush(ctx) })
	}()
	return x, nil
}

func (x *exporter) put(events []Event) {
	if x != nil {
		x.losses.count.Add(countMessages(x.queue.put(events)))
	}
}

func (x *exporter) close() {
	if x == nil {
		return
	}
	x.queue.close()
	select {
	case <-x.done:
	case <-time.After(closeGrace):
	}
	x.cancel()
	<-x.done
	x.client.CloseIdleConnections()
}

func (x *exporter) add(ctx context.Context, events []Event) {
	for i := range events {
		if ctx.Err() != nil {
			x.losses.count.Add(countMessages(events[i:]))
			return
		}
		e, each := &events[i], uint64(1)
		if e.Count > maxRunSpans {
			each = e.messages()
		}
		for n := uint64(0); n < e.messages(); n += each {
			x.spans = append(x.spans, newSpan(e, e.ID+message.ID(n), each))
			if x.events += each; len(x.spans) == requestSpans {
				x.flush(ctx)
			}
		}
	}
}

// flush sends the waiting spans, or drops them.
func (x *exporter) flush(ctx context.Context) {
	if len(x.spans) == 0 {
		return
	}
	partial, err := x.send(ctx)
	if err != nil {
		x.losses.add(x.events, err)
	} else if rejected := partial.GetRejectedSpans(); rejected > 0 {
		x.losses.add(min(uint64(rejected), x.events), fmt.Errorf("the collector rejected some spans: %.200q", partial.GetErrorMessage()))
	}
	x.spans, x.events = nil, 0
}

// transient is a failure after which OTLP lets a request be sent again.
type transient struct {
	error
	after time.Duration // as the collector asked
}

func (x *exporter) send(ctx context.Context) (*collector.ExportTracePartialSuccess, error) {
	body, err := proto.Marshal(&collector.ExportTraceServiceRequest{ResourceSpans: []*otlp.ResourceSpans{{
		Resource:   x.resource,
		ScopeSpans: []*otlp.ScopeSpans{{Scope: &common.InstrumentationScope{Name: "strand"}, Spans: x.spans}},
	}}})
	if err != nil {
		return nil, err
	}
	for try, pause := 1, firstPause; ; try, pause = try+1, 2*pause {
		partial, err := x.post(ctx, body)
		again, ok := errors.AsType[transient](err)
		if !ok || try == requestTries {
			return partial, err
		}
		select {
		case <-time.After(min(max(pause, again.after), maxPause)):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func (x *exporter) post(ctx context.Context, body []byte) (*collector.ExportTracePartialSuccess, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, x.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", protobufType)
	response, err := x.client.Do(request)
	if err != nil {
		return nil, transient{error: err}
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, refusal(response)
	}
	var result collector.ExportTraceServiceResponse
	if err := proto.Unmarshal(answer, &result); err != nil {
		return nil, fmt.Errorf("the collector's answer is not OTLP: %w", err)
	}
	return result.GetPartialSuccess(), nil
}

func refusal(response *http.Response) error {
	err := fmt.Errorf("the collector answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16) // zero if absent, or a date
		return transient{err, time.Duration(seconds) * time.Second}
	}
	return err
}
