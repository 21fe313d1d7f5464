package segment

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"strings"
	"syscall"
	"testing"

	"example.com/strand/internal/vfs"
	"example.com/strand/internal/vfs/crashfs"
)

// workload is steps that between them make every kind of change.
func workload(f *fixture) (steps []func() error) {
	group := func(shapes ...shape) func() error { return func() error { return f.try(shapes...) } }
	trim := func() error {
		_, err := f.Trim(Spent{Below: f.Extent().Active, Before: math.MaxInt64})
		return err
	}
	return []func() error{
		group(shape{1, 10, 1}), group(batches(5, 700)...), group(shape{0, 30, 2}, shape{3, 2000, 3}),
		group(batches(3, 900)...), f.tryRoll, f.tryRoll, group(shape{0, 0, 4}), f.tryRoll,
		group(batches(4, 300)...), f.Rest, group(batches(6, 600)...), f.tryRoll,
		group(shape{1, 5000, 5}), trim, group(batches(2, 50)...), f.Rest,
	}
}

func TestPowerCutAtEveryOperation(t *testing.T) {
	disk := crashfs.New()
	f := open(t, vfs.NewMem(), Options{Sync: true}) // stands for the empty log while that is being made
	var seed uint64
	cutPower := func(op crashfs.Op) error {
		for range 8 {
			seed++
			f.t = prefixed{t, fmt.Sprintf("seed %d before %v", seed, op)}
			checkRecovery(f, disk.Crash(seed), seed)
		}
		f.t = t
		return nil
	}
	disk.SetHook(cutPower)
	f = open(t, disk, f.options)
	for _, step := range workload(f) {
		check(t, step())
		check(t, cutPower(crashfs.Op{}))
	}
	if f.Extent().Segments != 1 || f.Extent().Start == 0 {
		t.Fatalf("nothing was trimmed: %+v", f.Extent())
	}
}

type prefixed struct {
	tester
	prefix string
}

func (p prefixed) Fatalf(format string, args ...any) {
	p.Helper()
	p.tester.Fatalf(p.prefix+": "+format, args...)
}

// checkRecovery also cuts the power during recovery, after it, and during the
// next write, which covers less than any torn one did.
func checkRecovery(f *fixture, disk *crashfs.FS, seed uint64) {
	survivor := func(f *fixture, disk *crashfs.FS) *fixture {
		g := f.reopen(disk)
		if g.stored < f.stored {
			f.t.Fatalf("recovered %d entries of %d stored", g.stored, f.stored)
		}
		g.wantRecovered()
		return g
	}
	again := func(f *fixture) func(crashfs.Op) error {
		return func(op crashfs.Op) error {
			if op.Kind != crashfs.OpSyncDir || op.Name == logDir {
				seed++
				survivor(f, disk.Crash(seed))
			}
			return nil
		}
	}
	disk.SetHook(again(f))
	g := survivor(f, disk)
	for name := range g.files() {
		if path.Ext(name) == tempExt {
			f.t.Fatalf("%s was left", name)
		}
	}
	if h := survivor(g, disk.Crash(seed)); h.Tip() != g.Tip() || h.Extent() != g.Extent() {
		f.t.Fatalf("a second recovery gave %+v, the first %+v", h.Extent(), g.Extent())
	}
	disk.SetHook(again(g))
	g.add(batches(1, 700)...)
}

func TestWithoutSyncOnlyRestIsDurable(t *testing.T) {
	disk := crashfs.New()
	f := open(t, disk, Options{})
	f.add(batches(5, 700)...)
	check(t, f.Rest())
	disk.SetHook(func(op crashfs.Op) error {
		if op.Kind != crashfs.OpWrite {
			t.Errorf("unexpected %v", op)
		}
		return nil
	})
	for range 10 {
		f.add(batches(2, 700)...)
	}
	if size, _ := disk.Size(f.file(0, segmentExt)); size != f.Extent().Bytes {
		t.Fatalf("padded to %d bytes", size)
	}
	for seed := range uint64(50) {
		g := f.reopen(disk.Crash(seed))
		if lost := g.readAll(1000); g.stored < 5 || (len(lost) > 0 && lost[0].Offsets.Start < 10) {
			t.Fatalf("seed %d: kept %d entries, lost %v", seed, g.stored, lost)
		}
		if h := g.reopen(g.fs); h.Tip() != g.Tip() || len(h.replayed.damage) != len(g.replayed.damage) {
			t.Fatalf("seed %d: a second recovery differs", seed)
		}
	}
}

