package broker_test

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/vfs/crashfs"
)

const partitionDir = broker.TopicsDir + "/1/0"

// files lists the partition's files that end in suffix.
func (r *rig) files(suffix string) (names []string) {
	all, err := r.fs.List(partitionDir)
	r.must(err)
	for _, name := range all {
		if strings.HasSuffix(name, suffix) {
			names = append(names, path.Join(partitionDir, name))
		}
	}
	return names
}

func (r *rig) read(name string) []byte {
	size, err := r.fs.Size(name)
	r.must(err)
	f, err := r.fs.Open(name, vfs.Read)
	r.must(err)
	data := make([]byte, size)
	_, err = f.ReadAt(data, 0)
	r.must(errors.Join(err, f.Close()))
	return data
}

func (r *rig) write(name string, data []byte) {
	f, err := r.fs.Open(name, vfs.Create)
	r.must(err)
	_, err = f.WriteAt(data, 0)
	r.must(errors.Join(err, f.Sync(), f.Close()))
}

// flip damages the stored copy of body, and returns its file.
func (r *rig) flip(body string) string {
	for _, name := range r.files(".seg") {
		if data := r.read(name); bytes.Contains(data, []byte(body)) {
			data[bytes.Index(data, []byte(body))] ^= 1
			r.write(name, data)
			return name
		}
	}
	r.t.Fatalf("no segment holds %.8q", body)
	return ""
}

func TestIndexFilesAreRebuilt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		want := numbered("", 0, 100)
		r.publish(want...)
		c := r.subscribe("c", 100)
		for i, d := range c.expect(want...) {
			if i%10 != 5 {
				c.finish(d)
			}
		}
		r.stop()
		indexes := r.files(".idx")
		r.must(r.fs.Remove(indexes[0]))
		r.write(indexes[1], r.read(indexes[2]))
		r.write(indexes[2], []byte("garbage"))
		r.start()
		sameBodies(t, r.subscribe("c", 100).drain(), slices.DeleteFunc(want, func(body string) bool { return body[3] != '5' }))
	})
}

func TestDiskFillsToTheWatermarkAndDrains(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, true, "c")
		r.fs.SetCapacity(4 * minFree)
		time.Sleep(time.Second)
		var stored []string
		for _, body := range numbered("A", 0, 5000) {
			err := r.tryPublish(topic, body)
			if errors.Is(err, broker.ErrDiskFull) {
				break
			}
			r.must(err)
			stored = append(stored, body)
		}
		if space, _ := r.fs.Space(); len(stored) < 500 || space.Free < minFree/2 {
			t.Fatalf("stored %d messages, leaving %d bytes", len(stored), space.Free)
		}
		r.powerCut()
		c := r.subscribe("c", 1)
		var got []string
		for range stored {
			next := c.take()
			c.finish(next...)
			got = append(got, bodiesOf(next)...)
			time.Sleep(10 * time.Millisecond)
		}
		sameBodies(t, got, stored)
		r.publish("A, with room again")
	})
}

func TestAnotherProgramFillsTheDisk(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, true, "c")
		stored := numbered("A", 0, 50)
		r.publish(stored...)
		time.Sleep(3 * time.Second)
		c := r.subscribe("c", 1)
		space, _ := r.fs.Space()
		r.fs.SetCapacity(space.Total - space.Free)

		if err := r.tryPublish(topic, "A, refused"); !errors.Is(err, broker.ErrDiskFull) {
			t.Fatalf("publishing to a full disk: %v", err)
		}
		c.finish(c.expect(stored[0])...)
		time.Sleep(2 * time.Second) // the reserve is given up
		sameBodies(t, c.drain(), stored[1:])
		if err := r.Health(nil); !errors.Is(err, broker.ErrDiskFull) {
			t.Errorf("health: %v", err)
		}

		r.fs.SetCapacity(space.Total)
		r.publish("A, with room again")
		r.powerCut()
		r.subscribe("c", 10).expect("A, with room again")
	})
}

func TestFailedSyncConfirmsNothingAndThePartitionRecovers(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false)
		c := r.subscribe("c", 0)
		r.receipt(r.send(1, "1"))
		var failed atomic.Bool
		r.fs.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.OpSync && !failed.Swap(true) {
				return syscall.EIO
			}
			return nil
		})
		for range 2 { // the sync is not simply tried again
			if _, err := r.send(2, "2").Wait(t.Context()); !errors.Is(err, syscall.EIO) {
				t.Fatalf("publishing after a failed sync: %v", err)
			}
		}
		if !errors.Is(r.Health(r.Stats("")), syscall.EIO) {
			t.Errorf("health: %v", r.Health(r.Stats("")))
		}

		epoch := r.Catalog().Topic(topic).Partitions[0].Epoch
		time.Sleep(2 * time.Second)
		r.receipt(r.send(2, "2"))
		if now := r.Catalog().Topic(topic).Partitions[0].Epoch; now != epoch+1 {
			t.Errorf("the partition went from epoch %d to %d", epoch, now)
		}
		c.SetReady(2)
		c.expect("1", "2")
		r.powerCut()
		r.subscribe("c", 10).expect("1", "2")
	})
}

