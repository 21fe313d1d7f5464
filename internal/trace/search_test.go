package trace_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

func TestBadQueries(t *testing.T) {
	log := open(t, newConfig(t))
	for _, q := range []trace.Query{
		{}, {Topic: "t"}, {ID: 1}, {TraceID: 1, Topic: "t", ID: 1}, {TraceID: 1, Limit: -1}, {TraceID: 1, Limit: trace.MaxLimit + 1},
	} {
		if _, err := log.Search(t.Context(), q); !errors.Is(err, trace.ErrQuery) {
			t.Errorf("%+v: %v", q, err)
		}
	}
}

func TestSearchAgreesWithAScan(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		config := newConfig(t)
		config.MaxBytes = trace.MinBytes
		event := rapid.Custom(func(r *rapid.T) trace.Event {
			e := trace.Event{
				Step:    trace.Delivered,
				Topic:   rapid.SampledFrom([]string{"a", "ab", "b#ephemeral"}).Draw(r, "topic"),
				ID:      message.NewID(message.Partition(rapid.IntRange(0, 2).Draw(r, "partition")), message.Offset(rapid.Uint32().Draw(r, "offset"))),
				TraceID: rapid.SampledFrom([]message.TraceID{0, 0, 1, 11}).Draw(r, "trace id"),
				Host:    rapid.SampledFrom([]string{"", `,"trace_id":"1"`, `,"topic":"a"`}).Draw(r, "host"),
				Count:   1,
			}
			if e.TraceID == 0 {
				e.Count = rapid.IntRange(1, 1<<30).Draw(r, "count")
			}
			return e
		})
		var all []trace.Event
		var log *trace.Log
		for _, events := range rapid.SliceOfN(rapid.SliceOfN(event, 1, 6), 1, 3).Draw(r, "starts") {
			log.Close()
			log = open(t, config)
			for _, e := range events {
				e.Time = int64(len(all))
				all = append(all, e)
				log.Record([]trace.Event{e})
			}
		}
		defer log.Close()

		check := func(q trace.Query) {
			var got, want []int64
			for _, e := range all {
				if q.TraceID != 0 && e.TraceID == q.TraceID || e.Topic == q.Topic && e.ID <= q.ID && q.ID < e.ID+message.ID(e.Count) {
					want = append(want, e.Time)
				}
			}
			for _, f := range search(t, log, q) {
				got = append(got, f.Time.UnixNano())
			}
			if want = want[:min(len(want), q.Limit)]; !slices.Equal(got, want) {
				r.Fatalf("%+v found events %v, want %v", q, got, want)
			}
		}
		limit := rapid.IntRange(1, 20).Draw(r, "limit")
		check(trace.Query{TraceID: 1, Limit: limit})
		e := rapid.SampledFrom(all).Draw(r, "sought")
		for _, i := range []int{0, e.Count / 2, e.Count - 1, e.Count} {
			check(trace.Query{Topic: e.Topic, ID: e.ID + message.ID(i), Limit: limit})
		}
	})
}

func TestSearchSeesEarlierRecordsWhileOthersWrite(t *testing.T) {
	config := newConfig(t)
	config.MaxBytes = 8 * trace.MinBytes
	log := open(t, config)
	var wg sync.WaitGroup
	for writer := range 4 {
		wg.Go(func() {
			for i := range 20 {
				first := 1 + (writer*20+i)*150
				log.Record(numbered(first, 150))
				if found, err := log.Search(t.Context(), trace.Query{TraceID: message.TraceID(first + 149)}); err != nil || len(found) != 1 {
					t.Errorf("event %d: %v, %v", first+149, found, err)
				}
			}
		})
	}
	wg.Wait()
}

