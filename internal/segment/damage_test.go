package segment

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"testing"

	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/vfs/crashfs"
)

// threeSegments has four entries and five messages in each. Only the last entry
// is not recorded as committed.
func threeSegments(t tester, fsys vfs.FS) *fixture {
	f := open(t, fsys, Options{Sync: true})
	for i := range 3 {
		f.roll()
		f.add(shape{2, 20, int64(i)}, shape{0, 9, 0})
		f.add(shape{1, 15, int64(i)})
		f.add(shape{2, 11, int64(i)})
	}
	check(t, f.Rest())
	return f
}

func wantLost(t tester, got []*Damage, file string, want ...message.Range) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(d *Damage, r message.Range) bool { return d.File == file && d.Offsets == r }) {
		t.Fatalf("damage %v, want %v in %s", got, want, file)
	}
}

func span(start, end message.Offset) message.Range { return message.Range{Start: start, End: end} }

func TestBitFlippedAtEveryByte(t *testing.T) {
	disk := crashfs.New()
	f := threeSegments(t, disk)
	for segment := range 3 {
		name := f.file(segment, segmentExt)
		for at := range FilePos(f.segments[segment].bytes) {
			t := prefixed{t, fmt.Sprintf("byte %d of %s", at, name)}
			f.t, f.fs = t, disk.Crash(0)
			f.flip(name, at)
			flipped := f.files()

			var hit *Entry
			for i := range 4 {
				if e := &f.model[4*segment+i]; e.At <= at {
					hit = e
				}
			}
			var unreadable, reported []message.Range
			stored, replayed := 12, slices.Clone(f.model[8:])
			switch {
			case hit == nil && segment == 2 && at >= snapshotAt:
				reported, replayed = append(reported, span(10, 10)), f.model[4:]
			case hit == nil:
			case hit.Index == 12:
				stored, replayed = 11, replayed[:3]
			default:
				if hit.Count > 0 {
					unreadable = append(unreadable, hit.offsets())
				}
				if segment == 2 {
					reported = append(reported, hit.offsets())
					replayed = slices.Delete(replayed, int(hit.Index)-9, int(hit.Index)-8)
				}
			}
			for range 2 {
				g := f.reopen(f.fs)
				wantLost(t, g.replayed.damage, name, reported...)
				wantLost(t, g.readAll(1000), name, unreadable...)
				if g.stored != stored || !slices.EqualFunc(g.replayed.entries, replayed, same) {
					t.Fatalf("kept %d entries and replayed %d", g.stored, len(g.replayed.entries))
				}
				if stored == 12 && !maps.Equal(g.files(), flipped) {
					t.Fatalf("damaged bytes were changed")
				}
			}
			g := f.reopen(f.fs)
			g.add(shape{1, 5, 9})
			wantLost(t, g.reopen(f.fs).readAll(1), name, unreadable...)
		}
	}
}

func TestDamageNamesFileAndOffsets(t *testing.T) {
	f := threeSegments(t, openDisk(t))
	e, name := f.model[4], f.file(1, segmentExt)
	f.flip(name, e.At+headerBytes)
	r := f.NewReader()
	defer r.Close()
	_, _, err := r.Read(6, Hint{}, 100)
	want := fmt.Sprintf("%s is damaged between bytes %d and %d: messages at offsets 5 to 6 are lost", name, e.At, f.model[5].At)
	if err == nil || err.Error() != want {
		t.Fatalf("got %v, want %s", err, want)
	}
}

func TestSealedSegmentCutShortOrMissing(t *testing.T) {
	disk := crashfs.New()
	f := threeSegments(t, disk)
	name := f.file(1, segmentExt)
	for size := range f.segments[1].bytes {
		f.fs = disk.Crash(0)
		f.edit(name, func(b []byte) []byte { return b[:size] })
		lost := span(5, 10)
		for _, e := range f.model[4:8] {
			if int64(e.At) <= size {
				lost.Start = e.Offset
			}
		}
		wantLost(t, f.readAll(1000), name, lost)
		wantLost(t, f.reopen(f.fs).readAll(1000), name, lost)
	}
	check(t, f.fs.Remove(name))
	wantLost(t, f.readAll(1000), name, span(5, 10))
	wantLost(t, f.reopen(f.fs).readAll(1000), f.file(0, segmentExt), span(5, 10))
}

