package broker_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs/crashfs"
)

var stressSeeds = flag.Int("stress.seeds", 5, "how many seeds TestStress runs")

const (
	stressPartitions = 2
	stressLanes      = 3 // producers, each with keys of its own
	stressKeys       = 3 // of a lane; a batch has one message of each

	strictChannel  = "strict"  // is always in key or partition order
	looseChannel   = "loose"   // takes any order
	scratchChannel = "scratch" // is also emptied and deleted, and so is promised nothing
)

// step is a key's nth message, which is in its lane's batch of sequence n+1.
type step struct{ lane, key, n int }

const stepFormat = "%d %d %d"

type channelStep struct {
	channel string
	step
}

// stress is what a broker's clients have seen, over all its lives.
type stress struct {
	*rig
	seeds *rand.Rand
	// turn stands in for the topic's change lock, since waiting for a mutex stops the clock.
	turn chan struct{}

	mu        sync.Mutex
	dark      bool // the power has gone, so what happens now never did
	reopens   bool // partitions may fail in this life, and forget acknowledgements
	confirmed [stressLanes]int
	latest    [stressLanes][stressKeys]int // delivered on the strict channel
	ids       map[step]message.ID
	finished  map[channelStep]int // in which life
	life      int
}

// The seed fixes what each client does, but not how they interleave.
func TestStress(t *testing.T) {
	for seed := range uint64(*stressSeeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simulate(t, func(_ *testing.T, r *rig) {
				s := &stress{
					rig: r, seeds: rand.New(rand.NewPCG(seed, 0)), turn: make(chan struct{}, 1),
					ids: map[step]message.ID{}, finished: map[channelStep]int{},
				}
				r.createTopic(stressPartitions, true, strictChannel, looseChannel)
				for s.life = 1; s.life <= 4 && !r.t.Failed(); s.life++ {
					s.live()
				}
				s.settle()
			}, func(c *broker.Config) {
				c.Logger, c.Retention, c.MsgTimeout = slog.New(slog.DiscardHandler), time.Second, 100*time.Millisecond
				c.CacheBytes = []int64{0, 4 << 10, 1 << 20}[seed%3]
			})
		})
	}
}

func (s *stress) newRand() *rand.Rand { return rand.New(rand.NewPCG(s.seeds.Uint64(), 0)) }

func upTo(rng *rand.Rand, d time.Duration) time.Duration { return time.Duration(rng.Int64N(int64(d))) }

// nap sleeps for whole ticks, so that clients often wake together.
func nap(rng *rand.Rand, ticks int) {
	time.Sleep(time.Duration(rng.IntN(ticks+1)) * 10 * time.Millisecond)
}

// live runs clients for a while on a faulty disk, and then restarts the broker.
func (s *stress) live() {
	cut := s.breakDisk()
	ctx, stop := context.WithTimeout(s.t.Context(), 2500*time.Millisecond)
	defer stop()
	var clients sync.WaitGroup
	repeat := func(f func(*rand.Rand)) {
		rng := s.newRand()
		clients.Go(func() {
			for ; ctx.Err() == nil; nap(rng, 20) {
				f(rng)
			}
		})
	}
	for lane := range stressLanes {
		repeat(func(rng *rand.Rand) { s.produce(lane, 1+rng.IntN(3)) })
	}
	for _, channel := range []string{strictChannel, strictChannel, strictChannel, looseChannel, looseChannel, scratchChannel, "peek#ephemeral"} {
		repeat(func(rng *rand.Rand) { s.consume(rng, channel, upTo(rng, time.Second), true) })
	}
	repeat(s.operate)

	fs, keeper, powerCut := s.fs, s.keeper, s.seeds.IntN(2) == 0
	if powerCut {
		select {
		case <-cut:
		case <-ctx.Done():
		}
		s.mu.Lock()
		s.keeper.mu.Lock() // the catalog and the disk go at one moment
		s.dark, fs, keeper = true, s.fs.Crash(s.seeds.Uint64()), s.keeper.clone()
		s.keeper.mu.Unlock()
		s.mu.Unlock()
		stop()
	}
	clients.Wait()
	if !powerCut { // a restart would hide a channel that is stuck
		fs.SetHook(nil)
		time.Sleep(3 * time.Second) // failed partitions reopen
		s.settle()
	}
	s.stop()
	s.fs, s.keeper, s.dark = fs, keeper, false
	s.start()
}

