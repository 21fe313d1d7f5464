package vfs

import (
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
)

// memData is a file's contents.
type memData struct {
	mu    sync.RWMutex
	bytes []byte
	size  int64 // at least len(bytes); the rest reads as zeros and costs nothing
}

func (d *memData) length() int64 {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.size
}

// memFile is a handle on a memData.
type memFile struct {
	data     *memData
	writable bool
	closed   atomic.Bool
}

func (f *memFile) check(at int64, writing bool) error {
	switch {
	case f.closed.Load():
		return fs.ErrClosed
	case at < 0:
		return syscall.EINVAL
	case writing && !f.writable:
		return syscall.EBADF
	}
	return nil
}

func (f *memFile) ReadAt(p []byte, at int64) (int, error) {
	if err := f.check(at, false); err != nil {
		return 0, err
	}
	d := f.data
	d.mu.RLock()
	defer d.mu.RUnlock()
	n := int(min(int64(len(p)), max(d.size-at, 0)))
	stored := copy(p[:n], d.bytes[min(at, int64(len(d.bytes))):])
	clear(p[stored:n])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *memFile) WriteAt(p []byte, at int64) (int, error) {
	if err := f.check(at, true); err != nil || len(p) == 0 {
		return 0, err
	}
	d := f.data
	d.mu.Lock()
	defer d.mu.Unlock()
	if hole := at - int64(len(d.bytes)); hole > 0 {
		d.bytes = append(d.bytes, make([]byte, hole)...)
	}
	overwritten := copy(d.bytes[at:], p)
	d.bytes = append(d.bytes, p[overwritten:]...)
	d.size = max(d.size, int64(len(d.bytes)))
	return len(p), nil
}

func (f *memFile) Truncate(size int64) error { return f.resize(size, true) }

func (f *memFile) Allocate(size int64) error { return f.resize(size, false) }

func (f *memFile) resize(size int64, shrink bool) error {
	if err := f.check(size, true); err != nil {
		return err
	}
	d := f.data
	d.mu.Lock()
	defer d.mu.Unlock()
	if shrink || size > d.size {
		d.size, d.bytes = size, d.bytes[:min(size, int64(len(d.bytes)))]
	}
	return nil
}

func (f *memFile) Sync() error { return f.check(0, false) }

func (f *memFile) Close() error {
	if f.closed.Swap(true) {
		return fs.ErrClosed
	}
	return nil
}