func TestDamagedSnapshots(t *testing.T) {
	f := threeSegments(t, vfs.NewMem())
	f.roll()
	f.flip(f.file(3, segmentExt), snapshotAt)
	f.flip(f.file(2, segmentExt), snapshotAt)
	f.flip(f.file(2, segmentExt), f.model[11].At)
	g := f.reopen(f.fs)
	if g.Tip() != f.Tip() || g.replayed.snapshot != snapshotOf(4) || len(g.replayed.entries) != 7 || len(g.replayed.damage) != 3 {
		t.Fatalf("tip %+v after %+v", g.Tip(), g.replayed)
	}
	if n, err := g.Trim(Spent{Below: 99, Before: 99}); n != 1 || !g.Full() {
		t.Fatalf("trimmed %d, %v; the good snapshot must stay until the next Roll", n, err)
	}

	f.flip(f.file(1, segmentExt), snapshotAt)
	g = f.reopen(f.fs)
	if g.replayed.snapshot != "" || len(g.replayed.entries) != 7 || len(g.replayed.damage) != 4 {
		t.Fatalf("with no good snapshot: %+v", g.replayed)
	}
	g.roll()
	if n, err := g.Trim(Spent{Below: 99, Before: 99}); n != 2 || g.Full() {
		t.Fatalf("trimmed %d, %v", n, err)
	}
	g.reopen(f.fs).wantRecovered()
}

func TestBothHeadsDestroyed(t *testing.T) {
	f := threeSegments(t, vfs.NewMem())
	name := f.file(2, segmentExt)
	f.edit(name, func(b []byte) []byte { clear(b[:f.model[8].At+8]); return b })
	g := f.reopen(f.fs)
	wantLost(t, g.replayed.damage, name, span(10, 10), span(10, 12))
	wantLost(t, g.readAll(1000), name, span(10, 12))
	if g.Tip() != f.Tip() || g.replayed.snapshot != snapshotOf(4) {
		t.Fatalf("tip %+v from %q", g.Tip(), g.replayed.snapshot)
	}
}

func TestRefusedUntouched(t *testing.T) {
	for want, spoil := range map[string]func(f *fixture, last string){
		"has format version 2": func(f *fixture, last string) {
			f.edit(last, func(b []byte) []byte {
				b[11] = 2
				stamp(b[:headBytes])
				copy(b[headBytes:snapshotAt], b)
				return b
			})
		},
		"cannot be counted":              func(f *fixture, last string) { writeFile(t, f.fs, last, nil) },
		"newest segment file is missing": func(f *fixture, last string) { check(t, f.fs.Remove(last)) },
		"from another log": func(f *fixture, _ string) {
			writeFile(t, f.fs, f.path(id{99, 0}, segmentExt), nil)
		},
	} {
		f := threeSegments(t, vfs.NewMem())
		writeFile(t, f.fs, f.path(id{13, 15}, tempExt), nil)
		spoil(f, f.file(2, segmentExt))
		before := f.files()
		_, err := Open(f.fs, logDir, f.options, new(recorder))
		if err == nil || !strings.Contains(err.Error(), want) || !maps.Equal(f.files(), before) {
			t.Errorf("got %v, want %q and no change", err, want)
		}
		if errors.Is(err, ErrUnreadable) == strings.Contains(want, "version") {
			t.Errorf("%v: all but an unknown version must be ErrUnreadable", err)
		}
	}
}

func TestOnlyOwnStrayFilesAreRemoved(t *testing.T) {
	f := threeSegments(t, vfs.NewMem())
	for _, name := range []string{"notes.tmp", "1-0.seg", id{1, 0}.name(".seg.bak"), id{1, 0}.name(".bak")} {
		writeFile(t, f.fs, path.Join(logDir, name), []byte("mine"))
	}
	want := f.files()
	writeFile(t, f.fs, f.path(id{13, 15}, tempExt), nil)
	writeFile(t, f.fs, f.path(id{2, 1}, indexExt), nil)
	if f.reopen(f.fs).wantRecovered(); !maps.Equal(f.files(), want) {
		t.Fatalf("left %q", slices.Sorted(maps.Keys(f.files())))
	}
}

func TestSegmentInsideAMessageIsNotEntries(t *testing.T) {
	other := threeSegments(t, vfs.NewMem())
	f := open(t, vfs.NewMem(), Options{})
	f.add(batches(2, 10)...)
	name := f.file(0, segmentExt)
	body := append(readFile(t, f.fs, name), readFile(t, other.fs, other.file(2, segmentExt))...)
	tip := f.Tip()
	f.model = append(f.model, Entry{Header: Header{Index: 3, Epoch: 1, Offset: tip.Offset, Position: tip.Position, Count: 1}, Payload: body})
	check(t, f.Append(f.model[2:]))
	f.stored++
	f.add(shape{1, 10, 0})
	f.flip(name, f.model[2].At)
	g := f.reopen(f.fs)
	wantLost(t, g.replayed.damage, name, span(4, 5))
	wantLost(t, g.readAll(1000), name, span(4, 5))
}

