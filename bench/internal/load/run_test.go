package load

import (
	"context"
	"encoding/binary"
	"errors"
	"testing"
	"time"
)

// echo is a broker that delivers inside Publish, through tamper if that is set.
type echo struct {
	handle      func([]byte)
	tamper      func(number uint64, body []byte, deliver func([]byte)) error
	outstanding int
}

func (e *echo) Publisher() (Publisher, error)            { return e, nil }
func (e *echo) Outstanding(context.Context) (int, error) { return e.outstanding, nil }
func (e *echo) Close()                                   {}

func (e *echo) Consumer(_ context.Context, _ int, handle func([]byte)) (Consumer, error) {
	e.handle = handle
	return e, nil
}

func (e *echo) Publish(_ context.Context, _ []byte, bodies [][]byte) error {
	for _, body := range bodies {
		if e.tamper == nil {
			e.handle(body)
		} else if err := e.tamper(binary.LittleEndian.Uint64(body), body, e.handle); err != nil {
			return err
		}
	}
	return nil
}

var (
	batched = Shape{Publishers: 2, Connections: 1, Batch: 250, BodyBytes: 256, Handlers: 1}
	keyed   = Shape{Publishers: 2, Connections: 1, Batch: 1, BodyBytes: 256, Handlers: 2, Keys: 4, Work: time.Millisecond}
	paused  = Shape{Publishers: 1, Connections: 1, Batch: 1, BodyBytes: 256, Handlers: 1, Pause: time.Millisecond}
)

func brief(patience time.Duration) Options {
	return Options{WarmUp: time.Millisecond, Duration: 30 * time.Millisecond, Patience: patience, Started: func() {}, Finished: func() {}}
}

func TestRepeatsCountOnce(t *testing.T) {
	twice := func(_ uint64, body []byte, deliver func([]byte)) error {
		deliver(body)
		deliver(body)
		return nil
	}
	for _, shape := range []Shape{batched, keyed, paused} {
		got, err := Run(t.Context(), shape, &echo{tamper: twice}, brief(time.Minute), func() { t.Error("aborted") })
		if err != nil {
			t.Fatal(err)
		}
		if got.Messages == 0 || got.Repeats != got.Messages || got.MeanRest < max(shape.Work, shape.Pause) || (got.P99 > 0) != (shape.Pause > 0) {
			t.Errorf("%+v gave %+v", shape, got)
		}
	}
}

func TestFaultsFailTheRun(t *testing.T) {
	first := func(fault func(body []byte, deliver func([]byte)) error) *echo {
		return &echo{tamper: func(number uint64, body []byte, deliver func([]byte)) error {
			if number == 0 {
				return fault(body, deliver)
			}
			deliver(body)
			deliver(body) // keeps the count of deliveries up
			return nil
		}}
	}
	for _, c := range []struct {
		want     string
		shape    Shape
		patience time.Duration
		broker   *echo
	}{
		{"messages lost", batched, time.Second, first(func([]byte, func([]byte)) error { return nil })},
		{"acknowledgement is missing", batched, time.Second, &echo{outstanding: 1}},
		{"disk full", batched, time.Minute, first(func([]byte, func([]byte)) error { return errors.New("disk full") })},
		{"body of 3 bytes", batched, time.Minute, first(func(body []byte, deliver func([]byte)) error {
			deliver(body[:3])
			return nil
		})},
		{"order violated", keyed, time.Minute, first(func(body []byte, deliver func([]byte)) error {
			body[sequenceAt]++
			deliver(body)
			return nil
		})},
	} {
		t.Run(c.want, func(t *testing.T) {
			aborted := false
			_, err := Run(t.Context(), c.shape, c.broker, brief(c.patience), func() { aborted = true })
			wantError(t, err, c.want)
			if !aborted {
				t.Error("the broker was not stopped")
			}
		})
	}
}

type withholdsOdd struct{ *echo }

func (withholdsOdd) Withholds(body []byte) bool { return Number(body)%2 == 1 }

func TestAFilterIsChecked(t *testing.T) {
	evens := func(number uint64, body []byte, deliver func([]byte)) error {
		if number%2 == 0 {
			deliver(body)
		}
		return nil
	}
	got, err := Run(t.Context(), batched, withholdsOdd{&echo{tamper: evens}}, brief(time.Minute), func() {})
	if err != nil || got.Messages == 0 || got.Repeats != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
	_, err = Run(t.Context(), batched, withholdsOdd{&echo{}}, brief(time.Minute), func() {})
	wantError(t, err, "the filter does not pass it")
}

// BenchmarkHarness is what a message costs with no broker and no client.
func BenchmarkHarness(b *testing.B) {
	opts := brief(time.Minute)
	opts.Duration = 500 * time.Millisecond
	for b.Loop() {
		got, err := Run(b.Context(), batched, &echo{}, opts, func() {})
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(got.Elapsed)/float64(got.Messages), "ns/message")
	}
}
