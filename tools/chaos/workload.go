package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/strand/clients/nsq"
)

const (
	producers = 4
	consumers = 2
	handlers  = 16 // for each consumer
	keys      = 128
	// rate bounds the messages a second, and so the disk and memory of a long run.
	rate = 1000
	// A key sends in bursts, so that its messages have to wait for one another.
	maxBurst = 16
	maxWork  = 4 * time.Millisecond
	// pubTimeout is below the longest fault, so that some publishes fail.
	pubTimeout = 3 * time.Second

	// patience is how long a healed cluster may make no progress.
	patience = 45 * time.Second
	// quiet is how long the audit reads on for second copies.
	quiet = time.Second

	bodyFormat = "%d %d %d" // key, sequence, nanoseconds since the run began
)

// workload publishes and consumes, and tells the checker all that it sees.
type workload struct {
	lookups []string
	logger  *slog.Logger
	began   time.Time
	checker *checker
	stalls  *stalls
}

func newWorkload(lookups []string, logger *slog.Logger) *workload {
	return &workload{lookups: lookups, logger: logger, began: time.Now(), checker: newChecker(keys), stalls: newStalls()}
}

// run keeps up the load during harm, which must leave the cluster healed. It then
// drains the work channel and reads the audit channel.
func (w *workload) run(ctx context.Context, harm func() error) error {
	for range consumers {
		stop, err := w.consume(workChannel, 0, w.work)
		if err != nil {
			return err
		}
		defer stop()
	}
	if err := w.produce(ctx, harm); err != nil {
		return err
	}
	if err := drain(ctx, func() (int, bool) {
		unhandled, _ := w.checker.missing()
		return unhandled, unhandled == 0
	}); err != nil {
		return err
	}
	if err := w.audit(ctx); err != nil {
		return err
	}
	w.checker.drained()
	return nil
}

func (w *workload) config() *nsq.Config {
	config := nsq.NewConfig()
	config.Logger, config.PubTimeout = w.logger, pubTimeout
	return config
}

func (w *workload) produce(ctx context.Context, harm func() error) error {
	pool := make([]*nsq.TopicProducerMgr, producers)
	for i := range pool {
		producer, err := nsq.NewTopicProducerMgr([]string{topic}, w.config())
		if err != nil {
			return err
		}
		defer producer.Stop()
		if err := producer.ConnectToNSQLookupds(w.lookups); err != nil {
			return err
		}
		pool[i] = producer
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	healed := make(chan struct{})
	var writers errgroup.Group
	for key := range uint32(keys) {
		writers.Go(func() error { return w.write(ctx, pool[key%producers], key, healed) })
	}
	err := harm()
	if err != nil {
		abandon()
	}
	close(healed)
	return cmp.Or(err, writers.Wait())
}

// write sends one key's messages one at a time, and none of them twice. It ends
// with a confirm from the healed cluster.
func (w *workload) write(ctx context.Context, producer *nsq.TopicProducerMgr, key uint32, healed <-chan struct{}) error {
	var waitingSince time.Time // zero after a confirm
	publish := func() error {
		if waitingSince.IsZero() {
			waitingSince = time.Now()
		}
		err := w.publish(ctx, producer, key)
		w.stalls.add(stall{confirm: time.Since(waitingSince)})
		if err == nil {
			waitingSince = time.Time{}
		}
		return err
	}
	for {
		burst := 1 + rand.IntN(maxBurst)
		rest := time.After(time.Duration(burst) * keys * time.Second / rate)
		for burst > 0 && publish() == nil {
			burst--
		}
		if burst > 0 {
			rest = time.After(keys * time.Second / rate) // soon, since the wait is being timed
		}
		select {
		case <-rest:
		case <-healed:
			for deadline := time.Now().Add(patience); ctx.Err() == nil; sleep(ctx, keys*time.Second/rate) {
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

func (w *workload) publish(ctx context.Context, producer *nsq.TopicProducerMgr, key uint32) error {
	l := w.checker.send(key)
	body := fmt.Appendf(nil, bodyFormat, l.key, l.sequence, time.Since(w.began))
	_, _, _, err := producer.PublishOrderedContext(ctx, topic, strconv.AppendUint(nil, uint64(key), 10), body)
	switch {
	case err == nil:
		w.checker.settle(l, confirmed)
		return nil
	case errors.Is(err, nsq.ErrOutcomeUnknown):
		w.checker.settle(l, unknown)
	default:
		w.checker.settle(l, refused)
	}
	w.logger.Warn("publish failed", "key", l.key, "sequence", l.sequence, "error", err)
	return err
}

// delivery is a message that the workload did send.
type delivery struct {
	label
	id   nsq.NewMessageID
	sent time.Duration
}

func (w *workload) consume(channel string, maxInFlight int, handle func(delivery)) (stop func(), err error) {
	config := w.config()
	config.MaxInFlight, config.DrainTimeout = maxInFlight, 5*time.Second
	consumer, err := nsq.NewConsumer(topic, channel, config)
	if err != nil {
		return nil, err
	}
	consumer.AddConcurrentHandlers(nsq.HandlerFunc(func(m *nsq.Message) error {
		d := delivery{id: nsq.GetNewMessageID(m.ID[:])}
		if _, err := fmt.Sscanf(string(m.Body), bodyFormat, &d.key, &d.sequence, &d.sent); err != nil || !w.checker.sent(d.label) {
			w.checker.stray(m.Body)
		} else {
			handle(d)
		}
		return nil
	}), handlers)
	stop = func() {
		consumer.Stop()
		<-consumer.StopChan
	}
	if err := consumer.ConnectToNSQLookupds(w.lookups); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (w *workload) work(d delivery) {
	if w.checker.handOut(d.label) {
		w.stalls.add(stall{delivery: time.Since(w.began) - d.sent})
	}
	time.Sleep(rand.N(maxWork))
	w.checker.handle(d.label)
}

func (w *workload) audit(ctx context.Context) error {
	var latest atomic.Int64 // when a message last came
	stop, err := w.consume(auditChannel, 2000, func(d delivery) {
		latest.Store(int64(time.Since(w.began)))
		w.checker.audit(d.label, d.id)
	})
	if err != nil {
		return err
	}
	defer stop()
	return drain(ctx, func() (int, bool) {
		_, unaudited := w.checker.missing()
		return unaudited, unaudited == 0 && time.Since(w.began)-time.Duration(latest.Load()) > quiet
	})
}

// drain polls until done, or until left has stood still for a whole patience:
// the checker then counts those as lost.
func drain(ctx context.Context, poll func() (left int, done bool)) error {
	for last, moved := -1, time.Now(); ctx.Err() == nil; sleep(ctx, 20*time.Millisecond) {
		left, done := poll()
		if left != last {
			last, moved = left, time.Now()
		}
		if done || time.Since(moved) > patience {
			return nil
		}
	}
	return context.Cause(ctx)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
