package vfs_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"example.com/strand/internal/vfs"
	"example.com/strand/internal/vfs/crashfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDisk(t *testing.T, dir string) *vfs.Disk {
	d, err := vfs.OpenDisk(dir)
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	return d
}

func open(t *testing.T, fsys vfs.FS, name string, mode vfs.Mode) vfs.File {
	t.Helper()
	f, err := fsys.Open(name, mode)
	check(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func write(t *testing.T, f vfs.File, text string, at int64) {
	t.Helper()
	_, err := f.WriteAt([]byte(text), at)
	check(t, err)
}

func wantText(t *testing.T, f vfs.File, want string) {
	t.Helper()
	b := bytes.Repeat([]byte{'?'}, len(want)+1)
	if n, err := f.ReadAt(b, 0); string(b[:n]) != want || !errors.Is(err, io.EOF) {
		t.Fatalf("read %q, %v; want %q and EOF", b[:n], err, want)
	}
}

func wantList(t *testing.T, fsys vfs.FS, dir string, want ...string) {
	t.Helper()
	if got, err := fsys.List(dir); err != nil || !slices.Equal(got, want) {
		t.Fatalf("%s holds %q, %v; want %q", dir, got, err, want)
	}
}

var conformance = map[string]func(*testing.T, vfs.FS){
	"contents": func(t *testing.T, fsys vfs.FS) {
		f := open(t, fsys, "f", vfs.Create)
		write(t, f, "abcd", 0)
		write(t, f, "XYZ", 2)
		write(t, f, "!", 7)
		wantText(t, f, "abXYZ\x00\x00!")
		check(t, f.Truncate(2))
		check(t, f.Truncate(4))
		wantText(t, f, "ab\x00\x00")
		write(t, f, "c", 3)
		check(t, f.Sync())
		wantText(t, open(t, fsys, "f", vfs.Write), "ab\x00c")
		if n, err := f.ReadAt(make([]byte, 1), 99); n != 0 || !errors.Is(err, io.EOF) {
			t.Fatalf("past the end: %d, %v", n, err)
		}
		open(t, fsys, "f", vfs.Create)
		wantText(t, f, "")
	},
	"handles": func(t *testing.T, fsys vfs.FS) {
		check(t, open(t, fsys, "f", vfs.Create).Close())
		f := open(t, fsys, "f", vfs.Read)
		if _, err := f.WriteAt([]byte("x"), 0); err == nil || f.Truncate(1) == nil {
			t.Fatal("changed a file opened to read")
		}
		check(t, f.Close())
		if _, err := f.ReadAt(make([]byte, 1), 0); !errors.Is(err, fs.ErrClosed) {
			t.Fatalf("after Close: %v", err)
		}
	},
	"direct": func(t *testing.T, fsys vfs.FS) {
		cached := open(t, fsys, "f", vfs.Create)
		f, b := open(t, fsys, "f", vfs.Direct), vfs.AlignedBuffer(2*vfs.BlockBytes)
		for _, text := range []string{"one", "one two"} {
			copy(b, text)
			_, err := f.WriteAt(b, 0)
			check(t, errors.Join(err, f.Sync()))
			wantText(t, cached, string(b))
		}
		check(t, f.Truncate(3))
		wantText(t, cached, "one")
	},
	"rename and remove": func(t *testing.T, fsys vfs.FS) {
		a, b := open(t, fsys, "a", vfs.Create), open(t, fsys, "b", vfs.Create)
		write(t, a, "A", 0)
		write(t, b, "B", 0)
		check(t, fsys.Rename("a", "b"))
		wantList(t, fsys, ".", "b")
		wantText(t, open(t, fsys, "b", vfs.Read), "A")
		check(t, errors.Join(fsys.Remove("b"), fsys.SyncDir(".")))
		wantList(t, fsys, ".")
		wantText(t, a, "A")
		wantText(t, b, "B")
	},
	"folders": func(t *testing.T, fsys vfs.FS) {
		check(t, errors.Join(fsys.MkdirAll("a/z/c"), fsys.MkdirAll("a/z"), fsys.MkdirAll("a/b/"), fsys.MkdirAll(".")))
		open(t, fsys, "a/z/f", vfs.Create)
		wantList(t, fsys, "a", "b", "z")
		if fsys.Remove("a/z") == nil || fsys.MkdirAll("a/z/f") == nil || fsys.MkdirAll("a/z/f/g") == nil {
			t.Fatal("removed a full folder, or made one over a file")
		}
		check(t, errors.Join(fsys.RemoveAll("a/z"), fsys.RemoveAll("a/z"), fsys.RemoveAll("x/y")))
		wantList(t, fsys, "a", "b")
	},
	"missing names": func(t *testing.T, fsys vfs.FS) {
		_, read := fsys.Open("x", vfs.Read)
		_, direct := fsys.Open("x", vfs.Direct)
		_, create := fsys.Open("x/y", vfs.Create)
		_, size := fsys.Size("x")
		_, list := fsys.List("x")
		for i, err := range []error{read, direct, create, size, list, fsys.Remove("x"), fsys.Rename("x", "y"), fsys.SyncDir("x")} {
			if !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("call %d: %v", i, err)
			}
		}
	},
	"names outside": func(t *testing.T, fsys vfs.FS) {
		if _, err := fsys.Open("../x", vfs.Create); err == nil || fsys.MkdirAll("../y") == nil {
			t.Fatal("left the root")
		}
	},
	"reserve": func(t *testing.T, fsys vfs.FS) {
		check(t, errors.Join(fsys.Reserve("r", 1000), fsys.Reserve("r", 70000), fsys.Reserve("r", 10)))
		if size, err := fsys.Size("r"); size != 70000 {
			t.Fatalf("size %d, %v", size, err)
		}
		if s, err := fsys.Space(); err != nil || s.Free <= 0 || s.Free > s.Total {
			t.Fatalf("space %+v, %v", s, err)
		}
	},
}

func TestConformance(t *testing.T) {
	for name, test := range conformance {
		t.Run(name+"/disk", func(t *testing.T) { test(t, openDisk(t, t.TempDir())) })
		t.Run(name+"/mem", func(t *testing.T) { test(t, vfs.NewMem()) })
		t.Run(name+"/crashfs", func(t *testing.T) { test(t, crashfs.New()) })
	}
}

func TestReserveOccupiesDisk(t *testing.T) {
	dir := t.TempDir()
	check(t, openDisk(t, dir).Reserve("r", 1<<20))
	info, err := os.Stat(filepath.Join(dir, "r"))
	check(t, err)
	if blocks := info.Sys().(*syscall.Stat_t).Blocks; blocks*512 < 1<<20 {
		t.Fatalf("only %d blocks", blocks)
	}
}
