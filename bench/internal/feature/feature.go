// Package feature measures what only Strand has: delays, tracing and seeks. Each
// measurement takes a lone nsqd whose queue exists, and fails on a wrong answer.
package feature

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/clients/nsq"
)

const (
	// BodyBytes is the size of every message.
	BodyBytes = 256

	// patience is how long a wait may see no progress.
	patience = 30 * time.Second
	// calls is how many searches or seeks of a kind are timed.
	calls = 20

	fillers, fillBatch = 8, 250
)

// fill has send publish count messages, in batches, from several goroutines.
// Their load.Number is one that no workload gives, so it fails on receiving one.
func fill(ctx context.Context, b *launch.Broker, count int, send func(*nsq.TopicProducerMgr, [][]byte) error) error {
	producer, err := driver.Producer(b)
	if err != nil {
		return err
	}
	defer producer.Stop()
	random := make([]byte, fillBatch*BodyBytes)
	rand.Read(random)
	bodies := slices.Collect(slices.Chunk(random, BodyBytes))
	for _, body := range bodies {
		binary.LittleEndian.PutUint64(body, math.MaxUint64)
	}
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range fillers {
		group.Go(func() error {
			for ctx.Err() == nil {
				left := count - int(taken.Add(fillBatch)-fillBatch)
				if left <= 0 {
					return nil
				}
				if err := send(producer, bodies[:min(left, fillBatch)]); err != nil {
					return fmt.Errorf("publish: %w", err)
				}
			}
			return context.Cause(ctx)
		})
	}
	return group.Wait()
}

// await polls /stats until done is content. It fails once they stop changing.
func await(ctx context.Context, b *launch.Broker, what string, done func(driver.Stats) bool) (driver.Stats, error) {
	var last driver.Stats
	for changed := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		stats, err := driver.ReadStats(ctx, b)
		switch {
		case err != nil || done(stats):
			return stats, err
		case stats != last:
			last, changed = stats, time.Now()
		case time.Since(changed) > patience:
			return stats, fmt.Errorf("waiting for %s, /stats stayed for %v at %+v", what, patience, stats)
		}
	}
}

// stopwatch keeps the longest of the calls that it times.
type stopwatch struct{ slowest time.Duration }

func (s *stopwatch) time(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	start := time.Now()
	err := call(ctx)
	s.slowest = max(s.slowest, time.Since(start))
	return err
}
