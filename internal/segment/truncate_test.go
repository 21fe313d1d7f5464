package segment

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"example.com/strand/internal/vfs"
	"example.com/strand/internal/vfs/crashfs"
)

func (f *fixture) truncate(after Index) {
	f.t.Helper()
	check(f.t, f.Truncate(after))
	f.stored = min(f.stored, int(after))
}

// longTail has 18 entries in three segments, with sectors enough for holes. The
// last six are one group, so none records another as committed.
func longTail(t tester, fsys vfs.FS) *fixture {
	f := open(t, fsys, Options{Sync: true})
	for range 2 {
		for range 3 {
			f.add(shape{2, 700, 1}, shape{0, 600, 1})
		}
		f.roll()
	}
	f.add(batches(6, 700)...)
	return f
}

func TestPowerCutAtEveryStepOfTruncate(t *testing.T) {
	var seed uint64
	for after := range Index(18) {
		disk := crashfs.New()
		f := longTail(t, disk)
		f.stored = int(after)
		disk.SetHook(func(op crashfs.Op) error {
			for i := range 12 {
				seed++
				f.t = prefixed{t, fmt.Sprintf("after %d, seed %d before %v", after, seed, op)}
				if i == 0 {
					checkRecovery(f, disk.Crash(seed), seed)
				}
				g := f.reopen(disk.Crash(seed))
				if g.wantRecovered(); g.stored < f.stored {
					f.t.Fatalf("recovered %d entries", g.stored)
				}
				g.add(shape{1, 1, 1})
				if h := g.reopen(g.fs); h.Tip() != g.Tip() {
					f.t.Fatalf("an entry appended after recovery was lost")
				}
			}
			return nil
		})
		f.truncate(after)
		disk.SetHook(nil)
		for seed := range uint64(8) {
			if g := f.reopen(disk.Crash(seed)); g.Tip() != f.Tip() || g.Extent() != f.Extent() {
				t.Fatalf("after %d: recovered %+v, want %+v", after, g.Extent(), f.Extent())
			}
		}
	}
}

func TestEveryStepOfTruncateFailsOnce(t *testing.T) {
	for step, left := 0, -1; left < 0; step++ {
		disk := crashfs.New()
		f := longTail(t, disk)
		left = step
		disk.SetHook(func(crashfs.Op) error {
			if left--; left == -1 {
				return syscall.ENOSPC
			}
			return nil
		})
		err := f.Truncate(3)
		disk.SetHook(nil)
		if errors.Is(err, ErrFailed) {
			wantErr(t, f.Truncate(3), ErrFailed)
			f = f.reopen(disk)
		} else if err != nil {
			wantErr(t, err, ErrNoSpace)
			f.wantWhole()
		}
		f.truncate(3)
		f.add(shape{1, 1, 1})
		g := f.reopen(disk.Crash(0))
		if g.wantRecovered(); g.stored != 4 {
			t.Fatalf("step %d: recovered %d entries", step, g.stored)
		}
	}
}

func TestTruncatingUncommittedEntriesLeavesTheFolderAlone(t *testing.T) {
	disk := crashfs.New()
	f := longTail(t, disk)
	disk.SetHook(func(op crashfs.Op) error {
		if op.Kind != crashfs.OpTruncate && op.Kind != crashfs.OpSync {
			t.Errorf("unexpected %v", op)
		}
		return nil
	})
	f.truncate(14)
	f.wantWhole()
}

func TestTruncateAroundDamage(t *testing.T) {
	disk := crashfs.New()
	base := threeSegments(t, disk)
	spoiled := func(segment int, at FilePos) *fixture {
		f := base.reopen(disk.Crash(0))
		f.flip(f.file(segment, segmentExt), at)
		return f
	}
	wantRefused := func(f *fixture, after Index) {
		t.Helper()
		before := f.filesButIndexes()
		if damageOf(t, f.Truncate(after)); !maps.Equal(f.filesButIndexes(), before) || f.Tip() != base.Tip() {
			t.Fatalf("a refused Truncate(%d) changed the log", after)
		}
	}
	wantMended := func(f *fixture, after Index) {
		t.Helper()
		f.truncate(after)
		f.add(shape{1, 1, 1})
		_, _, err := f.scrub(1000)
		check(t, err)
		f.reopen(f.fs).wantRecovered()
	}
	f := spoiled(1, base.model[6].At)
	wantRefused(f, 7)
	wantMended(f, 6)

	f = spoiled(1, snapshotAt)
	f.truncate(6)
	if n, err := f.Trim(Spent{Below: 99, Before: 99}); n != 0 || err != nil || !f.Full() {
		t.Fatalf("trimmed %d, %v; the only good snapshot must stay", n, err)
	}
	wantMended(f, 4)

	f = spoiled(1, snapshotAt)
	_, err := f.Trim(Spent{Below: 5, Before: 99})
	check(t, err)
	wantErr(t, f.Truncate(3), ErrTrimmed)
	wantRefused(f, 4)
	wantRefused(f, 6)
}

