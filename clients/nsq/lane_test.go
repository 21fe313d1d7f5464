package nsq

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// publishModel drives a topic's lanes against a model of the broker.
type publishModel struct {
	ledger ledger
	topic  *topic
	link   *link
	gentle bool // nothing happens that may fail a call

	route     wire.Route
	producers map[message.ProducerID]message.Sequence
	stored    []string // bodies
	sent      []flown  // not yet read by the broker
	answers   []flown  // not yet read by the client

	calls   []modelCall
	outcome map[string]error
	broken  map[string]int // by key: calls made before it last failed
}

type modelCall struct{ key, body string }

type flown struct {
	request
	route    wire.RouteID
	producer message.ProducerID
	sequence message.Sequence
	bodies   []string
	err      error
}

func (m *publishModel) publish(t *rapid.T) {
	mc := modelCall{rapid.SampledFrom([]string{"a", "b", "c", "d", ""}).Draw(t, "key"), fmt.Sprint(len(m.calls))}
	c := labelledCall(message.Record{Key: []byte(mc.key)}, []byte(mc.body), nil)
	c.txn = &ProducerTransaction{Args: []any{len(m.calls)}}
	if err := errors.Join(c.measure(), m.topic.add(&c).err); err != nil {
		t.Fatal(err)
	}
	m.calls = append(m.calls, mc)
}

func (m *publishModel) send() {
	for _, l := range m.topic.lanes {
		for l.link != nil {
			b := l.depart()
			if b == nil {
				break
			}
			f := flown{request: request{batch: b, flight: b.flight}, route: m.topic.route.ID, producer: b.Producer, sequence: b.Sequence}
			for _, c := range b.calls() {
				f.bodies = append(f.bodies, string(c.bodies[0]))
			}
			m.sent = append(m.sent, f)
		}
	}
}

// serve has the broker take one batch. fault is the error that it will answer with.
func (m *publishModel) serve(t *rapid.T, fault wire.Code, storeAnyway bool) {
	if len(m.sent) == 0 {
		return
	}
	f := m.sent[0]
	switch last := m.producers[f.producer]; {
	case f.route.Topic() != m.route.ID.Topic():
		fault = wire.TopicNotExist
	case f.route != m.route.ID && f.sequence > last && fault == "":
		fault = wire.StaleRoute
	case f.route != m.route.ID && f.sequence > last:
	case fault == wire.ChannelFull && f.sequence != last+1: // length is checked last
		if fault = ""; f.sequence > last {
			fault = wire.BadSequence
		}
	case fault != "" && (fault != wire.PubFailed || !storeAnyway):
	case f.sequence == last+1:
		m.producers[f.producer], m.stored = f.sequence, append(m.stored, f.bodies...)
	case f.sequence > last:
		fault = wire.BadSequence
	case last-f.sequence >= message.RetryWindow:
		t.Fatalf("sequence %d is retried after %d", f.sequence, last)
	}
	if fault != "" {
		f.err = ErrProtocol{string(fault)}
	}
	m.sent, m.answers = m.sent[1:], append(m.answers, f)
}

func (m *publishModel) land(f flown) {
	if f.flight == f.batch.flight {
		f.batch.lane.land(f.batch, message.Receipt{ID: 1}, f.err)
	}
}

func (m *publishModel) hear() {
	if len(m.answers) > 0 {
		m.land(m.answers[0])
		m.answers = m.answers[1:]
	}
}

func (m *publishModel) disconnect(*rapid.T) {
	for _, l := range m.topic.lanes {
		l.link = nil
	}
	for _, f := range slices.Concat(m.answers, m.sent) {
		f.err = errStalled
		m.land(f)
	}
	m.sent, m.answers = nil, nil
}

func (m *publishModel) reroute() {
	m.topic.adopt(m.route, wire.Features{MaxMsgSize: 100, MaxBodySize: 20})
	for _, l := range m.topic.lanes {
		if l.closed {
			m.topic.evacuate(l)
		}
		if l.flying == 0 {
			l.link = m.link
		}
	}
}

func (m *publishModel) setRoute(t *rapid.T, topic uint64, partitions int) {
	m.route = wire.Route{
		ID: wire.NewRouteID(topic, partitions), Revision: m.route.Revision + 1,
		Leaders: rapid.SliceOfN(rapid.SampledFrom([]string{"x", "y"}), partitions, partitions).Draw(t, "leaders"),
		Closed:  rapid.SliceOfN(rapid.IntRange(0, partitions-1), 0, 2).Draw(t, "closed"),
	}
}

func (m *publishModel) remake(t *rapid.T) {
	m.setRoute(t, m.route.ID.Topic()+1, rapid.IntRange(1, 3).Draw(t, "partitions"))
}

// change moves leaders, opens and closes partitions, and may add one.
func (m *publishModel) change(t *rapid.T) {
	m.setRoute(t, m.route.ID.Topic(), len(m.route.Leaders)+rapid.IntRange(0, 1).Draw(t, "more"))
}

func (m *publishModel) expire(t *rapid.T) {
	if l := rapid.SampledFrom(m.topic.lanes).Draw(t, "lane"); len(l.queue) > 0 {
		overdue := l.queue[rapid.IntRange(0, len(l.queue)-1).Draw(t, "batch")]
		l.abort(func(b *batch) error {
			if b == overdue {
				return errPubTimeout
			}
			return nil
		})
	}
}

