package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"example.com/strand/clients/nsq"
)

// delivery is a message that the workload did send.
type delivery struct {
	label
	id   nsq.NewMessageID
	sent time.Duration
}

func (w *Load) consume(channel string, maxInFlight int, handle func(delivery)) error {
	config := w.clientConfig()
	config.MaxInFlight, config.DrainTimeout = maxInFlight, 5*time.Second
	consumer, err := nsq.NewConsumer(w.config.Topic, channel, config)
	if err != nil {
		return err
	}
	consumer.AddConcurrentHandlers(nsq.HandlerFunc(func(m *nsq.Message) error {
		d := delivery{id: nsq.GetNewMessageID(m.ID[:])}
		if _, err := fmt.Sscanf(string(m.Body), bodyFormat, &d.key, &d.sequence, &d.sent); err != nil || !w.checker.sent(d.label) {
			w.checker.stray(m.Body)
		} else {
			handle(d)
		}
		return nil
	}), handlers)
	w.stops = append(w.stops, func() {
		consumer.Stop()
		<-consumer.StopChan
	})
	return consumer.ConnectToNSQLookupds(w.config.Lookups)
}

func (w *Load) work(d delivery) {
	if w.checker.handOut(d.label) {
		w.config.Waited(Wait{Delivery: time.Since(w.began) - d.sent})
	}
	time.Sleep(rand.N(maxWork))
	w.checker.handle(d.label)
}

func (w *Load) startAudit() error {
	return w.consume(AuditChannel, 2000, func(d delivery) {
		w.lastAudited.Store(int64(time.Since(w.began)))
		w.checker.audit(d.label, d.id)
	})
}

func (w *Load) drainWork() error {
	return drain(w.running, func() (int, bool) {
		unhandled, _ := w.checker.missing()
		return unhandled, unhandled == 0
	})
}

func (w *Load) drainAudit() error {
	if !w.config.AuditAtOnce {
		if err := w.startAudit(); err != nil {
			return err
		}
	}
	return drain(w.running, func() (int, bool) {
		_, unaudited := w.checker.missing()
		return unaudited, unaudited == 0 && time.Since(w.began)-time.Duration(w.lastAudited.Load()) > quiet
	})
}

// drain polls until done, or until left has stood still for a whole patience:
// the checker then counts those as lost.
func drain(ctx context.Context, poll func() (left int, done bool)) error {
	for last, moved := -1, time.Now(); ctx.Err() == nil; Sleep(ctx, 20*time.Millisecond) {
		left, done := poll()
		if left != last {
			last, moved = left, time.Now()
		}
		if done || time.Since(moved) > patience {
			return nil
		}
	}
	return context.Cause(ctx)
}

// Sleep returns early if ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
