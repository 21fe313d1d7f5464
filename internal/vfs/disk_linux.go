package vfs

import (
	"errors"
	"syscall"
)

const directFlag = syscall.O_DIRECT

func blockUnit(s *syscall.Statfs_t) int64 { return int64(s.Frsize) } //nolint:unconvert // 32 bits on some ports

// Sync leaves out the modification time, which would cost a journal commit.
func (f diskFile) Sync() error { return fileCall("fdatasync", f.File, syscall.Fdatasync) }

func (f diskFile) Allocate(size int64) error {
	if size == 0 {
		return nil
	}
	err := fileCall("fallocate", f.File, func(fd int) error { return syscall.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return f.fill(size)
	}
	return err
}

// adviseHugePages also drops any small pages that b has. Both are only advice.
func adviseHugePages(b []byte) {
	_ = syscall.Madvise(b, syscall.MADV_DONTNEED)
	_ = syscall.Madvise(b, syscall.MADV_HUGEPAGE)
}
