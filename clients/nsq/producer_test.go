package nsq_test

import (
	"context"
	"fmt"
	"hash/fnv"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// stage is a producer that has published one message to a mock.
type stage struct {
	*mock
	*peer
	p     *nsq.Producer
	first published
	done  chan *nsq.ProducerTransaction
}

func newStage(t *testing.T, route wire.Route, options ...option) *stage {
	t.Helper()
	t.Parallel()
	s := &stage{mock: newMock(t), done: make(chan *nsq.ProducerTransaction, 100)}
	s.p = newProducer(t, s.address, options...)
	result := background(func() error { return s.p.Publish("t", []byte("first")) })
	s.peer = s.routed(route)
	s.first = s.batch()
	s.confirm(1)
	must(t, receive(t, result))
	return s
}

func (s *stage) queue(key, body string) {
	s.mock.t.Helper()
	must(s.mock.t, s.p.PublishOrderedAsync("t", []byte(key), []byte(body), s.done, body))
}

// fly sends a message in a batch of its own.
func (s *stage) fly(key, body string) published {
	s.mock.t.Helper()
	s.queue(key, body)
	return s.batch()
}

func (s *stage) outcomes(n int) map[string]error {
	s.mock.t.Helper()
	got := map[string]error{}
	for range n {
		txn := receive(s.mock.t, s.done)
		got[txn.Args[0].(string)] = txn.Error
	}
	return got
}

func pubTimeout(d time.Duration) option { return func(c *nsq.Config) { c.PubTimeout = d } }

func TestCallsShareABatchOnceTheWindowIsFull(t *testing.T) {
	s := newStage(t, partitions(1, 1))
	for i := range message.RetryWindow {
		equal(t, "sequence", s.fly("k", "x").sequence, message.Sequence(i+2))
	}
	s.queue("a", "1")
	s.queue("b", "22")
	s.sync()
	for range message.RetryWindow {
		s.confirm(2)
	}
	equal(t, "records", s.batch().records, "a=1 b=22")
	s.confirm(50)
	s.outcomes(message.RetryWindow)
	for _, want := range []string{"50 1000 5 OK", "51 1005 6 OK"} {
		txn := receive(t, s.done)
		equal(t, "receipt", fmt.Sprintf("%d %d %d %s", txn.ID, txn.Offset, txn.RawSize, txn.ResponseData), want)
	}
}

func TestUnansweredBatchesAreSentAgainUnchanged(t *testing.T) {
	s := newStage(t, partitions(1, 1))
	a, b := s.fly("k", "a"), s.fly("k", strings.Repeat("b", 100_000))
	s.hangUp()
	s.peer = s.routed(partitions(1, 1))
	equal(t, "first retry", s.batch(), a)
	equal(t, "second retry", s.batch(), b)
	s.confirm(2)
	s.confirm(3)
	for _, err := range s.outcomes(2) {
		must(t, err)
	}
}

func TestRetriedErrors(t *testing.T) {
	for _, code := range []wire.Code{wire.PubFailed, wire.TopicNotExist, wire.NotLeader, wire.NotWritable, "E_FROM_THE_FUTURE"} {
		t.Run(string(code), func(t *testing.T) {
			s := newStage(t, partitions(1, 1))
			a, b := s.fly("k", "a"), s.fly("k", "b")
			s.refuse(code)
			s.refuse(wire.BadSequence)
			s.route(partitions(1, 1))
			equal(t, "first retry", s.batch(), a)
			equal(t, "second retry", s.batch(), b)
		})
	}
}

func TestARefusalFailsOnlyTheKeysBehindIt(t *testing.T) {
	s := newStage(t, partitions(1, 1))
	s.fly("k", "k1")
	for range message.RetryWindow - 1 {
		s.fly("k", "k2")
	}
	s.queue("j", "j1")
	s.queue("k", "k3")
	s.queue("j", "j2")
	s.refuse(wire.DiskFull)
	for range message.RetryWindow - 1 {
		s.refuse(wire.BadSequence)
	}
	s.route(partitions(1, 1))
	rest := s.batch()
	if rest.records != "j=j1 j=j2" || rest.sequence != 1 || rest.producer == s.first.producer {
		t.Fatalf("got %+v, want key j under a new producer id", rest)
	}
	s.confirm(2)
	got := s.outcomes(message.RetryWindow + 3)
	failsWith(t, got["k1"], nsq.ErrRefused)
	mentions(t, got["k1"], "E_DISK_FULL")
	failsWith(t, got["k2"], nsq.ErrRefused, nsq.ErrEarlierFailed)
	failsWith(t, got["k3"], nsq.ErrRefused, nsq.ErrEarlierFailed)
	must(t, got["j1"])
	must(t, got["j2"])
}

func TestDoubtNeverBecomesRefusal(t *testing.T) {
	for _, code := range []wire.Code{wire.DiskFull, wire.BadSequence} {
		t.Run(string(code), func(t *testing.T) {
			s := newStage(t, partitions(1, 1))
			s.fly("k", "a")
			s.refuse(wire.PubFailed)
			s.route(partitions(1, 1))
			s.batch()
			s.refuse(code)
			failsWith(t, s.outcomes(1)["a"], nsq.ErrOutcomeUnknown)
		})
	}
}

func TestAnExpiredProducerStartsAfresh(t *testing.T) {
	s := newStage(t, partitions(1, 1))
	s.fly("k", "a")
	s.refuse(wire.BadSequence)
	s.route(partitions(1, 1))
	if b := s.batch(); b.sequence != 1 || b.producer == s.first.producer {
		t.Fatalf("got %+v, want a new producer id", b)
	}
	s.confirm(2)
	must(t, s.outcomes(1)["a"])
}

func TestAWaitingCallFollowsItsKeyToANewPartition(t *testing.T) {
	s := newStage(t, partitions(1, 1))
	var id nsq.NewMessageID
	result := background(func() (err error) {
		id, _, _, err = s.p.PublishOrdered("t", []byte("key"), []byte("a"))
		return err
	})
	s.batch()
	s.refuse(wire.TopicNotExist)
	s.route(partitions(2, 16))
	b := s.batch()
	equal(t, "batch", b, published{message.PartitionOf([]byte("key"), 16), wire.NewRouteID(2, 16), b.producer, 1, "key=a"})
	s.confirm(77)
	must(t, receive(t, result))
	equal(t, "id", id, 77)
}

func TestPlacement(t *testing.T) {
	t.Run("own hasher", func(t *testing.T) {
		s := newStage(t, partitions(1, 1000), func(c *nsq.Config) { c.Hasher = fnv.New32a() })
		h := fnv.New32a()
		h.Write([]byte("key"))
		go func() { _ = s.p.PublishOrderedAsync("t", []byte("key"), []byte("a"), nil) }()
		for _, route := range []wire.Route{partitions(1, 1000), partitions(2, 1000)} {
			s.expect("ROUTE t ordered own-hash")
			s.sync()
			s.respondJSON(route)
			equal(t, "partition", s.batch().partition, message.Partition(h.Sum32()%1000))
			s.push(partitions(2, 1000)) // made anew, so it must be told again
			s.refuse(wire.TopicNotExist)
		}
	})
	t.Run("key in a header", func(t *testing.T) {
		s := newStage(t, partitions(1, 1000))
		must(t, s.p.PublishAsyncWithJsonExt("t", []byte("a"), &nsq.MsgExt{Custom: map[string]string{"##key": "key"}}, nil))
		b := s.batch()
		equal(t, "partition", b.partition, message.PartitionOf([]byte("key"), 1000))
		equal(t, "records", b.records, "key=a")
	})
	for ordered, step := range map[bool]message.Partition{false: 1, true: 0} {
		t.Run(fmt.Sprint("no key, ordered=", ordered), func(t *testing.T) {
			route := partitions(1, 4)
			route.Ordered = ordered
			s := newStage(t, route)
			must(t, s.p.PublishAsync("t", []byte("a"), nil))
			equal(t, "partition", s.batch().partition, (s.first.partition+step)%4)
		})
	}
	t.Run("another leader", func(t *testing.T) {
		t.Parallel()
		home, leader := newMock(t), newMock(t)
		p := newProducer(t, home.address)
		result := background(func() error { return p.Publish("t", []byte("a")) })
		home.routed(wire.Route{Leaders: []string{leader.address}})
		peer := leader.accept()
		equal(t, "records", peer.batch().records, "=a")
		peer.confirm(1)
		must(t, receive(t, result))
	})
}

func TestBadCallsNeverReachABatch(t *testing.T) {
	route := partitions(1, 1000)
	s := newStage(t, route)
	body, big := []byte("x"), make([]byte, 1<<20)
	last := func(_ nsq.NewMessageID, _ uint64, _ uint32, err error) error { return err }
	header := func(name, value string) *nsq.MsgExt { return &nsq.MsgExt{Custom: map[string]string{name: value}} }
	for want, err := range map[string]error{
		"topic name":           s.p.Publish("a b\nPUB", body),
		"body is empty":        s.p.MultiPublish("t", [][]byte{body, nil}),
		"no message":           s.p.MultiPublish("t", nil),
		"a body of 1048577":    s.p.Publish("t", append(big, 0)),
		"a call of":            s.p.MultiPublish("t", [][]byte{big, big, big, big, big}),
		"key is empty":         last(s.p.PublishOrdered("t", nil, body)),
		"a key of 1025":        last(s.p.PublishOrdered("t", big[:1025], body)),
		"over the limit of 32": last(s.p.PublishWithJsonExt("t", body, header("h", strings.Repeat("x", 40_000)))),
		"not UTF-8":            last(s.p.PublishWithJsonExt("t", body, header("h", "\xff"))),
		"invalid trace id":     last(s.p.PublishWithJsonExt("t", body, header("##trace_id", "x"))),
		"differs":              last(s.p.PublishOrderedWithJsonExt("t", []byte("a"), body, header("##key", "b"))),
		"1 bodies came with 0": s.p.MultiPublishWithJsonExt("t", [][]byte{body}, nil),
		"different partitions": s.p.MultiPublishWithJsonExt("t", [][]byte{body, body}, []*nsq.MsgExt{header("##key", "a"), header("##key", "b")}),
	} {
		failsWith(t, err, nsq.ErrRefused)
		mentions(t, err, want)
	}
	s.route(route) // a refusal makes it check the limits
	s.sync()
}

func TestASilentNodeIsRedialledAndThenGivenUp(t *testing.T) {
	s := newStage(t, partitions(1, 1), pubTimeout(4*time.Second))
	a := s.fly("k", "a")
	s.expectHangUp()
	s.peer = s.routed(partitions(1, 1))
	equal(t, "retry", s.batch(), a)
	failsWith(t, s.outcomes(1)["a"], nsq.ErrOutcomeUnknown, context.DeadlineExceeded)
}

func TestAContextEndsTheWait(t *testing.T) {
	s := newStage(t, partitions(1, 1))
	ctx, cancel := context.WithCancel(t.Context())
	sent := background(func() error { return s.p.PublishContext(ctx, "t", []byte("sent")) })
	s.batch()
	cancel()
	failsWith(t, receive(t, sent), nsq.ErrOutcomeUnknown, context.Canceled)

	for range message.RetryWindow - 1 {
		s.fly("k", "x")
	}
	s.queue("k", "kept")
	ctx, cancel = context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	failsWith(t, s.p.PublishContext(ctx, "t", []byte("unsent")), nsq.ErrRefused, context.DeadlineExceeded)
	s.confirm(2)
	equal(t, "records", s.batch().records, "k=kept")
}

func TestAFullQueueBlocks(t *testing.T) {
	s := newStage(t, partitions(1, 1), func(c *nsq.Config) { c.MaxQueuedBytes = 1 })
	s.fly("k", "a")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	failsWith(t, s.p.PublishAsyncContext(ctx, "t", []byte("b"), nil), nsq.ErrRefused, context.DeadlineExceeded)
	queued := background(func() error { return s.p.PublishAsync("t", []byte("c"), nil) })
	s.confirm(2)
	must(t, receive(t, queued))
	equal(t, "records", s.batch().records, "=c")
}

func TestProducerStop(t *testing.T) {
	t.Run("drains", func(t *testing.T) {
		s := newStage(t, partitions(1, 1))
		s.fly("k", "a")
		stopped := background(func() error { return s.p.StopContext(context.Background()) })
		eventually(t, "calls are refused", func() bool { return s.p.Publish("bad name", []byte("x")) == nsq.ErrStopped }) //nolint:errorlint // programs compare with ==
		s.confirm(2)
		must(t, receive(t, stopped))
		must(t, s.outcomes(1)["a"])
	})
	t.Run("is cut short", func(t *testing.T) {
		s := newStage(t, partitions(1, 1))
		for range message.RetryWindow {
			s.fly("k", "sent")
		}
		s.queue("j", "unsent")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		equal(t, "error", s.p.StopContext(ctx), context.Canceled)
		got := s.outcomes(message.RetryWindow + 1)
		failsWith(t, got["sent"], nsq.ErrOutcomeUnknown)
		failsWith(t, got["unsent"], nsq.ErrClosed)
	})
	t.Run("with a channel that nobody reads", func(t *testing.T) {
		s := newStage(t, partitions(1, 1))
		must(t, s.p.PublishAsync("t", []byte("a"), make(chan *nsq.ProducerTransaction)))
		s.batch()
		s.confirm(2)
		result := background(func() error { return s.p.Publish("t", []byte("b")) })
		s.batch()
		s.confirm(3)
		must(t, receive(t, result))
		must(t, receive(t, background(func() error { return s.p.StopContext(t.Context()) })))
	})
}

func TestGarbageInPlaceOfAReceiptDropsTheConnection(t *testing.T) {
	for name, garbage := range map[string][]byte{
		"bare OK":      wire.AppendFrame(nil, wire.FrameResponse, []byte("OK")),
		"a message":    runFrame(1, 1, "x"),
		"huge frame":   wire.AppendFrameHeader(nil, wire.FrameResponse, 1<<30),
		"size of zero": make([]byte, 8),
		"HTTP":         []byte("HTTP/1.1 400 Bad Request\r\n\r\n"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, partitions(1, 1))
			a := s.fly("k", "a")
			s.send(garbage)
			s.expectHangUp()
			equal(t, "retry", s.routed(partitions(1, 1)).batch(), a)
		})
	}
	t.Run("unasked", func(t *testing.T) {
		s := newStage(t, partitions(1, 1))
		s.confirm(2)
		s.expectHangUp()
	})
}

