package segment

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"testing"

	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
)

const logDir = "topics/1"

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantErr(t tester, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func openDisk(t testing.TB) *vfs.Disk {
	d, err := vfs.OpenDisk(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	return d
}

// recorder is a Replayer that keeps what it is given.
type recorder struct {
	restores int
	snapshot string
	entries  []Entry
	damage   []*Damage
}

func (r *recorder) Restore(snapshot []byte) error {
	r.restores, r.snapshot = r.restores+1, string(snapshot)
	return nil
}

func (r *recorder) Replay(e *Entry) error {
	r.entries = append(r.entries, Entry{e.Header, bytes.Clone(e.Payload), e.At})
	return nil
}

func (r *recorder) Damaged(d *Damage) { r.damage = append(r.damage, d) }

// shape is an entry before it is stamped.
type shape struct {
	Count, Bytes int
	Time         int64
}

func batches(n, size int) []shape { return slices.Repeat([]shape{{Count: 2, Bytes: size}}, n) }

// fixture is a log beside a model of what it should hold.
type fixture struct {
	*Log
	t        tester
	replayed recorder
	model    []Entry // from index 1; any beyond stored were tried last
	stored   int
	random   *rand.ChaCha8
}

func open(t tester, fsys vfs.FS, o Options) *fixture {
	t.Helper()
	f := &fixture{t: t, random: rand.NewChaCha8([32]byte{})}
	var err error
	f.Log, err = Open(fsys, logDir, o, &f.replayed)
	check(t, err)
	if f.replayed.restores != 1 {
		t.Fatalf("Restore was called %d times", f.replayed.restores)
	}
	return f
}

// reopen opens the log on fsys, and carries the model over up to its tip.
func (f *fixture) reopen(fsys vfs.FS) *fixture {
	f.t.Helper()
	g := open(f.t, fsys, f.options)
	if g.stored = int(g.Tip().Index); g.stored > len(f.model) {
		f.t.Fatalf("recovered %d entries of %d", g.stored, len(f.model))
	}
	g.model, g.random = slices.Clone(f.model[:g.stored]), f.random
	return g
}

// try appends a group, which records all earlier ones as committed.
func (f *fixture) try(shapes ...shape) error {
	tip := f.Tip()
	commit := tip.Index
	f.model = f.model[:f.stored]
	for _, s := range shapes {
		e := Entry{Payload: make([]byte, s.Bytes), Header: Header{
			Index: tip.Index + 1, Epoch: Epoch(1 + tip.Index/7), Commit: commit, Offset: tip.Offset, Position: tip.Position,
			Time: s.Time, Count: s.Count, Producer: 1<<63 + 5, Sequence: message.Sequence(tip.Index * 3),
		}}
		_, _ = f.random.Read(e.Payload)
		f.model, tip = append(f.model, e), tip.After(&e)
	}
	err := f.Append(f.model[f.stored:])
	if err == nil {
		f.stored = len(f.model)
	}
	return err
}

func (f *fixture) add(shapes ...shape) {
	f.t.Helper()
	check(f.t, f.try(shapes...))
}

func snapshotOf(i Index) string {
	if i == 0 {
		return ""
	}
	return fmt.Sprintf("state as of %d", i)
}

func (f *fixture) tryRoll() error { return f.Roll([]byte(snapshotOf(f.Tip().Index))) }

func (f *fixture) roll() {
	f.t.Helper()
	check(f.t, f.tryRoll())
}

func (f *fixture) file(segment int, ext string) string { return f.path(f.segments[segment].id, ext) }

func same(a, b Entry) bool {
	return a.Header == b.Header && a.At == b.At && bytes.Equal(a.Payload, b.Payload)
}

// readAll reads to the end, over any damage, and checks that every offset is
// either returned exactly as it was stored or reported lost.
func (f *fixture) readAll(maxBytes int) (lost []*Damage) {
	f.t.Helper()
	r := f.NewReader()
	defer r.Close()
	var hint Hint
	for from := f.Extent().Start; from < f.Tip().Offset; {
		entries, next, err := r.Read(from, hint, maxBytes)
		hint = next
		if d, ok := errors.AsType[*Damage](err); ok && d.Offsets.Start == from && d.Offsets.End > from {
			lost, from = append(lost, d), d.Offsets.End
			continue
		}
		if err != nil || len(entries) == 0 {
			f.t.Fatalf("read from %d: %d entries, %v", from, len(entries), err)
		}
		total := 0
		for _, e := range entries {
			if e.Count == 0 || e.Offset != from || !same(e, f.model[e.Index-1]) {
				f.t.Fatalf("read from %d: wrong entry %+v", from, e.Header)
			}
			from, total = e.offsets().End, total+len(e.Payload)
		}
		if len(entries) > 1 && total > maxBytes {
			f.t.Fatalf("read %d bytes, over %d", total, maxBytes)
		}
	}
	if entries, _, err := r.Read(f.Tip().Offset, hint, maxBytes); entries != nil || err != nil {
		f.t.Fatalf("at the end: %d entries, %v", len(entries), err)
	}
	return lost
}

// wantWhole checks that the log holds just what was stored, without damage.
func (f *fixture) wantWhole() {
	f.t.Helper()
	var tip Tip
	for i := range f.stored {
		tip = tip.After(&f.model[i])
	}
	if f.Tip() != tip {
		f.t.Fatalf("tip %+v, want %+v", f.Tip(), tip)
	}
	if lost := append(f.readAll(1<<20), f.replayed.damage...); len(lost) > 0 {
		f.t.Fatalf("damage: %v", lost)
	}
}

// wantRecovered is wantWhole, and checks that a snapshot and all after it were replayed.
func (f *fixture) wantRecovered() {
	f.t.Helper()
	f.wantWhole()
	before := f.stored - len(f.replayed.entries)
	if f.replayed.snapshot != snapshotOf(Index(before)) || !slices.EqualFunc(f.replayed.entries, f.model[before:], same) {
		f.t.Fatalf("replayed %q and %d entries, of %d", f.replayed.snapshot, len(f.replayed.entries), f.stored)
	}
}

func readFile(t tester, fsys vfs.FS, name string) []byte {
	t.Helper()
	size, err := fsys.Size(name)
	check(t, err)
	f, err := fsys.Open(name, vfs.Read)
	check(t, err)
	b := make([]byte, size)
	_, err = f.ReadAt(b, 0)
	check(t, errors.Join(err, f.Close()))
	return b
}

func writeFile(t tester, fsys vfs.FS, name string, b []byte) {
	t.Helper()
	f, err := fsys.Open(name, vfs.Create)
	check(t, err)
	_, err = f.WriteAt(b, 0)
	check(t, errors.Join(err, f.Sync(), f.Close()))
}

func (f *fixture) edit(name string, change func([]byte) []byte) {
	f.t.Helper()
	writeFile(f.t, f.fs, name, change(readFile(f.t, f.fs, name)))
}

func (f *fixture) flip(name string, at FilePos) {
	f.t.Helper()
	f.edit(name, func(b []byte) []byte { b[at] ^= 1 << (at % 8); return b })
}

// files returns the contents of the log's folder.
func (f *fixture) files() map[string]string {
	names, err := f.fs.List(logDir)
	check(f.t, err)
	files := map[string]string{}
	for _, name := range names {
		name = path.Join(logDir, name)
		files[name] = string(readFile(f.t, f.fs, name))
	}
	return files
}

// spy counts the files that are opened.
type spy struct {
	vfs.FS
	opened map[string]int // by extension
}

func newSpy(fsys vfs.FS) *spy { return &spy{fsys, map[string]int{}} }

func (s *spy) Open(name string, mode vfs.Mode) (vfs.File, error) {
	s.opened[path.Ext(name)]++
	return s.FS.Open(name, mode)
}

// filesButIndexes is files without those that come and go harmlessly.
func (f *fixture) filesButIndexes() map[string]string {
	files := f.files()
	maps.DeleteFunc(files, func(name, _ string) bool { return path.Ext(name) == indexExt })
	return files
}
