package broker_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/vfs/crashfs"
)

// send publishes as our client does: in sequence, to partition 0.
func (r *rig) send(sequence message.Sequence, bodies ...string) *broker.Waiter {
	batch, done := batchOf(bodies...), broker.NewWaiter()
	batch.Producer, batch.Sequence = 7, sequence
	t, err := r.Topic(r.t.Context(), topic, broker.Refuse)
	if err == nil {
		err = r.NewPublisher(nil).PublishAsIs(t, 0, batch, done)
	}
	if err != nil {
		done.Confirm(message.Receipt{}, err)
	}
	return done
}

func (r *rig) receipt(w *broker.Waiter) message.Receipt {
	r.t.Helper()
	receipt, err := w.Wait(r.t.Context())
	r.must(err)
	return receipt
}

func TestRetryIsStoredOnce(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c")
		release := make(chan struct{})
		r.fs.SetHook(func(crashfs.Op) error { <-release; return nil })
		r.send(1, "1")
		synctest.Wait()
		first, sameGroup := r.send(2, "2", "3"), r.send(2, "2", "3")
		close(release)
		want := r.receipt(first)
		if want.ID != message.NewID(0, 1) || r.receipt(sameGroup) != want {
			t.Errorf("receipts %+v and %+v", want, r.receipt(sameGroup))
		}

		filler := numbered("", 0, 100) // so that the producer comes back from a snapshot
		r.publish(filler...)
		r.powerCut()
		if got := r.receipt(r.send(2, "2", "3")); got != want {
			t.Errorf("after a restart the receipt is %+v, want %+v", got, want)
		}
		if _, err := r.send(4, "too early").Wait(t.Context()); !errors.Is(err, broker.ErrSequence) {
			t.Errorf("a batch out of sequence: %v", err)
		}
		r.subscribe("c", 200).expect(append([]string{"1", "2", "3"}, filler...)...)
	})
}

func TestConfirmWaitsForTheSyncAndPublishesShareOne(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false)
		c, syncs := r.subscribe("c", 10), make(chan struct{})
		r.fs.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.OpSync {
				<-syncs
			}
			return nil
		})
		defer close(syncs)
		r.send(1, "1")
		c.expect()
		r.send(2, "2")
		last := r.send(3, "3")
		syncs <- struct{}{}
		c.expect("1")
		syncs <- struct{}{}
		c.expect("2", "3")
		if id := r.receipt(last).ID; id.Offset() != 2 {
			t.Errorf("the last message is at %d", id.Offset())
		}
	})
}

func TestOnlyATopicThatOptsOutSkipsTheSync(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		cmd := broker.NewTopic("logs")
		cmd.Fsync = false
		r.must(r.CreateTopic(t.Context(), cmd))
		r.createTopic(1, false)
		for name, want := range map[string]int{"logs": 0, topic: 1} {
			synctest.Wait()
			syncs := 0
			r.fs.SetHook(func(op crashfs.Op) error {
				if op.Kind == crashfs.OpSync {
					syncs++
				}
				return nil
			})
			r.must(r.tryPublish(name, "1"))
			if r.fs.SetHook(nil); syncs != want {
				t.Errorf("topic %s synced %d times, want %d", name, syncs, want)
			}
		}
		r.restart()
		r.subscribeTo(broker.Request{Topic: "logs", Channel: "c"}, 1).expect("1")
	})
}

func TestRetryInTheFirstGroupOfAnEpochIsStoredOnce(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c")
		first := r.receipt(r.send(1, "1"))
		env := &partition.Env{
			Node: 1, Logger: r.config.Logger, Cache: partition.NewCache(1 << 20), Budget: channel.NewBudget(10), Delays: partition.NewDelays(time.Minute, 10, 10),
			Now: func() channel.Now { return channel.Now{} }, Go: func(task func()) { go task() },
		}
		twice := 0
		for range 50 {
			batch, done := batchOf("1"), broker.NewWaiter()
			batch.Producer, batch.Sequence = 7, 1
			spec := r.Catalog().Topic(topic)
			replica := partition.NewReplica(env, partition.Storage{FS: r.fs.Crash(1), Dir: partitionDir}, spec, 0)
			replica.Place(spec)
			p, err := replica.Leader()
			r.must(err)
			r.must(p.Publish(batch, done))
			if r.receipt(done) != first {
				twice++
			}
			r.must(replica.Close())
		}
		if twice > 0 {
			t.Errorf("stored twice in %d of 50 opens", twice)
		}
	})
}
