// Package failover measures how long a fault keeps publishers from their confirms.
package failover

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"example.com/strand/bench/internal/load"
)

// calm is how long publishers run after they are all being confirmed: before the
// fault to warm up, and after it to catch a second stall.
const calm = 500 * time.Millisecond

// Outage is what the publishers saw from the fault on.
type Outage struct {
	Gap        time.Duration // the longest between two confirms of one publisher
	Errors     int           // calls that failed
	FirstError error
}

type trial struct {
	shape load.Shape

	mu        sync.Mutex
	confirmed []call // each publisher's latest
	outage    Outage
}

type call struct{ began, ended time.Time }

// Run has blocking publishers rest for shape.Pause between messages, with a random
// one of shape.Keys if there are any, and calls harm meanwhile. It fails if one of
// them gets no confirm within patience.
func Run(ctx context.Context, client load.Client, shape load.Shape, patience time.Duration, harm func(context.Context) error) (Outage, error) {
	t := &trial{shape: shape, confirmed: make([]call, shape.Publishers)}
	connections := make([]load.Publisher, shape.Connections)
	for i := range connections {
		connection, err := client.Publisher()
		if err != nil {
			return Outage{}, fmt.Errorf("connect a publisher: %w", err)
		}
		defer connection.Close()
		connections[i] = connection
	}
	var publishers sync.WaitGroup
	defer publishers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for i := range shape.Publishers {
		publishers.Go(func() { t.publish(ctx, i, connections[i%len(connections)]) })
	}

	if _, err := t.settle(ctx, patience); err != nil {
		return Outage{}, fmt.Errorf("before the fault: %w", err)
	}
	if err := harm(ctx); err != nil {
		return Outage{}, err
	}
	return t.settle(ctx, patience)
}

func (t *trial) publish(ctx context.Context, index int, connection load.Publisher) {
	body := make([]byte, t.shape.BodyBytes)
	rand.Read(body)
	for ctx.Err() == nil {
		var key []byte
		if t.shape.Keys > 0 {
			key = strconv.AppendInt(nil, int64(mathrand.IntN(t.shape.Keys)), 10)
		}
		began := time.Now()
		err := connection.Publish(ctx, key, [][]byte{body})
		t.record(index, call{began, time.Now()}, err)
		time.Sleep(t.shape.Pause)
	}
}

func (t *trial) record(index int, c call, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		if t.outage.Errors++; t.outage.FirstError == nil {
			t.outage.FirstError = err
		}
		return
	}
	if last := t.confirmed[index].ended; !last.IsZero() {
		t.outage.Gap = max(t.outage.Gap, c.ended.Sub(last))
	}
	t.confirmed[index] = c
}

// settle waits for confirms, for the calm, and for confirms again, so that no gap
// is left open. It returns the outage so far and starts afresh.
func (t *trial) settle(ctx context.Context, patience time.Duration) (Outage, error) {
	err := t.awaitConfirms(ctx, time.Now(), patience)
	if err == nil {
		err = t.awaitConfirms(ctx, time.Now().Add(calm), patience)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	outage := t.outage
	t.outage = Outage{}
	if err != nil && outage.FirstError != nil {
		err = fmt.Errorf("%w; the first of %d errors: %w", err, outage.Errors, outage.FirstError)
	}
	return outage, err
}

// awaitConfirms waits until every publisher has one for a call that began after since.
func (t *trial) awaitConfirms(ctx context.Context, since time.Time, patience time.Duration) error {
	ctx, cancel := context.WithDeadlineCause(ctx, since.Add(patience), fmt.Errorf("a publisher got no confirm for %v", patience))
	defer cancel()
	for {
		t.mu.Lock()
		waiting := slices.ContainsFunc(t.confirmed, func(c call) bool { return !c.began.After(since) })
		t.mu.Unlock()
		if !waiting {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
