package trace_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

// numbered returns n events whose trace ids count up from first.
func numbered(first, n int) []trace.Event {
	events := make([]trace.Event, n)
	for i := range events {
		events[i] = trace.Event{
			Time: noon.UnixNano() + int64(first+i), Step: trace.Published, Topic: "orders",
			ID: message.ID(first + i), Count: 1, TraceID: message.TraceID(first + i),
		}
	}
	return events
}

// kept reports whether one of numbered's events is found, once, in both ways.
func kept(t *testing.T, log *trace.Log, n int) bool {
	t.Helper()
	byTrace := search(t, log, trace.Query{TraceID: message.TraceID(n)})
	byID := search(t, log, trace.Query{Topic: "orders", ID: message.ID(n)})
	if len(byTrace) > 1 || !slices.Equal(byTrace, byID) {
		t.Fatalf("event %d: %v by trace id, %v by id", n, byTrace, byID)
	}
	return len(byTrace) == 1
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	b, err := os.ReadFile(path)
	must(t, err)
	return b
}

func folderBytes(t testing.TB, dir string) (total int64) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		must(t, err)
		total += info.Size()
	}
	return total
}

func TestQuietLogMakesNothing(t *testing.T) {
	config := newConfig(t)
	for _, log := range []*trace.Log{open(t, config), nil} {
		write(t, log)
		if kept(t, log, 1) {
			t.Error("found an event")
		}
		log.Close()
		write(t, log, numbered(1, 1)...)
		if log.Stats().Written != 0 {
			t.Error("wrote after Close")
		}
	}
	if _, err := os.Stat(config.Dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder: %v", err)
	}
}

func TestBadSettings(t *testing.T) {
	for _, endpoint := range []string{"127.0.0.1:4318", "grpc://127.0.0.1:4317", "http://", "http://u:secret@%"} {
		config := newConfig(t)
		config.OTLPEndpoint = endpoint
		if _, err := trace.Open(config); err == nil || !strings.Contains(err.Error(), "--trace-otlp-endpoint") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", endpoint, err)
		}
	}
	config := newConfig(t)
	config.MaxBytes = trace.MinBytes - 1
	if _, err := trace.Open(config); err == nil || !strings.Contains(err.Error(), "--trace-max-bytes") {
		t.Errorf("too few bytes: %v", err)
	}
}

func TestLinesAreJSON(t *testing.T) {
	config := newConfig(t)
	write(t, open(t, config),
		trace.Event{Time: noon.UnixNano(), Step: trace.Delayed, Topic: "t", Channel: "c", ID: message.NewID(1, 5), Count: 1,
			TraceID: 1<<64 - 1, Attempts: 2, Host: "a\"\n\xff", Due: noon.UnixNano() + 5e8},
		trace.Event{Time: noon.UnixNano(), Step: trace.Dropped, Topic: "t", Channel: "c", ID: 1, Count: 9, Reason: message.ByOperator},
		trace.Event{Time: noon.UnixNano(), Step: trace.DeadLettered, Topic: "t", Channel: "c", Count: 1, TraceID: 3, Reason: message.LengthLimit},
	)
	head, rest, _ := bytes.Cut(read(t, filepath.Join(config.Dir, "0000000001.jsonl")), []byte("\n"))
	var format struct{ Version int }
	if err := json.Unmarshal(head, &format); err != nil || format.Version != 1 {
		t.Errorf("head %s: %v", head, err)
	}
	want := `{"time":"2027-01-02T12:00:00Z","node":"n1:4150","step":"delayed","topic":"t","channel":"c","id":"1125899906842630","partition":1,"offset":5,"trace_id":"18446744073709551615","attempts":2,"host":"a\"\n?","due":"2027-01-02T12:00:00.5Z"}
{"time":"2027-01-02T12:00:00Z","node":"n1:4150","step":"dropped","topic":"t","channel":"c","id":"1","count":9,"partition":0,"offset":0,"reason":"operator"}
{"time":"2027-01-02T12:00:00Z","node":"n1:4150","step":"dead_lettered","topic":"t","channel":"c","id":"0","trace_id":"3","reason":"max_length"}
`
	if string(rest) != want {
		t.Errorf("got\n%swant\n%s", rest, want)
	}
}

func TestRotationKeepsTheBound(t *testing.T) {
	config := newConfig(t)
	must(t, os.Mkdir(config.Dir, 0o700))
	theirs := filepath.Join(config.Dir, "1.jsonl")
	must(t, os.WriteFile(theirs, nil, 0o600))
	next := 1
	for _, config.MaxBytes = range []int64{2 * trace.MinBytes, trace.MinBytes} {
		log := open(t, config)
		for range 100 {
			write(t, log, numbered(next, 170)...)
			next += 170
			if size := folderBytes(t, config.Dir); size > config.MaxBytes {
				t.Fatalf("%d bytes, with a bound of %d", size, config.MaxBytes)
			}
		}
		if kept(t, log, 1) || !kept(t, log, next-1) || !kept(t, log, next-4000) {
			t.Error("the wrong events were kept")
		}
		log.Close()
	}
	read(t, theirs)
}

