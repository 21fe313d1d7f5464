package vfs

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
)

const (
	filePerm = 0o600
	dirPerm  = 0o700
)

// Disk is a folder on disk. No name can lead outside it.
type Disk struct{ root *os.Root }

// OpenDisk opens the folder at path, which must exist.
func OpenDisk(path string) (*Disk, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	return &Disk{root}, nil
}

// MakeFolder makes the folder at dir and its missing parents, durably.
func MakeFolder(dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := MakeFolder(parent); err != nil {
		return err
	}
	disk, err := OpenDisk(parent)
	if err != nil {
		return err
	}
	return errors.Join(disk.MkdirAll(filepath.Base(dir)), disk.Close())
}

// Close releases the folder. Open files stay usable.
func (d *Disk) Close() error { return d.root.Close() }

var openFlags = [...]int{
	Read:   os.O_RDONLY,
	Write:  os.O_RDWR,
	Direct: os.O_RDWR | directFlag,
	Create: os.O_RDWR | os.O_CREATE | os.O_TRUNC,
}

// Open implements FS.
func (d *Disk) Open(name string, mode Mode) (File, error) {
	f, err := d.root.OpenFile(name, openFlags[mode], filePerm)
	if mode == Direct && errors.Is(err, syscall.EINVAL) { // this file system has no direct I/O
		return d.Open(name, Write)
	}
	if err != nil {
		return nil, err
	}
	return diskFile{f}, nil
}

// OpenFile is os.OpenFile within the folder, for a library that needs a real file.
func (d *Disk) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return d.root.OpenFile(name, flag, perm)
}

// Size implements FS.
func (d *Disk) Size(name string) (int64, error) {
	info, err := d.root.Stat(name)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Rename implements FS.
func (d *Disk) Rename(from, to string) error { return d.root.Rename(from, to) }

// Remove implements FS.
func (d *Disk) Remove(name string) error { return d.root.Remove(name) }

// Reserve implements FS.
func (d *Disk) Reserve(name string, bytes int64) error { return Reserve(d, name, bytes) }

// List implements FS.
func (d *Disk) List(dir string) (names []string, err error) {
	err = d.withDir(dir, func(f *os.File) (err error) {
		names, err = f.Readdirnames(0)
		return err
	})
	slices.Sort(names)
	return names, err
}

// SyncDir implements FS.
func (d *Disk) SyncDir(dir string) error { return d.withDir(dir, (*os.File).Sync) }

// MkdirAll implements FS. It syncs the parents even if dir exists, since a
// process may have been killed between making and syncing it.
func (d *Disk) MkdirAll(dir string) error {
	err := d.root.MkdirAll(dir, dirPerm)
	for dir = path.Clean(dir); err == nil && dir != "."; {
		dir = path.Dir(dir)
		err = d.SyncDir(dir)
	}
	return err
}

// RemoveAll implements FS.
func (d *Disk) RemoveAll(dir string) error {
	err := d.root.RemoveAll(dir)
	if err == nil {
		err = d.SyncDir(path.Dir(path.Clean(dir)))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Space implements FS. Blocks kept for the superuser do not count as free.
func (d *Disk) Space() (Space, error) {
	var s syscall.Statfs_t
	err := d.withDir(".", func(f *os.File) error {
		return fileCall("statfs", f, func(fd int) error { return syscall.Fstatfs(fd, &s) })
	})
	return Space{Free: int64(s.Bavail) * blockUnit(&s), Total: int64(s.Blocks) * blockUnit(&s)}, err
}

func (d *Disk) withDir(dir string, use func(*os.File) error) error {
	f, err := d.root.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// fileCall makes a system call on f, again if a signal interrupts it.
func fileCall(op string, f *os.File, call func(fd int) error) error {
	for {
		err := call(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &fs.PathError{Op: op, Path: f.Name(), Err: err}
		}
	}
}

type diskFile struct{ *os.File }

// fill grows the file with random bytes, which no file system can compress away.
func (f diskFile) fill(size int64) error {
	end, err := f.Seek(0, io.SeekEnd)
	if err == nil && end < size {
		_, err = io.CopyN(f.File, rand.Reader, size-end)
	}
	return err
}
