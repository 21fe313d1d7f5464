package feature

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/clients/nsq"
	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

// Steps is what is logged of a traced message that meets no trouble.
var Steps = [...]trace.Step{trace.Published, trace.Delivered, trace.Finished}

// TraceCounts returns the stats once the log has accounted for a drained
// workload. If it has events and dropped none, it must have the last message's.
func TraceCounts(ctx context.Context, b *launch.Broker) (driver.Stats, error) {
	stats, err := await(ctx, b, "the trace log to account for every step", func(s driver.Stats) bool {
		events := s.TraceWritten + s.TraceDropped
		return events == 0 || events >= len(Steps)*s.Published
	})
	if err != nil || stats.TraceWritten == 0 || stats.TraceDropped > 0 {
		return stats, err
	}
	admin, err := driver.Admin(b)
	if err != nil {
		return stats, err
	}
	last := nsq.NewMessageID(message.NewID(0, message.Offset(stats.Published-1)))
	timeline, err := admin.TraceMessage(ctx, driver.Queue, last)
	if err == nil && !slices.EqualFunc(timeline.Events, Steps[:], func(e nsq.TraceEvent, s trace.Step) bool { return trace.Step(e.Step) == s }) {
		err = fmt.Errorf("the last message has the timeline %+v", timeline.Events)
	}
	return stats, err
}

// event is the nth of a log in which no two share a message or a trace id.
func event(n int) trace.Event {
	const scatter = 0x9e3779b97f4a7c15 // odd, so that the products differ
	return trace.Event{
		Step: trace.Delivered, Topic: driver.Queue, Channel: driver.Queue, ID: message.NewID(0, message.Offset(n)), Count: 1,
		TraceID: message.TraceID(uint64(n+1) * scatter), Attempts: 1, Host: "worker-17 (10.0.0.9:51234)",
	}
}

func writeEvents(ctx context.Context, dataDir string, count int) error {
	config := trace.DefaultConfig()
	config.Dir, config.Node = filepath.Join(dataDir, "trace"), "10.0.0.1:4150"
	log, err := trace.Open(config)
	if err != nil {
		return err
	}
	defer log.Close()
	var events []trace.Event
	for n := range count {
		e := event(n)
		e.Time = time.Now().UnixNano()
		if events = append(events, e); len(events) < trace.QueueEvents && n < count-1 {
			continue
		}
		log.Record(events)
		events = events[:0]
		if err := log.Flush(ctx); err != nil {
			return err
		}
	}
	if written := log.Stats().Written; written != uint64(count) {
		return fmt.Errorf("the trace log took only %d of %d events", written, count)
	}
	return nil
}

// FillTrace writes count events into the trace log while the broker is down.
func FillTrace(ctx context.Context, b *launch.Broker, count int) error {
	return b.Restart(ctx, func(dataDir string) error { return writeEvents(ctx, dataDir, count) })
}

// Search returns the slowest search of each kind among FillTrace's events.
func Search(ctx context.Context, b *launch.Broker, count int) (byTraceID, byMessageID time.Duration, _ error) {
	admin, err := driver.Admin(b)
	if err != nil {
		return 0, 0, err
	}
	byTraceID, err = slowestSearch(ctx, count, func(ctx context.Context, e trace.Event) (nsq.Timeline, error) {
		return admin.Trace(ctx, uint64(e.TraceID))
	})
	if err != nil {
		return 0, 0, fmt.Errorf("search by trace id: %w", err)
	}
	byMessageID, err = slowestSearch(ctx, count, func(ctx context.Context, e trace.Event) (nsq.Timeline, error) {
		return admin.TraceMessage(ctx, e.Topic, nsq.NewMessageID(e.ID))
	})
	if err != nil {
		return 0, 0, fmt.Errorf("search by message id: %w", err)
	}
	return byTraceID, byMessageID, nil
}

// slowestSearch looks for the oldest and the newest event, which shows that the
// log holds them all, and then for random ones.
func slowestSearch(ctx context.Context, count int, search func(context.Context, trace.Event) (nsq.Timeline, error)) (time.Duration, error) {
	wanted := []int{0, count - 1}
	for len(wanted) < calls {
		wanted = append(wanted, rand.N(count))
	}
	var watch stopwatch
	for _, n := range wanted {
		e := event(n)
		err := watch.time(ctx, func(ctx context.Context) error {
			got, err := search(ctx, e)
			if err == nil && (len(got.Events) != 1 || message.ID(got.Events[0].ID) != e.ID || got.Events[0].TraceID != uint64(e.TraceID)) {
				return fmt.Errorf("found %+v, want only %+v", got, e)
			}
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	return watch.slowest, nil
}
