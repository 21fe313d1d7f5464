// Package vfs is the file system under a node's logs: a folder on disk, or memory.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"syscall"
	"unsafe"
)

// FS is a tree of files with slash-separated relative names; "." is its root.
// It is safe for concurrent use. A new, renamed or removed file outlasts a
// power cut only after SyncDir, and its contents only after File.Sync.
type FS interface {
	// Open opens a file. It stays usable if it is renamed or removed.
	Open(name string, mode Mode) (File, error)
	// Size returns the length of a file.
	Size(name string) (int64, error)
	// Rename moves a file within its folder, atomically replacing any at to.
	Rename(from, to string) error
	// Remove deletes a file or an empty folder.
	Remove(name string) error
	// Reserve makes a file that occupies at least bytes of the disk, unless it
	// already does. If that fails, the space that it took is given back.
	Reserve(name string, bytes int64) error
	// List returns the names in dir, sorted.
	List(dir string) ([]string, error)
	// SyncDir makes the names in dir durable.
	SyncDir(dir string) error
	// MkdirAll makes dir and its parents, durably.
	MkdirAll(dir string) error
	// RemoveAll deletes dir and all in it, durably. It need not exist.
	RemoveAll(dir string) error
	// Space reports the room on the disk.
	Space() (Space, error)
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Truncate sets the length, cutting the file or adding zeros.
	Truncate(size int64) error
	// Allocate makes the file at least size bytes long, with disk behind them.
	Allocate(size int64) error
	// Sync makes the contents and length durable. After a failure, what was
	// written may be readable and yet never reach the disk.
	Sync() error
}

// Space is a disk's room in bytes.
type Space struct{ Free, Total int64 }

// Mode says how to open a file.
type Mode int

// The modes. Only Create makes a missing file.
const (
	Read   Mode = iota
	Write       // read and write, through the page cache
	Direct      // as Write, past the page cache; address, length and position are multiples of BlockBytes
	Create      // as Write, starting empty
)

// BlockBytes is the alignment of direct I/O.
const BlockBytes = 4096

// AlignedBuffer returns size bytes at an address that suits direct I/O.
func AlignedBuffer(size int) []byte { return aligned(size, BlockBytes) }

// ContiguousBuffer is AlignedBuffer in huge pages, where the system has them.
// A disk takes such a buffer in one piece instead of page by page, which
// halves the time of a large write on a virtual disk.
func ContiguousBuffer(size int) []byte {
	const hugePageBytes = 2 << 20
	b := aligned(size, hugePageBytes)
	adviseHugePages(b)
	return b
}

func aligned(size, alignment int) []byte {
	b := make([]byte, size+alignment)
	skip := int(-address(b) % uintptr(alignment))
	return b[skip : skip+size : skip+size]
}

// Aligned reports whether b can be transferred directly at position at.
func Aligned(b []byte, at int64) bool {
	return address(b)%BlockBytes == 0 && len(b)%BlockBytes == 0 && at%BlockBytes == 0
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// IsNoSpace reports whether err means that the disk, or a quota on it, is full.
func IsNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Reserve implements FS.Reserve with the other methods of fsys.
func Reserve(fsys FS, name string, bytes int64) error {
	mode := Write
	had, err := fsys.Size(name)
	if errors.Is(err, fs.ErrNotExist) {
		mode = Create
	} else if err != nil {
		return err
	}
	f, err := fsys.Open(name, mode)
	if err != nil {
		return err
	}
	if err = f.Allocate(bytes); err != nil {
		err = errors.Join(err, f.Truncate(had))
	}
	return errors.Join(err, f.Close())
}
