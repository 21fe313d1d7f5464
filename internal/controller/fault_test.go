package controller

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"example.com/strand/internal/catalog"
)

// disk fails or stalls the writes of real databases.
type disk struct {
	room    atomic.Int64 // writes that will succeed
	stall   atomic.Int64 // a time.Duration, for each write
	refused atomic.Int64
	hung    sync.RWMutex // held while writes hang
}

const plenty = 1 << 40

func newDisk(room int64) *disk {
	d := new(disk)
	d.room.Store(room)
	return d
}

func (d *disk) start(t *testing.T, dir string) (*Controller, error) {
	return open(t.Context(), config(dir), raftConfig(config(dir)), d.open)
}

func (d *disk) open(path string) (database, error) {
	db, err := openBolt(path)
	return faultyDB{db, d}, err
}

// hang holds up every write until release, or the end of the test.
func (d *disk) hang(t *testing.T) (release func()) {
	d.hung.Lock()
	release = sync.OnceFunc(d.hung.Unlock)
	t.Cleanup(release)
	return release
}

func (d *disk) write(do func() error) error {
	d.hung.RLock()
	defer d.hung.RUnlock()
	time.Sleep(time.Duration(d.stall.Load()))
	if d.room.Add(-1) < 0 {
		d.refused.Add(1)
		return syscall.ENOSPC
	}
	return do()
}

type faultyDB struct {
	database
	disk *disk
}

func (f faultyDB) StoreLog(l *raft.Log) error { return f.StoreLogs([]*raft.Log{l}) }

func (f faultyDB) StoreLogs(l []*raft.Log) error {
	return f.disk.write(func() error { return f.database.StoreLogs(l) })
}

func (f faultyDB) Set(k, v []byte) error {
	return f.disk.write(func() error { return f.database.Set(k, v) })
}

func (f faultyDB) SetUint64(k []byte, v uint64) error {
	return f.disk.write(func() error { return f.database.SetUint64(k, v) })
}

func wantDiskFull(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v, want ENOSPC", err)
	}
}

// The disk fills, then has room for only some of the four writes of the
// election that follows: the term, the vote's two halves, and the first entry.
func TestFullDisk(t *testing.T) {
	for room := range int64(5) {
		for _, ending := range []string{"freed", "closed"} {
			t.Run(fmt.Sprintf("room=%d/%s", room, ending), func(t *testing.T) {
				t.Parallel()
				dir, d := t.TempDir(), newDisk(plenty)
				c := started(t)(d.start(t, dir))
				check(t, create(t.Context(), c, "before"))

				d.room.Store(0)
				wantDiskFull(t, create(t.Context(), c, "refused"))
				d.room.Store(room)
				wantDiskFull(t, create(t.Context(), c, "refused"))
				if ending == "freed" {
					d.room.Store(plenty)
					check(t, create(t.Context(), c, "after"))
				}
				if c.Catalog().Topic("refused") != nil {
					t.Fatal("a refused command was applied")
				}
				wantSameAfterReopen(t, c, dir)
			})
		}
	}
}

func TestSlowDiskFailsNothing(t *testing.T) {
	t.Parallel()
	d := newDisk(plenty)
	c := started(t)(d.start(t, t.TempDir()))
	term := c.raft.CurrentTerm()
	d.stall.Store(int64(3 * heartbeatTimeout))
	check(t, create(t.Context(), c, "one"))
	check(t, create(t.Context(), c, "two"))
	if got := c.raft.CurrentTerm(); got != term {
		t.Fatalf("the term went from %d to %d", term, got)
	}
}

func TestFirstStartStoppedAtEachWrite(t *testing.T) {
	for room := int64(0); ; room++ {
		dir, d := t.TempDir(), newDisk(room)
		c, err := d.start(t, dir)
		if err == nil {
			check(t, c.Close())
			if room < 2 || d.refused.Load() > 0 {
				t.Fatalf("started with room for %d writes, of which %d failed", room, d.refused.Load())
			}
			return
		}
		if !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
			t.Fatalf("with room for %d writes: %v", room, err)
		}
		check(t, create(t.Context(), mustStart(t, dir), "orders"))
	}
}

func TestUnfinishedFilesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	log, snap := filepath.Join(dir, LogFile+unfinished), filepath.Join(dir, snapshotsDir, "2-9-1"+unfinished)
	check(t, os.WriteFile(log, []byte("half a page"), 0o600))
	check(t, os.MkdirAll(snap, 0o700))
	mustStart(t, dir)
	for _, path := range []string{log, snap} {
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

const victimEnv = "STRAND_TEST_CONTROLLER_DIR"

// runVictim makes topics and snapshots until it is killed, printing each topic
// once it is confirmed.
func runVictim(dir string) {
	ctx := context.Background()
	conf := raftConfig(config(dir))
	conf.SnapshotInterval, conf.SnapshotThreshold, conf.TrailingLogs = 5*time.Millisecond, 2, 1
	fmt.Println("starting")
	c, err := open(ctx, config(dir), conf, openBolt)
	if err == nil {
		err = startNode(ctx, c, catalog.Node{ID: node})
	}
	for i := 0; err == nil; i++ {
		if err = create(ctx, c, fmt.Sprint("topic", i)); err == nil {
			fmt.Println(fmt.Sprint("topic", i))
		}
	}
	panic(err)
}

func TestKilled(t *testing.T) {
	t.Parallel()
	for delay := 100 * time.Microsecond; delay < 150*time.Millisecond; delay += delay / 2 {
		dir := t.TempDir()
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), victimEnv+"="+dir), os.Stderr
		out, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		lines := bufio.NewScanner(out)
		lines.Scan()
		time.Sleep(delay)
		check(t, cmd.Process.Kill())
		var confirmed []string
		for lines.Scan() {
			confirmed = append(confirmed, lines.Text())
		}
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			t.Fatalf("ended before it was killed: %v", err)
		}

		c := mustStart(t, dir)
		for _, topic := range confirmed {
			if c.Catalog().Topic(topic) == nil {
				t.Fatalf("killed after %v: %s is lost", delay, topic)
			}
		}
		check(t, c.Close())
	}
}