// breakDisk has writes find the disk full, or syncs fail, now and then. What it
// returns is closed in the midst of some write.
func (s *stress) breakDisk() <-chan struct{} {
	kind, fault := crashfs.OpWrite, syscall.ENOSPC
	if s.reopens = s.seeds.IntN(3) == 0; s.reopens {
		kind, fault = crashfs.OpSync, syscall.EIO
	}
	cut, cutAt, every := make(chan struct{}), 1+s.seeds.Int64N(500), 40+s.seeds.Int64N(200)
	var ops atomic.Int64
	s.fs.SetHook(func(op crashfs.Op) error {
		n := ops.Add(1)
		if n == cutAt {
			close(cut)
		}
		if runtime.Gosched(); n%every == 0 && op.Kind == kind {
			return fault
		}
		return nil
	})
	return cut
}

// produce sends a lane's next batches at once, starting with one that may be a retry.
func (s *stress) produce(lane, batches int) {
	t, err := s.Topic(s.t.Context(), topic, broker.Refuse)
	if err != nil {
		s.t.Error(err)
		return
	}
	first := s.confirmed[lane]
	var waiters []*broker.Waiter
	for n := first; n < first+batches; n++ {
		batch, done := message.Batch{Producer: message.ProducerID(lane + 1), Sequence: message.Sequence(n + 1)}, broker.NewWaiter()
		for key := range stressKeys {
			batch.Add(&message.Record{Key: fmt.Append(nil, lane, key), Body: fmt.Appendf(nil, stepFormat, lane, key, n)})
		}
		if s.NewPublisher(nil).PublishAsIs(t, message.Partition(lane%stressPartitions), batch, done) != nil {
			break
		}
		waiters = append(waiters, done)
	}
	for i, done := range waiters {
		receipt, err := done.Wait(s.t.Context())
		s.note(func() {
			if err == nil {
				s.storedAt(step{lane, 0, first + i}, receipt.ID)
				s.confirmed[lane] = first + i + 1
			} else if i == 0 && errors.Is(err, broker.ErrSequence) {
				s.t.Errorf("lane %d, after %d confirmed batches: %v", lane, first, err)
			}
		})
	}
}

func (s *stress) note(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.dark {
		f()
	}
}

func (s *stress) storedAt(m step, id message.ID) {
	if known, ok := s.ids[m]; ok && known != id {
		s.t.Errorf("%+v is stored as %x and as %x", m, known, id)
	}
	s.ids[m] = id
}

func (s *stress) inTurn(f func()) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	f()
}

// consume is one subscription. A careless one also requeues, dawdles and forgets to answer.
func (s *stress) consume(rng *rand.Rand, channel string, lasts time.Duration, careless bool) {
	req := broker.Request{
		Topic: topic, Channel: channel, Partition: message.AnyPartition, Client: &broker.Client{},
		Sequential: careless && rng.IntN(8) == 0,
	}
	var sub *broker.Subscription
	var err error
	if s.inTurn(func() { sub, err = s.Subscribe(s.t.Context(), req) }); err != nil {
		return
	}
	defer s.inTurn(sub.Close)
	defer time.AfterFunc(lasts, sub.Stop).Stop()
	sub.SetReady(1 + rng.IntN(8))
	for err == nil {
		var runs []message.Run
		runs, err = sub.Next(nil)
		for id, m := range s.receive(channel, runs) {
			switch choice := rng.IntN(20); {
			case !careless || choice > 4:
				s.finish(sub, id, m)
			case choice > 1:
				sub.Requeue(id, time.Duration(rng.IntN(3))*30*time.Millisecond)
			case choice > 0:
				sub.Touch(id)
				nap(rng, 12)
				s.finish(sub, id, m)
			}
		}
	}
}

