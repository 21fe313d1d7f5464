package segment

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"example.com/strand/internal/vfs"
	"example.com/strand/internal/vfs/crashfs"
)

// wantEntries checks one call of Entries against the model.
func (f *fixture) wantEntries(r *Reader, from Index, hint Hint, maxBytes int) (next Index, _ Hint) {
	f.t.Helper()
	entries, hint, err := r.Entries(from, hint, maxBytes)
	check(f.t, err)
	rest := f.model[from-1 : f.stored]
	if (len(entries) == 0) != (len(rest) == 0) || len(entries) > len(rest) || !slices.EqualFunc(entries, rest[:len(entries)], same) {
		f.t.Fatalf("from %d of %d: %d entries, or wrong ones", from, f.stored, len(entries))
	}
	var total int64
	for i := range entries {
		total += entries[i].storedBytes()
	}
	if len(entries) > 1 && total > int64(maxBytes) {
		f.t.Fatalf("read %d bytes, over %d", total, maxBytes)
	}
	return from + Index(len(entries)), hint
}

// scrub verifies the log up to its end or its first error.
func (f *fixture) scrub(maxBytes int) (stopped Index, total int64, err error) {
	var hint Hint
	for from := f.Extent().First; ; from = stopped {
		var bytes int
		if stopped, hint, bytes, err = f.Verify(from, hint, maxBytes); err != nil || stopped == from {
			return stopped, total, err
		}
		total += int64(bytes)
	}
}

func damageOf(t tester, err error) []*Damage {
	t.Helper()
	d, ok := errors.AsType[*Damage](err)
	if !ok {
		t.Fatalf("got %v, want damage", err)
	}
	return []*Damage{d}
}

func TestEntriesFillTheirBudget(t *testing.T) {
	f := threeSegments(t, vfs.NewMem())
	r := f.NewReader()
	for maxBytes, want := range map[int]Index{-1: 6, 188: 6, 189: 7, math.MaxInt: 9} {
		if next, _ := f.wantEntries(r, 5, Hint{}, maxBytes); next != want {
			t.Errorf("%d bytes reached entry %d, want %d", maxBytes, next, want)
		}
		if next, total, err := f.scrub(maxBytes); next != 13 || total != f.Extent().Bytes || err != nil {
			t.Errorf("verified %d bytes up to entry %d: %v", total, next, err)
		}
	}
	_, err := f.Trim(Spent{Below: 5, Before: 99})
	check(t, err)
	for from := range Index(5) {
		_, _, err := r.Entries(from, Hint{}, 1)
		wantErr(t, err, ErrTrimmed)
		_, _, _, err = f.Verify(from, Hint{}, 1)
		wantErr(t, err, ErrTrimmed)
	}
}

// meter counts the bytes that are read.
type meter struct {
	vfs.FS
	bytes int
}

type meteredFile struct {
	vfs.File
	meter *meter
}

func (m *meter) Open(name string, mode vfs.Mode) (vfs.File, error) {
	f, err := m.FS.Open(name, mode)
	return meteredFile{f, m}, err
}

func (f meteredFile) ReadAt(p []byte, at int64) (int, error) {
	f.meter.bytes += len(p)
	return f.File.ReadAt(p, at)
}

func TestWorkNearTheEndReadsLittle(t *testing.T) {
	for count := range 2 { // state changes, then batches
		disk := &meter{FS: vfs.NewMem()}
		f := open(t, disk, Options{})
		f.add(slices.Repeat([]shape{{count, 1000, 1}}, 3000)...)
		wantAtMost := func(what string, bytes int) {
			if disk.bytes > bytes {
				t.Errorf("%s read %d bytes", what, disk.bytes)
			}
			disk.bytes = 0
		}
		r := f.NewReader()
		next, hint := f.wantEntries(r, 2970, Hint{}, 1)
		wantAtMost("a seek", 2*pointSpacing)
		f.wantEntries(r, next, hint, 1)
		wantAtMost("a hinted read", vfs.BlockBytes)
		f.truncate(2995)
		wantAtMost("Truncate", 4*pointSpacing)
		f.roll()
		f.wantEntries(r, 2970, Hint{}, 1)
		wantAtMost("a seek in a sealed segment", 2*pointSpacing)
	}
}

func TestEntriesAndVerifyFindEveryFlippedBit(t *testing.T) {
	f := threeSegments(t, vfs.NewMem())
	for segment := range 3 {
		name, own := f.file(segment, segmentExt), f.model[4*segment:][:4]
		for at := FilePos(snapshotAt); at < FilePos(f.segments[segment].bytes); at++ {
			f.t = prefixed{t, fmt.Sprintf("byte %d of %s", at, name)}
			f.flip(name, at)
			hit := Header{Index: own[0].Index, Offset: own[0].Offset} // the snapshot
			r := f.NewReader()
			for _, e := range own {
				if e.At <= at && int64(at-e.At) < e.storedBytes() {
					hit = e.Header
					_, _, err := r.Entries(e.Index, Hint{}, 1000)
					wantLost(f.t, damageOf(f.t, err), name, e.offsets())
				} else {
					f.wantEntries(r, e.Index, Hint{}, 1000)
				}
			}
			stopped, _, err := f.scrub(1000)
			if wantLost(f.t, damageOf(f.t, err), name, hit.offsets()); stopped != hit.Index {
				f.t.Fatalf("stopped at entry %d, want %d", stopped, hit.Index)
			}
			f.flip(name, at)
		}
	}
}

func TestVerifyFindsLostHeadsAndFiles(t *testing.T) {
	disk := crashfs.New()
	f := threeSegments(t, disk)
	name := f.file(1, segmentExt)
	wantStop := func(g *fixture, file string, index Index) {
		t.Helper()
		stopped, _, err := g.scrub(1000)
		if wantLost(t, damageOf(t, err), file, span(f.model[index-1].Offset, 10)); stopped != index {
			t.Fatalf("stopped at entry %d, want %d", stopped, index)
		}
	}
	for _, e := range f.model[4:8] {
		for _, extra := range []FilePos{0, 1, headerBytes + 1} {
			f.fs = disk.Crash(0)
			f.edit(name, func(b []byte) []byte { return b[:e.At+extra] })
			wantStop(f, name, e.Index)
			wantStop(f.reopen(f.fs), name, e.Index)
		}
	}
	check(t, f.fs.Remove(name))
	wantStop(f, name, 5)
	wantStop(f.reopen(f.fs), f.file(0, segmentExt), 5)

	f.fs = disk.Crash(0)
	f.flip(name, 20)
	_, _, err := f.scrub(1000)
	check(t, err)
	f.flip(name, headBytes+20)
	_, _, err = f.scrub(1000)
	wantLost(t, damageOf(t, err), name, span(5, 5))
	f.wantEntries(f.NewReader(), 5, Hint{}, 1000)

	f.fs = disk.Crash(0)
	f.roll()
	f.flip(f.file(3, segmentExt), snapshotAt)
	_, _, err = f.scrub(1000)
	wantLost(t, damageOf(t, err), f.file(3, segmentExt), span(15, 15))
}