func TestCutKeepsProofOfDamage(t *testing.T) {
	f := open(t, vfs.NewMem(), Options{})
	f.add(batches(2, 10)...)
	f.add(batches(2, 10)...)
	name := f.file(0, segmentExt)
	f.flip(name, f.model[0].At)
	f.flip(name, f.model[2].At)
	for range 2 {
		wantLost(t, f.reopen(f.fs).replayed.damage, name, span(0, 2), span(4, 6))
	}
}

func TestSearchAcrossWindows(t *testing.T) {
	for size := vfs.BlockBytes - 2*headerBytes - 8; size < vfs.BlockBytes+8; size++ {
		f := open(t, vfs.NewMem(), Options{})
		f.add(shape{1, size, 0}, shape{1, 1, 0})
		f.flip(f.file(0, segmentExt), f.model[0].At)
		wantLost(t, f.readAll(1), f.file(0, segmentExt), span(0, 1))
	}
}

func TestIndexIsRebuilt(t *testing.T) {
	disk := crashfs.New()
	f := open(t, disk, Options{})
	for segment := range 2 {
		for i := range 30 + segment {
			f.add(shape{2, 5000, int64(100*segment + i)})
		}
		f.roll()
	}
	name := f.file(0, indexExt)
	good := readFile(t, disk, name)
	spoilers := []func(){
		func() { check(t, f.fs.Remove(name)) },
		func() { writeFile(t, f.fs, name, readFile(t, disk, f.file(1, indexExt))) },
		func() {
			f.writeIndex(&view{segment: segment{id: f.segments[0].id, bytes: 5000}, era: f.era}, emptyIndex())
		},
	}
	for at := range good {
		spoilers = append(spoilers, func() { f.flip(name, FilePos(at)) }, func() { writeFile(t, f.fs, name, good[:at]) })
	}
	f.fs = disk.Crash(0)
	for i, spoil := range spoilers {
		spoil()
		g := f.reopen(f.fs)
		g.wantSeek(51)
		if g.wantTime(20); !bytes.Equal(readFile(t, f.fs, name), good) {
			t.Fatalf("spoiler %d: the index was not rebuilt", i)
		}
	}

	check(t, disk.Remove(name))
	disk.SetCapacity(0)
	f.reopen(disk).wantSeek(51)
}

func FuzzOpenAndRead(f *testing.F) {
	disk := crashfs.New()
	base := threeSegments(f, disk)
	f.Add(uint8(2), uint16(200), uint16(0), []byte("junk"))
	f.Add(uint8(2), uint16(0), uint16(300), []byte{})
	f.Add(uint8(1), uint16(126), uint16(100), make([]byte, 100))
	f.Add(uint8(3), uint16(40), uint16(1), []byte{1})
	names := []string{base.file(0, segmentExt), base.file(1, segmentExt), base.file(2, segmentExt), base.file(0, indexExt)}
	f.Fuzz(func(t *testing.T, file uint8, at, remove uint16, insert []byte) {
		base.t, base.fs = t, disk.Crash(0)
		base.edit(names[int(file)%len(names)], func(b []byte) []byte {
			from := min(int(at), len(b))
			return slices.Replace(b, from, min(from+int(remove), len(b)), insert...)
		})
		l, err := Open(base.fs, logDir, base.options, new(recorder))
		if err != nil {
			if text := err.Error(); !strings.Contains(text, "format version") && !strings.Contains(text, "cannot be counted") {
				t.Fatal(err)
			}
			return
		}
		r := l.NewReader()
		defer r.Close()
		for from := range l.Tip().Offset {
			entries, _, err := r.Read(from, Hint{}, 50)
			if d, ok := errors.AsType[*Damage](err); ok && d.Offsets.Contains(from) {
				continue
			} else if err != nil && strings.Contains(err.Error(), "format version") {
				return
			}
			if err != nil || !entries[0].offsets().Contains(from) {
				t.Fatalf("read from %d: %v", from, err)
			}
			for _, e := range entries {
				if want := base.model[e.Index-1]; e.Header != want.Header || !bytes.Equal(e.Payload, want.Payload) {
					t.Fatalf("wrong entry %+v", e)
				}
			}
		}
		_, err = l.Trim(Spent{Below: 99, Before: math.MaxInt64})
		if check(t, err); base.reopen(base.fs).Tip() != l.Tip() {
			t.Fatal("a second recovery gave another tip")
		}
	})
}