// Lines that an index rules out are not read: this one is changed to match, and still is not found.
func TestIndexSparesReading(t *testing.T) {
	config := newConfig(t)
	log := open(t, config)
	write(t, log, numbered(200, 1)...)
	log.Close()
	path := filepath.Join(config.Dir, "0000000001.jsonl")
	must(t, os.WriteFile(path, []byte(strings.NewReplacer(`"200"`, `"900"`, `:199,`, `:899,`).Replace(string(read(t, path)))), 0o600))
	if kept(t, log, 900) {
		t.Error("the block was read")
	}
	must(t, os.Remove(filepath.Join(config.Dir, "0000000001.idx")))
	if !kept(t, log, 900) {
		t.Error("the line was not changed")
	}
}

func FuzzHost(f *testing.F) {
	for _, host := range []string{"w1", "\"}\n{\"", "\x00\u2028\\", strings.Repeat("é", 5000), strings.Repeat("\x01", 300)} {
		f.Add(host)
	}
	f.Fuzz(func(t *testing.T, host string) {
		log := open(t, newConfig(t))
		write(t, log, trace.Event{Step: trace.Published, Topic: "t", ID: 1, Count: 1, Host: host})
		found := search(t, log, trace.Query{Topic: "t", ID: 1})
		if len(found) != 1 || len(found[0].Host) > 255 || len(host) <= 255 && utf8.ValidString(host) && found[0].Host != host {
			t.Errorf("%q came back as %+v", host, found)
		}
	})
}

func FuzzFiles(f *testing.F) {
	f.Add([]byte(`{"topic":"x","topic":"orders","id":"1","count":99999999999999999999999}`+"\n"), []byte("STRANDTX\x00\x00\x00\x01"))
	f.Add([]byte(`,"trace_id":"2",`+"\n"), make([]byte, 3000))
	f.Fuzz(func(t *testing.T, lines, index []byte) {
		config := newConfig(t)
		must(t, os.Mkdir(config.Dir, 0o700))
		must(t, os.WriteFile(filepath.Join(config.Dir, "0000000001.jsonl"), append([]byte(`{"format":"strand-trace","version":1,"file":""}`+"\n"), lines...), 0o600))
		must(t, os.WriteFile(filepath.Join(config.Dir, "0000000001.idx"), index, 0o600))
		log := open(t, config)
		write(t, log, numbered(2, 1)...)
		for _, q := range []trace.Query{{TraceID: 2}, {Topic: "orders", ID: 2}} {
			if !slices.ContainsFunc(search(t, log, q), func(f trace.Found) bool { return f.Node == config.Node }) {
				t.Errorf("%+v: a bad file hid a good one", q)
			}
		}
	})
}

// traffic is the nth event of a stream in which each has a trace id of its own.
func traffic(n int) trace.Event {
	batch := n / 100
	return trace.Event{
		Time: noon.UnixNano() + int64(batch)*250_001, Step: trace.Delivered, Topic: []string{"orders", "payments", "mail"}[batch%3], Channel: "billing",
		ID: message.NewID(message.Partition(batch%4), message.Offset(batch/12*100+n%100)), Count: 1,
		TraceID: message.TraceID(n+1) * 0x9e3779b97f4a7c15, Attempts: 1, Host: "worker-17",
	}
}

func fill(b *testing.B, log *trace.Log, total int) {
	events := make([]trace.Event, 0, 4096)
	for n := range total {
		if events = append(events, traffic(n)); len(events) == cap(events) || n == total-1 {
			write(b, log, events...)
			events = events[:0]
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	b.ReportAllocs()
	fill(b, open(b, newConfig(b)), b.N)
}

func BenchmarkSearchTenMillion(b *testing.B) {
	const total = 10_000_000
	config := newConfig(b)
	log := open(b, config)
	fill(b, log, total)
	log.Close()
	log = open(b, config)
	for name, query := range map[string]func(trace.Event) trace.Query{
		"by=trace_id": func(e trace.Event) trace.Query { return trace.Query{TraceID: e.TraceID} },
		"by=id":       func(e trace.Event) trace.Query { return trace.Query{Topic: e.Topic, ID: e.ID} },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if found := search(b, log, query(traffic(rand.IntN(total)))); len(found) != 1 {
					b.Fatalf("found %v", found)
				}
			}
			b.ReportMetric(float64(folderBytes(b, config.Dir))/total, "disk-B/event")
		})
	}
}
