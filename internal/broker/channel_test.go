package broker_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/vfs/crashfs"
)

func TestFirstChannelGetsTheBacklogAndLaterOnesTheTail(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.publish("1", "2")
		r.subscribe("peek#ephemeral", 10).expect("1", "2")
		first, second := r.subscribe("first", 10), r.subscribe("second", 10)
		r.publish("3")
		first.expect("1", "2", "3")
		second.expect("3")
	})
}

func TestConsumersShareAChannel(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		a, b := r.subscribe("c", 100), r.subscribe("c", 100)
		want := numbered("", 0, 40)
		r.must(r.tryPublish(topic, want[:20]...))
		for _, body := range want[20:] {
			synctest.Wait()
			r.publish(body)
		}
		gotA, gotB := a.drain(), b.drain()
		if min(len(gotA), len(gotB)) < 10 {
			t.Errorf("the work was split %d to %d", len(gotA), len(gotB))
		}
		sameBodies(t, slices.Sorted(slices.Values(append(gotA, gotB...))), want)
	})
}

func TestFirstInFirstOutAtAnyDepth(t *testing.T) {
	for _, cacheBytes := range []int64{0, 2 << 10, 1 << 20} {
		simulate(t, func(t *testing.T, r *rig) {
			c, want := r.subscribe("c", 7), numbered("", 0, 600)
			for batch := range slices.Chunk(want, 9) {
				r.must(r.tryPublish(topic, batch...))
			}
			got := c.expect(want[:7]...)
			c.finish(got[0], got[1], got[4])
			r.restart()
			sameBodies(t, r.subscribe("c", 7).drain(), slices.Concat(want[2:4], want[5:]))
		}, func(c *broker.Config) { c.CacheBytes = cacheBytes })
	}
}

func TestAcknowledgementsAreStoredSoon(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		c := r.subscribe("c", 2)
		r.publish("1", "2")
		c.finish(c.expect("1", "2")[0])
		time.Sleep(ackDelay)
		r.powerCut()
		r.subscribe("c", 2).expect("2")
	})
}

func TestRequeueKeepsItsDelayAndAttemptsThroughARestart(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c := r.subscribe("c", 1)
		r.publish("1", "2")
		c.Requeue(c.expect("1")[0].id, time.Minute)
		c.finish(c.expect("2")...)
		time.Sleep(20 * time.Second)
		r.powerCut()
		c = r.subscribe("c", 1)
		time.Sleep(40*time.Second - time.Millisecond)
		c.expect()
		time.Sleep(time.Millisecond)
		if d := c.expect("1")[0]; d.attempts != 2 {
			t.Errorf("attempts %d, want 2", d.attempts)
		}
	})
}

func TestAMessageRequeuedForEverLetsOthersThrough(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		simulate(t, func(t *testing.T, r *rig) {
			r.createTopic(1, ordered)
			r.publish("A", "B", "C", "D")
			c := r.subscribe("c", 1)
			var done []string
			for range 20 {
				if d := c.take()[0]; d.body == "A" {
					c.Requeue(d.id, 0)
				} else {
					c.finish(d)
					done = append(done, d.body)
				}
			}
			sameBodies(t, done, []string{"B", "C", "D"})
		})
	}
}

func TestTimeoutAndTouch(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c := r.subscribe("c", 2)
		r.publish("1", "2")
		got := c.expect("1", "2")
		time.Sleep(50 * time.Second)
		c.Touch(got[0].id)
		time.Sleep(10 * time.Second)
		again := c.expect("2")
		if again[0].attempts != 2 || r.channelStats("c").Timeouts != 1 {
			t.Errorf("attempts %d, stats %+v", again[0].attempts, r.channelStats("c"))
		}
		c.finish(again...)
		for range 14 {
			c.expect()
			c.Touch(got[0].id)
			time.Sleep(59 * time.Second)
		}
		c.Touch(got[0].id)
		time.Sleep(14 * time.Second) // fifteen minutes after its delivery
		c.expect("1")
	})
}

func TestOnlyItsConsumerAnswersForAMessage(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		owner, other := r.subscribe("c", 1), r.subscribe("c", 0)
		r.publish("1")
		id := owner.expect("1")[0].id
		if len(other.Finish(message.AppendID(nil, id))) != 1 || other.Requeue(id, 0) || other.Touch(id) {
			t.Error("another consumer's answer was taken")
		}
		other.SetReady(1)
		owner.close()
		other.expect("1")
	})
}

func TestLowReadyStarvesNoPartition(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(4, false)
		for key := range strings.SplitSeq("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "") {
			r.publish(numbered(key, 0, 5)...)
		}
		c, seen := r.subscribe("c", 1), map[message.Partition]bool{}
		for range 4 {
			d := c.take()[0]
			seen[d.id.Partition()] = true
			c.finish(d)
		}
		if len(seen) != 4 {
			t.Errorf("four deliveries came from partitions %v", seen)
		}
	})
}

func TestPauseAndEmptyAChannel(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c, other := r.subscribe("c", 2), r.subscribe("other", 10)
		r.publish("1", "2", "3")
		c.Requeue(c.expect("1", "2")[0].id, time.Second)
		c.expect("3")
		r.must(r.PauseChannel(t.Context(), topic, "c", true))
		r.must(r.EmptyChannel(t.Context(), topic, "c"))
		r.publish("4", "5")
		time.Sleep(2 * time.Second)
		c.expect()
		if s := r.channelStats("c"); s.Depth != 2 || s.InFlight != 0 || s.Deferred != 0 {
			t.Errorf("stats %+v", s)
		}
		r.must(r.PauseChannel(t.Context(), topic, "c", false))
		c.expect("4", "5")
		other.expect("1", "2", "3", "4", "5")
		r.powerCut()
		r.subscribe("c", 10).expect("4", "5")
	})
}

