package failover

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/bench/internal/load"
)

var errDown = errors.New("down")

// broker fails every publish until a time.
type broker struct {
	load.Client
	downUntil atomic.Int64
}

func (b *broker) Publisher() (load.Publisher, error) { return b, nil }
func (b *broker) Close()                             {}

func (b *broker) Publish(context.Context, []byte, [][]byte) error {
	if time.Now().UnixNano() < b.downUntil.Load() {
		return errDown
	}
	return nil
}

func (b *broker) downFor(d time.Duration) func(context.Context) error {
	return func(context.Context) error {
		b.downUntil.Store(time.Now().Add(d).UnixNano())
		return nil
	}
}

var shape = load.Shape{Publishers: 2, Connections: 1, BodyBytes: 8, Pause: 10 * time.Millisecond}

func TestGapSpansFailedCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &broker{}
		_ = b.downFor(5 * time.Second)(t.Context()) // a slow start is not the fault's doing
		got, err := Run(t.Context(), b, shape, time.Minute, b.downFor(time.Second))
		if err != nil || got.Gap < time.Second || got.Gap > time.Second+2*shape.Pause ||
			got.Errors < 198 || got.Errors > 200 || !errors.Is(got.FirstError, errDown) {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestNoRecoveryFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &broker{}
		_, err := Run(t.Context(), b, shape, time.Second, b.downFor(time.Hour))
		if !errors.Is(err, errDown) || !strings.Contains(err.Error(), "no confirm for 1s") {
			t.Errorf("got %v", err)
		}
	})
}
