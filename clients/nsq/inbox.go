package nsq

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/strand/internal/wire"
)

// inbox passes messages from a consumer's connections to its handlers, and
// their responses back. It does no I/O.
//
// The broker keeps order by having one message of a key in flight. That holds
// here only if two deliveries of one message never overlap, and if none starts
// once the broker is known to have taken it back. redelivery.go and lines.go see
// to the first. For the second, keepalive.go follows timeouts, and leaders.go
// withdrawals and elections. A message can still start while that news is on
// its way, and one in a handler runs on.
type inbox struct {
	cfg     *Config
	clock   func() time.Duration
	barrier []byte // a command that draws a reply; see renewal
	look    signal // wakes keepAlive

	// mu guards the rest, and every session and parcel.
	mu       sync.Mutex
	queue    []*Message // from head on
	head     int
	parked   map[identity]*Message // each waits for the handler of an earlier delivery
	lines    lines
	sessions []*session // the live, and the dead whose messages are still held
	window   window
	stats    ConsumerStats
	draining bool
	closed   bool

	progressed   time.Duration // when a handler last came for a message, or touched one
	looking      bool          // keepAlive will look at the queue without being woken
	arrivalsSeen uint64        // by keepAlive

	// Handlers wake one at a time, each calling the next if it leaves work behind.
	// Quick ones are then few, and a slow one holds only its own message.
	work   sync.Cond
	idle   int
	waking bool
}

func newInbox(cfg *Config) *inbox {
	start := time.Now()
	in := &inbox{
		cfg:    cfg,
		clock:  func() time.Duration { return time.Since(start) },
		look:   newSignal(),
		parked: map[identity]*Message{},
		window: window{fixed: cfg.MaxInFlight, isFixed: cfg.MaxInFlight > 0},
	}
	in.work.L = &in.mu
	return in
}

// admit queues the messages of a parcel.
func (in *inbox) admit(p *parcel) error {
	p.arrived = in.clock()
	s := p.session
	p.expires = p.arrived + s.lease()
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.head < len(in.queue) && in.queue[in.head].from.lapsed(p.arrived) {
		in.end(in.pop())
	}
	if len(in.queue)-in.head > in.window.flood() {
		return fmt.Errorf("%w: far more messages than RDY allows", wire.ErrMalformed)
	}
	if in.head > len(in.queue)/2 {
		in.queue, in.head = slices.Delete(in.queue, 0, in.head), 0
	}
	in.stats.MessagesReceived += uint64(len(p.messages))
	s.hold(p)
	if s.isDeposed(p.first.Partition()) {
		in.abandon(p)
		return nil
	}
	screened := in.screen(p, in.lines.mark(p))
	for i := range p.messages {
		if m := &p.messages[i]; in.lines.join(m) && (!screened || in.mayStart(m)) {
			in.queue = append(in.queue, m)
		}
	}
	in.wakeHandler()
	if !in.looking {
		in.looking = true
		in.look.raise()
	}
	return nil
}

// next takes back the message that a handler has returned from, if any, and
// waits for another. It returns nil once the inbox is closed.
func (in *inbox) next(last *Message, finish bool) *Message {
	in.mu.Lock()
	defer in.mu.Unlock()
	if last != nil {
		if finish {
			in.finish(last)
		}
		in.release(last)
	}
	for !in.closed {
		if m := in.start(); m != nil {
			in.wakeHandler()
			return m
		}
		in.idle++
		in.work.Wait()
		in.idle--
		in.waking = false
	}
	return nil
}

// start returns the first queued message that may still run, if any.
func (in *inbox) start() *Message {
	for in.head < len(in.queue) {
		m, now := in.pop(), in.clock()
		p := m.from
		in.progressed = now
		if p.lapsed(now) {
			in.end(m)
			continue
		}
		if now-p.arrived > p.session.timeout/20 {
			p.session.touch(m.id()) // time spent in the queue is not the handler's
		}
		m.phase = running
		return m
	}
	return nil
}

