package partition

import (
	"errors"
	"sync"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs"
)

func TestANewLeaderLetsNothingPastALengthLimit(t *testing.T) {
	for name, policy := range map[string]catalog.Policy{"messages": {MaxMessages: 1}, "bytes": {MaxBytes: 1}} {
		t.Run(name, func(t *testing.T) {
			var paused sync.RWMutex // holds back the tasks that start meanwhile
			env := realEnv(func(f func()) {
				go func() {
					paused.RLock()
					defer paused.RUnlock()
					f()
				}()
			})
			r := NewReplica(env, Storage{FS: vfs.NewMem(), Dir: "p"}, loneTopic(1, policy), 0)
			defer r.Close()
			var b message.Batch
			b.Add(&message.Record{Body: []byte("x")})

			for i, want := range []error{nil, ErrFull} {
				paused.Lock()
				r.Place(loneTopic(segment.Epoch(i+1), policy))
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
