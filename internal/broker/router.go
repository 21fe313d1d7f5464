package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// holdFor is how long a publish waits for a leader. Stock clients give up after 10 s.
const holdFor = 8 * time.Second

// errand is a publish by a client that does not retry it safely by itself.
type errand struct {
	message.Batch
	// number is where its records go, but for those with keys if scattered is set.
	number    message.Partition
	scattered bool
	// sharded says that the client chose number, perhaps by a key that it did not send.
	sharded  bool
	born     catalog.Revision // when its client connected
	trusted  bool             // a broker built it, so the leader's size limit does not apply
	tracer   *tracer
	deadline time.Time
	done     Confirmer
}

// router takes a topic's errands to the leaders, holding them through elections
// and growth. Each is stored once, and those for one partition or key in order.
type router struct {
	topic *Topic
	busy  atomic.Bool // it holds an errand

	mu     sync.Mutex
	closed bool
	lanes  map[message.Partition]*lane
	loaded int // lanes with something in them
	width  int // by which the lanes' errands were routed
	// When the topic grows, later errands are held until the lanes are empty. Those
	// that came too late for a barrier are returned, and go before them.
	returned, held []errand
}

// send takes e. Either it returns an error, or e.done is confirmed.
func (r *router) send(e errand) error {
	t := r.topic
	// With one copy there is no failover to ride through, so a plain publish will do.
	if spec := t.Spec(); (!e.scattered || len(spec.Partitions) == 1) && !r.busy.Load() && t.alone(spec, e.number) {
		if err := e.check(spec); err != nil {
			return err
		}
		e.Width = len(spec.Partitions)
		if err := t.store(e.number, e.Batch, e.trusted, e.tracer.before(e.done, e.Records)); !mayPass(err) {
			return err
		}
	}
	e.deadline = time.Now().Add(holdFor)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return ErrUnavailable
	}
	r.held = append(r.held, e)
	r.release()
	return nil
}

func (t *Topic) alone(spec *catalog.Topic, number message.Partition) bool {
	replicas := spec.Partitions[number].Replicas
	return len(replicas) == 1 && replicas[0] == t.b.self.ID
}

// mayPass reports whether a lone replica's refusal is worth waiting out.
func mayPass(err error) bool {
	return err != nil && (errors.Is(err, ErrNotLeader) || errors.Is(err, ErrNotWritable) || errors.Is(err, ErrRegrown))
}

// check refuses an errand whose client may have chosen by an outdated count of partitions.
func (e *errand) check(spec *catalog.Topic) error {
	if e.sharded && e.born < spec.GrownAt {
		return fmt.Errorf("%w: topic %s now has %d partitions, so look it up again", ErrRegrown, spec.Name, len(spec.Partitions))
	}
	return nil
}

// release routes the errands that are held, if their turn has come.
func (r *router) release() {
	defer func() { r.busy.Store(r.loaded > 0 || len(r.returned)+len(r.held) > 0) }()
	spec := r.topic.Spec()
	if width := len(spec.Partitions); width != r.width && r.loaded == 0 {
		r.width, r.held, r.returned = width, slices.Concat(r.returned, r.held), nil
	} else if width != r.width || len(r.returned) > 0 {
		return
	}
	r.busy.Store(true)
	for i := range r.held {
		r.route(spec, &r.held[i])
	}
	r.held = slices.Delete(r.held, 0, len(r.held))
}

func (r *router) route(spec *catalog.Topic, e *errand) {
	if err := e.check(spec); err != nil {
		e.done.Confirm(message.Receipt{}, err)
		return
	}
	if !e.scattered || r.width == 1 {
		r.lane(e.number).add(e)
		return
	}
	parts := map[message.Partition]*errand{}
	for record := range message.Records(e.Records) {
		number := e.number
		if len(record.Key) > 0 {
			number = message.PartitionOf(record.Key, r.width)
		}
		if parts[number] == nil {
			parts[number] = &errand{number: e.number, scattered: true, trusted: e.trusted, tracer: e.tracer, deadline: e.deadline}
		}
		parts[number].Add(record)
	}
	all := join(len(parts), e.done)
	for _, number := range slices.Sorted(maps.Keys(parts)) {
		parts[number].done = all
		r.lane(number).add(parts[number])
	}
}

func (r *router) lane(number message.Partition) *lane {
	if r.lanes[number] == nil {
		if r.lanes == nil {
			r.lanes = map[message.Partition]*lane{}
		}
		r.lanes[number] = &lane{router: r, number: number}
	}
	return r.lanes[number]
}

// each calls f for the lanes that hold something, and then looks at what is held.
func (r *router) each(f func(*lane)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.loaded > 0 {
		for _, l := range r.lanes {
			if len(l.parcels) > 0 {
				f(l)
			}
		}
	}
	r.release()
}

// resume follows a change of the topic.
func (r *router) resume() { r.each((*lane).follow) }

// expire fails the errands that have waited too long.
func (r *router) expire(now time.Time) {
	if !r.busy.Load() {
		return
	}
	r.each(func(l *lane) { l.expire(now) })
	r.mu.Lock()
	defer r.mu.Unlock()
	overdue := func(e errand) bool {
		if now.After(e.deadline) {
			e.done.Confirm(message.Receipt{}, fmt.Errorf("%w: its topic is growing", ErrNotWritable))
		}
		return now.After(e.deadline)
	}
	r.returned, r.held = slices.DeleteFunc(r.returned, overdue), slices.DeleteFunc(r.held, overdue)
	r.release()
}

// close fails every errand.
func (r *router) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, l := range r.lanes {
		l.recall(true)
		l.fail(len(l.parcels), ErrUnavailable)
	}
	for _, e := range slices.Concat(r.returned, r.held) {
		e.done.Confirm(message.Receipt{}, ErrUnavailable)
	}
	r.returned, r.held = nil, nil
}
