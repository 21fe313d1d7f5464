package partition

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs"
)

type slowFS struct {
	vfs.FS
	slow *atomic.Bool
}
type slowFile struct {
	vfs.File
	slow *atomic.Bool
}

func (s slowFS) Open(n string, m vfs.Mode) (vfs.File, error) {
	f, err := s.FS.Open(n, m)
	return slowFile{f, s.slow}, err
}
func (s slowFile) ReadAt(p []byte, at int64) (int, error) {
	n, err := s.File.ReadAt(p, at)
	if s.slow.CompareAndSwap(true, false) {
		time.Sleep(200 * time.Millisecond)
	}
	return n, err
}

type wait chan error

func (w wait) Confirm(_ message.Receipt, err error) { w <- err }

type sink struct{}

func (sink) Offer() bool   { return false }
func (sink) TimedOut(int)  {}
func (sink) Withdrawn(int) {}
func (sink) Dropped(error) {}

// realEnv runs on the real clock, and starts its tasks with start.
func realEnv(start func(task func())) *Env {
	origin := time.Now()
	return &Env{
		Node: 1, Life: 1, Cache: NewCache(1 << 20), Budget: channel.NewBudget(1 << 20), Logger: slog.Default(), Delays: NewDelays(time.Minute, 1000, 500),
		Now: func() channel.Now {
			return channel.Now{Mono: channel.Instant(time.Since(origin)), Wall: time.Now().UnixNano()}
		},
		Go:        start,
		AfterFunc: func(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) },
	}
}

// loneTopic has one channel and one replica.
func loneTopic(e segment.Epoch, policy catalog.Policy) *catalog.Topic {
	return &catalog.Topic{ID: 1, Name: "t", Fsync: true, Channels: []catalog.Channel{{ID: 1, Name: "c", FromStart: true, Policy: policy}},
		Partitions: []catalog.Placement{{Leader: 1, Epoch: e, Replicas: []catalog.NodeID{1}, InSync: []catalog.NodeID{1}, MinInSync: 1}}}
}

// The race detector would see the old fetch touch the cursor that the new leader has.
func TestFetchThatOutlivesItsLeaderGetsNothing(t *testing.T) {
	slow, env := new(atomic.Bool), realEnv(func(f func()) { go f() })
	topic := func(e segment.Epoch) *catalog.Topic { return loneTopic(e, catalog.Policy{}) }
	r := NewReplica(env, Storage{FS: slowFS{vfs.NewMem(), slow}, Dir: "p"}, topic(1), 0)
	defer r.Close()
	r.Place(topic(1))
	p, _ := r.Leader()
	done := make(wait, 1)
	confirmed := func() {
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	}
	var b message.Batch
	for range 1000 {
		b.Add(&message.Record{Body: []byte("x")})
	}
	if err := p.Publish(b, done); err != nil {
		t.Fatal(err)
	}
	confirmed()
	terms := Terms{Timeout: time.Minute, MaxTimeout: time.Minute}
	old, _ := p.Attach(1, terms, sink{})
	slow.Store(true)
	fetched := make(chan int)
	go func() {
		_, n := old.Fetch(nil, 1)
		fetched <- n
	}()
	for slow.Load() {
		time.Sleep(time.Millisecond)
	}
	r.Place(topic(2))
	p, _ = r.Leader()
	p.Settle(done)
	confirmed()
	c, _ := p.Attach(1, terms, sink{})
	c.Fetch(nil, 1000)
	for i := range 300 {
		c.Finish(message.AppendID(nil, message.NewID(0, message.Offset(2*i))), nil)
		p.Settle(done)
		confirmed()
		time.Sleep(time.Millisecond)
	}
	<-fetched
	if _, n := old.Fetch(nil, 1); n != 0 {
		t.Errorf("a deposed leader handed out %d messages", n)
	}
}
