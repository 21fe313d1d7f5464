package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// announcePatience outlasts the time in which a silent node is marked down.
const announcePatience = 2 * leaderPatience

// Announce commits cmd, which concerns no topic, and returns once every live node has it.
func (a *Admin) Announce(ctx context.Context, cmd catalog.Command) error {
	ctx, cancel := begin(ctx)
	defer cancel()
	if err := a.Propose(ctx, cmd); err != nil {
		return err
	}
	ctx, cancel = context.WithTimeout(ctx, announcePatience)
	defer cancel()
	revision := a.Catalog().Revision()
	var (
		wg   sync.WaitGroup
		mu   sync.Mutex
		late = map[string]error{}
	)
	for _, node := range a.Catalog().Nodes() {
		wg.Go(func() {
			if err := a.awaitNode(ctx, node.ID, revision); err != nil {
				mu.Lock()
				defer mu.Unlock()
				late[node.TCPAddress()] = err
			}
		})
	}
	wg.Wait()
	if addresses := slices.Sorted(maps.Keys(late)); len(addresses) > 0 {
		return fmt.Errorf("%w: the change is made, but %v have yet to confirm it: %w", ErrUnconfirmed, addresses, late[addresses[0]])
	}
	return nil
}

// ErrUnconfirmed marks a change that is committed, but that a live node may not have yet.
var ErrUnconfirmed = errors.New("a node does not answer")

// awaitNode returns nil once the node's catalog has reached revision, or the node is down.
func (a *Admin) awaitNode(ctx context.Context, id catalog.NodeID, revision catalog.Revision) error {
	// A node that is behind hands a task's partitions back, so the task needs one, if of no topic.
	task := Task{Verb: Settle.Name, Revision: revision, Partitions: []message.Partition{0}}
	for {
		node, known := a.Catalog().Node(id)
		if !known || node.Down {
			return nil
		}
		brief, cancel := context.WithTimeout(ctx, leaderPatience/2)
		report, err := a.ask(brief, node, task)
		if cancel(); err == nil && len(report.Moved) == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return cmp.Or(err, errors.New("its catalog is behind"))
		case <-time.After(askAgainAfter):
		}
	}
}
