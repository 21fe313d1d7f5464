package nsq

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// session is what a consumer knows of one connection: the messages that it
// holds from it, and the commands that it owes it. It does no I/O.
type session struct {
	inbox      *inbox
	address    string
	timeout    time.Duration
	maxTimeout time.Duration // from delivery, however often a message is touched
	maxReady   int
	wake       signal       // for its writer
	peakReady  atomic.Int64 // read without the lock
	late       atomic.Bool  // some response was sent after its message may have timed out

	route     *wire.Route  // the latest that it pushed, if any
	deposed   []bool       // by partition
	highest   []message.ID // delivered, by partition
	repeatsTo []message.ID // what highest was at the last route or withdrawal

	held      []holding
	open      int // messages that have not ended
	ready     int
	closing   bool // CLS is sent or owed
	closeWait bool // no more messages will come
	dead      bool
	drainedAt time.Duration // when it began closing, or last came to hold nothing since

	commands []byte
	fins     []message.Span
	oldest   time.Duration // the first arrival among the messages that those answer
	finished recentIDs     // fins, sent or not
	woken    bool
	renewal  renewal
	probe    probe
}

// holding keeps a parcel's ids beside it, so that a search stays in one array.
type holding struct {
	ids    message.Span
	parcel *parcel
}

func newSession(in *inbox, address string, f *wire.Features) *session {
	return &session{
		inbox:      in,
		address:    address,
		timeout:    fromMillis(f.MsgTimeout),
		maxTimeout: fromMillis(f.MaxMsgTimeout),
		maxReady:   min(f.MaxRdyCount, math.MaxInt32),
		wake:       newSignal(),
		oldest:     math.MaxInt64,
	}
}

// fromMillis leaves room to add the result to a reading of the clock.
func fromMillis(ms int64) time.Duration {
	return time.Duration(min(max(ms, 0), math.MaxInt64/2/int64(time.Millisecond))) * time.Millisecond
}

func (s *session) hold(p *parcel) {
	p.slot = len(s.held)
	s.held = append(s.held, holding{p.ids(), p})
	s.open += p.open
}

func (s *session) letGo(p *parcel) {
	last := len(s.held) - 1
	s.held[p.slot] = s.held[last]
	s.held[p.slot].parcel.slot = p.slot
	s.held = slices.Delete(s.held, last, last+1)
}

func (s *session) wakeWriter() {
	if !s.woken {
		s.woken = true
		s.wake.raise()
	}
}

func (s *session) send(command []byte) {
	if !s.dead {
		s.commands = append(s.commands, command...)
		s.wakeWriter()
	}
}

func (s *session) finish(m *Message) {
	s.fins = message.AppendID(s.fins, m.id())
	s.finished.add(m.identity(), s.inbox.window.flood())
	s.wakeWriter()
}

// requeue rounds the delay up, so that the message is never early.
func (s *session) requeue(id message.ID, delay time.Duration) {
	ms := delay.Milliseconds()
	if delay%time.Millisecond != 0 {
		ms++
	}
	s.send(append(strconv.AppendInt(append(wire.AppendID([]byte("REQ "), id, 0), ' '), ms, 10), '\n'))
}

func (s *session) touch(id message.ID) {
	s.send(append(wire.AppendID([]byte("TOUCH "), id, 0), '\n'))
}

func (s *session) setReady(n int) {
	if n != s.ready && !s.closing {
		s.ready = n
		s.peakReady.Store(max(s.peakReady.Load(), int64(n)))
		s.send(fmt.Appendf(nil, "RDY %d\n", n))
	}
}

func (s *session) askToClose() {
	s.closing, s.drainedAt = true, s.inbox.clock()
	s.send([]byte("CLS\n"))
}

// drainedFor reports whether it is closing and holds nothing, and for how long.
func (s *session) drainedFor() (time.Duration, bool) {
	if !s.closing || s.open > 0 {
		return 0, false
	}
	return s.inbox.clock() - s.drainedAt, true
}

// flush appends all that is owed to buf, and reports whether it is the last.
func (s *session) flush(buf []byte) ([]byte, bool) {
	if s.inbox.clock()-s.oldest > s.lease() {
		s.late.Store(true)
	}
	s.oldest = math.MaxInt64
	buf = s.takeFins(append(buf, s.commands...))
	s.commands, s.woken = s.commands[:0], false
	return buf, s.closeWait && s.open == 0
}

// takeFins appends the acknowledgements that are owed to buf.
func (s *session) takeFins(buf []byte) []byte {
	// Timeouts can leave more ids to finish than one FIN_BATCH may name.
	for rest := s.fins; len(rest) > 0; {
		n, room := 0, uint32(s.maxReady)
		for ; n < len(rest) && rest[n].Count <= room; n++ {
			room -= rest[n].Count
		}
		if n > 0 {
			buf, rest = wire.AppendFinBatch(buf, rest[:n]), rest[n:]
			continue
		}
		buf = wire.AppendFinBatch(buf, []message.Span{{First: rest[0].First, Count: room}})
		rest[0] = message.Span{First: rest[0].First + message.ID(room), Count: rest[0].Count - room}
	}
	s.fins = s.fins[:0]
	return buf
}
