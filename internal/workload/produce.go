package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"example.com/strand/clients/nsq"
)

func (w *Load) startWriters() error {
	pool := make([]*nsq.TopicProducerMgr, w.config.Producers)
	for i := range pool {
		producer, err := nsq.NewTopicProducerMgr([]string{w.config.Topic}, w.clientConfig())
		if err != nil {
			return err
		}
		w.stops = append(w.stops, producer.Stop)
		if err := producer.ConnectToNSQLookupds(w.config.Lookups); err != nil {
			return err
		}
		pool[i] = producer
	}
	for key := range w.config.Keys {
		w.writers.Go(func() error { return w.write(w.running, pool[key%len(pool)], uint32(key)) })
	}
	return nil
}

// write sends one key's messages one at a time, and none of them twice. It ends
// with a confirm from the healed cluster.
func (w *Load) write(ctx context.Context, producer *nsq.TopicProducerMgr, key uint32) error {
	var waitingSince time.Time // zero after a confirm
	publish := func() error {
		if waitingSince.IsZero() {
			waitingSince = time.Now()
		}
		err := w.publish(ctx, producer, key)
		w.config.Waited(Wait{Confirm: time.Since(waitingSince)})
		if err == nil {
			waitingSince = time.Time{}
		}
		return err
	}
	for {
		burst := 1 + rand.IntN(maxBurst)
		rest := time.After(time.Duration(burst) * w.pace)
		for burst > 0 && publish() == nil {
			burst--
		}
		if burst > 0 {
			rest = time.After(w.pace) // soon, since the wait is being timed
		}
		select {
		case <-rest:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-w.healed:
			for deadline := time.Now().Add(patience); ctx.Err() == nil; Sleep(ctx, w.pace) {
				err := publish()
				if err == nil {
					return nil
				}
				if time.Now().After(deadline) {
					return fmt.Errorf("the cluster did not recover: key %d got no confirm for %v: %w", key, patience, err)
				}
			}
			return context.Cause(ctx)
		}
	}
}

func (w *Load) publish(ctx context.Context, producer *nsq.TopicProducerMgr, key uint32) error {
	l := w.checker.send(key)
	body := fmt.Appendf(nil, bodyFormat, l.key, l.sequence, time.Since(w.began))
	var err error
	switch delay := w.config.scriptOf(l).delay; {
	case w.config.ordered():
		_, _, _, err = producer.PublishOrderedContext(ctx, w.config.Topic, strconv.AppendUint(nil, uint64(key), 10), body)
	case delay == 0:
		err = producer.PublishContext(ctx, w.config.Topic, body)
	default:
		if err = producer.DeferredPublishContext(ctx, w.config.Topic, delay, body); err == nil {
			w.checker.confirmDelay()
		}
	}
	switch {
	case err == nil:
		w.checker.settle(l, confirmed)
		w.confirms[key].Add(1)
		return nil
	case errors.Is(err, nsq.ErrOutcomeUnknown):
		w.checker.settle(l, unknown)
	default:
		w.checker.settle(l, refused)
	}
	w.config.Logger.Warn("publish failed", "key", l.key, "sequence", l.sequence, "error", err)
	return err
}
