package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math/rand/v2"
	"sync"
	"time"

	"example.com/strand/clients/nsq"
)

const connectPatience = 5 * time.Second

var errOnPurpose = errors.New("failing on purpose")

// pipeline publishes events and consumes them, while its tracker looks on.
type pipeline struct {
	options
	tracker  *tracker
	producer *nsq.TopicProducerMgr
	consumer *nsq.Consumer
	abort    context.CancelCauseFunc
}

// check runs the events of r through the broker, and prints the verdict.
func check(ctx context.Context, opt options, r io.Reader, stdout, stderr io.Writer) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	p := &pipeline{options: opt, tracker: newTracker(), abort: abort}

	cfg := nsq.NewConfig()
	cfg.EnableOrdered = true
	cfg.PubTimeout = opt.patience
	cfg.DefaultRequeueDelay, cfg.MaxRequeueDelay = 10*time.Millisecond, time.Second
	logger := log.New(stderr, "", 0)

	var err error
	if p.producer, err = nsq.NewTopicProducerMgr([]string{opt.topic}, cfg); err != nil {
		return err
	}
	defer func() {
		abort(nil)
		_ = p.producer.StopContext(ctx) // anything still queued belongs to a failed run
	}()
	p.producer.SetLogger(logger, nsq.LogLevelWarning)
	if err := p.producer.ConnectToNSQLookupd(opt.lookup); err != nil {
		return err
	}

	if p.consumer, err = nsq.NewConsumer(opt.topic, "checker", cfg); err != nil {
		return err
	}
	p.consumer.SetLogger(logger, nsq.LogLevelError) // failures on purpose would drown the rest
	p.consumer.AddConcurrentHandlers(nsq.HandlerFunc(func(m *nsq.Message) error { return p.handle(ctx, m) }), opt.handlers)

	start := time.Now()
	if err = p.connect(); err == nil {
		err = p.flow(ctx, r, logger)
	}
	// Stop drains, and a late delivery can still break the sequence.
	if stopErr := p.consumer.StopContext(context.WithoutCancel(ctx)); err == nil {
		err = errors.Join(context.Cause(ctx), stopErr)
	}
	if counts := p.tracker.counts(); err == nil || counts.read > 0 {
		fmt.Fprintf(stdout, "summary: %s seconds=%.1f\n", counts, time.Since(start).Seconds())
	}
	if err == nil {
		fmt.Fprintln(stdout, "OK: every order's events finished in sequence")
	}
	return err
}

// connect is impatient, because at the start a missing broker is a mistake.
func (p *pipeline) connect() error {
	if err := p.consumer.ConnectToNSQLookupd(p.lookup); err != nil {
		return err
	}
	deadline := time.Now().Add(min(connectPatience, p.patience))
	for p.consumer.Stats().Connections == 0 {
		if time.Now().After(deadline) {
			return fmt.Errorf("cannot subscribe through %s: start a broker with \"make run\", or set --lookup", p.lookup)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

// flow returns once every event has finished, or something has gone wrong.
func (p *pipeline) flow(ctx context.Context, r io.Reader, logger *log.Logger) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	wg.Go(func() { p.watch(watching, logger) })

	// All the events of an order go to one writer, which waits for each confirm.
	queues := make([]chan *event, p.writers)
	for i := range queues {
		queues[i] = make(chan *event, 256)
		defer close(queues[i])
		wg.Go(func() { p.write(ctx, queues[i]) })
	}
	readErr := readEvents(r, func(line int, order string, body []byte) error {
		e, err := p.tracker.expect(ctx, line, order, bytes.Clone(body))
		if err == nil {
			queues[crc32.ChecksumIEEE([]byte(order))%uint32(len(queues))] <- e
		}
		return err
	})
	// The events before a bad line still finish.
	if p.tracker.wait(ctx) != nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return readErr
}

func (p *pipeline) write(ctx context.Context, queue <-chan *event) {
	for e := range queue {
		id, _, _, err := p.producer.PublishOrderedContext(ctx, p.topic, []byte(e.order), e.body)
		if err != nil {
			p.abort(fmt.Errorf("line %d: publish: %w", e.line, err))
			continue
		}
		p.tracker.confirm(e, id)
	}
}

func (p *pipeline) handle(ctx context.Context, m *nsq.Message) error {
	e, err := p.tracker.begin(ctx, string(m.Key), nsq.GetNewMessageID(m.ID[:]), m.Body)
	if err != nil {
		p.abort(err)
		return err
	}
	if e == nil {
		return nil
	}
	time.Sleep(p.work)
	failed := rand.New(rand.NewPCG(p.seed, uint64(e.line)<<16+uint64(e.attempts))).Float64() < p.failShare
	p.tracker.end(e, !failed)
	if failed {
		return errOnPurpose
	}
	return nil
}

// watch shows progress, and ends a run that makes none.
func (p *pipeline) watch(ctx context.Context, logger *log.Logger) {
	ticker := time.NewTicker(p.progress)
	defer ticker.Stop()
	finished, moved := 0, time.Now()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		counts, note := p.tracker.counts(), ""
		if p.consumer.Stats().Connections == 0 {
			note = " (waiting for the broker)"
		}
		logger.Printf("progress: %s%s", counts, note)
		if counts.finished > finished || counts.finished == counts.read {
			finished, moved = counts.finished, time.Now()
		} else if time.Since(moved) > p.patience {
			p.abort(fmt.Errorf("%d events are unfinished, and none has finished for %s", counts.read-finished, p.patience))
		}
	}
}
