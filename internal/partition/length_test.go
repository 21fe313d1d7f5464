package partition

import (
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs"
)

func TestANewLeaderLetsNothingPastALengthLimit(t *testing.T) {
	for name, policy := range map[string]catalog.Policy{"messages": {MaxMessages: 1}, "bytes": {MaxBytes: 1}} {
		t.Run(name, func(t *testing.T) {
			var paused sync.RWMutex // holds back the tasks that start meanwhile
			origin := time.Now()
			env := &Env{Node: 1, Life: 1, Cache: NewCache(1 << 20), Budget: channel.NewBudget(1 << 20), Logger: slog.Default(),
				Delays: NewDelays(time.Minute, 1000, 500),
				Now: func() channel.Now {
					return channel.Now{Mono: channel.Instant(time.Since(origin)), Wall: time.Now().UnixNano()}
				},
				AfterFunc: func(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) },
				Go: func(f func()) {
					go func() {
						paused.RLock()
						defer paused.RUnlock()
						f()
					}()
				}}
			topic := func(e segment.Epoch) *catalog.Topic {
				return &catalog.Topic{ID: 1, Name: "t", Fsync: true, Channels: []catalog.Channel{{ID: 1, Name: "c", FromStart: true, Policy: policy}},
					Partitions: []catalog.Placement{{Leader: 1, Epoch: e, Replicas: []catalog.NodeID{1}, InSync: []catalog.NodeID{1}, MinInSync: 1}}}
			}
			r := NewReplica(env, Storage{FS: vfs.NewMem(), Dir: "p"}, topic(1), 0)
			defer r.Close()
			var b message.Batch
			b.Add(&message.Record{Body: []byte("x")})

			for i, want := range []error{nil, ErrFull} {
				paused.Lock()
				r.Place(topic(segment.Epoch(i + 1)))
				p, _ := r.Leader()
				done := make(wait, 1)
				err := p.Publish(b, done)
				for paused.Unlock(); errors.Is(err, ErrNotWritable); {
					err = p.Publish(b, done)
				}
				if err == nil {
					err = <-done
				}
				if !errors.Is(err, want) {
					t.Fatalf("in epoch %d: got %v, want %v", i+1, err, want)
				}
			}
		})
	}
}