func TestDamageCostsOnlyItsLines(t *testing.T) {
	const total = 3000
	fill := func(first int) (lines, index []byte) {
		config := newConfig(t)
		log := open(t, config)
		write(t, log, numbered(first, total)...)
		log.Close()
		return read(t, filepath.Join(config.Dir, "0000000001.jsonl")), read(t, filepath.Join(config.Dir, "0000000001.idx"))
	}
	lines, index := fill(1)
	_, stranger := fill(5001)
	zeroed := func(b []byte, from, to int) []byte {
		b = slices.Clone(b)
		clear(b[from:to])
		return b
	}
	for name, c := range map[string]struct {
		lines, index []byte
		lost         []int
	}{
		"none":            {lines, index, nil},
		"no index":        {lines, nil, nil},
		"short index":     {lines, index[:len(index)/2], nil},
		"corrupt index":   {lines, zeroed(index, 100, 2000), nil},
		"another's index": {lines, stranger, nil},
		"torn line":       {lines[:len(lines)-20], index, []int{total}},
		"zeros":           {zeroed(lines, 1000, 100_000), index, []int{300}},
		"empty file":      {nil, index, []int{1, 300, 1500, total - 1, total}},
		"later version":   {bytes.Replace(lines, []byte(`"version":1`), []byte(`"version":2`), 1), index, []int{1, 300, 1500, total - 1, total}},
	} {
		t.Run(name, func(t *testing.T) {
			config := newConfig(t)
			must(t, os.Mkdir(config.Dir, 0o700))
			must(t, os.WriteFile(filepath.Join(config.Dir, "0000000001.jsonl"), c.lines, 0o600))
			if c.index != nil {
				must(t, os.WriteFile(filepath.Join(config.Dir, "0000000001.idx"), c.index, 0o600))
			}
			log := open(t, config)
			write(t, log, numbered(total+1, 1)...)
			for _, n := range []int{1, 300, 1500, total - 1, total, total + 1} {
				if got := kept(t, log, n); got == slices.Contains(c.lost, n) {
					t.Errorf("event %d: kept is %t", n, got)
				}
			}
		})
	}
}

func TestFolderDeletedWhileOpen(t *testing.T) {
	config := newConfig(t)
	log := open(t, config)
	write(t, log, numbered(1, 10)...)
	must(t, os.RemoveAll(config.Dir))
	write(t, log, numbered(11, 1)...)
	if kept(t, log, 10) || !kept(t, log, 11) || log.Stats().Dropped != 10 {
		t.Errorf("stats: %+v", log.Stats())
	}
}

func TestFailingDiskDropsThenRecovers(t *testing.T) {
	var full atomic.Bool
	config := newConfig(t)
	config.Admit = func(int) error {
		if full.Load() {
			return syscall.ENOSPC
		}
		return nil
	}
	must(t, os.WriteFile(config.Dir, nil, 0o600)) // in the folder's way
	log := open(t, config)
	write(t, log, numbered(1, 10)...)
	must(t, os.Remove(config.Dir))
	write(t, log, numbered(11, 10)...)
	full.Store(true)
	write(t, log, numbered(21, 2000)...)
	full.Store(false)
	write(t, log, numbered(2021, 2000)...)
	if kept(t, log, 1) || !kept(t, log, 11) || kept(t, log, 21) || !kept(t, log, 2021) {
		t.Error("the wrong events were kept")
	}
	if got := log.Stats(); got != (trace.Stats{Written: 2010, Dropped: 2010}) {
		t.Errorf("stats: %+v", got)
	}
}

func TestStuckDiskBlocksNobody(t *testing.T) {
	stuck, free := make(chan struct{}), make(chan struct{})
	wait := sync.OnceFunc(func() { close(stuck); <-free })
	config := newConfig(t)
	config.Admit = func(int) error { wait(); return nil }
	log := open(t, config)
	log.Record(numbered(1, 1))
	<-stuck
	log.Record(numbered(2, trace.QueueEvents+5))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := log.Search(ctx, trace.Query{TraceID: 1}); !errors.Is(err, context.Canceled) {
		t.Errorf("search: %v", err)
	}
	close(free)
	log.Close()
	if got := log.Stats(); got != (trace.Stats{Written: trace.QueueEvents + 1, Dropped: 5}) {
		t.Errorf("stats: %+v", got)
	}
}
