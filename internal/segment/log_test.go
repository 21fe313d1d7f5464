package segment

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/vfs/crashfs"
)

// wantSeek reads offset with no hint, whole and in part.
func (f *fixture) wantSeek(offset message.Offset) {
	f.t.Helper()
	r := f.NewReader()
	defer r.Close()
	entries, _, err := r.Read(offset, Hint{}, 0)
	check(f.t, err)
	e := entries[0]
	if !e.offsets().Contains(offset) || !same(e, f.model[e.Index-1]) {
		f.t.Fatalf("seek to %d found %+v", offset, e.Header)
	}
	within := uint32(len(e.Payload) / 3)
	h, part, err := r.ReadPart(offset, e.At, within, 2*within)
	if err != nil || h != e.Header || !bytes.Equal(part, e.Payload[within:3*within]) {
		f.t.Fatalf("part of %d: %+v, %v", offset, h, err)
	}
}

func (f *fixture) wantTime(time int64) {
	f.t.Helper()
	want := f.Tip().Offset
	for _, e := range f.model {
		if e.Count > 0 && e.Time >= time && e.Offset >= f.Extent().Start {
			want = min(want, e.Offset)
		}
	}
	if got, err := f.OffsetAt(time); got != want || err != nil {
		f.t.Fatalf("OffsetAt(%d) = %d, %v; want %d", time, got, err, want)
	}
}

func TestSameResultsForAnySegmentAndGroupSize(t *testing.T) {
	shapes := rapid.Custom(func(t *rapid.T) shape {
		return shape{
			Count: rapid.IntRange(0, 3).Draw(t, "count"),
			Bytes: rapid.OneOf(rapid.IntRange(0, 200), rapid.IntRange(3900, 4200), rapid.IntRange(15000, 40000)).Draw(t, "bytes"),
			Time:  rapid.Int64Range(-5, 40).Draw(t, "time"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		f := open(t, crashfs.New(), Options{
			Sync:         rapid.Bool().Draw(t, "sync"),
			SegmentBytes: rapid.SampledFrom([]int64{1, 5000, 100000, 0}).Draw(t, "segmentBytes"),
		})
		for _, group := range rapid.SliceOfN(rapid.SliceOfN(shapes, 0, 8), 1, 12).Draw(t, "groups") {
			if f.add(group...); f.Full() {
				f.roll()
			}
			switch rapid.IntRange(0, 9).Draw(t, "then") {
			case 7:
				check(t, f.Rest())
			case 8:
				check(t, f.Close())
				f = f.reopen(f.fs)
				f.wantRecovered()
			case 9:
				_, err := f.Trim(Spent{Below: f.Tip().Offset / 2, Before: 30})
				check(t, err)
			}
		}
		f.wantWhole()
		wantLost(t, f.readAll(rapid.SampledFrom([]int{0, 300, 20000, math.MaxInt}).Draw(t, "maxBytes")), "")
		for offset := f.Extent().Start; offset < f.Tip().Offset; offset += 2 {
			f.wantSeek(offset)
		}
		for time := int64(-6); time < 43; time += 4 {
			f.wantTime(time)
		}
		f.wantPositions()
	})
}

func TestReadsRaceWritesOnDisk(t *testing.T) {
	f := open(t, openDisk(t), Options{Sync: true, SegmentBytes: 100 << 10})
	done := make(chan struct{})
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			if err := follow(f.Log, done); err != nil {
				t.Error(err)
			}
		})
	}
	defer readers.Wait()
	defer close(done)
	for i := range 300 {
		if f.add(shape{2, 37 * i % 5000, 1}, shape{0, 20, 1}); i == 200 {
			f.add(shape{1, 3 << 20, 1}, shape{1, 1 << 19, 1})
		}
		if f.Full() {
			f.roll()
		}
		_, err := f.Trim(Spent{Below: message.Offset(i), Before: 2})
		check(t, err)
	}
	check(t, f.Close())
	wantErr(t, f.try(shape{}), ErrFailed)
	f.reopen(f.fs).wantRecovered()
}

