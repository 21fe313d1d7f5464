package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs/crashfs"
)

func TestKeyOrder(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.publish("A1", "A2", "B1", "B2", "no key", "C1") // a keyed publish makes the topic ordered
		c := r.subscribe("c", 10)
		got := c.expect("A1", "B1")

		c.Requeue(got[0].id, time.Second) // holds A alone
		c.finish(got[1])
		c.finish(c.expect("B2")...)
		c.expect()
		time.Sleep(time.Second)
		c.expect("A1")
		time.Sleep(time.Minute) // nor does a timeout move the key on
		c.finish(c.expect("A1")...)
		c.finish(c.expect("A2")...)
		c.finish(c.expect("no key")...)
		c.expect("C1")
	})
}

func TestKeyMovesOnOnlyOnceItsAcknowledgementIsSynced(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.publish("A1", "A2")
		c, release := r.subscribe("c", 10), make(chan struct{})
		first := c.expect("A1")
		r.fs.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.OpSync {
				<-release
			}
			return nil
		})
		c.finish(first...)
		c.expect()
		close(release)
		c.expect("A2")
	})
}

func TestAskingForOrderSwitchesTheChannelForGood(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c")
		r.subscribeTo(broker.Request{Topic: topic, Channel: "c", Ordered: true}, 0)
		r.powerCut()
		r.publish("A1", "A2", "B1")
		c := r.subscribe("c", 10)
		c.expect("A1", "B1")
		r.must(r.SetOrder(t.Context(), topic, "c", catalog.OrderNone))
		c.expect("A2")
	})
}

func TestSetOrderReachesEveryPartition(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(8, true, "c")
		r.must(r.SetOrder(t.Context(), topic, "c", catalog.OrderPartition))
		var bodies []string
		for key := range 26 * 26 {
			bodies = append(bodies, fmt.Sprintf("%c%c", 'A'+key/26, 'A'+key%26))
		}
		r.must(r.tryPublish(topic, bodies...))
		got := r.subscribeTo(broker.Request{Topic: topic, Channel: "c", Ordered: true}, 100).take()
		if len(got) != 8 {
			t.Errorf("%d in flight on 8 partitions", len(got))
		}
		for _, d := range got {
			if want := message.PartitionOf(keyOf(d.body), 8); d.id.Partition() != want {
				t.Errorf("key %s is in partition %d, want %d", d.body, d.id.Partition(), want)
			}
		}
	})
}

func TestSequentialConsumerMeansPartitionOrderWhileAttached(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.publish("A1", "B1", "C1")
		strict := r.subscribeTo(broker.Request{Topic: topic, Channel: "c", Ordered: true, Sequential: true}, 10)
		strict.finish(strict.expect("A1")...)
		strict.expect("B1")
		plain := r.subscribe("c", 10)
		plain.expect()
		strict.close()
		plain.expect("B1", "C1")
	})
}

func TestMostPartitions(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(message.MaxPartitions, true, "c")
		want := slices.Concat(numbered("A", 0, 3), numbered("B", 0, 3), numbered("C", 0, 3))
		r.must(r.tryPublish(topic, want...))
		sameBodies(t, slices.Sorted(slices.Values(r.subscribe("c", 1).drain())), want)
	})
}

func TestStuckKeyIsNamedAndStopsNoOtherChannel(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, true, "stuck", "sound")
		hot := numbered("HOT", 0, 2000)
		r.must(r.tryPublish(topic, slices.Concat(hot[:1200], []string{"B"}, hot[1200:], []string{"C"})...))

		stuck := r.subscribe("stuck", 10)
		got := stuck.expect(hot[0], "B")
		if s := r.channelStats("stuck"); !s.OverBudget || string(s.BlockingKey) != "HOT" || s.Waiting != 1024+445 {
			t.Errorf("stats %+v", s)
		}
		if n := len(r.subscribe("sound", 10).drain()); n != 2002 {
			t.Errorf("the other channel got %d messages", n)
		}
		stuck.finish(got...)
		sameBodies(t, slices.DeleteFunc(stuck.drain(), func(body string) bool { return body == "C" }), hot[1:])
	}, func(c *broker.Config) { c.MaxHeldMessages, c.CacheBytes = 500, 0 })
}

func TestHeldMessagesGoBackToTheBudget(t *testing.T) {
	for name, release := range map[string]func(*rig, *client){
		"its consumers leave": func(_ *rig, c *client) { c.close() },
		"it is deleted":       func(r *rig, _ *client) { r.must(r.DeleteChannel(r.t.Context(), topic, "first")) },
	} {
		simulate(t, func(t *testing.T, r *rig) {
			r.createTopic(1, true, "first", "second")
			r.must(r.tryPublish(topic, numbered("A", 0, 3000)...))
			first := r.subscribe("first", 2)
			r.subscribe("second", 2)
			if waiting := r.channelStats("second").Waiting; waiting != 1024+89 {
				t.Errorf("beside a channel that took all it could, another holds %d", waiting)
			}
			release(r, first)
			time.Sleep(3 * time.Second)
			if waiting := r.channelStats("second").Waiting; waiting != 1024+800 {
				t.Errorf("after %s, the other channel holds %d", name, waiting)
			}
		}, func(c *broker.Config) { c.MaxHeldMessages = 900 })
	}
}
