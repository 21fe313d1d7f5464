package admin

import (
	"cmp"
	"context"
	"encoding/json"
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

// Task is a verb on its way to a node, for some partitions that the node is thought to lead.
type Task struct {
	Verb       string              `json:"verb"`
	Args       json.RawMessage     `json:"args,omitzero"`
	Revision   catalog.Revision    `json:"revision"` // which its catalog must reach first
	Topic      string              `json:"topic"`
	ID         catalog.TopicID     `json:"id"`
	Partitions []message.Partition `json:"partitions"`
}

// Report is how a task went.
type Report struct {
	Moved  []message.Partition `json:"moved"`           // not done, as the node does not lead them
	Result json.RawMessage     `json:"result,omitzero"` // of the others, joined
}

// Asker has a node do a task. If the node may never have heard, the error is ErrUnavailable.
type Asker func(ctx context.Context, node catalog.Node, task Task) (Report, error)

// every returns the numbers of t's partitions.
func every(t *catalog.Topic) []message.Partition {
	numbers := make([]message.Partition, len(t.Partitions))
	for i := range numbers {
		numbers[i] = message.Partition(i)
	}
	return numbers
}

// only returns the partition asked for, or all of them for message.AnyPartition.
func only(t *catalog.Topic, number message.Partition) ([]message.Partition, error) {
	switch {
	case number == message.AnyPartition:
		return every(t), nil
	case number < 0 || int(number) >= len(t.Partitions):
		return nil, fmt.Errorf("%w: topic %s has partitions 0 to %d, not %d", catalog.ErrInvalid, t.Name, len(t.Partitions)-1, number)
	}
	return []message.Partition{number}, nil
}

// settle waits until the leaders of a topic, which may be gone, are in line with the catalog.
func (a *Admin) settle(ctx context.Context, topic string) error {
	t := cmp.Or(a.Catalog().Topic(topic), &catalog.Topic{Name: topic})
	_, err := Settle.run(ctx, a, t, every(t), None{})
	return err
}

// run has v done on some partitions of t, following their leaders as they move.
func (v Verb[A, R]) run(ctx context.Context, a *Admin, t *catalog.Topic, left []message.Partition, args A) (result R, err error) {
	task := Task{Verb: v.Name, Topic: t.Name, ID: t.ID}
	if task.Args, err = json.Marshal(args); err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	c, patience := a.Catalog(), time.Now().Add(leaderPatience)
	for first := true; ; first = false {
		changed := c.Changed()
		task.Revision = c.Revision()
		if t = c.Topic(task.Topic); t == nil || t.ID != task.ID {
			left = nil // its partitions have gone with it
		}
		r := round{shares: map[catalog.NodeID][]message.Partition{}}
		r.take = func(encoded json.RawMessage) error {
			var part R
			err := json.Unmarshal(encoded, &part)
			result = v.Join(args, result, part)
			return err
		}
		if first && v.Name == Settle.Name {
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
		if left = r.left; r.refusal != nil || len(left) == 0 {
			return result, r.refusal
		}
		if time.Now().After(patience) || ctx.Err() != nil {
			return result, fmt.Errorf("%w: topic %s partition %d has yet to act on this: %w",
				ErrUnavailable, task.Topic, slices.Min(left), cmp.Or(r.silence, errors.New("it has no leader")))
		}
		select {
		case <-changed:
		case <-time.After(askAgainAfter):
		}
	}
}

// round is one asking of each node.
type round struct {
	shares map[catalog.NodeID][]message.Partition

	mu               sync.Mutex
	take             func(result json.RawMessage) error
	left             []message.Partition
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
			if err == nil && len(report.Result) > 0 {
				err = r.take(report.Result)
			}
			switch {
			case errors.Is(err, ErrUnavailable):
				r.left, r.silence = append(r.left, share...), err
			case err != nil && len(share) > 0: // a node that was only told fails nothing
				r.refusal = err
			default:
				r.left = append(r.left, report.Moved...)
			}
		})
	}
	wg.Wait()
}
