package vfs

import "syscall"

// macOS has no O_DIRECT. Sync is os.File's, which asks for F_FULLFSYNC.
const directFlag = 0

func blockUnit(s *syscall.Statfs_t) int64 { return int64(s.Bsize) }

func (f diskFile) Allocate(size int64) error { return f.fill(size) }

func adviseHugePages([]byte) {}