func TestFirstContact(t *testing.T) {
	for want, play := range map[string]func(*mock){
		"does not speak":   func(m *mock) { m.greeted().respond("OK") },
		"E_BAD_BODY":       func(m *mock) { m.greeted().refuse(wire.BadBody) },
		"state its limits": func(m *mock) { m.features.MaxBodySize = -1; m.accept() },
		"set Username":     func(m *mock) { m.features.AuthRequired = true; m.accept().refuse(wire.AuthFirst) },
		"takes no headers": func(m *mock) { m.routed(wire.Route{Leaders: []string{""}}) },
		"E_TOPIC_NOT_EXIST": func(m *mock) {
			p := m.accept()
			for _, route := range []string{"{", "{}", `{"leaders":[1]}`} {
				p.expect("ROUTE t plain")
				p.respond(route)
			}
			p.expect("ROUTE t plain")
			p.refuse(wire.TopicNotExist)
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			m := newMock(t)
			p := newProducer(t, m.address)
			result := background(func() error {
				_, _, _, err := p.PublishWithJsonExt("t", []byte("a"), &nsq.MsgExt{TraceID: 1})
				return err
			})
			play(m)
			err := receive(t, result)
			failsWith(t, err, nsq.ErrRefused)
			mentions(t, err, want)
			equal(t, "IsTopicNotExist", nsq.IsTopicNotExist(err), want == "E_TOPIC_NOT_EXIST")
		})
	}
	t.Run("no answer", func(t *testing.T) {
		t.Parallel()
		p := newProducer(t, newMock(t).address, pubTimeout(100*time.Millisecond))
		failsWith(t, p.Publish("t", []byte("a")), nsq.ErrRefused, context.DeadlineExceeded)
	})
}

func TestBadLookupAddressesHoldNothingUp(t *testing.T) {
	t.Parallel()
	m := newMock(t)
	p, err := nsq.NewTopicProducerMgr(nil, config(func(c *nsq.Config) { c.DialTimeout = time.Hour }))
	must(t, err)
	defer p.Stop()
	failsWith(t, p.Publish("t", []byte("a")), nsq.ErrRefused, nsq.ErrNotConnected)
	mentions(t, p.ConnectToNSQLookupd("no-port"), "host:port")

	p.AddLookupdNodes([]string{
		listen(t).Addr().String(), // never answers
		lookupOf(t),
		serveHTTP(t, http.NotFound),
		serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"producers":[null,7]}`) }),
	})
	result := background(func() error { return p.Publish("t", []byte("a")) })
	must(t, p.ConnectToNSQLookupd("http://"+lookupOf(t, m.address)+"/lookup"))
	peer := m.routed(partitions(1, 1))
	peer.batch()
	peer.confirm(1)
	must(t, receive(t, result))
}
