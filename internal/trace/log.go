package trace

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"
)

const writeLinger = 50 * time.Millisecond

// Log is a node's record of events. A nil Log records and finds nothing.
type Log struct {
	dir      string
	queue    *queue
	writer   *writer
	exporter *exporter     // nil without an endpoint
	done     chan struct{} // closed once the files and the exporter are
}

// Stats counts events since Open. A run of messages counts once for each.
type Stats struct {
	Written       uint64 `json:"written"`
	Dropped       uint64 `json:"dropped"`        // the disk was slow or failed, or the open file was deleted
	ExportDropped uint64 `json:"export_dropped"` // the collector was slow, absent or refused them
}

// Open returns a log that touches the disk only once it has an event.
func Open(config Config) (*Log, error) {
	if config.Dir == "" {
		return nil, errors.New("the trace log needs a folder")
	}
	if err := config.Check(); err != nil {
		return nil, err
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Node = boundedText(config.Node)
	l := &Log{dir: config.Dir, queue: newQueue(writeLinger), writer: newWriter(&config), done: make(chan struct{})}
	if config.OTLPEndpoint != "" {
		var err error
		if l.exporter, err = startExporter(&config); err != nil {
			return nil, err
		}
	}
	go l.run()
	return l, nil
}

func (l *Log) run() {
	defer close(l.done)
	l.queue.serve(func(events []Event) {
		l.writer.write(events)
		l.exporter.put(events)
	}, l.writer.flush)
	l.writer.closeFile()
	l.exporter.close()
}

// Record queues a copy of events. It never waits: those that find no room are dropped and counted.
func (l *Log) Record(events []Event) {
	if l == nil {
		return
	}
	if rest := l.queue.put(events); len(rest) > 0 {
		l.writer.losses.count.Add(countMessages(rest))
	}
}

// Flush waits until every event recorded so far is written, though not synced, or is dropped.
// A caller that flushes at least every QueueEvents events loses none for lack of room.
func (l *Log) Flush(ctx context.Context) error {
	if l == nil {
		return nil
	}
	select {
	case <-l.queue.drain():
	case <-l.done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

// Stats returns the counts so far.
func (l *Log) Stats() Stats {
	if l == nil {
		return Stats{}
	}
	stats := Stats{Written: l.writer.written.Load(), Dropped: l.writer.losses.count.Load()}
	if l.exporter != nil {
		stats.ExportDropped = l.exporter.losses.count.Load()
	}
	return stats
}

// Close writes what is queued, and gives a collector two seconds to take the rest. Later events are dropped.
func (l *Log) Close() {
	if l == nil {
		return
	}
	l.queue.close()
	<-l.done
}

// messages is how many messages e stands for.
func (e *Event) messages() uint64 { return uint64(max(e.Count, 1)) }

func countMessages(events []Event) (n uint64) {
	for i := range events {
		n += events[i].messages()
	}
	return n
}

// losses counts dropped events, and says why at most once a minute.
type losses struct {
	count atomic.Uint64

	logger  *slog.Logger
	warning string
	warned  time.Time
}

// add is for the one goroutine that does the I/O. Others add to count.
func (l *losses) add(n uint64, cause error) {
	total := l.count.Add(n)
	if time.Since(l.warned) >= time.Minute {
		l.warned = time.Now()
		l.logger.Warn(l.warning, "error", cause, "dropped", total)
	}
}