func (s *stress) receive(channel string, runs []message.Run) map[message.ID]channelStep {
	got := map[message.ID]channelStep{}
	for _, run := range runs {
		for record := range message.Records(run.Records) {
			m := channelStep{channel: channel}
			if _, err := fmt.Sscanf(string(record.Body), stepFormat, &m.lane, &m.key, &m.n); err != nil {
				s.t.Errorf("body %q: %v", record.Body, err)
			}
			s.note(func() { s.check(run.ID, m) })
			got[run.ID] = m
			run.ID++
		}
	}
	return got
}

func (s *stress) check(id message.ID, m channelStep) {
	s.storedAt(m.step, id)
	if m.channel != strictChannel {
		return
	}
	if s.finished[m] == s.life && !s.reopens {
		s.t.Errorf("%+v came again after it was finished", m)
	}
	if before := (channelStep{m.channel, step{m.lane, m.key, m.n - 1}}); m.n > 0 && s.finished[before] == 0 {
		s.t.Errorf("%+v came before the last of its key was finished", m)
	}
	latest := &s.latest[m.lane][m.key]
	if m.n < *latest {
		s.t.Errorf("%+v came after number %d of its key", m, *latest)
	}
	*latest = m.n
}

// finish holds mu meanwhile, so that the key's next message finds it noted.
func (s *stress) finish(sub *broker.Subscription, id message.ID, m channelStep) {
	s.note(func() {
		if len(sub.Finish(message.AppendID(nil, id))) == 0 {
			s.finished[m] = s.life
		}
	})
}

// operate makes one change, which the disk may fail.
func (s *stress) operate(rng *rand.Rand) {
	ctx, pause := s.t.Context(), rng.IntN(4) == 0
	orders := []catalog.Order{catalog.OrderKey, catalog.OrderPartition, catalog.OrderNone}
	changes := []func() error{
		func() error { return s.SetOrder(ctx, topic, strictChannel, orders[rng.IntN(2)]) },
		func() error { return s.SetOrder(ctx, topic, looseChannel, orders[rng.IntN(3)]) },
		func() error { return s.SetOrder(ctx, topic, scratchChannel, orders[rng.IntN(3)]) },
		func() error { return s.PauseTopic(ctx, topic, pause) },
		func() error { return s.PauseChannel(ctx, topic, strictChannel, pause) },
		func() error { return s.EmptyChannel(ctx, topic, scratchChannel) },
		func() error { return s.DeleteChannel(ctx, topic, scratchChannel) },
	}
	s.inTurn(func() { _ = changes[rng.IntN(len(changes))]() })
	for _, p := range s.Stats(topic)[0].Partitions {
		for id, c := range p.Channels {
			if c.Depth > uint64(p.End) || min(c.InFlight, c.Finishing, c.Waiting) < 0 || len(c.Damage) > 0 {
				s.t.Errorf("channel %d, on a log that ends at %d: %+v", id, p.End, c)
			}
		}
	}
}

// settle checks that, on a sound disk, all that was confirmed gets finished
// with no help from the clock.
func (s *stress) settle() {
	s.must(s.PauseTopic(s.t.Context(), topic, false))
	s.must(s.PauseChannel(s.t.Context(), topic, strictChannel, false))
	for lane := range stressLanes {
		before := s.confirmed[lane]
		if s.produce(lane, 3); s.confirmed[lane] != before+3 {
			s.t.Errorf("lane %d cannot publish", lane)
		}
	}
	time.Sleep(time.Second) // delays end
	for _, channel := range []string{strictChannel, looseChannel} {
		s.consume(s.newRand(), channel, time.Millisecond, false)
		for lane, confirmed := range s.confirmed {
			for i := range confirmed * stressKeys {
				if m := (channelStep{channel, step{lane, i % stressKeys, i / stressKeys}}); s.finished[m] == 0 {
					s.t.Fatalf("%+v was confirmed and never finished: %+v", m, s.Stats(topic)[0].Partitions)
				}
			}
		}
		time.Sleep(ackDelay)
		ch, _ := s.Catalog().Topic(topic).Channel(channel)
		for number, p := range s.Stats(topic)[0].Partitions {
			if c := p.Channels[ch.ID]; c.Depth > 0 || c.InFlight+c.Deferred+c.Finishing+c.Waiting != 0 {
				s.t.Errorf("channel %s is drained, and partition %d says %+v", channel, number, c)
			}
		}
	}
	s.must(s.Health(s.Stats("")))
}
