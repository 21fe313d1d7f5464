package nsq

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

func runData(id message.ID, attempts uint16, count int) []byte {
	var b message.Batch
	for i := range count {
		b.Add(&message.Record{Key: []byte{byte((id + message.ID(i)) % modelKeys)}, TraceID: 7, Headers: []byte("{}"), Body: []byte("x")})
	}
	run := message.Run{ID: id, Attempts: attempts, Count: count, Records: b.Records}
	return append(wire.AppendRunHeader(nil, &run), run.Records...)[8:]
}

func testSession(in *inbox, maxReady int) *session {
	return in.join("node", &wire.Features{MaxRdyCount: maxReady, MsgTimeout: 60_000})
}

func feed(t rapid.TB, s *session, data []byte) {
	p, err := s.unpack(data, 100)
	if err == nil {
		err = s.inbox.admit(p)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// consumeModel drives an inbox against a model of an ordered channel. Message i
// has the key i%modelKeys.
type consumeModel struct {
	in *inbox
	s  *session

	current  [modelKeys]message.ID // each key's first unfinished message
	inFlight map[message.ID]bool
	attempts map[message.ID]uint16
	down     []func() // frames on their way

	running []*Message
	handled map[message.ID]bool
	moved   bool // the channel has been moved back
}

const modelKeys = 3

func (m *consumeModel) deliver(t *rapid.T) {
	id := m.current[rapid.IntRange(0, modelKeys-1).Draw(t, "key")]
	n := 0
	for attempts := m.attempts[id]; ; n++ {
		next := id + message.ID(n)
		if m.current[next%modelKeys] != next || m.inFlight[next] || m.attempts[next] != attempts {
			break
		}
		m.inFlight[next], m.attempts[next] = true, attempts+1
	}
	if n > 0 {
		data := runData(id, m.attempts[id], n)
		m.down = append(m.down, func() { feed(t, m.s, data) })
	}
}

func (m *consumeModel) arrive(*rapid.T) {
	if len(m.down) > 0 {
		m.down[0]()
		m.down = m.down[1:]
	}
}

func (m *consumeModel) start(t *rapid.T) {
	next := m.in.start()
	if next == nil {
		return
	}
	id := next.id()
	if m.current[id%modelKeys] != id && !m.moved {
		t.Fatalf("message %d started after its key moved on", id)
	}
	if slices.ContainsFunc(m.running, func(other *Message) bool { return other.id()%modelKeys == id%modelKeys }) {
		t.Fatalf("message %d started while its key was in a handler", id)
	}
	m.running = append(m.running, next)
}

func (m *consumeModel) end(t *rapid.T) {
	if len(m.running) == 0 {
		return
	}
	i := rapid.IntRange(0, len(m.running)-1).Draw(t, "handler")
	if done := m.running[i]; rapid.Bool().Draw(t, "succeeds") {
		m.handled[done.id()] = true
		done.Finish()
	} else {
		done.Requeue(0)
	}
	m.in.release(m.running[i])
	m.running = slices.Delete(m.running, i, i+1)
}

func (m *consumeModel) respond(t *rapid.T) {
	for rest, _ := m.s.flush(nil); len(rest) > 0; {
		if id, ok := bytes.CutPrefix(rest, []byte("REQ ")); ok {
			delete(m.inFlight, message.ID(GetNewMessageID(id)))
			rest = id[wire.IDBytes+len(" 0\n"):]
		} else if text, ok := bytes.CutPrefix(rest, []byte("TOUCH ")); ok {
			if id := message.ID(GetNewMessageID(text)); !m.inFlight[id] {
				m.down = append(m.down, func() { m.s.touchRefused(wire.Errorf(wire.TouchFailed, "message %016x", id)) })
			}
			rest = text[wire.IDBytes+1:]
		} else if after, ok := bytes.CutPrefix(rest, m.in.barrier); ok {
			m.down, rest = append(m.down, m.s.confirm), after
		} else if body, ok := bytes.CutPrefix(rest, []byte("FIN_BATCH\n")); ok {
			size := 4 + int(body[3])
			m.finish(t, body[4:size])
			rest = body[size:]
		} else {
			_, rest, _ = bytes.Cut(rest, []byte("\n"))
		}
	}
}

func (m *consumeModel) finish(t *rapid.T, body []byte) {
	spans, err := wire.ParseSpans(nil, body, m.s.maxReady)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range spans {
		for id := s.First; id < s.First+message.ID(s.Count); id++ {
			if !m.handled[id] {
				t.Fatalf("message %d was acknowledged, but no handler finished it", id)
			}
			if m.inFlight[id] {
				delete(m.inFlight, id)
				m.current[id%modelKeys] += modelKeys
			}
		}
	}
}

func (m *consumeModel) restart() {
	m.in.leave(m.s)
	m.s, m.down = testSession(m.in, 2), nil
	clear(m.inFlight)
	clear(m.attempts)
}

// seek moves the channel back, and tells the consumer nothing.
func (m *consumeModel) seek() {
	m.current, m.moved = [...]message.ID{3, 1, 2}, true
	clear(m.inFlight)
	clear(m.attempts)
}

// settle runs until nothing is left to do, which must leave nothing in flight.
func (m *consumeModel) settle(t *rapid.T) {
	for m.respond(t); len(m.down)+len(m.running)+len(m.in.queue) > m.in.head; m.respond(t) {
		m.arrive(t)
		m.start(t)
		m.end(t)
	}
	if len(m.inFlight) > 0 || m.s.open > 0 {
		t.Fatalf("%v are in flight, and the consumer holds %d", m.inFlight, m.s.open)
	}
}

// Through timeouts, restarts and replays, a key is in one handler at a time, goes
// back only in a replay, is acknowledged only by a handler, and is never left waiting.
func TestInboxKeepsOrder(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		m := &consumeModel{
			in: newInbox(NewConfig()), current: [...]message.ID{3, 1, 2},
			inFlight: map[message.ID]bool{}, attempts: map[message.ID]uint16{}, handled: map[message.ID]bool{},
		}
		m.in.clock, m.in.barrier = func() time.Duration { return 0 }, routeCommand("t", false, false)
		m.in.cfg.EnableOrdered = rapid.Bool().Draw(t, "knows that it is ordered")
		m.s = testSession(m.in, 2)
		replays := m.in.cfg.EnableOrdered && rapid.Bool().Draw(t, "replays")
		for range 8 {
			t.Repeat(map[string]func(*rapid.T){
				"deliver": m.deliver, "arrive": m.arrive, "start": m.start, "end": m.end, "respond": m.respond,
				"upset": func(t *rapid.T) {
					if key := rapid.IntRange(0, modelKeys).Draw(t, "times out"); key < modelKeys {
						delete(m.inFlight, m.current[key])
					} else if replays {
						m.seek()
					} else {
						m.restart()
					}
				},
			})
		}
		if rapid.Bool().Draw(t, "settles") {
			m.settle(t)
		}
		m.in.leave(m.s)
		for len(m.running) > 0 {
			m.end(t)
		}
		if len(m.in.sessions)+len(m.in.parked)+len(m.in.queue)-m.in.head > 0 {
			t.Fatalf("left behind: %d sessions, %d parked, %d queued", len(m.in.sessions), len(m.in.parked), len(m.in.queue))
		}
	})
}

