package auth

import (
	"context"
	"sync"
	"time"
)

// slots bounds how many do something at once. Others wait in order.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s slots) free() { <-s }

// turns has slots for each key that is in use.
type turns[K comparable] struct {
	width int

	mu    sync.Mutex
	lines map[K]*line
}

type line struct {
	slots
	members int // who hold a slot or wait for one
}

func newTurns[K comparable](width int) *turns[K] {
	return &turns[K]{width: width, lines: map[K]*line{}}
}

func (t *turns[K]) take(ctx context.Context, key K) (done func(), err error) {
	t.mu.Lock()
	l := t.lines[key]
	if l == nil {
		l = &line{slots: make(slots, t.width)}
		t.lines[key] = l
	}
	l.members++
	t.mu.Unlock()

	leave := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if l.members--; l.members == 0 {
			delete(t.lines, key)
		}
	}
	if err := l.take(ctx); err != nil {
		leave()
		return nil, err
	}
	return func() { l.free(); leave() }, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