func (m *publishModel) check(t *rapid.T) {
	for _, txn := range m.ledger.reports {
		i := txn.Args[0].(int)
		c := m.calls[i]
		if _, twice := m.outcome[c.body]; twice {
			t.Fatalf("%v was reported twice", c)
		}
		m.outcome[c.body] = txn.Error
		if txn.Error == nil && !slices.Contains(m.stored, c.body) {
			t.Fatalf("%v was confirmed but not stored", c)
		}
		if txn.Error != nil {
			if m.gentle {
				t.Fatalf("%v failed: %v", c, txn.Error)
			}
			m.broken[c.body] = len(m.calls)
		}
	}
	m.ledger.reports = nil

	at := map[string]int{}
	for i, body := range m.stored {
		if _, twice := at[body]; twice || errors.Is(m.outcome[body], ErrRefused) {
			t.Fatalf("%s is stored twice, or was refused: %v", body, m.outcome[body])
		}
		at[body] = i
	}
	for i, early := range m.calls {
		for j, late := range m.calls[i+1:] {
			lateAt, lateStored := at[late.body]
			if early.key == "" || early.key != late.key || !lateStored {
				continue
			}
			earlyAt, earlyStored := at[early.body]
			failedAt, failed := m.broken[early.body]
			if earlyStored && earlyAt > lateAt || !earlyStored && (!failed || i+1+j < failedAt) {
				t.Fatalf("%v overtook %v", late, early)
			}
		}
	}
}

// Whatever goes wrong, a message is stored at most once, its outcome is true,
// and none overtakes an earlier one with its key. Failovers and growth fail none.
func TestLanesKeepTheirPromises(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		m := &publishModel{
			ledger: ledger{reportable: newSignal()}, link: &link{},
			gentle:    rapid.Bool().Draw(t, "gentle"),
			producers: map[message.ProducerID]message.Sequence{}, outcome: map[string]error{}, broken: map[string]int{},
		}
		m.topic = &topic{cfg: NewConfig(), ledger: &m.ledger}
		m.remake(t)
		m.reroute()
		faults, upsets := []wire.Code{wire.PubFailed, wire.NotWritable, wire.NotLeader}, []func(*rapid.T){m.disconnect, m.change}
		if !m.gentle {
			faults, upsets = append(faults, wire.DiskFull, wire.ChannelFull, wire.BadDelay), append(upsets, m.expire, m.remake)
		}
		for range 4 {
			t.Repeat(map[string]func(*rapid.T){
				"":           m.check,
				"publish":    m.publish,
				"publishNow": func(t *rapid.T) { m.publish(t); m.send() },
				"send":       func(*rapid.T) { m.reroute(); m.send() },
				"serve":      func(t *rapid.T) { m.serve(t, "", true) },
				"hear":       func(*rapid.T) { m.hear() },
				"fault": func(t *rapid.T) {
					m.serve(t, rapid.SampledFrom(faults).Draw(t, "fault"), rapid.Bool().Draw(t, "stored"))
				},
				"upset": func(t *rapid.T) { rapid.SampledFrom(upsets).Draw(t, "upset")(t) },
			})
		}
		for i := 0; i < 10*len(m.calls) && len(m.outcome) < len(m.calls); i++ {
			m.reroute()
			m.send()
			m.serve(t, "", true)
			m.hear()
			m.check(t)
		}
		if len(m.outcome) < len(m.calls) || m.ledger.queuedBytes != 0 {
			t.Fatalf("%d of %d calls ended, and %d bytes are queued", len(m.outcome), len(m.calls), m.ledger.queuedBytes)
		}
	})
}

func TestACallWaitingForRoomFailsBehindItsKey(t *testing.T) {
	keyed := func(key string) call { return labelledCall(message.Record{Key: []byte(key)}, []byte("x"), nil) }
	same, other := &waiter{call: keyed("k")}, &waiter{call: keyed("j")}
	top := &topic{cfg: NewConfig(), ledger: &ledger{}, waiters: map[*waiter]struct{}{same: {}, other: {}}}
	top.adopt(wire.Route{Leaders: []string{""}}, wire.Features{MaxMsgSize: 100, MaxBodySize: 100})
	c := keyed("k")
	top.add(&c)
	top.lanes[0].abort(func(*batch) error { return errPubTimeout })
	if !errors.Is(same.err, ErrEarlierFailed) || other.err != nil {
		t.Fatalf("the same key got %v, and another got %v", same.err, other.err)
	}
}

func TestDoubled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, limit := time.Duration(rapid.Int64Min(0).Draw(t, "d")), time.Duration(rapid.Int64Min(0).Draw(t, "limit"))
		n := rapid.IntRange(-1, 70).Draw(t, "n")
		if a, b := doubled(d, n, limit), doubled(d, n+1, limit); a < min(d, limit) || b < a || b > limit {
			t.Fatalf("%d then %d", a, b)
		}
	})
}

func TestAnAbortEndsABatchThatWaitsToBeDivided(t *testing.T) {
	top := &topic{cfg: NewConfig(), ledger: &ledger{reportable: newSignal()}, limits: wire.Features{MaxBodySize: 1 << 20}}
	l := &lane{topic: top, link: &link{}}
	top.lanes = []*lane{l}
	fly := func(bodies ...string) *batch {
		for _, body := range bodies {
			c := call{bodies: [][]byte{[]byte(body)}}
			if err := c.measure(); err != nil {
				t.Fatal(err)
			}
			l.add(&c)
		}
		return l.depart()
	}
	shared := fly("1", "2")
	fly("3")
	l.land(shared, message.Receipt{}, ErrProtocol{string(wire.ChannelFull)})
	top.abort(ErrClosed)
	if len(l.queue) > 0 || !errors.Is(shared.err, ErrRefused) {
		t.Fatalf("%d batches are left, and the refused one ended with %v", len(l.queue), shared.err)
	}
}
