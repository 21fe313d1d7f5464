// Package watermark keeps publishes from using the last of the disk, which
// consumers need in order to acknowledge and so to free it.
package watermark

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"

	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs"
)

const (
	defaultMinFree = 256 << 20
	// The reserve is a file of ours to delete when another program fills the disk.
	reserveName     = "reserve"
	maxReserveBytes = 16 << 20
)

// Guard watches a disk's free space.
type Guard struct {
	fs      vfs.FS
	minFree int64
	logger  *slog.Logger

	allowance atomic.Int64 // bytes that may be admitted before looking again
	starved   atomic.Bool  // a write found the disk full

	mu       sync.Mutex
	refusing bool
	reserved bool
}

// New returns a guard that keeps minFree bytes free. Zero means 256 MiB, or a
// twentieth of a disk under 5 GiB.
func New(fsys vfs.FS, minFree int64, logger *slog.Logger) (*Guard, error) {
	space, err := fsys.Space()
	if err != nil {
		return nil, fmt.Errorf("measuring free disk space: %w", err)
	}
	if minFree == 0 {
		minFree = min(defaultMinFree, space.Total/20)
	}
	g := &Guard{fs: fsys, minFree: minFree, logger: logger}
	g.Check()
	return g, nil
}

// Admit returns an error that is segment.ErrNoSpace if storing so many bytes
// would pass the watermark.
func (g *Guard) Admit(bytes int) error {
	if g.allowance.Add(-int64(bytes)) >= 0 {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	_, err := g.measure(int64(bytes))
	return err
}

func (g *Guard) measure(want int64) (free int64, err error) {
	space, err := g.fs.Space()
	if err != nil {
		return 0, fmt.Errorf("measuring free disk space: %w", err)
	}
	room := space.Free - g.minFree - want
	// Half, because entries take more than their records.
	g.allowance.Store(room / 2)
	if room >= 0 {
		return space.Free, nil
	}
	return space.Free, fmt.Errorf("%w: %d bytes are free, and --min-free-disk keeps %d", segment.ErrNoSpace, space.Free, g.minFree)
}

// Starved says that a write found the disk full. The next Check gives up the reserve.
func (g *Guard) Starved() { g.starved.Store(true) }

// Check looks at the disk, tends the reserve, and reports whether space is so
// low that finished messages should go before their time.
func (g *Guard) Check() (low bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	free, err := g.measure(0)
	if refusing := err != nil; refusing != g.refusing {
		if g.refusing = refusing; refusing {
			g.logger.Warn("refusing publishes", "error", err)
		} else {
			g.logger.Info("taking publishes again")
		}
	}
	if err != nil && !errors.Is(err, segment.ErrNoSpace) {
		return false
	}

	reserve, starved := min(maxReserveBytes, g.minFree/2), g.starved.Swap(false)
	if starved || free < reserve {
		g.reserved = false
		if err := g.fs.Remove(reserveName); err != nil && !errors.Is(err, fs.ErrNotExist) {
			g.logger.Error("cannot give up the disk reserve", "error", err)
		}
	} else if !g.reserved && free >= g.minFree+reserve {
		g.reserved = g.fs.Reserve(reserveName, reserve) == nil
	}
	return starved || free < 2*g.minFree
}

// Err returns why publishes are refused, or nil.
func (g *Guard) Err() error { return g.Admit(0) }
