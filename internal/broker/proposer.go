package broker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/watermark"
)

// proposer sends the replicas' commands to the catalog, in order. Those that
// come while one entry is being committed share the next.
type proposer struct {
	wake chan struct{}

	mu    sync.Mutex
	queue []catalog.Command
	// repeated holds those in the queue that upkeep proposes each second, so that
	// they do not pile up while the controllers are away.
	repeated map[catalog.Command]struct{}
}

func (p *proposer) add(cmd catalog.Command) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch cmd.(type) {
	case catalog.ClearTombstone, catalog.Resign:
		if _, queued := p.repeated[cmd]; queued {
			return
		}
		p.repeated[cmd] = struct{}{}
	}
	p.queue = append(p.queue, cmd)
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *proposer) run(ctx context.Context, c admin.Controller, logger *slog.Logger) {
	const retryAfter = 100 * time.Millisecond
	for {
		select {
		case <-p.wake:
		case <-ctx.Done():
			return
		}
		p.mu.Lock()
		batch := catalog.Batch{Commands: p.queue}
		p.queue = nil
		clear(p.repeated)
		p.mu.Unlock()
		for first := true; len(batch.Commands) > 0; first = false {
			err := c.Propose(ctx, batch)
			if err == nil || ctx.Err() != nil {
				break
			}
			if first {
				logger.Error("cannot change the catalog; trying again", "error", err)
			}
			time.Sleep(retryAfter)
		}
	}
}

// guarded is a controller whose own lack of space frees the disk's reserve.
type guarded struct {
	admin.Controller
	disk *watermark.Guard
}

func (g guarded) Propose(ctx context.Context, cmd catalog.Command) error {
	err := g.Controller.Propose(ctx, cmd)
	if vfs.IsNoSpace(err) {
		g.disk.Starved()
	}
	return err
}
