package controller

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"example.com/strand/internal/catalog"
)

const node catalog.NodeID = 7

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimEnv); dir != "" {
		runVictim(dir)
	}
	_ = flag.Set("test.parallel", "12") // most tests wait for timeouts; the command line still wins
	goleak.VerifyTestMain(m)
}

func config(dir string) Config {
	return Config{Dir: dir, ID: node, Logger: slog.New(slog.DiscardHandler)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// started takes what Open returns, and registers the node.
func started(t *testing.T) func(*Controller, error) *Controller {
	return func(c *Controller, err error) *Controller {
		t.Helper()
		check(t, err)
		t.Cleanup(func() { check(t, c.Close()) })
		check(t, startNode(t.Context(), c, catalog.Node{ID: node}))
		return c
	}
}

func mustStart(t *testing.T, dir string) *Controller {
	t.Helper()
	return started(t)(Open(t.Context(), config(dir)))
}

type proposer interface {
	Catalog() *catalog.State
	Propose(context.Context, catalog.Command) error
}

// startNode registers n in its next life.
func startNode(ctx context.Context, c proposer, n catalog.Node) error {
	old, _ := c.Catalog().Node(n.ID)
	n.Life = old.Life + 1
	return c.Propose(ctx, catalog.StartNode{Node: n})
}

func create(ctx context.Context, c proposer, topic string) error {
	return c.Propose(ctx, catalog.CreateTopic{Name: topic, Partitions: 2, Replicas: 1})
}

// wantSameAfterReopen closes c.
func wantSameAfterReopen(t *testing.T, c *Controller, dir string) {
	t.Helper()
	check(t, c.Close())
	want, err := c.Catalog().Snapshot()
	check(t, err)
	c, err = Open(t.Context(), config(dir))
	check(t, err)
	got, err := c.Catalog().Snapshot()
	check(t, errors.Join(err, c.Close()))
	if !bytes.Equal(got, want) {
		t.Fatalf("reopened as\n%s\nwant\n%s", got, want)
	}
}

func wantOpenError(t *testing.T, c Config, text string) {
	t.Helper()
	ctl, err := Open(t.Context(), c)
	if err == nil {
		check(t, ctl.Close())
	}
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("Open: %v, want an error with %q", err, text)
	}
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func TestReopen(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data", "catalog")
	c := mustStart(t, dir)
	check(t, create(t.Context(), c, "orders"))
	if err := create(t.Context(), c, "orders"); !errors.Is(err, catalog.ErrTopicExists) {
		t.Fatalf("creating a topic twice: %v", err)
	}
	if err := c.Propose(t.Context(), catalog.SetOrder{Order: 9}); !errors.Is(err, catalog.ErrInvalid) {
		t.Fatalf("an unknown order: %v", err)
	}
	check(t, c.Propose(t.Context(), catalog.CreateChannel{Topic: "orders", Channel: "billing"}))
	wantSameAfterReopen(t, c, dir)

	again := mustStart(t, dir).Catalog()
	if epoch := again.Topic("orders").Partitions[0].Epoch; epoch != 2 {
		t.Fatalf("epoch %d after a second start", epoch)
	}
	if id := c.Catalog().Cluster(); id == 0 || id >= 1<<53 || again.Cluster() != id {
		t.Fatalf("cluster %d came back as %d", id, again.Cluster())
	}
}

func TestSnapshotsBoundTheLog(t *testing.T) {
	dir := t.TempDir()
	conf := raftConfig(config(dir))
	conf.SnapshotInterval, conf.SnapshotThreshold, conf.TrailingLogs = 5*time.Millisecond, 8, 2
	c := started(t)(open(t.Context(), config(dir), conf, openBolt))
	for i := range 40 {
		check(t, create(t.Context(), c, fmt.Sprint("topic", i)))
	}
	eventually(t, "the log to be cut", func() bool {
		first, err := c.store.FirstIndex()
		check(t, err)
		return c.raft.LastIndex()-first < 10
	})
	check(t, c.Propose(t.Context(), catalog.DeleteTopic{Topic: "topic3"}))
	wantSameAfterReopen(t, c, dir)
	if kept, _ := os.ReadDir(filepath.Join(dir, snapshotsDir)); len(kept) != 1 {
		t.Fatalf("snapshots kept: %v", kept)
	}
}

// Each call's answer must match what happened, also when Close cuts in.
func TestConcurrentProposalsAndClose(t *testing.T) {
	dir := t.TempDir()
	c := mustStart(t, dir)
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() {
			for i := 0; ; i++ {
				name := fmt.Sprintf("topic%d.%d", g, i)
				err := create(t.Context(), c, name)
				if exists := c.Catalog().Topic(name) != nil; exists != (err == nil) {
					t.Errorf("%s: exists is %v after %v", name, exists, err)
				}
				if err != nil {
					if !errors.Is(err, ErrClosed) {
						t.Error(err)
					}
					return
				}
			}
		})
	}
	eventually(t, "some topics", func() bool { return len(c.Catalog().Topics()) > 30 })
	wantSameAfterReopen(t, c, dir)
	wg.Wait()
}

func TestCancelledContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	dir := t.TempDir()
	if _, err := Open(ctx, config(dir)); !errors.Is(err, context.Canceled) {
		t.Fatalf("Open: %v", err)
	}
	c := mustStart(t, dir)
	if err := create(ctx, c, "orders"); !errors.Is(err, context.Canceled) {
		t.Fatalf("Propose: %v", err)
	}
	check(t, create(t.Context(), c, "orders"))
}

func TestLogsOnlyForDebugging(t *testing.T) {
	var out bytes.Buffer
	conf := config(t.TempDir())
	conf.Logger = slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug}))
	c := started(t)(Open(t.Context(), conf))
	check(t, c.raft.Snapshot().Error())
	check(t, c.Close())
	text := out.String()
	if !strings.Contains(text, "raft: election won") || strings.Count(text, "level=DEBUG") != strings.Count(text, "\n") {
		t.Fatalf("logged:\n%s", text)
	}
}

func TestOpenRefusals(t *testing.T) {
	dir := t.TempDir()
	wantOpenError(t, Config{Dir: dir}, "node id")
	wantOpenError(t, Config{ID: node}, "folder")

	c := mustStart(t, dir)
	wantOpenError(t, config(dir), "in use by another process")
	wantOpenError(t, config(filepath.Join(dir, LogFile)), "not a directory")
	check(t, c.Close())

	other := config(dir)
	other.ID++
	wantOpenError(t, other, "belongs to node 7, not to node 8")
	wantSameAfterReopen(t, c, dir)
}

func TestUnknownCommandIsNeverSkipped(t *testing.T) {
	dir := t.TempDir()
	c := mustStart(t, dir)
	check(t, c.raft.Apply([]byte(`{"version":1,"kind":"fold_topic","body":{}}`), 0).Error())
	if err := create(t.Context(), c, "orders"); err == nil || c.Catalog().Topic("orders") != nil {
		t.Fatalf("a later command was applied: %v", err)
	}
	if c.raft.Snapshot().Error() == nil {
		t.Fatal("a snapshot buried the command")
	}
	check(t, c.Close())
	wantOpenError(t, config(dir), "fold_topic")
}

func overwrite(pattern, text string) func(dir string) error {
	return rewrite(pattern, func([]byte) []byte { return []byte(text) })
}

func rewrite(pattern string, edit func([]byte) []byte) func(dir string) error {
	return func(dir string) error {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		data, err := os.ReadFile(paths[0])
		return errors.Join(err, os.WriteFile(paths[0], edit(data), 0o600))
	}
}

func remove(name string) func(dir string) error {
	return func(dir string) error { return os.RemoveAll(filepath.Join(dir, name)) }
}

// misspell changes a command into another that is as valid.
var misspell = rewrite(LogFile, func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(`"partitions":2`), []byte(`"partitions":3`)) })

func TestDamageIsReported(t *testing.T) {
	for name, tc := range map[string]struct {
		damage func(dir string) error
		want   string
	}{
		"log removed":      {remove(LogFile), "damaged"},
		"log emptied":      {overwrite(LogFile, ""), "damaged"},
		"log garbled":      {overwrite(LogFile, strings.Repeat("x", 1<<16)), LogFile},
		"entry changed":    {misspell, "checksum"},
		"log cut short":    {rewrite(LogFile, func(b []byte) []byte { return b[:2*os.Getpagesize()] }), "damaged"},
		"snapshot removed": {remove(snapshotsDir), "damaged"},
		"metadata garbled": {overwrite("snapshots/*/meta.json", "x"), "damaged"},
		"snapshot garbled": {overwrite("snapshots/*/state.bin", "x"), "snapshot"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			conf := raftConfig(config(dir))
			conf.TrailingLogs = 1
			c := started(t)(open(t.Context(), config(dir), conf, openBolt))
			check(t, create(t.Context(), c, "orders"))
			check(t, c.raft.Snapshot().Error())
			check(t, c.Close())
			check(t, tc.damage(dir))
			wantOpenError(t, config(dir), tc.want)
		})
	}
}

func TestUnknownSnapshotVersion(t *testing.T) {
	dir := t.TempDir()
	c := mustStart(t, dir)
	check(t, c.Close())
	files, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, raftConfig(config(dir)).Logger)
	check(t, err)
	sink, err := files.Create(1, 1, 1, raft.Configuration{}, 1, nil)
	check(t, err)
	check(t, errors.Join(snapshot(`{"version":2}`).Persist(sink), sink.Close()))
	wantOpenError(t, config(dir), "format version is 2")
}
