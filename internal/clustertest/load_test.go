package clustertest

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/proctest"
	"example.com/strand/internal/workload"
)

// load is a light ordered load with our client, in the background.
type load struct {
	*workload.Load
	t        *testing.T
	finished func()
}

// newLoad returns once every key has had a confirm. Its publishes outlast any
// fault, unless an option shortens PubTimeout.
func newLoad(t *testing.T, lookups []string, options ...func(*workload.Config)) *load {
	t.Helper()
	dir := t.TempDir()
	proctest.ShowLogsOnFailure(t, dir)
	file, err := os.Create(filepath.Join(dir, "clients"+localcluster.LogSuffix))
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	config := workload.Config{
		Topic: topic, Lookups: lookups, Producers: 2, Keys: 8, Rate: 200, PubTimeout: patience,
		Logger: slog.New(slog.NewTextHandler(file, nil)),
	}
	for _, option := range options {
		option(&config)
	}
	w, err := workload.Start(t.Context(), config)
	must(t, err)
	t.Cleanup(w.Close)
	l := &load{Load: w, t: t, finished: func() {}}
	l.flows()
	return l
}

// startLoad starts a load that verify will finish. A topic can take only one in its life.
func (r *rig) startLoad(options ...func(*workload.Config)) *load {
	r.t.Helper()
	l := newLoad(r.t, r.LookupAddresses(), options...)
	l.finished = func() { r.loads = slices.DeleteFunc(r.loads, func(other *load) bool { return other == l }) }
	r.loads = append(r.loads, l)
	return l
}

// flows waits until every key has had a publish begun and confirmed since the call.
func (l *load) flows() {
	l.t.Helper()
	for key, before := range l.Confirms() {
		eventually(l.t, "confirms for every key", func() bool { return l.Confirms()[key] >= before+2 })
	}
}

// finish checks that every confirmed message was delivered in its key's order, and is stored once.
func (l *load) finish() workload.Counts {
	l.t.Helper()
	l.finished()
	must(l.t, l.Finish())
	counts := l.Counts()
	must(l.t, counts.Verdict())
	return counts
}
