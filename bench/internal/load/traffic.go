package load

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// Bodies are random but for these fields, at these offsets.
const (
	numberAt   = 0  // u64, from the ledger
	sentAt     = 8  // u64 nanoseconds since the run began, if the workload pauses
	keyAt      = 16 // u32, if the workload has keys
	sequenceAt = 20 // u32 position within the key
)

// Number tells a body from the others of its run, which count up from zero.
func Number(body []byte) uint64 { return binary.LittleEndian.Uint64(body[numberAt:]) }

// source is one publishing goroutine. It is the only writer of its keys.
type source struct {
	publisher Publisher
	bodies    [][]byte
	keys      [][]byte
	firstKey  int
	keyed     int // messages sent with a key
}

func newSource(shape Shape, index int, publisher Publisher) *source {
	random := make([]byte, shape.Batch*shape.BodyBytes)
	rand.Read(random)
	owned := shape.Keys / shape.Publishers
	s := &source{
		publisher: publisher,
		bodies:    slices.Collect(slices.Chunk(random, shape.BodyBytes)),
		firstKey:  index * owned,
	}
	for i := range owned {
		s.keys = append(s.keys, []byte("key-"+strconv.Itoa(s.firstKey+i)))
	}
	return s
}

// stampKey takes the source's keys in turn.
func (s *source) stampKey(body []byte) []byte {
	i, sequence := s.keyed%len(s.keys), s.keyed/len(s.keys)
	s.keyed++
	binary.LittleEndian.PutUint32(body[keyAt:], uint32(s.firstKey+i))
	binary.LittleEndian.PutUint32(body[sequenceAt:], uint32(sequence))
	return s.keys[i]
}

// send publishes until the phase is over, and at least once.
func (r *run) send(ctx context.Context, s *source, p phase, over *atomic.Bool) error {
	for {
		if err := r.awaitRoom(ctx, p.backlog); err != nil {
			return err
		}
		first, count := r.ledger.issue(uint64(r.shape.Batch), p.limit)
		if count == 0 {
			return nil
		}
		bodies := s.bodies[:count]
		for i, body := range bodies {
			binary.LittleEndian.PutUint64(body[numberAt:], first+uint64(i))
		}
		var key []byte
		if r.shape.Keys > 0 {
			key = s.stampKey(bodies[0])
		}
		if r.shape.Pause > 0 {
			r.rester.rest(ctx)
			binary.LittleEndian.PutUint64(bodies[0][sentAt:], uint64(time.Since(r.began)))
		}
		if err := s.publisher.Publish(ctx, key, bodies); err != nil {
			return fmt.Errorf("publish: %w", err)
		}
		if err := r.tickWithheld(bodies); err != nil {
			return err
		}
		if over.Load() || ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

func (r *run) tickWithheld(bodies [][]byte) error {
	if r.filter == nil {
		return nil
	}
	for _, body := range bodies {
		if r.filter.Withholds(body) {
			if err := r.ledger.tick(Number(body)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) awaitRoom(ctx context.Context, backlog uint64) error {
	if r.ledger.backlog() <= backlog {
		return nil
	}
	r.gate.Lock()
	defer r.gate.Unlock()
	return poll(ctx, func() (bool, error) { return r.ledger.backlog() <= backlog, nil })
}

// receive is the consumer's handler.
func (r *run) receive(ctx context.Context, body []byte) error {
	if len(body) != r.shape.BodyBytes {
		return fmt.Errorf("a body of %d bytes was delivered, but all were published with %d", len(body), r.shape.BodyBytes)
	}
	if r.filter != nil && r.filter.Withholds(body) {
		return fmt.Errorf("message %d was delivered, but the filter does not pass it", Number(body))
	}
	if r.shape.Pause > 0 {
		r.latencies.Add(time.Since(r.began) - time.Duration(binary.LittleEndian.Uint64(body[sentAt:])))
	}
	if r.shape.Keys > 0 {
		key := binary.LittleEndian.Uint32(body[keyAt:])
		if err := r.order.begin(key, binary.LittleEndian.Uint32(body[sequenceAt:])); err != nil {
			return err
		}
		r.rester.rest(ctx)
		r.order.end(key)
	}
	return r.ledger.tick(Number(body))
}
