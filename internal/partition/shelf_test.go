package partition

import (
	"log/slog"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay/delaytest"
	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
)

// stepper is a lone replica whose tasks run, and whose clock moves, only when the test says so.
type stepper struct {
	*Replica
	p     *Partition
	tasks []func()
	now   time.Duration
}

type idleTimer struct{}

func (idleTimer) Reset(time.Duration) bool { return true }
func (idleTimer) Stop() bool               { return true }

func newStepper(t *testing.T, channels ...catalog.ChannelID) *stepper {
	s, fsys := new(stepper), vfs.NewMem()
	env := &Env{Node: 1, Life: 1, Cache: NewCache(1 << 20), Budget: channel.NewBudget(1 << 20), Logger: slog.Default(), Delays: NewDelays(time.Minute, 1000, 500),
		Now:       func() channel.Now { return channel.Now{Mono: channel.Instant(s.now), Wall: int64(time.Hour + s.now)} },
		Go:        func(f func()) { s.tasks = append(s.tasks, f) },
		AfterFunc: func(time.Duration, func()) Timer { return idleTimer{} },
		Admit:     func(int) error { return nil }}
	topic := &catalog.Topic{ID: 1, Name: "t", Fsync: true,
		Partitions: []catalog.Placement{{Leader: 1, Epoch: 1, Replicas: []catalog.NodeID{1}, InSync: []catalog.NodeID{1}, MinInSync: 1}}}
	for _, id := range channels {
		topic.Channels = append(topic.Channels, catalog.Channel{ID: id, Name: "c", FromStart: true})
	}
	s.Replica = NewReplica(env, Storage{FS: fsys, Dir: "p", OpenDelays: delaytest.Opener(fsys)}, topic, 0)
	t.Cleanup(func() { _ = s.Close() })
	s.Place(topic)
	s.p, _ = s.Leader()
	s.run()
	return s
}

func (s *stepper) step() {
	task := s.tasks[0]
	s.tasks = s.tasks[1:]
	task()
}

func (s *stepper) run() {
	for len(s.tasks) > 0 {
		s.step()
	}
}

func (s *stepper) publishDelayed(t *testing.T, delay time.Duration) {
	var b message.Batch
	b.Add(&message.Record{Body: []byte("x"), Terms: message.Terms{Delay: delay}})
	if err := s.p.Publish(b, nil); err != nil {
		t.Fatal(err)
	}
}

func TestChannelsTakeTurnsToShelve(t *testing.T) {
	s := newStepper(t, 1, 2, 3)
	for range 40 {
		s.publishDelayed(t, time.Hour)
		s.step()
	}
	for id, ch := range s.p.Stats().Channels {
		if ch.Indexed < ch.Deferred/2 {
			t.Errorf("channel %d has shelved %d of %d", id, ch.Indexed, ch.Deferred)
		}
	}
}

func TestRecallWaitsWhileNothingCommits(t *testing.T) {
	s := newStepper(t, 1)
	for range 100 {
		var b message.Batch
		b.Add(&message.Record{Body: make([]byte, 256<<10), Terms: message.Terms{Delay: time.Hour, TTL: time.Second}})
		if err := s.p.Publish(b, nil); err != nil {
			t.Fatal(err)
		}
		s.run()
	}
	s.now, s.p.flushing = 2*time.Hour, true // a write that does not end
	s.p.tick()
	s.run()
	if held := s.p.channels[0].holding; held == 0 || held > 2*cloggedBytes {
		t.Errorf("%d bytes are recalled", held)
	}
}

func TestAnEmptyIndexStaysUntilItsLastRemovalIsRecorded(t *testing.T) {
	s := newStepper(t, 1)
	maintain := func(times int) {
		for range times {
			s.now += time.Second
			s.Maintain(time.Nanosecond)
			s.run()
		}
	}
	s.publishDelayed(t, time.Hour)
	s.run()
	maintain(5)
	if start := s.p.Extent().Start; start != 1 {
		t.Fatalf("the log starts at %d", start)
	}
	if _, err := s.p.SteerDelayed(1, Skip, 1, nil); err != nil {
		t.Fatal(err)
	}
	s.run()
	maintain(1)

	afterKill, err := openJournal(s.storage, true, false, s.logger)
	if err != nil || len(afterKill.damage) > 0 {
		t.Fatalf("error %v, damage %v", err, afterKill.damage)
	}
	maintain(5)
	if exists, _ := s.p.index.status(); exists {
		t.Error("the empty index is kept")
	}
}
