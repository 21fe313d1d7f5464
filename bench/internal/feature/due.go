package feature

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
	"example.com/strand/clients/nsq"
)

// DueRate is how many messages fall due each second.
const DueRate = 10_000

// Punctuality is how delayed messages arrived.
type Punctuality struct {
	P50, P99 time.Duration // from the stored time plus the delay, to the handler
	// CallP99 counts from just before the publish call instead, plus the delay.
	CallP99 time.Duration
	// Rate is how many fell due each second. It is below DueRate if publishing fell behind.
	Rate float64
	// Indexed is the most that waited in the index, as a share of the most that waited.
	Indexed float64
}

// appointment is one message of a timetable.
type appointment struct {
	send, delay time.Duration // send is since the timetable began
	called      time.Time     // just before its publish
	arrived     bool
}

// timetable checks arrivals. A body starts with its index in the list.
type timetable struct {
	mu                 sync.Mutex
	list               []appointment // in the order of sending
	arrivals           int
	earliest, latest   time.Time // of the stored times plus delays
	late, lateFromCall load.Samples
}

// newTimetable has messages fall due evenly, each sent a random delay before.
func newTimetable(count int, leastDelay time.Duration) *timetable {
	list := make([]appointment, count)
	for i := range list {
		delay := randomDelay(leastDelay)
		list[i] = appointment{send: 2*leastDelay + time.Duration(i)*time.Second/DueRate - delay, delay: delay}
	}
	slices.SortFunc(list, func(a, b appointment) int { return cmp.Compare(a.send, b.send) })
	return &timetable{list: list}
}

func (t *timetable) call(i int, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.list[i].called = now
}

// arrive notes the delivery of a body that the broker says it stored at a time.
func (t *timetable) arrive(body []byte, stored, now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(body) != BodyBytes || load.Number(body) >= uint64(len(t.list)) {
		return fmt.Errorf("a body of %d bytes was delivered but never published", len(body))
	}
	i := load.Number(body)
	a := &t.list[i]
	waited := now.Sub(a.called)
	switch {
	case a.arrived:
		return fmt.Errorf("message %d was delivered twice", i)
	case waited < a.delay:
		return fmt.Errorf("message %d came %v early, with a delay of %v", i, a.delay-waited, a.delay)
	}
	due := stored.Add(a.delay)
	if t.arrivals == 0 || due.Before(t.earliest) {
		t.earliest = due
	}
	if due.After(t.latest) {
		t.latest = due
	}
	a.arrived = true
	t.arrivals++
	t.late.Add(now.Sub(due))
	t.lateFromCall.Add(waited - a.delay)
	return nil
}

func (t *timetable) complete() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.arrivals == len(t.list)
}

// publish keeps to the timetable without waiting for confirms, and then checks them.
func (t *timetable) publish(ctx context.Context, producer *nsq.TopicProducerMgr) error {
	confirms := make(chan *nsq.ProducerTransaction, len(t.list))
	body := make([]byte, BodyBytes)
	rand.Read(body)
	began := time.Now()
	for i := range t.list {
		a := &t.list[i]
		time.Sleep(a.send - time.Since(began))
		binary.LittleEndian.PutUint64(body, uint64(i))
		t.call(i, time.Now())
		if err := cmp.Or(context.Cause(ctx), producer.DeferredPublishAsync(driver.Queue, a.delay, body, confirms)); err != nil {
			return err
		}
	}
	for range t.list {
		if confirm := <-confirms; confirm.Error != nil {
			return fmt.Errorf("publish: %w", confirm.Error)
		}
	}
	return nil
}

// Due has count messages fall due at DueRate, with a consumer attached, after
// delays from leastDelay up to twice that. It fails if one is early, lost or repeated.
func Due(ctx context.Context, b *launch.Broker, count int, leastDelay time.Duration) (Punctuality, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	t := newTimetable(count, leastDelay)
	consumer, err := driver.Subscribe(b, false, 1, func(m *nsq.Message) error {
		if err := t.arrive(m.Body, time.Unix(0, m.Timestamp), time.Now()); err != nil {
			fail(err)
		}
		return nil
	})
	if err != nil {
		return Punctuality{}, err
	}
	defer consumer.Close()
	producer, err := driver.Producer(b)
	if err != nil {
		return Punctuality{}, err
	}
	defer producer.Stop()

	var indexed, deferred int
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return t.publish(running, producer) })
	group.Go(func() error {
		_, err := await(running, b, "every message to be delivered", func(s driver.Stats) bool {
			indexed, deferred = max(indexed, s.Indexed), max(deferred, s.Deferred)
			return t.complete() && s.Depth+s.InFlight+s.Deferred == 0
		})
		return err
	})
	err = group.Wait()
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return Punctuality{}, err
	}
	p := Punctuality{Rate: float64(count-1) / t.latest.Sub(t.earliest).Seconds(), Indexed: float64(indexed) / float64(max(deferred, 1))}
	p.P50, p.P99 = t.late.Take()
	_, p.CallP99 = t.lateFromCall.Take()
	return p, nil
}
