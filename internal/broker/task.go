package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// catalogPatience is how long a task waits for the change that it follows to get here.
const catalogPatience = time.Second

// ask is the node's admin.Asker.
func (b *Broker) ask(ctx context.Context, node catalog.Node, task admin.Task) (admin.Report, error) {
	if node.ID == b.self.ID {
		return b.perform(ctx, task)
	}
	return admin.Remote(b.Controller, b.config.Dial, b.self.ID)(ctx, node, task)
}

// perform does a task, and waits until the partitions have committed it.
func (b *Broker) perform(ctx context.Context, task admin.Task) (report admin.Report, err error) {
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
	if report, err = t.onEach(ctx, admin.Task{Verb: admin.Settle, Partitions: task.Partitions}); task.Verb == admin.Settle || ctx.Err() != nil {
		return report, err
	}
	return t.onEach(ctx, task)
}

// settle waits until the partitions that the node leads have committed all that
// they have, acknowledgements included, or have failed to.
func (t *Topic) settle(ctx context.Context) {
	all := make([]message.Partition, len(t.Spec().Partitions))
	for i := range all {
		all[i] = message.Partition(i)
	}
	_, _ = t.onEach(ctx, admin.Task{Verb: admin.Settle, Partitions: all})
}

func (t *Topic) onEach(ctx context.Context, task admin.Task) (report admin.Report, err error) {
	waiters := make([]*Waiter, len(task.Partitions))
	for i, number := range task.Partitions {
		waiters[i] = NewWaiter()
		if p, err := t.leader(number); err != nil {
			waiters[i].Confirm(message.Receipt{}, err)
		} else {
			report.Found = begin(p, task, waiters[i]) || report.Found
		}
	}
	for i, w := range waiters {
		if _, failure := w.Wait(ctx); errors.Is(failure, ErrNotLeader) {
			report.Moved = append(report.Moved, task.Partitions[i])
		} else if failure != nil && err == nil {
			err = fmt.Errorf("topic %s: %w", t.name, errors.Join(failure, t.b.disk.Err()))
		}
	}
	return report, err
}

func begin(p *partition.Partition, task admin.Task, done Confirmer) (foundDamage bool) {
	switch task.Verb {
	case admin.Settle:
		p.Settle(done)
	case admin.Empty:
		p.Empty(done)
	case admin.EmptyChannel:
		p.EmptyChannel(task.Channel, done)
	case admin.SkipDamaged:
		return p.SkipDamaged(task.Channel, done)
	default:
		done.Confirm(message.Receipt{}, fmt.Errorf("the task %.40q is unknown to this version of Strand", task.Verb))
	}
	return false
}
