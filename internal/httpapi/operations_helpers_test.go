package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/message"
)

// in returns the fixture for a subtest, which runs in parallel on topics of its own.
func (f *fixture) in(t *testing.T) *fixture {
	t.Parallel()
	g := *f
	g.t, g.lookup.t = t, t
	return &g
}

// pub publishes each body with the query.
func (p port) pub(query string, bodies ...string) {
	p.t.Helper()
	for _, body := range bodies {
		p.post("/pub?"+query, body).is("OK")
	}
}

type listed struct{ Topic, ID, Body string }

// walk follows a list to its end.
func (p port) walk(path string) (all []listed) {
	p.t.Helper()
	for cursor := ""; ; {
		var page struct {
			Messages []listed
			More     bool
			Cursor   string
		}
		r := p.get(path + "&cursor=" + cursor)
		if err := json.Unmarshal([]byte(r.body), &page); err != nil || r.status != http.StatusOK {
			p.t.Fatalf("%s: %d %s", r.call, r.status, r.body)
		}
		if all, cursor = append(all, page.Messages...), page.Cursor; !page.More {
			return all
		}
	}
}

// lists checks the bodies of a whole list, given with spaces between them.
func (p port) lists(path, want string) []listed {
	p.t.Helper()
	all := p.walk(path)
	var got []string
	for _, m := range all {
		got = append(got, m.Body)
	}
	if !slices.Equal(got, strings.Fields(want)) {
		p.t.Fatalf("%s: got %.300q, want %.300q", path, strings.Join(got, " "), want)
	}
	return all
}

func (p port) counts(path string, want int) {
	p.t.Helper()
	p.post(path, "").is(fmt.Sprintf(`{"count":%d}`, want))
}

// worker consumes a channel, one message at a time.
type worker struct {
	*broker.Subscription
	t       *testing.T
	arrived []arrival
}

type arrival struct {
	message.Record
	id message.ID
}

func (f *fixture) work(topic, channel string) *worker {
	f.t.Helper()
	sub, err := f.node.Broker().Subscribe(f.t.Context(), broker.Request{
		Topic: topic, Channel: channel, Partition: message.AnyPartition, Client: &broker.Client{Hostname: "worker-1"},
	})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(sub.Close)
	sub.SetReady(2500)
	return &worker{Subscription: sub, t: f.t}
}

func (w *worker) next() arrival {
	w.t.Helper()
	defer time.AfterFunc(patience, w.Close).Stop()
	for len(w.arrived) == 0 {
		runs, err := w.Next(nil)
		if err != nil {
			w.t.Fatalf("waiting for a message: %v", err)
		}
		for _, run := range runs {
			id := run.ID
			for r := range message.Records(slices.Clone(run.Records)) {
				w.arrived, id = append(w.arrived, arrival{*r, id}), id+1
			}
		}
	}
	first := w.arrived[0]
	w.arrived = w.arrived[1:]
	return first
}

func (w *worker) gets(body string) arrival {
	w.t.Helper()
	m := w.next()
	if string(m.Body) != body {
		w.t.Fatalf("got %.80q, want %q", m.Body, body)
	}
	return m
}

func (w *worker) finishes(bodies string) {
	w.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		w.Finish([]message.Span{{First: w.gets(body).id, Count: 1}})
	}
}

func (w *worker) rejects(bodies string) {
	w.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		if !w.Reject(w.gets(body).id, message.Rejection{Detail: "no such card"}) {
			w.t.Fatalf("%s was not in flight", body)
		}
	}
}
