package httpapi_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/message"
	"example.com/strand/internal/node"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	acceptV1 = "application/vnd.nsq; version=1.0"
	patience = 30 * time.Second
)

// fixture is a real node. Its methods call the nsqd port.
type fixture struct {
	port
	lookup port
	node   *node.Node
	config node.Config
}

func configure(t *testing.T, edits ...func(*node.Config)) node.Config {
	c := node.DefaultConfig()
	c.DataPath, c.AllInOne = t.TempDir(), true
	c.TCPAddress, c.HTTPAddress, c.LookupHTTPAddress = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	c.Broker.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	for _, edit := range edits {
		edit(&c)
	}
	return c
}

func start(t *testing.T, edits ...func(*node.Config)) *fixture {
	t.Helper()
	c := configure(t, edits...)
	n, err := node.Start(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
	return &fixture{port{t, n.HTTPAddress()}, port{t, n.LookupAddress()}, n, c}
}

// restart stops the node, calls between, and starts another on its data.
func (f *fixture) restart(between func(*node.Config)) *fixture {
	f.t.Helper()
	if err := f.node.Close(); err != nil {
		f.t.Fatal(err)
	}
	return start(f.t, func(c *node.Config) { *c = f.config }, between)
}

type port struct {
	t       *testing.T
	address string
}

type response struct {
	t      *testing.T
	call   string
	status int
	header http.Header
	body   string
}

var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

// do takes headers as names and values in turn.
func (p port) do(method, path string, body io.Reader, headers ...string) response {
	p.t.Helper()
	req, err := http.NewRequest(method, "http://"+p.address+path, body)
	if err != nil {
		p.t.Fatal(err)
	}
	req.Header.Set("Accept", acceptV1)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := client.Do(req)
	if err != nil {
		p.t.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return response{p.t, method + " " + path[:min(len(path), 120)], resp.StatusCode, resp.Header, string(data)}
}

func (p port) get(path string, headers ...string) response {
	p.t.Helper()
	return p.do(http.MethodGet, path, nil, headers...)
}

func (p port) post(path, body string, headers ...string) response {
	p.t.Helper()
	return p.do(http.MethodPost, path, strings.NewReader(body), headers...)
}

// act makes calls that must each answer with an empty 200.
func (p port) act(paths ...string) {
	p.t.Helper()
	for _, path := range paths {
		p.post(path, "").is("")
	}
}

func (r response) is(body string) {
	r.t.Helper()
	if r.status != http.StatusOK || r.body != body {
		r.t.Fatalf("%s: got %d %q, want 200 %q", r.call, r.status, r.body, body)
	}
}

func (r response) fails(status int, code, inDetail string) {
	r.t.Helper()
	detail, _ := r.at("detail").(string)
	if r.status != status || r.at("message") != code || detail == "" || !strings.Contains(detail, inDetail) {
		r.t.Errorf("%s: got %d %s, want %d %s with %q", r.call, r.status, r.body, status, code, inDetail)
	}
}

// at follows a dotted path into the JSON body. A last step "#" is a length.
func (r response) at(path string) any {
	r.t.Helper()
	var value any
	if err := json.Unmarshal([]byte(r.body), &value); err != nil {
		r.t.Fatalf("%s: %d %q: %v", r.call, r.status, r.body, err)
	}
	for step := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '.' }) {
		found := false
		switch v := value.(type) {
		case map[string]any:
			if value, found = v[step]; step == "#" {
				return float64(len(v))
			}
		case []any:
			if step == "#" {
				return float64(len(v))
			}
			if i, err := strconv.Atoi(step); err == nil && i < len(v) {
				value, found = v[i], true
			}
		}
		if !found {
			r.t.Fatalf("%s: no %s in %s", r.call, path, r.body)
		}
	}
	return value
}

// has checks paths against JSON values, given in turn.
func (r response) has(pairs ...string) {
	r.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		var want any
		if err := json.Unmarshal([]byte(pairs[i+1]), &want); err != nil {
			r.t.Fatal(err)
		}
		if diff := cmp.Diff(want, r.at(pairs[i])); diff != "" {
			r.t.Errorf("%s: at %q (-want +got):\n%s", r.call, pairs[i], diff)
		}
	}
}

func (r response) contains(parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.body, part) {
			r.t.Errorf("%s: no %q in:\n%s", r.call, part, r.body)
		}
	}
}

func (p port) stats(query string) response {
	p.t.Helper()
	return p.get("/stats?format=json&" + query)
}

func (p port) await(path, at string, want any) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); p.get(path).at(at) != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s never became %v: %s", at, want, p.get(path).body)
		}
	}
}

func (p port) awaitStat(query, path string, want any) {
	p.t.Helper()
	p.await("/stats?format=json&"+query, path, want)
}

func (f *fixture) subscribe(topic string, number message.Partition, ready int, c broker.Client) *broker.Subscription {
	f.t.Helper()
	sub, err := f.node.Broker().Subscribe(f.t.Context(), broker.Request{Topic: topic, Channel: "c", Partition: number, Client: &c})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(sub.Close)
	sub.SetReady(ready)
	return sub
}

// stored is a delivered message, in a form that compares well.
type stored struct {
	Partition          message.Partition
	Key, Headers, Body string
	TraceID            message.TraceID
}

// take receives and finishes n messages, which must be all that channel c has.
func (f *fixture) take(topic string, n int) (got []stored) {
	f.t.Helper()
	sub := f.subscribe(topic, message.AnyPartition, 100, broker.Client{})
	defer time.AfterFunc(patience, sub.Close).Stop()
	for len(got) < n {
		runs, err := sub.Next(nil)
		if err != nil {
			f.t.Fatalf("after %v: %v", got, err)
		}
		for _, run := range runs {
			for id, rest := run.ID, run.Records; len(rest) > 0; id++ {
				var r message.Record
				size, err := r.Decode(rest)
				if err != nil {
					f.t.Fatal(err)
				}
				got, rest = append(got, stored{id.Partition(), string(r.Key), string(r.Headers), string(r.Body), r.TraceID}), rest[size:]
				sub.Finish([]message.Span{{First: id, Count: 1}})
			}
		}
	}
	f.awaitStat("topic="+topic, "topics.0.channels.0.backlogs", 0.0)
	sub.Close()
	return got
}

func (f *fixture) expect(topic string, want ...stored) {
	f.t.Helper()
	if diff := cmp.Diff(want, f.take(topic, len(want))); diff != "" {
		f.t.Errorf("topic %s (-want +got):\n%s", topic, diff)
	}
}
