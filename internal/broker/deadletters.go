package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/deadletter"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// After an error a partition sends all of its letters again. So once some are
// stored, the rest are tried here for a while, to keep duplicates few.
const (
	strayLetterPatience = time.Minute
	strayLetterPause    = time.Second
)

// republish publishes records that a broker built from stored ones, so the limits on clients do
// not apply. They go by their keys; those with none, and all if producers hash keys themselves, go
// to number, which may be message.AnyPartition. Either it returns an error or done is confirmed.
func (b *Broker) republish(ctx context.Context, t *Topic, number message.Partition, batch message.Batch, done Confirmer) error {
	has, err := b.config.inspect(&batch, trust)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	p, spec := b.own, t.Spec()
	e := errand{Batch: batch, number: number, scattered: has.keys && !spec.OwnHash, trusted: true, tracer: p.tracer(spec, has), done: done}
	if number == message.AnyPartition {
		e.number, e.scattered = p.choose(spec, p.count(t, batch.Count)), has.keys
	} else if err := checkPartition(spec, number); err != nil {
		return err
	}
	return t.router.send(e)
}

// letter is a dead letter that has yet to be stored.
type letter struct {
	message.Batch
	to *Topic // nil to park it
}

// deadLetter is the node's partition.Env.DeadLetter.
func (b *Broker) deadLetter(from *catalog.Topic, ch catalog.Channel, letters []partition.Letter, done func(error)) {
	target := ch.Policy.DeadLetter
	if target != "" {
		target = message.Beside(from.Name, target)
	}
	b.tasks.Go(func() { done(b.sendLetters(target, message.DeadTopic(from.Name, ch.Name), letters)) })
}

func (b *Broker) sendLetters(target, parking string, dead []partition.Letter) error {
	letters, err := b.address(target, dead)
	if err != nil {
		return err
	}
	for began := time.Now(); ; {
		letters, err = b.post(letters, parking)
		if err == nil || len(letters) == len(dead) || time.Since(began) > strayLetterPatience {
			return err
		}
		select {
		case <-time.After(strayLetterPause):
		case <-b.running.Done():
			return err
		}
	}
}

// address builds the letters, for the named target if it takes them.
func (b *Broker) address(target string, dead []partition.Letter) (letters []letter, err error) {
	var t *Topic
	var spec *catalog.Topic
	if target != "" {
		if t, err = b.letterTopic(target, false); err == nil {
			spec = t.Spec()
		} else if !errors.Is(err, catalog.ErrTopicNotFound) && !errors.Is(err, catalog.ErrLimit) {
			return nil, err
		}
	}
	letters = make([]letter, len(dead))
	for i := range dead {
		var history []message.Death
		if letters[i].Batch, history, err = deadletter.New(dead[i].Record, dead[i].Death); err != nil {
			return nil, err
		}
		if deadletter.Takes(spec, history) {
			letters[i].to = t
		}
	}
	return letters, nil
}

// post publishes letters in order, and parks those that find their target full. It returns the ones that failed.
func (b *Broker) post(letters []letter, parking string) (failed []letter, err error) {
	var toTarget, toPark []letter
	for _, l := range letters {
		if l.to != nil {
			toTarget = append(toTarget, l)
		} else {
			toPark = append(toPark, l)
		}
	}
	for i, failure := range b.republishEach(toTarget, nil) {
		if errors.Is(failure, ErrFull) {
			toPark = append(toPark, letter{Batch: toTarget[i].Batch})
		} else if failure != nil {
			failed, err = append(failed, toTarget[i]), cmp.Or(err, failure)
		}
	}
	if len(toPark) == 0 {
		return failed, err
	}
	lot, failure := b.letterTopic(parking, true)
	if failure != nil {
		return append(failed, toPark...), cmp.Or(err, failure)
	}
	for i, failure := range b.republishEach(toPark, lot) {
		if failure != nil {
			failed, err = append(failed, toPark[i]), cmp.Or(err, failure)
		}
	}
	return failed, err
}

// republishEach sends each letter by itself, so that it has an outcome of its own.
func (b *Broker) republishEach(letters []letter, lot *Topic) []error {
	waiters, errs := make([]*Waiter, len(letters)), make([]error, len(letters))
	for i, l := range letters {
		waiters[i] = NewWaiter()
		if err := b.republish(b.running, cmp.Or(l.to, lot), message.AnyPartition, l.Batch, waiters[i]); err != nil {
			waiters[i].Confirm(message.Receipt{}, err)
		}
	}
	for i, w := range waiters {
		if _, err := w.Wait(b.running); err != nil {
			errs[i] = fmt.Errorf("publishing to topic %s: %w", cmp.Or(letters[i].to, lot).name, err)
		}
	}
	return errs
}

// letterTopic is Topic for dead letters. Close cuts it short, and it waits for no leader, as the router does that.
func (b *Broker) letterTopic(name string, parking bool) (*Topic, error) {
	ctx, cancel := context.WithTimeout(b.running, holdFor)
	defer cancel()
	t, err := b.Topic(ctx, name, Refuse)
	if !parking && !b.config.AutoCreate || !errors.Is(err, catalog.ErrTopicNotFound) {
		return t, err
	}
	if err = b.disk.AdmitLetters(0); err == nil {
		cmd := NewTopic(name)
		cmd.Parking = parking
		err = b.Propose(ctx, cmd)
	}
	if err != nil && !errors.Is(err, catalog.ErrTopicExists) {
		return nil, fmt.Errorf("creating topic %s: %w", name, err)
	}
	return b.Topic(ctx, name, Refuse)
}
