package channel

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// model drives a window as a partition does, and checks each delivery against
// the promises.
type model struct {
	cursor    *Cursor
	window    *Window
	budget    *Budget
	order     catalog.Order
	now       Now
	keys      []string // the log
	consumers [2]*Consumer
	flight    [2]map[message.Offset]bool
	logged    [][]byte // taken, but not committed
	acked     map[message.Offset]bool
	notBefore map[message.Offset]Instant
}

func (m *model) start() {
	m.window = NewWindow(m.cursor, m.order, m.budget, &Limits{Threshold: time.Hour, Memory: NewBudget(1000), Looping: 500})
	m.window.SetLimit(message.Offset(len(m.keys)))
	m.logged, m.acked, m.notBefore = nil, map[message.Offset]bool{}, map[message.Offset]Instant{}
	for i := range m.consumers {
		m.consumers[i], m.flight[i] = &Consumer{Timeout: time.Minute, MaxTimeout: 2 * time.Minute}, map[message.Offset]bool{}
	}
}

func refAt(o message.Offset) Ref {
	return Ref{Offset: o, Trace: message.TraceID(o % 3), Entry: segment.FilePos(o % 7 * 1000), Within: uint32(o * 7), Size: uint32(o + 9), Body: uint32(o + o%5), CRC: ^uint32(o)}
}

func (m *model) take(t *rapid.T, who int) bool {
	for {
		if d, ok := m.window.Take(m.consumers[who], m.now); ok {
			m.check(t, d)
			m.flight[who][d.Ref.Offset] = true
			return true
		}
		next, more := m.window.Next()
		if !more {
			return false
		}
		ref := refAt(next)
		m.window.Admit(m.consumers[who], &ref, []byte(m.keys[next]), m.now)
	}
}

func (m *model) check(t *rapid.T, d Delivery) {
	o := d.Ref.Offset
	if d.Ref != refAt(o) || m.cursor.Finished(o) || m.acked[o] || m.flight[0][o] || m.flight[1][o] || m.now.Mono < m.notBefore[o] {
		t.Fatalf("%+v is garbled, finished, in flight or early", d)
	}
	for before := range o {
		related := m.order == catalog.OrderPartition || m.keys[before] == m.keys[o] || m.keys[before] == "" || m.keys[o] == ""
		if m.order != catalog.OrderNone && related && !m.cursor.Finished(before) {
			t.Fatalf("%d was handed out before the finish of %d was committed", o, before)
		}
	}
}

func (m *model) finish(t *rapid.T, who int, o message.Offset) {
	if m.window.Finish(m.consumers[1-who], o) || !m.window.Finish(m.consumers[who], o) || m.window.Finish(m.consumers[who], o) {
		t.Fatalf("only the consumer that has %d may finish it, and only once", o)
	}
	delete(m.flight[who], o)
	m.acked[o] = true
}

func (m *model) log() {
	p := m.window.TakeProgress()
	m.logged = append(m.logged, p.AppendTo(nil))
}

func (m *model) commit() {
	for _, encoded := range m.logged {
		p := DecodeProgress(codec.NewDecoder(encoded))
		m.cursor.Apply(&p)
		m.window.Committed(&p, m.now)
	}
	m.logged = nil
}

func (m *model) advance(d time.Duration) {
	m.now = Now{m.now.Mono.Add(d), m.now.Wall + int64(d)}
	for who, c := range m.consumers {
		m.window.TimeOut(c, m.now)
		maps.DeleteFunc(m.flight[who], func(o message.Offset, _ bool) bool { return m.window.flying(c, o) == nil })
	}
	m.window.Ripen(m.now.Mono)
}

func TestWindowKeepsItsPromises(t *testing.T) {
	orders := rapid.SampledFrom([]catalog.Order{catalog.OrderKey, catalog.OrderNone, catalog.OrderPartition})
	rapid.Check(t, func(t *rapid.T) {
		m := &model{cursor: NewCursor(0), budget: NewBudget(0), order: orders.Draw(t, "order"), now: Now{Wall: 1}}
		m.start()
		someone := func() int { return rapid.IntRange(0, 1).Draw(t, "consumer") }
		onFlying := func(f func(who int, o message.Offset)) func(*rapid.T) {
			return func(t *rapid.T) {
				if who := someone(); len(m.flight[who]) > 0 {
					f(who, rapid.SampledFrom(slices.Sorted(maps.Keys(m.flight[who]))).Draw(t, "offset"))
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				m.keys = append(m.keys, rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "a", "b", "d", ""}), 1, 6).Draw(t, "keys")...)
				m.window.SetLimit(message.Offset(len(m.keys)))
			},
			"take": func(t *rapid.T) {
				for n, who := rapid.IntRange(1, 5).Draw(t, "n"), someone(); n > 0 && m.take(t, who); n-- {
				}
			},
			"finish": onFlying(func(who int, o message.Offset) { m.finish(t, who, o) }),
			"touch":  onFlying(func(who int, o message.Offset) { m.window.Touch(m.consumers[who], o, m.now.Mono) }),
			"requeue": onFlying(func(who int, o message.Offset) {
				delay := time.Duration(rapid.IntRange(0, 2).Draw(t, "delay")) * 30 * time.Second
				m.window.Requeue(m.consumers[who], o, delay, m.now)
				m.notBefore[o] = m.now.Mono.Add(delay)
				delete(m.flight[who], o)
			}),
			"disconnect": func(*rapid.T) {
				who := someone()
				m.window.Abandon(m.consumers[who], m.now)
				clear(m.flight[who])
			},
			"log":     func(*rapid.T) { m.log() },
			"commit":  func(*rapid.T) { m.log(); m.commit() },
			"wait":    func(*rapid.T) { m.advance(25 * time.Second) },
			"reorder": func(t *rapid.T) { m.order = orders.Draw(t, "order"); m.window.SetOrder(m.order) },
			"skip": func(t *rapid.T) {
				start := rapid.IntRange(0, len(m.keys)).Draw(t, "start")
				r := message.Range{Start: message.Offset(start), End: message.Offset(min(start+3, len(m.keys)))}
				m.cursor.Finish(r)
				m.window.Skipped()
				m.advance(0)
			},
			"crash": func(t *rapid.T) { m.window.Close(); m.cursor = reencoded(t, m.cursor); m.start() },
			"": func(t *rapid.T) {
				if got, want := m.window.Stats().InFlight, len(m.flight[0])+len(m.flight[1]); got != want {
					t.Fatalf("%d in flight, want %d", got, want)
				}
			},
		})

		// Whatever happened, a working consumer now gets through everything.
		m.advance(time.Hour)
		for range len(m.keys) + 2 {
			m.advance(time.Hour)
			for m.take(t, 0) {
			}
			for o := range m.flight[0] {
				m.finish(t, 0, o)
			}
			m.log()
			m.commit()
		}
		w := m.window
		if left := m.cursor.Unfinished(message.Offset(len(m.keys))); left > 0 || w.Stats() != (Stats{}) ||
			w.pending.len+len(w.gate.keys)+w.unplaced+len(m.cursor.retries) > 0 {
			t.Fatalf("%d messages are stuck, or state is left over: %+v", left, w)
		}
	})
}
