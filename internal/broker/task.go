package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

const (
	// catalogPatience is how long a task waits for the change that it follows to get here.
	catalogPatience = time.Second
	// stint is how long a task searches or resends before it reports how far it has come.
	stint = time.Second
	// A partition is busy with a channel that it is starting or moving, or with messages on their way to its index.
	busyPatience = 5 * time.Second
	busyPause    = 5 * time.Millisecond
)

// ask is the node's admin.Asker.
func (b *Broker) ask(ctx context.Context, node catalog.Node, task admin.Task) (admin.Report, error) {
	if node.ID == b.self.ID {
		return b.perform(ctx, task)
	}
	return admin.Remote(b.Controller, b.config.Dial, b.self.ID)(ctx, node, task)
}

// perform does a task, and waits until the partitions have committed it.
func (b *Broker) perform(ctx context.Context, task admin.Task) (report admin.Report, err error) {
	if task.Verb == admin.SearchTraces.Name {
		return b.searchTraces(ctx, task)
	}
	c := b.Catalog()
	brief, cancel := context.WithTimeout(ctx, catalogPatience)
	defer cancel()
	if c.Await(brief, func() bool { return c.Revision() >= task.Revision }) != nil {
		return admin.Report{Moved: task.Partitions}, nil
	}
	t, err := b.reconcile(task.Topic)
	if errors.Is(err, ErrUnavailable) && b.config.Dial != nil {
		return admin.Report{Moved: task.Partitions}, nil // it is stopping
	}
	if t == nil || t.id != task.ID {
		return report, err
	}

	// A new leader does not know its channels until it has settled.
	if report.Moved, err = t.settleEach(ctx, task.Partitions); task.Verb == admin.Settle.Name {
		return report, err
	}
	if ctx.Err() != nil {
		return report, cmp.Or(err, context.Cause(ctx))
	}
	return t.carryOut(ctx, task, report.Moved)
}

// settle waits until the partitions that the node leads have committed all that
// they have, acknowledgements included, or have failed to.
func (t *Topic) settle(ctx context.Context) {
	all := make([]message.Partition, len(t.Spec().Partitions))
	for i := range all {
		all[i] = message.Partition(i)
	}
	_, _ = t.settleEach(ctx, all)
}

// settleEach also returns the partitions that the node turns out not to lead.
func (t *Topic) settleEach(ctx context.Context, numbers []message.Partition) (moved []message.Partition, err error) {
	waiters := make([]*Waiter, len(numbers))
	for i, number := range numbers {
		waiters[i] = NewWaiter()
		if p, err := t.leader(number); err != nil {
			waiters[i].Confirm(message.Receipt{}, err)
		} else {
			p.Settle(waiters[i])
		}
	}
	for i, w := range waiters {
		if _, failure := w.Wait(ctx); errors.Is(failure, ErrNotLeader) {
			moved = append(moved, numbers[i])
		} else if failure != nil && err == nil {
			err = fmt.Errorf("topic %s: %w", t.name, errors.Join(failure, t.b.disk.Err()))
		}
	}
	return moved, err
}

// site is a partition that this node leads, for the length of a task.
type site struct {
	*partition.Partition
	topic  *Topic
	number message.Partition
	until  time.Time // when the task's stint ends
}

// job is the node's side of a verb. It passes over the partitions that have moved.
type job func(ctx context.Context, t *Topic, task admin.Task, moved []message.Partition) (admin.Report, error)

// atEach returns the job of doing v at each of a task's partitions.
func atEach[A, R any](v admin.Verb[A, R], do func(site, context.Context, A) (R, error)) job {
	return func(ctx context.Context, t *Topic, task admin.Task, moved []message.Partition) (report admin.Report, err error) {
		var args A
		if err := json.Unmarshal(task.Args, &args); err != nil {
			return report, fmt.Errorf("the task %s: %w", v.Name, err)
		}
		var (
			mu     sync.Mutex
			result R
		)
		until := time.Now().Add(stint)
		inParallel(len(task.Partitions), func(i int) {
			s, part, failure := site{topic: t, number: task.Partitions[i], until: until}, *new(R), ErrNotLeader
			if !slices.Contains(moved, s.number) {
				s.Partition, failure = t.leader(s.number)
			}
			if failure == nil {
				part, failure = whileBusy(ctx, func() (R, error) { return do(s, ctx, args) })
			}
			mu.Lock()
			defer mu.Unlock()
			switch {
			case errors.Is(failure, ErrNotLeader):
				report.Moved = append(report.Moved, s.number)
			case failure != nil:
				err = cmp.Or(err, fmt.Errorf("topic %s partition %d: %w", t.name, s.number, failure))
			default:
				result = v.Join(args, result, part)
			}
		})
		if err == nil {
			report.Result, err = json.Marshal(result)
		}
		return report, err
	}
}

// whileBusy calls try until the partition has time for it.
func whileBusy[R any](ctx context.Context, try func() (R, error)) (R, error) {
	for patience := time.Now().Add(busyPatience); ; time.Sleep(busyPause) {
		if result, err := try(); !errors.Is(err, partition.ErrBusy) || time.Now().After(patience) || ctx.Err() != nil {
			return result, err
		}
	}
}

// commit begins a change, and waits for it.
func (s site) commit(ctx context.Context, begin func(done Confirmer)) error {
	w := NewWaiter()
	begin(w)
	return s.await(ctx, w)
}

func (s site) await(ctx context.Context, w *Waiter) error {
	if _, err := w.Wait(ctx); err != nil {
		return errors.Join(err, s.topic.b.disk.Err())
	}
	return nil
}