func TestTimeInTheQueue(t *testing.T) {
	var now time.Duration
	in := newInbox(NewConfig())
	in.clock = func() time.Duration { return now }
	s := testSession(in, 10)
	feed(t, s, runData(1, 1, 3))
	for _, step := range []struct {
		at     time.Duration
		starts bool
		sends  string
	}{
		{time.Second, true, ""},
		{40 * time.Second, true, "TOUCH " + string(wire.AppendID(nil, 2, 0)) + "\n"},
		{59 * time.Second, false, ""},
	} {
		now = step.at
		starts := in.start() != nil
		if sends, _ := s.flush(nil); starts != step.starts || string(sends) != step.sends {
			t.Errorf("after %s: started %t and sent %q, want %t and %q", now, starts, sends, step.starts, step.sends)
		}
	}
}

func FuzzRuns(f *testing.F) {
	f.Add(runData(1, 1, 3), runData(2, 2, 3))
	f.Add(runData(1<<64-3, 0, 2), runData(1<<64-3, 9, 1))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		in := newInbox(NewConfig())
		s := testSession(in, 2)
		for _, data := range [][]byte{first, second, first} {
			if p, err := s.unpack(data, 50); err != nil || in.admit(p) != nil {
				break
			}
			if m := in.start(); m != nil {
				_, _ = m.GetJsonExt()
				m.Finish()
				in.release(m)
			}
		}
		s.flush(nil)
		in.leave(s)
		if s.open != 0 || len(in.sessions) != 0 {
			t.Fatalf("%d messages and %d sessions are left", s.open, len(in.sessions))
		}
	})
}
