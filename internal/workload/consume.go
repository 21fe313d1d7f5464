package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/strand/clients/nsq"
)

// delivery is a message that the workload did send.
type delivery struct {
	label
	script
	message *nsq.Message
	id      nsq.NewMessageID
	due, at time.Duration // the earliest that it could have come, and when it did
}

func (w *Load) consume(topic, channel string, maxInFlight int, handle func(delivery)) error {
	config := w.clientConfig()
	config.MaxInFlight, config.MaxAttempts, config.DrainTimeout = maxInFlight, 0, 5*time.Second
	consumer, err := nsq.NewConsumer(topic, channel, config)
	if err != nil {
		return err
	}
	consumer.AddConcurrentHandlers(nsq.HandlerFunc(func(m *nsq.Message) error {
		d := delivery{message: m, id: nsq.GetNewMessageID(m.ID[:]), at: time.Since(w.began)}
		var sent time.Duration
		if _, err := fmt.Sscanf(string(m.Body), bodyFormat, &d.key, &d.sequence, &sent); err != nil || !w.checker.sent(d.label) {
			w.checker.stray(m.Body)
			return nil
		}
		d.script = w.config.scriptOf(d.label)
		d.due = sent + d.delay
		w.checker.arrive(d.label, d.due, d.at)
		handle(d)
		return nil
	}), handlers)
	w.stops = append(w.stops, func() {
		consumer.Stop()
		<-consumer.StopChan
	})
	return consumer.ConnectToNSQLookupds(w.config.Lookups)
}

func (w *Load) work(d delivery) {
	if d.requeue > 0 && w.checker.putOff(d.label, d.message.Attempts, d.requeue, d.at) {
		d.message.Requeue(d.requeue)
		w.looks.TryGo(func() error { return w.lookAt(d) })
		return
	}
	if w.checker.handOut(d.label) && d.requeue == 0 {
		w.config.Waited(Wait{Delivery: d.at - d.due})
	}
	time.Sleep(rand.N(maxWork))
	if w.checker.handle(d.label, d.reject); d.reject {
		d.message.Reject(rejection)
	}
}

// lookAt asks whether a requeue has taken hold. With no answer, the checker only knows less.
func (w *Load) lookAt(d delivery) error {
	ctx, cancel := context.WithTimeout(w.running, lookAfter+lookTimeout)
	defer cancel()
	Sleep(ctx, lookAfter)
	m, err := w.admins[rand.N(len(w.admins))].Message(ctx, w.config.Topic, d.id)
	if s := m.Channels[WorkChannel]; err == nil && s.State == "delayed" {
		w.checker.hold(d.label, s.Attempts)
	}
	return err
}

func (w *Load) startAudit() error {
	return w.consume(w.config.Topic, AuditChannel, 2000, func(d delivery) {
		w.lastAudited.Store(int64(d.at))
		w.checker.audit(d.label, d.id)
	})
}

func (w *Load) drainWork() error {
	return drain(w.running, func() (int, bool) {
		unhandled, _, _ := w.checker.missing()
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
		_, unaudited, _ := w.checker.missing()
		return unaudited, unaudited == 0 && w.auditIsQuiet()
	})
}

// drainDead reads the dead letters, which their topic has kept since it had no channel.
func (w *Load) drainDead() error {
	if !w.config.Rejects {
		return nil
	}
	err := w.consume(nsq.DeadTopic(w.config.Topic, WorkChannel), AuditChannel, 2000, func(d delivery) {
		w.lastAudited.Store(int64(d.at))
		w.checker.bury(d.label, slices.ContainsFunc(d.message.Deaths(), func(death nsq.Death) bool {
			return death.Topic == w.config.Topic && death.Channel == WorkChannel && death.Reason == nsq.DeathRejected && death.Detail == rejection
		}))
	})
	if err != nil {
		return err
	}
	return drain(w.running, func() (int, bool) {
		_, _, unburied := w.checker.missing()
		return unburied, unburied == 0 && w.auditIsQuiet()
	})
}

func (w *Load) auditIsQuiet() bool {
	return time.Since(w.began)-time.Duration(w.lastAudited.Load()) > quiet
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