func TestBitFlipInAnOldSegment(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, true, "ordered", "plain")
		r.must(r.SetOrder(t.Context(), topic, "plain", catalog.OrderNone))
		want := numbered("A", 0, 100)
		r.publish(want...)
		r.stop()
		file := r.flip(want[30])
		r.start()

		sameBodies(t, r.subscribe("plain", 10).drain(), slices.Concat(want[:30], want[31:]))
		ordered := r.subscribe("ordered", 10)
		sameBodies(t, ordered.drain(), want[:30])
		health := r.Health(r.Stats(""))
		if health == nil || !strings.Contains(health.Error(), file) || !strings.Contains(health.Error(), "offsets 30 to 30") {
			t.Fatalf("health: %v", health)
		}
		if !r.channelStats("ordered").Halted || r.channelStats("plain").Depth != 1 {
			t.Errorf("stats: %+v", r.partitionStats())
		}

		r.must(r.SkipDamaged(t.Context(), topic, "ordered"))
		r.must(r.SkipDamaged(t.Context(), topic, "plain"))
		sameBodies(t, ordered.drain(), want[31:])
		r.must(r.Health(r.Stats("")))
	})
}

func TestBitFlipInAMessageThatWaitsBehindItsKey(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		want := numbered("A", 0, 100)
		r.publish(want...)
		c := r.subscribe("c", 10)
		first := c.expect(want[0])
		r.flip(want[1])
		c.finish(first...)
		c.expect()
		if r.Health(r.Stats("")) == nil {
			t.Fatal("the damage is not reported")
		}
		r.must(r.SkipDamaged(t.Context(), topic, "c"))
		sameBodies(t, c.drain(), want[2:])
	})
}

// Damage to any one byte of the active segment, its state entries included,
// loses no message in silence.
func TestBitFlipAnywhereInTheActiveSegment(t *testing.T) {
	var data []byte
	var stopped *rig
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "first")
		r.publish("before")
		r.must(r.CreateChannel(t.Context(), topic, "c"))
		r.publish("1", "2")
		r.restart()
		r.publish("3")
		r.stop()
		stopped, data = r, r.read(r.files(".seg")[0])
	})
	for at := 0; at < len(data); at += 5 {
		simulate(t, func(t *testing.T, r *rig) {
			r.stop()
			r.fs, r.keeper = stopped.fs.Crash(0), stopped.keeper.clone()
			damaged := bytes.Clone(data)
			damaged[at] ^= 4
			r.write(r.files(".seg")[0], damaged)
			r.start()
			got := slices.DeleteFunc(r.subscribe("c", 10).drain(), func(body string) bool { return body == "before" })
			if named := len(r.channelStats("c").Damage); len(got)+named < 3 || !slices.IsSorted(got) {
				t.Fatalf("byte %d: got %q, with %d damaged", at, got, named)
			}
		})
	}
}

func TestWallClockJumps(t *testing.T) {
	for _, jump := range []time.Duration{time.Hour, -time.Hour} {
		var skew atomic.Int64
		simulate(t, func(t *testing.T, r *rig) {
			r.createTopic(1, false)
			c := r.subscribe("c", 2)
			first := r.receipt(r.send(1, "1", "2"))
			c.Requeue(c.expect("1", "2")[1].id, 30*time.Second)

			skew.Store(int64(jump))
			time.Sleep(29 * time.Second)
			c.expect()
			time.Sleep(time.Second)
			c.finish(c.expect("2")...)
			time.Sleep(29 * time.Second)
			c.expect()
			time.Sleep(time.Second)
			c.finish(c.expect("1")...)

			more := numbered("", 0, 50)
			r.publish(more...)
			if again := r.receipt(r.send(1, "1", "2")); again != first {
				t.Errorf("a retry was stored again, as %+v", again)
			}
			sameBodies(t, c.drain(), more)
		}, func(c *broker.Config) {
			c.Wall = func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
		})
	}
}

func TestDeletionThatACrashInterruptedIsFinished(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.publish("1")
		r.stop()
		r.must(r.keeper.Propose(t.Context(), catalog.DeleteTopic{Topic: topic}))
		r.start()
		synctest.Wait()
		if left, _ := r.fs.List(broker.TopicsDir); len(left)+len(r.Catalog().Tombstones(1)) > 0 {
			t.Errorf("folders %v, or their tombstones, are left", left)
		}
	})
}

func TestStartsOnADiskThatSomethingKeepsFilling(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, true, "c")
		want := numbered("A", 0, 10)
		r.publish(want...)
		time.Sleep(3 * time.Second)
		r.fs.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.OpWrite {
				space, _ := r.fs.Space()
				r.fs.SetCapacity(space.Total - space.Free)
			}
			return nil
		})
		c := r.subscribe("c", 1)
		c.finish(c.expect(want[0])...)
		time.Sleep(time.Minute)
		c.expect()
		r.powerCut()
		sameBodies(t, r.subscribe("c", 1).drain(), want)
	})
}

func TestPartitionThatKeepsFailingDisturbsNoOther(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(2, false, "c")
		r.fs.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.OpWrite && strings.HasPrefix(op.Name, partitionDir) {
				return syscall.EIO
			}
			return nil
		})
		publisher := r.NewPublisher(nil)
		for range 2 { // one for each partition
			done := broker.NewWaiter()
			r.must(publisher.Publish(t.Context(), topic, message.AnyPartition, batchOf("1"), done))
			_, _ = done.Wait(t.Context()) // the consumer shows which was stored
		}
		c := r.subscribe("c", 2)
		got := c.expect("1")
		time.Sleep(10 * time.Second)
		c.finish(got...)
		select {
		case <-c.done:
			t.Fatalf("the consumer ended with %v", c.err)
		default:
		}
		r.fs.SetHook(nil)
		time.Sleep(3 * time.Second)
		r.must(r.Health(r.Stats("")))
		r.must(r.tryPublish(topic, "A", "B", "C", "D", "E", "F"))
		if got := c.drain(); len(got) != 6 {
			t.Errorf("after the repair the same consumer got %q from the two partitions", got)
		}
	})
}
