package feature

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/clients/nsq"
)

// Log is a partition that FillLog has filled.
type Log struct {
	Messages int
	Began    time.Time
	Took     time.Duration
}

// FillLog publishes count messages, and restarts the broker.
func FillLog(ctx context.Context, b *launch.Broker, count int) (Log, error) {
	log := Log{Messages: count, Began: time.Now()}
	err := fill(ctx, b, count, func(p *nsq.TopicProducerMgr, bodies [][]byte) error { return p.MultiPublish(driver.Queue, bodies) })
	if err != nil {
		return log, err
	}
	log.Took = time.Since(log.Began)
	if err := b.Restart(ctx, func(string) error { return nil }); err != nil {
		return log, err
	}
	_, err = await(ctx, b, "the channel to have every message", func(s driver.Stats) bool { return s.Depth == count })
	return log, err
}

// landing is where a seek left the channel.
type landing struct {
	to     time.Time
	offset int
}

// Seek moves the channel to random times in the log, and returns the slowest move.
func Seek(ctx context.Context, b *launch.Broker, log Log) (time.Duration, error) {
	admin, err := driver.Admin(b)
	if err != nil {
		return 0, err
	}
	var watch stopwatch
	var landings []landing
	for range calls {
		to := log.Began.Add(rand.N(log.Took))
		if err := watch.time(ctx, func(ctx context.Context) error { return admin.SeekTime(ctx, driver.Queue, driver.Queue, to) }); err != nil {
			return 0, err
		}
		stats, err := driver.ReadStats(ctx, b)
		if err != nil {
			return 0, err
		}
		landings = append(landings, landing{to, log.Messages - stats.Depth})
	}
	// Only now, so that these reads warm nothing for a seek.
	for _, l := range landings {
		if err := l.check(log.Messages, func(offset int) (time.Time, error) { return storedAt(ctx, admin, offset) }); err != nil {
			return 0, err
		}
	}
	return watch.slowest, nil
}

// check fails unless the channel is at the first message stored at or after the time.
func (l landing) check(messages int, storedAt func(offset int) (time.Time, error)) error {
	for offset := max(l.offset-1, 0); offset <= min(l.offset, messages-1); offset++ {
		stored, err := storedAt(offset)
		if err != nil {
			return err
		}
		if stored.Before(l.to) != (offset < l.offset) {
			return fmt.Errorf("a seek reached offset %d, but offset %d was stored %v after the time sought", l.offset, offset, stored.Sub(l.to))
		}
	}
	return nil
}

func storedAt(ctx context.Context, admin *nsq.Admin, offset int) (time.Time, error) {
	for m, err := range admin.MessagesFrom(ctx, driver.Queue, 0, int64(offset)) {
		return m.Time, err
	}
	return time.Time{}, fmt.Errorf("there is no message at offset %d", offset)
}
