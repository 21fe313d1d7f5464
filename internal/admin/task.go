package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const (
	// leaderPatience outlasts the replacement of a leader that has gone silent.
	leaderPatience = 5 * time.Second
	askAgainAfter  = 50 * time.Millisecond
)

// Verb says what a task is.
type Verb string

// The tasks. Each begins as Settle does.
const (
	Settle       Verb = "settle" // bring the topic in line with the catalog
	Empty        Verb = "empty"
	EmptyChannel Verb = "empty_channel"
	SkipDamaged  Verb = "skip_damaged"
)

// Task is work for a node, on some partitions that it is thought to lead.
type Task struct {
	Verb       Verb                `json:"verb"`
	Revision   catalog.Revision    `json:"revision"` // which its catalog must reach first
	Topic      string              `json:"topic"`
	ID         catalog.TopicID     `json:"id"`
	Channel    catalog.ChannelID   `json:"channel"`
	Partitions []message.Partition `json:"partitions"`
}

// Report is how a task went.
type Report struct {
	Moved []message.Partition `json:"moved"` // not done, as the node does not lead them
	Found bool                `json:"found"` // SkipDamaged found damage
}

// Asker has a node do a task. If the node may never have heard, the error is ErrUnavailable.
type Asker func(ctx context.Context, node catalog.Node, task Task) (Report, error)

// run has task done on every partition of its topic, following leaders as they move.
func (a *Admin) run(ctx context.Context, task Task) (found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	c, patience := a.Catalog(), time.Now().Add(leaderPatience)
	var left []message.Partition
	for first := true; first || len(left) > 0; first = false {
		changed := c.Changed()
		task.Revision = c.Revision()
		t := c.Topic(task.Topic)
		if t == nil || task.ID != 0 && task.ID != t.ID {
			t, left = &catalog.Topic{}, nil // its partitions have gone with it
		}
		r := round{shares: map[catalog.NodeID][]message.Partition{}}
		if first {
			task.ID = t.ID
			for i := range t.Partitions {
				left = append(left, message.Partition(i))
			}
			// The others are told too, so that a client finds the change at any node.
			for _, n := range slices.DeleteFunc(c.Nodes(), func(n catalog.Node) bool { return n.Down }) {
				r.shares[n.ID] = nil
			}
		}
		for _, number := range left {
			if p := &t.Partitions[number]; p.Electing {
				r.left = append(r.left, number)
			} else {
				r.shares[p.Leader] = append(r.shares[p.Leader], number)
			}
		}
		r.ask(ctx, a, task)
		if found, left = found || r.found, r.left; r.refusal != nil || len(left) == 0 {
			return found, r.refusal
		}
		if time.Now().After(patience) || ctx.Err() != nil {
			return found, fmt.Errorf("%w: topic %s partition %d has yet to act on this: %w",
				ErrUnavailable, task.Topic, slices.Min(left), cmp.Or(r.silence, errors.New("it has no leader")))
		}
		select {
		case <-changed:
		case <-time.After(askAgainAfter):
		}
	}
	return found, nil
}

// round is one asking of each node.
type round struct {
	shares map[catalog.NodeID][]message.Partition

	mu               sync.Mutex
	left             []message.Partition
	found            bool
	refusal, silence error
}

func (r *round) ask(ctx context.Context, a *Admin, task Task) {
	var wg sync.WaitGroup
	for id, share := range r.shares {
		node, _ := a.Catalog().Node(id)
		task := task
		task.Partitions = share
		wg.Go(func() {
			report, err := a.ask(ctx, node, task)
			r.mu.Lock()
			defer r.mu.Unlock()
			switch {
			case errors.Is(err, ErrUnavailable):
				r.left, r.silence = append(r.left, share...), err
			case err != nil && len(share) > 0: // a node that was only told fails nothing
				r.refusal = err
			default:
				r.left, r.found = append(r.left, report.Moved...), r.found || report.Found
			}
		})
	}
	wg.Wait()
}
