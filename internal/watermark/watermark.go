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
	// The reserve is a file of ours to shrink when another program fills the disk.
	reserveName     = "reserve"
	maxReserveBytes = 16 << 20
)

// Guard watches a disk's free space.
type Guard struct {
	fs      vfs.FS
	minFree int64
	reserve int64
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
	g := &Guard{fs: fsys, minFree: minFree, reserve: min(maxReserveBytes, minFree/2), logger: logger}
	if space.Free < g.reserve/4 {
		g.release(0) // starting writes to the catalog and to every partition
	}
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

// AdmitLetters is Admit for dead letters, which may use half of what is kept free:
// until one is stored, its original keeps a segment from being deleted.
func (g *Guard) AdmitLetters(bytes int) error {
	err := g.Admit(bytes)
	if errors.Is(err, segment.ErrNoSpace) {
		if space, failure := g.fs.Space(); failure == nil && space.Free-int64(bytes) >= g.minFree/2 {
			return nil
		}
	}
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

// Starved says that a write found the disk full. The next Check gives up some of the reserve.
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

	starved := g.starved.Swap(false)
	if starved {
		// The rest is for a restart, since whoever filled the disk may take this too.
		g.release(g.reserve / 4)
	} else if !g.reserved && free >= g.minFree+g.reserve {
		g.reserved = g.fs.Reserve(reserveName, g.reserve) == nil
	}
	return starved || free < 2*g.minFree
}

// release gives up half of the reserve, but keeps at least floor bytes.
func (g *Guard) release(floor int64) {
	size, err := g.fs.Size(reserveName)
	if errors.Is(err, fs.ErrNotExist) || err == nil && size <= floor {
		return
	}
	g.reserved = false
	f, err := g.fs.Open(reserveName, vfs.Write)
	if err == nil {
		err = errors.Join(f.Truncate(max(size/2, floor)), f.Sync(), f.Close())
	}
	if err != nil {
		g.logger.Error("cannot give up the disk reserve", "error", err)
	}
}

// Err returns why publishes are refused, or nil.
func (g *Guard) Err() error { return g.Admit(0) }