func TestEveryOperationFailsOnce(t *testing.T) {
	for _, cause := range []error{syscall.EIO, syscall.ENOSPC} {
		for n := 0; failOnce(t, n, cause); n++ {
		}
	}
}

// failOnce fails the workload's nth operation, and reports whether there was one.
func failOnce(t *testing.T, n int, cause error) bool {
	disk := crashfs.New()
	f := open(t, disk, Options{Sync: true})
	var failed crashfs.Op
	disk.SetHook(func(op crashfs.Op) error {
		if n--; n != -1 {
			return nil
		}
		failed, f.t = op, prefixed{t, fmt.Sprintf("%v on %v", cause, op)}
		return cause
	})
	var err error
	for _, step := range workload(f) {
		if err = step(); errors.Is(err, ErrFailed) {
			break
		} else if err != nil {
			wantErr(f.t, err, cause)
			check(f.t, step())
		}
	}
	switch isSync := failed.Kind == crashfs.OpSync || failed.Kind == crashfs.OpSyncDir; {
	case isSync, failed.Kind == crashfs.OpWrite && !vfs.IsNoSpace(cause) && path.Ext(failed.Name) != indexExt:
		for _, err := range []error{err, f.Rest(), f.tryRoll(), f.try(shape{1, 1, 1}), f.Close()} {
			wantErr(f.t, err, ErrFailed)
			wantErr(f.t, err, cause)
		}
	case failed.Kind != crashfs.OpTruncate && failed.Kind != crashfs.OpRename:
		check(f.t, err)
	}
	f.wantWhole()

	// A restart sees the page cache, and must not vouch for what never left it.
	disk.SetHook(nil)
	g := f.reopen(disk)
	g.wantRecovered()
	g.add(shape{1, 1, 1})
	h := g.reopen(disk.Crash(1))
	if h.wantRecovered(); g.stored != f.stored+1 || h.stored != g.stored {
		f.t.Fatalf("stored %d, then %d, then recovered %d", f.stored, g.stored, h.stored)
	}
	return n < 0
}

func TestDiskFillsAndIsFreed(t *testing.T) {
	for _, sync := range []bool{true, false} {
		for capacity := int64(9000); capacity < 60000; capacity += 3571 {
			disk := crashfs.New()
			disk.SetCapacity(capacity)
			f := open(t, disk, Options{Sync: sync})
			var err error
			for err == nil {
				err = f.try(batches(3, 200)...)
			}
			wantErr(t, err, ErrNoSpace)
			if space, _ := disk.Space(); space.Free > vfs.BlockBytes+1000 {
				t.Fatalf("refused with %d bytes free", space.Free)
			}
			for seed := range uint64(4) {
				g := f.reopen(disk.Crash(seed))
				if g.wantRecovered(); g.stored != f.stored {
					t.Fatalf("recovered %d entries of %d", g.stored, f.stored)
				}
			}
			before := f.files()
			wantErr(t, f.Roll(make([]byte, 6000)), ErrNoSpace)
			if !maps.Equal(f.files(), before) {
				t.Fatal("a refused Roll changed the files")
			}
			disk.SetCapacity(1 << 20)
			f.add(batches(3, 200)...)
			f.roll()
			f.wantWhole()
			f.reopen(disk.Crash(0)).wantRecovered()
		}
	}
}

func TestOpenOnAFullDisk(t *testing.T) {
	disk := crashfs.New()
	disk.SetCapacity(0)
	_, err := Open(disk, logDir, Options{}, new(recorder))
	if wantErr(t, err, ErrNoSpace); strings.Count(err.Error(), ErrNoSpace.Error()) != 1 {
		t.Fatal(err)
	}
}