// follow reads the tail of l, and now and then starts again, until done.
func follow(l *Log, done <-chan struct{}) error {
	r := l.NewReader()
	defer r.Close()
	var from message.Offset
	var hint Hint
	for i := 0; ; i++ {
		select {
		case <-done:
			return nil
		default:
		}
		entries, next, err := r.Read(from, hint, 8000)
		if hint = next; errors.Is(err, ErrTrimmed) || (err == nil && i%5000 == 0) {
			entries = nil
			from, err = l.OffsetAt(0)
		}
		if err != nil {
			return err
		}
		for _, e := range entries {
			if e.Offset != from {
				return fmt.Errorf("read offset %d, want %d", e.Offset, from)
			}
			from = e.offsets().End
		}
	}
}

func TestReadsDoNotWaitForTheWriter(t *testing.T) {
	disk := crashfs.New()
	f := open(t, disk, Options{Sync: true})
	disk.SetHook(func(crashfs.Op) error { // on the writer's goroutine, so a held lock would deadlock
		f.wantWhole()
		_, err := f.OffsetAt(math.MaxInt64)
		return err
	})
	for _, step := range workload(f) {
		check(t, step())
	}
}

func TestTrim(t *testing.T) {
	f := threeSegments(t, vfs.NewMem())
	f.roll()
	f.add(shape{0, 5, 50})
	f.roll()
	f.add(shape{1, 5, 7})
	watched := newSpy(f.fs)
	f = f.reopen(watched)
	for _, step := range []struct {
		below          message.Offset
		before         int64
		deleted, opens int
	}{{4, 9, 0, 0}, {5, 0, 0, 2}, {5, 0, 0, 0}, {99, 1, 1, 2}, {99, 1, 0, 0}, {15, 3, 3, 2}, {99, 99, 0, 0}} {
		clear(watched.opened)
		n, err := f.Trim(Spent{Below: step.below, Before: step.before})
		if check(t, err); n != step.deleted || watched.opened[segmentExt]+watched.opened[indexExt] != step.opens {
			t.Fatalf("%+v: deleted %d and opened %v", step, n, watched.opened)
		}
	}
	size := int64(len(f.files()[f.file(0, segmentExt)]))
	want := Extent{First: 14, ActiveFirst: 14, Start: 15, Active: 15, Segments: 1, Bytes: size, ActiveBytes: size, ActiveNewest: 7}
	if f.Extent() != want || len(f.files()) != 1 {
		t.Fatalf("extent %+v in %d files, want %+v", f.Extent(), len(f.files()), want)
	}
	_, _, err := f.NewReader().Read(14, Hint{}, 1)
	wantErr(t, err, ErrTrimmed)
	_, _, err = f.NewReader().ReadPart(14, f.model[11].At, 0, 1)
	wantErr(t, err, ErrTrimmed)
}

func TestHints(t *testing.T) {
	watched := newSpy(vfs.NewMem())
	f := threeSegments(t, watched)
	clear(watched.opened)
	if f.readAll(1); watched.opened[indexExt] != 0 || watched.opened[segmentExt] != 3 {
		t.Fatalf("reading in sequence opened %v", watched.opened)
	}
	r := f.NewReader()
	for first := range f.Tip().Offset {
		_, hint, _ := r.Read(first, Hint{}, 1)
		for from := range f.Tip().Offset {
			if entries, _, err := r.Read(from, hint, 1); err != nil || !entries[0].offsets().Contains(from) {
				t.Fatalf("from %d with the hint after %d: %v, %v", from, first, entries, err)
			}
		}
	}
}

func TestReadPartChecksItsArguments(t *testing.T) {
	f := threeSegments(t, vfs.NewMem())
	r, e := f.NewReader(), f.model[4]
	for _, at := range []FilePos{0, e.At + 1, f.model[6].At, math.MaxUint32} {
		_, _, err := r.ReadPart(e.Offset, at, 0, 1)
		d, _ := errors.AsType[*Damage](err)
		if d == nil || d.File != f.file(1, segmentExt) || d.Offsets != span(5, 6) {
			t.Fatalf("at %d: %v", at, err)
		}
	}
	if _, _, err := r.ReadPart(e.Offset, e.At, 1, math.MaxUint32); err == nil {
		t.Fatal("read beyond the batch")
	}
}

