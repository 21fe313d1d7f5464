package crashfs

import (
	"io/fs"
	"syscall"

	"example.com/strand/internal/vfs"
)

// file is an open file.
type file struct {
	vfs.File
	fs     *FS
	name   string
	state  *contents
	direct bool
}

func (f *file) fail(op string, err error) error {
	return &fs.PathError{Op: op, Path: f.name, Err: err}
}

func (f *file) ReadAt(p []byte, at int64) (int, error) {
	if f.direct && !vfs.Aligned(p, at) {
		return 0, f.fail("read", syscall.EINVAL)
	}
	return f.File.ReadAt(p, at)
}

func (f *file) WriteAt(p []byte, at int64) (n int, err error) {
	if f.direct && !vfs.Aligned(p, at) {
		return 0, f.fail("write", syscall.EINVAL)
	}
	err = f.fs.change(OpWrite, f.name, func() (err error) {
		fits := min(int64(len(p)), max(f.room()-at, 0))
		if n, err = f.state.write(f.File, p[:fits], at); err == nil && n < len(p) {
			return f.fail("write", syscall.ENOSPC)
		}
		return err
	})
	return n, err
}

// room returns the length that the file can grow to.
func (f *file) room() int64 { return f.state.size() + f.fs.free() }

func (f *file) Truncate(size int64) error {
	return f.fs.change(OpTruncate, f.name, func() error { return f.resize(size) })
}

func (f *file) Allocate(size int64) error {
	f.fs.mu.Lock()
	enough := f.state.size() >= size
	f.fs.mu.Unlock()
	if enough {
		return nil
	}
	return f.fs.change(OpWrite, f.name, func() error { return f.resize(max(size, f.state.size())) })
}

func (f *file) resize(size int64) error {
	if size > f.room() {
		return f.fail("truncate", syscall.ENOSPC)
	}
	return f.state.truncate(f.File, size)
}

func (f *file) Sync() error {
	if err := f.File.Sync(); err != nil {
		return err
	}
	err := f.fs.ask(OpSync, f.name)
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err != nil {
		f.state.failSync()
	} else {
		f.state.sync()
	}
	return err
}
