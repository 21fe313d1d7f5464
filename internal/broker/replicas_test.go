package broker_test

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs/crashfs"
)

func kb(i int) string { return fmt.Sprintf("%04d%04000d", i, 0) }

func (m *member) free() int64 {
	s, _ := m.fs.Space()
	return s.Free
}

func down(c *cluster, m *member) catalog.Command {
	n, _ := c.state.Node(m.id)
	return catalog.SetDown{Node: m.id, Life: n.Life, Down: true}
}

func (c *client) consume(pause time.Duration) (n int) {
	for {
		time.Sleep(pause)
		got := c.take()
		if len(got) == 0 {
			return n
		}
		c.finish(got...)
		n += len(got)
	}
}

// A follower at the watermark takes none of the acknowledgements that would free its disk.
func TestFullFollowerGetsItsRoomBack(t *testing.T) {
	for _, nodes := range []int{2, 3} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			simulateCluster(t, nodes, 1, func(t *testing.T, c *cluster) {
				c.createTopic(1, nodes, false, "c")
				c.leader(0).fs.SetCapacity(2<<20 + 32<<10)
				for i, m := range c.others(0) {
					m.fs.SetCapacity(2<<20 - int64(i)*32<<10)
				}
				n := 0
				for ; c.leader(0).tryPublish(topic, kb(n)) == nil; n++ {
					time.Sleep(20 * time.Millisecond)
				}
				time.Sleep(lull)
				if got := c.leader(0).subscribe("c", 10).consume(300 * time.Millisecond); got < n {
					t.Errorf("consumed %d of %d", got, n)
				}
				time.Sleep(time.Minute)
				err := c.leader(0).tryPublish(topic, "x")
				if p := c.placement(0); err != nil || len(p.InSync) < nodes {
					t.Errorf("a minute after all was consumed: in sync %v, publish: %v", p.InSync, err)
				}
			})
		})
	}
}

// Another program fills every disk.
func TestConsumersDrainWhenEveryDiskFills(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 3, true, "c")
		for i := range 100 {
			c.leader(0).publish("K" + kb(i))
		}
		time.Sleep(3 * lull)
		for _, m := range c.nodes {
			s, _ := m.fs.Space()
			m.fs.SetCapacity(s.Total - s.Free)
		}
		sub := c.nodes[0].subscribe("c", 10)
		n := 0
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			for _, d := range sub.take() {
				sub.Finish(message.AppendID(nil, d.id))
				n++
			}
		}
		err := c.nodes[0].tryPublish(topic, "x")
		if n < 100 || err != nil {
			t.Errorf("delivered %d of 100; publishing: %v", n, err)
		}
	})
}

// A first channel starts at the leader's oldest message, which a follower may have deleted.
func TestFirstChannelMayStartBelowAFollowersLog(t *testing.T) {
	simulateCluster(t, 2, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 2, true, "c")
		a, b := c.leader(0), c.others(0)[0]
		for i := range 60 {
			a.publish("K" + kb(i))
		}
		sub := a.subscribe("c", 10)
		sub.consume(100 * time.Millisecond)
		sub.close()
		time.Sleep(lull)
		s, _ := b.fs.Space()
		b.fs.SetCapacity(s.Total - s.Free + 100<<10) // low, but above the watermark
		time.Sleep(lull)
		a.must(a.DeleteChannel(t.Context(), topic, "c"))
		a.must(a.CreateChannel(t.Context(), topic, "d"))
		a.publish("Knew")
		time.Sleep(lull)
		a.stop()
		a.Broker = nil
		c.apply(down(c, a))
		time.Sleep(lull)
		sub = b.subscribe("d", 10)
		n := sub.consume(5 * time.Second)
		st := c.statsOf(0)
		for _, ch := range st.Channels {
			if len(ch.Damage) > 0 || n == 0 {
				t.Errorf("delivered %d; depth %d; damage %v", n, ch.Depth, ch.Damage)
			}
		}
	})
}

