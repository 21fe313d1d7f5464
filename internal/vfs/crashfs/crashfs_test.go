package crashfs

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/strand/internal/vfs"
)

func sectors(letters string) (b []byte) {
	for _, c := range []byte(letters) {
		b = append(b, bytes.Repeat([]byte{c}, sectorBytes)...)
	}
	return b
}

func put(f vfs.File, letters string, sector int64) {
	_, err := f.WriteAt(sectors(letters), sector*sectorBytes)
	must(err)
}

func durable(c *FS, name, letters string) vfs.File {
	f, err := c.Open(name, vfs.Create)
	must(err)
	put(f, letters, 0)
	must(errors.Join(f.Sync(), c.SyncDir(".")))
	return f
}

// describe gives each file's name and a letter for each of its sectors.
func describe(c *FS) string {
	names, err := c.List(".")
	must(err)
	for i, name := range names {
		f, err := c.Open(name, vfs.Read)
		if err != nil {
			continue // a folder
		}
		b := make([]byte, 8*sectorBytes)
		n, _ := f.ReadAt(b, 0)
		names[i] += "="
		for sector := range slices.Chunk(b[:n], sectorBytes) {
			names[i] += string(max(sector[0], '0'))
		}
	}
	return strings.Join(names, " ")
}

func wantOutcomes(t *testing.T, c *FS, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(300) {
		after := c.Crash(seed)
		state := describe(after)
		if describe(c.Crash(seed)) != state || describe(after.Crash(seed+1)) != state {
			t.Fatalf("seed %d: not repeatable, or not durable", seed)
		}
		seen[state] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Fatalf("outcomes %q, want %q", got, want)
	}
}

func TestUnsyncedSectorsAndLengths(t *testing.T) {
	c := New()
	f := durable(c, "f", "ab")
	put(f, "XY", 1)
	wantOutcomes(t, c, "f=ab", "f=aX", "f=ab0", "f=aX0", "f=abY", "f=aXY")
	must(f.Sync())
	wantOutcomes(t, c, "f=aXY")
	must(f.Truncate(2 * sectorBytes))
	wantOutcomes(t, c, "f=aXY", "f=aX0", "f=aX")
}

func TestUnsyncedNames(t *testing.T) {
	c := New()
	durable(c, "a", "A")
	durable(c, "b", "B")
	durable(c, "c", "C")
	must(errors.Join(c.Rename("a", "b"), c.Remove("c")))
	wantOutcomes(t, c, "a=A b=B c=C", "a=A b=B", "b=A c=C", "b=A")
	must(errors.Join(c.MkdirAll("d/e"), c.MkdirAll("gone/too"), c.RemoveAll("gone")))
	_, err := c.Open("new", vfs.Create)
	must(err)
	wantOutcomes(t, c, "b=A d", "b=A d new=")
}

func TestFailedSyncAbandonsData(t *testing.T) {
	c := New()
	f := durable(c, "f", "ab")
	put(f, "XY", 0)
	c.SetHook(func(Op) error { return syscall.EIO })
	if err := f.Sync(); !errors.Is(err, syscall.EIO) {
		t.Fatal(err)
	}
	c.SetHook(nil)
	must(f.Sync())
	if got := describe(c); got != "f=XY" {
		t.Fatalf("the cache holds %s", got)
	}
	wantOutcomes(t, c, "f=ab")
	put(f, "Z", 1)
	wantOutcomes(t, c, "f=ab", "f=aZ")
}

func TestHookSeesEveryChange(t *testing.T) {
	c := New()
	var got []Op
	c.SetHook(func(op Op) error {
		c.Crash(0)
		got = append(got, op)
		return nil
	})
	must(errors.Join(durable(c, "a", "A").Truncate(0), c.Rename("a", "b"), c.Remove("b"), c.MkdirAll("d")))
	want := []Op{
		{OpCreate, "a"}, {OpWrite, "a"}, {OpSync, "a"}, {OpSyncDir, "."}, {OpTruncate, "a"},
		{OpRename, "b"}, {OpRemove, "b"}, {OpMkdir, "d"}, {OpSyncDir, "."},
	}
	if !slices.Equal(got, want) {
		t.Fatalf("saw %v", got)
	}
}

func TestCapacity(t *testing.T) {
	c := New()
	c.SetCapacity(3 * sectorBytes)
	f := durable(c, "f", "a")
	if err := c.Reserve("r", 3*sectorBytes); !vfs.IsNoSpace(err) {
		t.Fatal(err)
	}
	must(c.Reserve("r", sectorBytes))
	if n, err := f.WriteAt(sectors("XYZ"), 0); n != 2*sectorBytes || !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("wrote %d, %v", n, err)
	}
	must(c.Remove("r"))
	if s, _ := c.Space(); s != (vfs.Space{Free: sectorBytes, Total: 3 * sectorBytes}) {
		t.Fatalf("space %+v", s)
	}
	put(f, "Z", 2)
}

func TestDirectWritesMustBeAligned(t *testing.T) {
	c := New()
	durable(c, "f", "")
	f, err := c.Open("f", vfs.Direct)
	must(err)
	b := vfs.AlignedBuffer(2 * vfs.BlockBytes)
	_, address := f.WriteAt(b[1:1+vfs.BlockBytes], 0)
	_, length := f.WriteAt(b[:100], 0)
	_, position := f.WriteAt(b, 100)
	for i, err := range []error{address, length, position} {
		if !errors.Is(err, syscall.EINVAL) {
			t.Errorf("write %d: %v", i, err)
		}
	}
}