// mayStart reports whether nothing keeps m out of the queue.
func (in *inbox) mayStart(m *Message) bool {
	return m.phase == waiting && m.flags.Load()&flagSuspect == 0 && in.twin(m) != m && in.lines.leads(m)
}

// reconsider queues m, if what has just gone was the last thing in its way.
func (in *inbox) reconsider(m *Message) {
	if m != nil && in.mayStart(m) {
		in.queue = append(in.queue, m)
		in.wakeHandler()
	}
}

func (in *inbox) leaveLine(m *Message) {
	if m.place.key != 0 {
		in.reconsider(in.lines.leave(m))
	}
}

func (in *inbox) pop() *Message {
	m := in.queue[in.head]
	in.queue[in.head] = nil
	in.head++
	return m
}

func (in *inbox) wakeHandler() {
	if in.idle > 0 && !in.waking && in.head < len(in.queue) {
		in.waking = true
		in.work.Signal()
	}
}

func (in *inbox) finish(m *Message) {
	if in.respond(m) {
		in.stats.MessagesFinished++
		m.from.session.finish(m)
	}
}

func (in *inbox) requeue(m *Message, delay time.Duration) {
	if in.respond(m) {
		in.stats.MessagesRequeued++
		m.from.session.requeue(m.id(), delay)
	}
}

// respond notes a response to m, and reports whether to send it.
func (in *inbox) respond(m *Message) bool {
	switch m.phase {
	case running:
		m.phase = answered
		if !in.coverTwin(m) {
			return false
		}
	case detached:
		in.end(m)
	default:
		return false
	}
	s := m.from.session
	s.oldest = min(s.oldest, m.from.arrived)
	return !s.dead
}

// release notes that m's handler has returned.
func (in *inbox) release(m *Message) {
	if in.unparkTwin(m) || m.phase == answered || m.from.session.dead {
		in.end(m)
		return
	}
	m.phase = detached
	in.leaveLine(m)
	if !in.window.gathering {
		in.window.gathering = true
		in.share()
	}
}

func (in *inbox) end(m *Message) {
	m.phase = ended
	in.leaveLine(m)
	p, s := m.from, m.from.session
	s.open--
	if p.open--; p.open == 0 {
		s.letGo(p)
		in.retire(s)
	}
}

// sweep takes the messages that were ended while waiting out of the queue.
func (in *inbox) sweep() {
	in.queue = slices.DeleteFunc(in.queue, func(m *Message) bool { return m == nil || m.phase == ended })
	in.head = 0
}

// join adds a connection that has subscribed.
func (in *inbox) join(address string, features *wire.Features) *session {
	s := newSession(in, address, features)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.sessions = append(in.sessions, s)
	in.stats.Connections++
	in.looking = false // its timeout may be shorter than the others'
	in.share()
	if in.draining {
		s.askToClose()
	}
	return s
}

// leave drops the messages of a lost connection, other than those in a handler.
// The broker has requeued them all.
func (in *inbox) leave(s *session) {
	in.mu.Lock()
	defer in.mu.Unlock()
	s.dead = true
	for _, h := range slices.Clone(s.held) {
		for i := range h.parcel.messages {
			if m := &h.parcel.messages[i]; m.phase == waiting || m.phase == detached {
				in.drop(m)
			}
		}
	}
	in.sweep()
	in.retire(s)
	in.stats.Connections--
	in.share()
}

// retire forgets a dead session, or lets a closing one go, once it holds nothing.
func (in *inbox) retire(s *session) {
	switch {
	case s.open > 0:
	case s.dead:
		in.sessions = slices.DeleteFunc(in.sessions, func(other *session) bool { return other == s })
	case s.closing:
		s.drainedAt = in.clock()
		s.wakeWriter()
	}
}

// drain asks every node to send no more.
func (in *inbox) drain() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.draining = true
	for _, s := range in.sessions {
		s.askToClose()
	}
}

// close sends the handlers home.
func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.work.Broadcast()
	in.look.raise()
}