// One copy has a bad bit, one has lost its files, and the whole one starts last.
func TestBrokenCopiesWaitForTheWholeOne(t *testing.T) {
	for _, rolled := range []bool{false, true} {
		t.Run(fmt.Sprint("trimmed=", rolled), func(t *testing.T) {
			simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
				c.createTopic(1, 3, false, "c")
				a, b, whole := c.leader(0), c.others(0)[0], c.others(0)[1]
				if rolled { // retention has deleted a segment
					for i := range 40 {
						a.publish(kb(i))
					}
					sub := a.subscribe("c", 100)
					sub.consume(100 * time.Millisecond)
					sub.close()
					time.Sleep(lull)
					s, _ := whole.fs.Space()
					whole.fs.SetCapacity(s.Total - s.Free + 100<<10)
					time.Sleep(lull)
				}
				want := numbered("", 0, 20)
				a.publish(want...)
				time.Sleep(3 * lull)
				for _, m := range []*member{a, b, whole} {
					m.stop()
					c.with(func() { m.Broker = nil })
				}
				for _, m := range []*member{b, whole, a} {
					c.apply(down(c, m))
				}
				if rolled {
					a.must(a.fs.RemoveAll(broker.TopicsDir + "/1/0"))
				} else {
					a.flip(want[10])
				}
				b.must(b.fs.RemoveAll(broker.TopicsDir + "/1/0"))
				time.Sleep(lull)
				a.join()
				b.join()
				time.Sleep(3 * lull)
				whole.join()
				time.Sleep(3 * lull)
				sub := c.leader(0).subscribe("c", 100)
				time.Sleep(lull)
				if got := sub.take(); len(got) != len(want) {
					t.Errorf("rolled=%v: %d of %d confirmed messages are left; %+v; whole copy's files %v", rolled, len(got), len(want), *c.placement(0), whole.files(".seg"))
				}
			})
		})
	}
}

func TestCommitsDoNotWaitForTheThrottle(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 3, false, "c")
		a, b := c.leader(0), c.others(0)[0]
		c.sever(a, b)
		time.Sleep(lull)
		a.publish(strings.Repeat("0", 60000))
		time.Sleep(lull)
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(1100 * time.Millisecond)))
		gate := make(chan struct{})
		a.fs.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.OpSync {
				<-gate
			}
			return nil
		})
		done := make(chan error)
		go func() { done <- a.tryPublish(topic, "x") }()
		c.mend()
		before := b.free()
		for b.free() == before {
			time.Sleep(time.Millisecond)
		}
		start := time.Now()
		close(gate)
		a.must(<-done)
		if d := time.Since(start); d > 50*time.Millisecond {
			t.Errorf("the confirm came %v after the leader's sync", d)
		}
	}, func(config *broker.Config) { config.CatchUpRate = 256 << 10 })
}

func TestHandOverKeepsAcknowledgementsAndDelays(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 3, false, "c")
		a, b := c.leader(0), c.others(0)[0]
		a.publish("1", "2")
		sub := a.subscribe("c", 10)
		got := sub.await("1", "2")
		sub.finish(got[0])
		sub.Requeue(got[1].id, time.Hour)
		a.HandOver()
		a.stop()
		a.Broker = nil
		sub = b.subscribe("c", 10)
		time.Sleep(lull)
		if again := sub.take(); len(again) > 0 {
			t.Errorf("again: %+v", again)
		}
	})
}

func TestLargeBatchesAreStoredOnceThroughElections(t *testing.T) {
	for seed := range uint64(2) {
		simulateCluster(t, 3, seed, func(t *testing.T, c *cluster) {
			cmd := broker.NewTopic(topic)
			cmd.Partitions, cmd.Replicas, cmd.Fsync = 1, 3, seed%2 == 0
			m := c.nodes[0]
			m.must(m.CreateTopic(t.Context(), cmd))
			m.must(m.CreateChannel(t.Context(), topic, "c"))
			time.Sleep(lull)
			for _, m := range c.nodes {
				m.fs.SetHook(func(op crashfs.Op) error {
					if op.Kind == crashfs.OpWrite {
						pause := unix.NsecToTimeval(200_000) // in real time, so that batches arrive during a write
						_, _ = unix.Select(0, nil, nil, nil, &pause)
					}
					return nil
				})
			}
			var wg sync.WaitGroup
			var mu sync.Mutex
			ok := map[uint32]bool{}
			for w := range 6 {
				wg.Go(func() {
					for i := range 40 {
						body := strings.Repeat(fmt.Sprintf("%d/%03d ", w, i), 6000)
						if err := c.nodes[w%3].tryPublish(topic, body); err == nil {
							mu.Lock()
							ok[crc32.ChecksumIEEE([]byte(body))] = true
							mu.Unlock()
						}
						c.lag(20)
					}
				})
			}
			wg.Go(func() {
				rng := rand.New(rand.NewPCG(seed, 9))
				for range 25 {
					c.lag(80)
					if a := rng.IntN(3); rng.IntN(4) > 0 {
						c.resign(0, c.nodes[a])
					} else {
						c.sever(c.nodes[a], c.nodes[(a+1)%3])
						c.mend()
					}
				}
			})
			wg.Wait()
			time.Sleep(5 * lull)
			sub := c.leader(0).subscribe("c", 1000)
			time.Sleep(lull)
			seen := map[uint32]int{}
			for _, d := range sub.take() {
				seen[crc32.ChecksumIEEE([]byte(d.body))]++
			}
			if len(ok) == 0 {
				t.Error("nothing was confirmed")
			}
			for k := range ok {
				if seen[k] != 1 {
					t.Errorf("seen %d times", seen[k])
				}
			}
		})
	}
}
