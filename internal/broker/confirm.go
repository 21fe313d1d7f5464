package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// Confirmer is told, once, how a publish ended. Confirm must not block.
type Confirmer = partition.Confirmer

// Waiter is a Confirmer for callers who would rather block.
type Waiter struct {
	done    chan struct{}
	receipt message.Receipt
	err     error
}

// NewWaiter returns a Waiter for one confirm.
func NewWaiter() *Waiter { return &Waiter{done: make(chan struct{})} }

// Confirm ends the wait.
func (w *Waiter) Confirm(r message.Receipt, err error) {
	w.receipt, w.err = r, err
	close(w.done)
}

// Wait returns the confirm, or the context's error if that comes first.
func (w *Waiter) Wait(ctx context.Context) (message.Receipt, error) {
	select {
	case <-w.done:
		return w.receipt, w.err
	case <-ctx.Done():
		return message.Receipt{}, context.Cause(ctx)
	}
}

// joined passes on one confirm for several: the first error, or else the first receipt.
type joined struct {
	to Confirmer

	mu      sync.Mutex
	left    int
	receipt message.Receipt
	err     error
	others  bool // some did not end in ErrFull
}

func join(n int, to Confirmer) Confirmer { return &joined{left: n, to: to} }

func (j *joined) Confirm(r message.Receipt, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil {
		j.err = err
	}
	if j.receipt.ID == 0 {
		j.receipt = r
	}
	j.others = j.others || !errors.Is(err, ErrFull)
	if j.left--; j.left > 0 {
		return
	}
	if j.others && errors.Is(j.err, ErrFull) { // which promises that nothing was stored
		j.err = fmt.Errorf("%w: its keys led to several partitions, and only some refused: %s", ErrInDoubt, j.err.Error())
	}
	j.to.Confirm(j.receipt, j.err)
}