func TestOnlyBusyLogsArePadded(t *testing.T) {
	f := open(t, crashfs.New(), Options{Sync: true})
	padding := func() int64 {
		size, err := f.fs.Size(f.file(0, segmentExt))
		check(t, err)
		return size - f.Extent().ActiveBytes
	}
	for range 2 {
		if f.add(shape{1, 5000, 0}); padding() >= vfs.BlockBytes {
			t.Fatalf("a first write was padded by %d", padding())
		}
		var most int64
		for range 80 {
			f.add(shape{1, 30000, 0})
			most = max(most, padding())
		}
		if check(t, f.Rest()); most < maxWriteBytes/2 || most > maxWriteBytes || padding() != 0 {
			t.Fatalf("padded by up to %d, and by %d at rest", most, padding())
		}
	}
	for range 5 {
		if f.add(shape{1, smallGroupBytes, 0}); padding() >= vfs.BlockBytes {
			t.Fatalf("a large group was padded by %d", padding())
		}
	}
}

func TestAppendPanicsUnlessItContinuesTheTip(t *testing.T) {
	f := open(t, vfs.NewMem(), Options{})
	f.add(shape{1, 5, 0})
	for _, h := range []Header{
		{Index: 3, Epoch: 1, Offset: 1, Position: 5}, {Index: 2, Epoch: 0, Offset: 1, Position: 5},
		{Index: 2, Epoch: 1, Offset: 0, Position: 5}, {Index: 2, Epoch: 1, Offset: 1, Position: 0},
		{Index: 2, Epoch: 1, Offset: 1, Position: 5, Count: -1},
	} {
		func() {
			defer func() { _ = recover() }()
			t.Errorf("%+v: %v", h, f.Append([]Entry{{Header: h}}))
		}()
	}
	f.wantWhole()
}

func TestLimits(t *testing.T) {
	if _, err := Open(vfs.NewMem(), logDir, Options{SegmentBytes: 4 << 30}, new(recorder)); err == nil {
		t.Fatal("accepted segments that a FilePos cannot span")
	}
	f, payload := open(t, vfs.NewMem(), Options{}), make([]byte, 1<<20)
	entries := make([]Entry, 4096)
	for i := range entries {
		entries[i] = Entry{Header: Header{Index: Index(i + 1)}, Payload: payload}
	}
	wantErr(t, f.Append(entries), ErrNoSpace)
	check(t, f.Roll(payload))
	if f = f.reopen(f.fs); f.Extent().Segments != 1 || f.replayed.snapshot != string(payload) {
		t.Fatalf("an empty segment was not replaced: %+v", f.Extent())
	}
}

// repeater returns a function that appends one batch of size bytes.
func repeater(f *fixture, size int) func() {
	group := []Entry{{Header: Header{Count: 1}, Payload: make([]byte, size)}}
	return func() {
		tip, e := f.Tip(), &group[0]
		e.Index, e.Offset, e.Position = tip.Index+1, tip.Offset, tip.Position
		if err := f.Append(group); err != nil {
			f.t.Fatalf("%v", err)
		}
	}
}

func TestAppendDoesNotAllocate(t *testing.T) {
	// The average is rounded down, which hides the buffers that sync.Pool drops under the race detector.
	for _, sync := range []bool{true, false} {
		f := open(t, openDisk(t), Options{Sync: sync})
		if n := testing.AllocsPerRun(300, repeater(f, 200)); n != 0 {
			t.Errorf("sync=%v: %v allocations", sync, n)
		}
		check(t, f.Close())
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{200, 16 << 10, 2 << 20} {
		b.Run(fmt.Sprintf("group=%dB", size), func(b *testing.B) {
			f := open(b, openDisk(b), Options{Sync: true})
			appendOne := repeater(f, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				if appendOne(); f.Full() {
					f.roll()
				}
			}
			check(b, f.Close())
		})
	}
}
