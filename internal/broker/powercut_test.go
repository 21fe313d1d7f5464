package broker_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs/crashfs"
)

// moment is a node just as the power went, with what its clients had seen.
type moment struct {
	op        crashfs.Op
	fs        *crashfs.FS
	keeper    *keeper
	confirmed int             // batches
	delivered map[string]bool // bodies
	acked     map[string]bool
}

// The power goes at every write, sync, rename and delete of a run that makes a
// topic, publishes, consumes in key order, rolls segments and deletes old ones.
func TestPowerCutAtEveryStep(t *testing.T) {
	const rounds = 24
	batch := func(i int) []string { return slices.Concat(numbered("A", 2*i, 2*i+2), numbered("B", i, i+1)) }
	var moments []moment
	simulate(t, func(_ *testing.T, r *rig) {
		var mu sync.Mutex
		now := moment{delivered: map[string]bool{}, acked: map[string]bool{}}
		note := func(f func()) { mu.Lock(); defer mu.Unlock(); f() }
		r.fs.SetHook(func(op crashfs.Op) error {
			note(func() {
				for range 3 {
					fs := r.fs.Crash(uint64(len(moments)))
					moments = append(moments, moment{op, fs, r.keeper.clone(), now.confirmed, maps.Clone(now.delivered), maps.Clone(now.acked)})
				}
			})
			return nil
		})
		r.createTopic(1, true)
		c := r.subscribe("c", 2)
		for i := range rounds {
			r.receipt(r.send(message.Sequence(i+1), batch(i)...))
			note(func() { now.confirmed++ })
			for _, d := range c.take() {
				note(func() { now.delivered[d.body], now.acked[d.body] = true, true })
				c.finish(d)
			}
			time.Sleep(time.Duration(i%4) * time.Second)
		}
		if r.partitionStats().Start == 0 {
			t.Error("the run deleted no segment")
		}
	}, func(c *broker.Config) { c.Retention, c.SegmentBytes = time.Second, 2<<10 })

	kinds := map[crashfs.OpKind]bool{}
	for i, m := range moments {
		kinds[m.op.Kind] = true
		simulate(t, func(t *testing.T, r *rig) {
			r.stop()
			r.fs, r.keeper = m.fs, m.keeper
			r.start()
			where := fmt.Sprintf("cut %d, before %v", i, m.op)
			if err := r.Health(r.Stats("")); err != nil {
				t.Fatalf("%s: %v", where, err)
			}
			if r.Catalog().Topic(topic) == nil {
				r.createTopic(1, true)
			}
			// The producer sends again the batch that had no answer, and goes on.
			for n := m.confirmed; n < m.confirmed+2; n++ {
				if got := r.receipt(r.send(message.Sequence(n+1), batch(n)...)).ID.Offset(); int(got) != 3*n {
					t.Fatalf("%s: batch %d is at offset %d", where, n, got)
				}
			}
			got := r.subscribe("c", 5).drain()
			for key, total := range map[string]int{"A": 2 * (m.confirmed + 2), "B": m.confirmed + 2} {
				ofKey := slices.DeleteFunc(slices.Clone(got), func(body string) bool { return body[:1] != key })
				all, first := numbered(key, 0, total), total-len(ofKey)
				if first < 0 || first > 0 && !m.acked[all[first-1]] || m.delivered[all[min(first+1, total-1)]] {
					t.Fatalf("%s: key %s went on from %d, which skips a message or repeats more than one", where, key, first)
				}
				sameBodies(t, ofKey, all[first:])
			}
		})
	}
	for _, kind := range []crashfs.OpKind{crashfs.OpWrite, crashfs.OpSync, crashfs.OpRename, crashfs.OpRemove, crashfs.OpSyncDir} {
		if !kinds[kind] {
			t.Errorf("the power never went at a %s", kind)
		}
	}
}
