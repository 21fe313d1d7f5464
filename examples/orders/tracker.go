package main

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"example.com/strand/clients/nsq"
)

// These bound memory, whatever the size of the file.
const (
	windowBytes    = 16 << 20 // of events that are read and not finished
	leastCostBytes = 2 << 10
	idleOrders     = 50_000 // are remembered, to recognise a repeat of their last event
)

// event is one line of the file, from when it is read until it has finished.
type event struct {
	line      int
	order     string
	body      []byte
	confirmed chan struct{} // closed once id is set
	id        nsq.NewMessageID
	attempts  int
}

func (e *event) cost() int64 { return int64(min(max(len(e.body), leastCostBytes), windowBytes)) }

type order struct {
	events  []*event         // unfinished, in the sequence of the file
	current nsq.NewMessageID // the latest that a handler has started
	busy    bool
}

type counts struct {
	read, confirmed, finished, retries, repeats, leftovers, violations int
}

func (c counts) String() string {
	return fmt.Sprintf("read=%d confirmed=%d finished=%d retries=%d repeats=%d leftovers=%d violations=%d",
		c.read, c.confirmed, c.finished, c.retries, c.repeats, c.leftovers, c.violations)
}

// tracker knows which event of each order must come next.
type tracker struct {
	window *semaphore.Weighted

	mu           sync.Mutex
	count        counts
	active       map[string]*order
	idle, idling map[string]nsq.NewMessageID // two generations of last events
}

func newTracker() *tracker {
	return &tracker{
		window: semaphore.NewWeighted(windowBytes),
		active: map[string]*order{},
		idling: map[string]nsq.NewMessageID{},
	}
}

// expect adds an event to its order, once the window has room.
func (t *tracker) expect(ctx context.Context, line int, id string, body []byte) (*event, error) {
	e := &event{line: line, order: id, body: body, confirmed: make(chan struct{})}
	if err := t.window.Acquire(ctx, e.cost()); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.order(id)
	o.events, t.active[id] = append(o.events, e), o
	t.count.read++
	return e, nil
}

func (t *tracker) order(id string) *order {
	if o := t.active[id]; o != nil {
		return o
	}
	return &order{current: max(t.idle[id], t.idling[id])}
}

func (t *tracker) confirm(e *event, id nsq.NewMessageID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e.id = id
	close(e.confirmed)
	t.count.confirmed++
}

// begin judges a delivery. It returns the event to work on; or nil for a repeat
// of one that has finished, or a leftover of an earlier run; or the violation.
func (t *tracker) begin(ctx context.Context, key string, id nsq.NewMessageID, body []byte) (*event, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.order(key)
	// A delivery can arrive before its publisher has learnt the id.
	for ; len(o.events) > 0 && o.events[0].id == 0 && id != o.current; o = t.order(key) {
		confirmed := o.events[0].confirmed
		t.mu.Unlock()
		select {
		case <-confirmed:
		case <-ctx.Done():
		}
		t.mu.Lock()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	var next *event
	if len(o.events) > 0 {
		next = o.events[0]
	}
	var problem string
	switch {
	case o.busy:
		problem = fmt.Sprintf("arrived while line %d was being handled", next.line)
	case next != nil && id == next.id && bytes.Equal(body, next.body):
		o.busy, o.current = true, id
		next.attempts++
		return next, nil
	case next != nil && id == next.id:
		problem = fmt.Sprintf("differs from line %d", next.line)
	case id == o.current:
		t.count.repeats++
		return nil, nil
	case o.current == 0 && (next == nil || id < next.id):
		t.count.leftovers++
		return nil, nil
	case next == nil:
		problem = "arrived after the order's last event"
	default:
		problem = fmt.Sprintf("arrived when line %d, message %d, was due", next.line, next.id)
	}
	t.count.violations++
	return nil, fmt.Errorf("VIOLATION: order %q: message %d %s", key, id, problem)
}

// end records the outcome of an attempt that begin allowed.
func (t *tracker) end(e *event, finished bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.active[e.order]
	o.busy = false
	if !finished {
		t.count.retries++
		return
	}
	t.count.finished++
	t.window.Release(e.cost())
	if o.events[0], o.events = nil, o.events[1:]; len(o.events) > 0 {
		return
	}
	delete(t.active, e.order)
	if len(t.idling) == idleOrders {
		t.idle, t.idling = t.idling, map[string]nsq.NewMessageID{}
	}
	t.idling[e.order] = e.id
}

// wait returns once every event has finished.
func (t *tracker) wait(ctx context.Context) error { return t.window.Acquire(ctx, windowBytes) }

func (t *tracker) counts() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count
}