func TestPauseAndEmptyATopic(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.publish("0")
		r.must(r.EmptyTopic(t.Context(), topic))
		r.must(r.CreateChannel(t.Context(), topic, "c"))
		r.publish("1")
		r.must(r.PauseTopic(t.Context(), topic, true))
		r.publish("2")
		r.must(r.EmptyTopic(t.Context(), topic))
		r.publish("3")
		r.powerCut()
		c := r.subscribe("c", 10)
		c.expect("1")
		if depth := r.partitionStats().Depth; depth != 1 {
			t.Errorf("the topic's depth is %d, want 1", depth)
		}
		r.must(r.PauseTopic(t.Context(), topic, false))
		c.expect("3")
	})
}

func TestDeletingDropsConsumersAndMessages(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c, other := r.subscribe("c", 10), r.subscribe("other", 10)
		r.publish("1")
		r.must(r.DeleteChannel(t.Context(), topic, "c"))
		if <-c.done; !errors.Is(c.err, partition.ErrChannelGone) {
			t.Errorf("the consumer ended with %v", c.err)
		}
		r.subscribe("c", 10).expect()
		r.must(r.DeleteTopic(t.Context(), topic))
		<-other.done
		if left, _ := r.fs.List(broker.TopicsDir); len(left) > 0 {
			t.Errorf("folders %v are left", left)
		}
		r.publish("2")
		r.subscribe("other", 10).expect("2")
	})
}

func TestEphemeralsGoWithTheirLastUser(t *testing.T) {
	const name = "t#ephemeral"
	simulate(t, func(t *testing.T, r *rig) {
		r.must(r.tryPublish(name, "1"))
		req := broker.Request{Topic: name, Channel: "c#ephemeral"}
		a, b := r.subscribeTo(req, 1), r.subscribeTo(req, 0)
		a.expect("1")
		if files, _ := r.fs.List(broker.TopicsDir); len(files) > 0 {
			t.Errorf("an ephemeral topic wrote %v", files)
		}
		if a.close(); r.Catalog().Topic(name) == nil {
			t.Fatal("the topic went before its last consumer")
		}
		if b.close(); r.Catalog().Topic(name) != nil {
			t.Error("the topic outlived its last channel")
		}

		r.subscribeTo(req, 1)
		r.subscribe("c#ephemeral", 1)
		r.powerCut()
		if r.Catalog().Topic(name) != nil || len(r.Catalog().Topic(topic).Channels) > 0 {
			t.Error("ephemerals outlived a crash")
		}
	})
}

func TestEphemeralTopicDropsItsOldest(t *testing.T) {
	const name, sent = "t#ephemeral", 60
	simulate(t, func(t *testing.T, r *rig) {
		c := r.subscribeTo(broker.Request{Topic: name, Channel: "c"}, 0)
		for _, body := range numbered("", 0, sent) {
			r.must(r.tryPublish(name, body+strings.Repeat(".", 512<<10)))
		}
		if held := r.Stats(name)[0].Partitions[0].DiskBytes; held > 18<<20 {
			t.Errorf("the topic holds %d bytes", held)
		}
		c.SetReady(5)
		got := c.drain()
		for i := range got {
			got[i] = strings.TrimRight(got[i], ".")
		}
		if len(got) < 25 || len(got) == sent {
			t.Errorf("%d of %d messages were kept", len(got), sent)
		}
		sameBodies(t, got, numbered("", sent-len(got), sent))
	})
}

func TestAutoCreationCanBeOff(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		if err := r.tryPublish(topic, "1"); !errors.Is(err, catalog.ErrTopicNotFound) {
			t.Errorf("publishing to a missing topic: %v", err)
		}
	}, func(c *broker.Config) { c.AutoCreate = false })
}

func TestAcknowledgementDuringASlowSyncIsStoredSoon(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false)
		c := r.subscribe("c", 1)
		r.publish("1")
		got, release := c.expect("1"), make(chan struct{})
		c.SetReady(0)
		r.fs.SetHook(func(crashfs.Op) error { <-release; return nil })
		w := r.send(1, "2")
		synctest.Wait()
		c.finish(got...)
		time.Sleep(30 * time.Millisecond)
		close(release)
		r.receipt(w)
		time.Sleep(ackDelay)
		r.powerCut()
		r.subscribe("c", 10).expect("2")
	})
}

func TestTimeoutsLetFreshMessagesThrough(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.publish("poison", "good")
		c := r.subscribe("c", 1)
		for range 100 {
			if c.take()[0].body == "good" {
				return
			}
			time.Sleep(time.Minute)
		}
		t.Error("100 timeouts, and the next message never came")
	})
}

func TestDelayedRequeuesLetFreshMessagesThrough(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.publish(append(numbered("", 0, 20), "good")...)
		c := r.subscribe("c", 1)
		for range 1000 {
			d := c.take()[0]
			if d.body == "good" {
				return
			}
			time.Sleep(100 * time.Millisecond)
			c.Requeue(d.id, time.Second)
		}
		t.Error("1000 deliveries, and the good message never came")
	})
}

func TestDelaysAreCountedAfterARestart(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.publish("1")
		c := r.subscribe("c", 1)
		c.Requeue(c.expect("1")[0].id, time.Hour)
		r.restart()
		if s := r.channelStats("c"); s.Deferred != 1 {
			t.Errorf("deferred %d, depth %d", s.Deferred, s.Depth)
		}
	})
}