func TestLogFollowsItsModel(t *testing.T) {
	shapes := rapid.Custom(func(t *rapid.T) shape {
		return shape{
			Count: rapid.IntRange(0, 2).Draw(t, "count"),
			Bytes: rapid.SampledFrom([]int{0, 50, 4000, 17000}).Draw(t, "bytes"),
			Time:  rapid.Int64Range(1, 40).Draw(t, "time"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		f := open(t, crashfs.New(), Options{Sync: rapid.Bool().Draw(t, "sync"), SegmentBytes: 20000})
		r, hints := f.NewReader(), map[Index]Hint{} // both outlive what they were made for
		kept := func(t *rapid.T) Index {
			return Index(rapid.IntRange(int(f.Extent().First), f.stored+1).Draw(t, "index"))
		}
		t.Repeat(map[string]func(*rapid.T){
			"append":   func(t *rapid.T) { f.add(rapid.SliceOfN(shapes, 1, 8).Draw(t, "group")...) },
			"roll":     func(*rapid.T) { f.roll() },
			"truncate": func(t *rapid.T) { f.truncate(kept(t) - 1); f.model = f.model[:f.stored] },
			"trim": func(t *rapid.T) {
				_, err := f.Trim(Spent{Below: f.Tip().Offset, Before: rapid.Int64Range(0, 50).Draw(t, "before")})
				check(t, err)
			},
			"entries": func(t *rapid.T) {
				maxBytes := rapid.SampledFrom([]int{0, 5000, math.MaxInt}).Draw(t, "maxBytes")
				for from := kept(t); int(from) <= f.stored; {
					next, hint := f.wantEntries(r, from, hints[from], maxBytes)
					from, hints[next] = next, hint
				}
			},
			"time": func(t *rapid.T) { f.wantTime(rapid.Int64Range(0, 41).Draw(t, "time")) },
			"reopen": func(t *rapid.T) {
				check(t, f.Close())
				g := f.reopen(f.fs.(*crashfs.FS).Crash(rapid.Uint64().Draw(t, "seed")))
				if g.Tip() != f.Tip() || g.Extent() != f.Extent() || g.Full() != f.Full() || g.entriesAt != f.entriesAt ||
					!slices.Equal(g.activeIndex.points, f.activeIndex.points) {
					t.Fatalf("recovered %+v, want %+v", g.active(), f.active())
				}
				g.wantRecovered()
				f, r = g, g.NewReader()
			},
			"": func(t *rapid.T) {
				base, err := f.Base()
				if err != nil || base.Tip.Index+1 != f.Extent().First || string(base.Snapshot) != snapshotOf(base.Tip.Index) {
					t.Fatalf("base %+v, %v", base, err)
				}
			},
		})
		f.wantWhole()
		if next, _, err := f.scrub(9000); int(next) != f.stored+1 || err != nil {
			t.Fatalf("verified up to entry %d: %v", next, err)
		}
	})
}

// pause runs before, once, when a file that ends in ext is next opened.
type pause struct {
	vfs.FS
	before func()
	ext    string
}

func (p *pause) Open(name string, mode vfs.Mode) (vfs.File, error) {
	if run := p.before; run != nil && path.Ext(name) == p.ext {
		p.before = nil
		run()
	}
	return p.FS.Open(name, mode)
}

func TestReaderOvertakenByTruncate(t *testing.T) {
	for _, ext := range []string{segmentExt, indexExt} {
		disk := &pause{FS: vfs.NewMem(), ext: ext}
		f := threeSegments(t, disk)
		disk.before = func() { f.truncate(5) }
		if entries, _, err := f.NewReader().Entries(7, Hint{}, 1); len(entries) > 0 || err != nil {
			t.Fatalf("%d entries, %v", len(entries), err)
		}
		f.reopen(disk).wantRecovered() // a rebuilt index file would prevent this
	}
}

func TestReadsRaceTruncateOnDisk(t *testing.T) {
	f := open(t, openDisk(t), Options{Sync: true})
	var done atomic.Bool
	var readers sync.WaitGroup
	for _, read := range []func() error{
		func() error { _, _, err := f.scrub(3000); return err },
		func() error { _, err := f.Base(); return err },
		func() error { _, err := f.OffsetAt(2); return err },
		func() error {
			r := f.NewReader()
			defer r.Close()
			_, _, err := r.Read(max(f.Tip().Offset, 5)-5, Hint{}, 3000)
			return err
		},
	} {
		readers.Go(func() {
			for !done.Load() {
				if err := read(); err != nil && !errors.Is(err, ErrTrimmed) {
					t.Error(err)
					return
				}
			}
		})
	}
	defer readers.Wait()
	defer done.Store(true)
	for i := range 12 {
		for range 2 {
			f.add(batches(3, 100*i)...)
			f.roll()
		}
		f.truncate(f.Tip().Index - Index(i%6))
		_, err := f.Trim(Spent{Below: f.Tip().Offset / 2, Before: 9})
		check(t, err)
	}
	check(t, f.Close())
	f.reopen(f.fs).wantRecovered()
}
