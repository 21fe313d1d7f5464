package trace

import (
	"sync"
	"time"
)

const (
	// QueueEvents is how many events can wait for the disk, and again for the collector. More are dropped.
	QueueEvents = 32768

	chunkEvents = 512
	// hurryEvents is the backlog that is not left to linger.
	hurryEvents = 2048
)

// Chunks come from a pool so that a quiet log holds no memory.
var chunks = sync.Pool{New: func() any { return &chunk{make([]Event, 0, chunkEvents)} }}

type chunk struct{ events []Event }

// queue carries events from callers that cannot wait to one goroutine, in batches.
type queue struct {
	linger time.Duration
	filled chan struct{} // there is something to take
	hurry  chan struct{} // and it should not linger

	mu      sync.Mutex
	chunks  []*chunk
	size    int           // events in chunks
	taken   int           // events that serve has yet to handle, which count against the bound too
	drained chan struct{} // made on demand; closed once all that is queued has been handled
	closed  bool
}

func newQueue(linger time.Duration) *queue {
	return &queue{linger: linger, filled: make(chan struct{}, 1), hurry: make(chan struct{}, 1)}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// put copies the events that fit, and returns the rest.
func (q *queue) put(events []Event) []Event {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || len(events) == 0 {
		return events
	}
	if q.size == 0 {
		signal(q.filled)
	}
	for len(events) > 0 && q.size+q.taken < QueueEvents {
		if q.size%chunkEvents == 0 {
			q.chunks = append(q.chunks, chunks.Get().(*chunk))
		}
		last := q.chunks[len(q.chunks)-1]
		n := min(len(events), chunkEvents-len(last.events), QueueEvents-q.size-q.taken)
		last.events = append(last.events, events[:n]...)
		events = events[n:]
		q.size += n
	}
	if q.size >= hurryEvents {
		signal(q.hurry)
	}
	return events
}

// drain returns a channel that is closed once every event put so far has been handled.
// It returns nil if the queue is closed.
func (q *queue) drain() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil
	}
	if q.drained == nil {
		q.drained = make(chan struct{})
	}
	signal(q.filled)
	signal(q.hurry)
	return q.drained
}

// close makes serve return, once it has handled what is queued.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	signal(q.filled)
	signal(q.hurry)
}

// serve passes events to handle, which must not keep them, and calls flush after each batch.
func (q *queue) serve(handle func([]Event), flush func()) {
	for closed := false; !closed; {
		<-q.filled
		select {
		case <-q.hurry:
		case <-time.After(q.linger):
		}

		q.mu.Lock()
		batch, drained := q.chunks, q.drained
		q.taken, closed = q.size, q.closed
		q.chunks, q.size, q.drained = nil, 0, nil
		q.mu.Unlock()

		for _, c := range batch {
			handle(c.events)
			q.release(c)
		}
		flush()
		if drained != nil {
			close(drained)
		}
	}
}

func (q *queue) release(c *chunk) {
	q.mu.Lock()
	q.taken -= len(c.events)
	q.mu.Unlock()
	clear(c.events)
	c.events = c.events[:0]
	chunks.Put(c)
}
