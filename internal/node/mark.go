package node

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/datadir"
)

// saveMarkEvery spaces out the writes while the catalog keeps changing.
const saveMarkEvery = time.Second

// markKeeper notes in the identity file how far the catalog has come, so that
// even after a restart the node follows no catalog that has gone back in time.
type markKeeper struct {
	folder  *datadir.Folder
	state   *catalog.State
	logger  *slog.Logger
	failing bool
}

// keepMark saves the mark now, after changes, and at stop. Until then it alone may use folder's identity.
func keepMark(folder *datadir.Folder, state *catalog.State, logger *slog.Logger) (stop func() error) {
	k := &markKeeper{folder: folder, state: state, logger: logger}
	k.save()
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	running.Go(func() { k.run(ctx) })
	return func() error {
		cancel()
		running.Wait()
		k.save()
		return nil
	}
}

func (k *markKeeper) run(ctx context.Context) {
	for k.state.Await(ctx, k.behind) == nil {
		k.save()
		select {
		case <-time.After(saveMarkEvery):
		case <-ctx.Done():
			return
		}
	}
}

func (k *markKeeper) behind() bool { return k.failing || k.state.Mark() != k.folder.Identity.Catalog }

// save only logs a failure, since a node with a full disk must still serve its consumers.
func (k *markKeeper) save() {
	if !k.behind() {
		return
	}
	identity := k.folder.Identity
	identity.Catalog = k.state.Mark()
	err := k.folder.Save(identity)
	if err != nil && !k.failing {
		k.logger.Warn("cannot note the catalog's revision in the identity file", "error", err)
	}
	k.failing = err != nil
}
