package broker_test

import (
	"bytes"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
)

// reads counts the bytes read from a file system, and can fail the reads.
type reads struct {
	bytes  atomic.Int64
	broken atomic.Bool
}

type watchedFS struct {
	vfs.FS
	*reads
}

type watchedFile struct {
	vfs.File
	*reads
}

func (w watchedFS) Open(name string, mode vfs.Mode) (vfs.File, error) {
	f, err := w.FS.Open(name, mode)
	return watchedFile{f, w.reads}, err
}

func (w watchedFile) ReadAt(p []byte, at int64) (int, error) {
	if w.broken.Load() {
		return 0, syscall.EIO
	}
	w.bytes.Add(int64(len(p)))
	return w.File.ReadAt(p, at)
}

func TestLargeBatchIsReadOnceWhenTheCacheIsFull(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.must(r.tryPublish(topic, numbered("", 0, 1000)...))
		c := r.subscribe("c", 1)
		r.reads.bytes.Store(0)
		for range 100 {
			c.finish(c.take()...)
		}
		if synctest.Wait(); r.reads.bytes.Load() > 100<<10 {
			t.Errorf("read %d more bytes for 100 messages of a batch in hand", r.reads.bytes.Load())
		}
	}, func(c *broker.Config) { c.CacheBytes = 0 })
}

func TestReadErrorIsTriedAgainLater(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.publish("1")
		r.reads.broken.Store(true)
		c := r.subscribe("c", 1)
		c.expect()
		r.reads.broken.Store(false)
		time.Sleep(time.Second)
		c.expect("1")
	})
}

func TestMissingOldestSegmentIsDamage(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, true, "c")
		want := numbered("A", 0, 100)
		r.publish(want...)
		if err := r.SkipDamaged(t.Context(), topic, "c"); !errors.Is(err, broker.ErrNoDamage) {
			t.Errorf("skipping with no damage: %v", err)
		}
		r.stop()
		r.must(r.fs.Remove(r.files(".seg")[0]))
		r.start()
		c := r.subscribe("c", 1)
		time.Sleep(time.Minute)
		if c.expect(); r.Health(r.Stats("")) == nil {
			t.Error("the loss is not reported")
		}

		r.restart() // which forgets what was found
		r.must(r.SkipDamaged(t.Context(), topic, "c"))
		sameBodies(t, r.subscribe("c", 1).drain(), want[r.partitionStats().Start:])
	})
}

func TestPartitionThatWillNotOpenStopsNoOther(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(2, false, "c")
		var bodies [2][]string
		for key := range strings.SplitSeq("ABCDEFGH", "") {
			number := message.PartitionOf([]byte(key), 2)
			bodies[number] = append(bodies[number], key)
			r.publish(key)
		}
		r.stop()
		file := r.files(".seg")[0]
		good := r.read(file)
		r.write(file, []byte(strings.Repeat("x", 300)))
		r.start()
		c := r.subscribe("c", 10)
		sameBodies(t, c.drain(), bodies[1])
		r.subscribe("new", 1).expect()

		r.write(file, good)
		time.Sleep(2 * time.Second)
		sameBodies(t, c.drain(), bodies[0])
	})
}

func TestMissingSegmentOfATopicWithoutFsyncIsLogged(t *testing.T) {
	var log bytes.Buffer
	simulate(t, func(t *testing.T, r *rig) {
		cmd := broker.NewTopic(topic)
		cmd.Fsync = false
		r.must(r.CreateTopic(t.Context(), cmd))
		r.must(r.CreateChannel(t.Context(), topic, "c"))
		want := numbered("", 0, 100)
		r.publish(want...)
		r.stop()
		r.must(r.fs.Remove(r.files(".seg")[0]))
		r.start()
		c := r.subscribe("c", 1)
		time.Sleep(time.Second)
		sameBodies(t, c.drain(), want[r.partitionStats().Start:])
	}, func(c *broker.Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	if !strings.Contains(log.String(), "channel=c from=0 to=") {
		t.Errorf("the log says %q", log.String())
	}
}

func heapBytes() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestLargeBatchesInUseAreBounded(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false)
		for i := range 48 {
			r.must(r.CreateChannel(t.Context(), topic, strings.Repeat("c", i+1)))
		}
		r.must(r.tryPublish(topic, "1", strings.Repeat("x", 1<<20)))
		before := heapBytes()
		for i := range 48 {
			r.subscribe(strings.Repeat("c", i+1), 1).expect("1")
		}
		if grew := heapBytes() - before; grew > 24<<20 {
			t.Errorf("the heap grew by %d MB with no cache", grew>>20)
		}
	}, func(c *broker.Config) { c.CacheBytes = 0 })
}
