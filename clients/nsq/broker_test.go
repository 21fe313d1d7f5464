package nsq_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/strand/clients/nsq"
	"example.com/strand/clients/nsqtest"
	"example.com/strand/internal/message"
	"example.com/strand/internal/node"
	"example.com/strand/internal/wire"
)

func startBroker(t *testing.T, partitions int, ordered bool) *nsqtest.Broker {
	t.Helper()
	t.Parallel()
	b := nsqtest.Start(t)
	b.CreateTopic("t", partitions, ordered)
	return b
}

func nodeConfig(dir string) node.Config {
	cfg := node.DefaultConfig()
	cfg.TCPAddress, cfg.HTTPAddress, cfg.Broker.Logger = "127.0.0.1:0", "127.0.0.1:0", slog.New(slog.DiscardHandler)
	cfg.DataPath = dir
	return cfg
}

// startNode is for tests that reach into the broker.
func startNode(t *testing.T) *node.Node {
	t.Helper()
	return startConfigured(t, nodeConfig(t.TempDir()))
}

// exampleBroker is nsqtest.Start for examples, which have no testing.T.
func exampleBroker() (lookupAddress string, stop func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	n, err := node.Start(context.Background(), nodeConfig(dir))
	check(err)
	return n.HTTPAddress(), func() { check(errors.Join(n.Close(), os.RemoveAll(dir))) }
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func collect(t *testing.T, b *nsqtest.Broker, options ...option) (*nsq.Consumer, <-chan *nsq.Message) {
	t.Helper()
	got := make(chan *nsq.Message, 10_000)
	c := newConsumer(t, 1, func(m *nsq.Message) error {
		got <- m
		return nil
	}, options...)
	must(t, c.ConnectToNSQLookupd(b.HTTPAddress))
	return c, got
}

// proxy stands between a client and a broker, to lose replies and connections.
type proxy struct {
	address   string
	deaf      atomic.Bool // replies are swallowed
	swallowed atomic.Int64

	mu    sync.Mutex
	conns []net.Conn
}

func newProxy(t *testing.T, target string) *proxy {
	l := listen(t)
	p := &proxy{address: l.Addr().String()}
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := l.AcceptTCP()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			p.mu.Lock()
			p.conns = append(p.conns, client, server)
			p.mu.Unlock()
			copying.Go(func() {
				_, _ = io.Copy(server, client)
				_ = server.(*net.TCPConn).CloseWrite()
			})
			copying.Go(func() {
				_, _ = io.Copy(replies{p, client}, server)
				_ = client.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = l.Close()
		accepting.Wait()
		p.cut()
		copying.Wait()
	})
	return p
}

type replies struct {
	*proxy
	client net.Conn
}

func (r replies) Write(data []byte) (int, error) {
	if r.deaf.Load() {
		r.swallowed.Add(1)
		return len(data), nil
	}
	return r.client.Write(data)
}

func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		_ = c.Close()
	}
	p.conns = nil
	p.deaf.Store(false)
}

func TestEverythingSentArrives(t *testing.T) {
	for name, compress := range map[string]option{
		"plain":   func(*nsq.Config) {},
		"snappy":  func(c *nsq.Config) { c.Snappy = true },
		"deflate": func(c *nsq.Config) { c.Deflate = true },
	} {
		t.Run(name, func(t *testing.T) {
			b := startBroker(t, 4, false)
			_, got := collect(t, b, compress)
			p := newProducer(t, b.TCPAddress, compress)
			must(t, p.Ping())

			id, offset, size, err := p.PublishOrderedWithJsonExt("t", []byte("key"), []byte("body"),
				&nsq.MsgExt{TraceID: 9, Custom: map[string]string{"a": "b"}})
			must(t, err)
			m := receive(t, got)
			ext, err := m.GetJsonExt()
			must(t, err)
			equal(t, "message",
				fmt.Sprintln(nsq.GetNewMessageID(m.ID[:]), m.Offset, m.RawSize, m.Partition, m.Attempts, m.GetTraceID(), string(m.Key), string(m.Body), ext.Custom["a"]),
				fmt.Sprintln(id, offset, size, message.PartitionOf([]byte("key"), 4), 1, 9, "key", "body", "b"))

			bodies := [][]byte{[]byte("a"), bytes.Repeat([]byte("large..."), 1<<17), []byte("c")}
			id, offset, size, err = p.MultiPublishAndTrace("t", []uint64{1, 2, 3}, bodies)
			must(t, err)
			next := offset
			for i, body := range bodies {
				m := receive(t, got)
				equal(t, "id", m.ID, nsq.GetCompatibleMsgIDFromNew(id+nsq.NewMessageID(i), uint64(i+1)))
				equal(t, "offset", m.Offset, next)
				equal(t, "same body", bytes.Equal(m.Body, body), true)
				next += uint64(m.RawSize)
			}
			equal(t, "size", next-offset, uint64(size))
		})
	}
}

func TestALostReplyIsStoredOnce(t *testing.T) {
	b := startBroker(t, 1, false)
	between := newProxy(t, b.TCPAddress)
	_, got := collect(t, b)
	p := newProducer(t, between.address)
	first, _, _, err := p.PublishAndTrace("t", 1, []byte("first"))
	must(t, err)

	between.deaf.Store(true)
	done := make(chan *nsq.ProducerTransaction, 1)
	must(t, p.PublishAsync("t", []byte("once"), done))
	eventually(t, "the reply is lost", func() bool { return between.swallowed.Load() > 0 })
	between.cut()
	txn := receive(t, done)
	must(t, txn.Error)
	equal(t, "id", txn.ID, first+1)
	must(t, p.Publish("t", []byte("last")))
	for _, want := range []string{"first", "once", "last"} {
		equal(t, "body", string(receive(t, got).Body), want)
	}
}

func TestOrderSurvivesFailuresCutsAndRestarts(t *testing.T) {
	const keys, each = 24, 40
	b := startBroker(t, 3, true)
	between := newProxy(t, b.TCPAddress)
	var (
		mu       sync.Mutex
		rng      = rand.New(rand.NewPCG(1, 2))
		last     = map[string]int{}
		busy     = map[string]bool{}
		ids      = map[string]nsq.MessageID{}
		finished atomic.Int64
	)
	c := newConsumer(t, 16, func(m *nsq.Message) error {
		key := string(m.Key)
		n, _ := strconv.Atoi(string(m.Body))
		mu.Lock()
		if busy[key] || n != last[key]+1 && (n != last[key] || m.ID != ids[key]) {
			t.Errorf("key %s: got %d after %d (busy: %t)", key, n, last[key], busy[key])
		}
		busy[key] = true
		mu.Unlock()
		time.Sleep(time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		busy[key] = false
		if rng.IntN(10) == 0 {
			return errors.New("on purpose")
		}
		if n > last[key] {
			last[key], ids[key] = n, m.ID
			finished.Add(1)
		}
		return nil
	}, func(c *nsq.Config) { c.EnableOrdered, c.DefaultRequeueDelay = true, time.Millisecond })
	must(t, c.ConnectToNSQLookupd(lookupOf(t, between.address)))

	p := newProducer(t, between.address)
	done := make(chan *nsq.ProducerTransaction, keys*each)
	var writers errgroup.Group
	for k := range keys {
		writers.Go(func() (err error) {
			key := fmt.Append(nil, k)
			for n := 1; n <= each && err == nil; n++ {
				if k%2 == 0 {
					_, _, _, err = p.PublishOrdered("t", key, fmt.Append(nil, n))
				} else {
					err = p.PublishOrderedAsync("t", key, fmt.Append(nil, n), done)
				}
				time.Sleep(2 * time.Millisecond)
			}
			return err
		})
	}
	for i := range int64(8) {
		eventually(t, "more have finished", func() bool { return finished.Load() > i*keys*each/10 })
		if i%3 == 1 {
			b.Restart()
		} else {
			between.cut()
		}
	}
	must(t, writers.Wait())
	for range keys / 2 * each {
		must(t, receive(t, done).Error)
	}
	eventually(t, "all have finished", func() bool { return finished.Load() == keys*each })
}

func TestOneInFlightStarvesNoPartition(t *testing.T) {
	b := startBroker(t, 8, false)
	p := newProducer(t, b.TCPAddress)
	for range 16 {
		must(t, p.Publish("t", []byte("x")))
	}
	_, got := collect(t, b, maxInFlight(1))
	seen := map[string]int{}
	for range 16 {
		seen[receive(t, got).Partition]++
	}
	equal(t, "partitions", len(seen), 8)
}

func TestStopLosesAndRepeatsNothing(t *testing.T) {
	const total = 2000
	b := startBroker(t, 1, false)
	p := newProducer(t, b.TCPAddress)
	for i := range total {
		must(t, p.PublishAsync("t", fmt.Append(nil, i), nil))
	}
	p.Stop()
	for next := 0; next < total; {
		c, got := collect(t, b, maxInFlight(100))
		eventually(t, "some arrive", func() bool { return len(got) > 0 })
		must(t, c.StopContext(t.Context()))
		for ; len(got) > 0; next++ {
			m := <-got
			equal(t, "message", fmt.Sprintf("%s attempt %d", m.Body, m.Attempts), fmt.Sprintf("%d attempt 1", next))
		}
	}
}

func TestAHandlerSlowerThanTheTimeoutStillFinishes(t *testing.T) {
	b := startBroker(t, 1, true)
	g := &gate{t, make(chan turn, 10)}
	c := newConsumer(t, 2, g.handle, func(c *nsq.Config) { c.MsgTimeout = time.Second })
	must(t, c.ConnectToNSQD(b.TCPAddress, 0))
	p := newProducer(t, b.TCPAddress)
	for _, body := range []string{"slow", "next"} {
		_, _, _, err := p.PublishOrdered("t", []byte("k"), []byte(body))
		must(t, err)
	}
	slow := g.expect("slow")
	eventually(t, "it is delivered again", func() bool { return c.Stats().MessagesReceived > 1 })
	slow.result <- nil
	g.expect("next").result <- nil
}

func TestKeysOnAPlainTopicDrawOneWarning(t *testing.T) {
	b := startBroker(t, 2, false)
	b.CreateTopic("keyless", 1, false)
	b.CreateTopic("ordered", 1, true)
	p := newProducer(t, b.TCPAddress)
	var log logLines
	p.SetLogger(&log, nsq.LogLevelWarning)
	for range 3 {
		must(t, p.Publish("keyless", []byte("x")))
		must(t, p.Publish("t", []byte("x")))
		for _, topic := range []string{"t", "ordered", "new"} {
			must(t, p.PublishOrderedAsync(topic, []byte("k"), []byte("x"), nil))
		}
	}
	p.Stop()
	equal(t, "warnings", log.count("is not ordered"), 1)
	equal(t, "warnings about t", log.count(`channels that ask for it topic="t"`), 1)
}

func TestATopicRemadePlainDrawsTheWarning(t *testing.T) {
	route := partitions(1, 1)
	route.Ordered = true
	s := newStage(t, route)
	var log logLines
	s.p.SetLogger(&log, nsq.LogLevelWarning)
	s.fly("k", "a")
	s.refuse(wire.TopicNotExist)
	s.route(partitions(2, 1))
	s.batch()
	s.confirm(1)
	s.p.Stop()
	equal(t, "warnings", log.count("is not ordered"), 1)
}

func TestWaitingForAHandlerSpendsNoAttempts(t *testing.T) {
	const total, timeout = 12, 2 * time.Second
	b := startBroker(t, 1, false)
	p := newProducer(t, b.TCPAddress)
	for range total {
		must(t, p.Publish("t", []byte("x")))
	}
	attempts := make(chan uint16, total)
	c := newConsumer(t, 1, func(m *nsq.Message) error {
		time.Sleep(2 * timeout / total)
		attempts <- m.Attempts
		return nil
	}, maxInFlight(total), func(c *nsq.Config) { c.MsgTimeout, c.MaxAttempts = timeout, 1 })
	must(t, c.ConnectToNSQD(b.TCPAddress, 0))
	for range total {
		equal(t, "attempts", receive(t, attempts), 1)
	}
	equal(t, "deliveries", c.Stats().MessagesReceived, total)
}

func TestAHungConsumerLetsGoOfWhatWaits(t *testing.T) {
	b := startBroker(t, 1, false)
	g := &gate{t, make(chan turn, 10)}
	hung := newConsumer(t, 1, g.handle, func(c *nsq.Config) { c.MsgTimeout = time.Second })
	must(t, hung.ConnectToNSQD(b.TCPAddress, 0))
	must(t, newProducer(t, b.TCPAddress).MultiPublish("t", [][]byte{[]byte("stuck"), []byte("waits")}))
	g.expect("stuck")
	hung.ChangeMaxInFlight(0)
	_, got := collect(t, b)
	equal(t, "bodies", len(map[string]bool{string(receive(t, got).Body): true, string(receive(t, got).Body): true}), 2)
}

func TestAsyncWindowSlidesWhileOutcomesAreReadOneByOne(t *testing.T) {
	b := startBroker(t, 1, false)
	p := newProducer(t, b.TCPAddress, func(c *nsq.Config) { c.PubTimeout = 30 * time.Second })
	done := make(chan *nsq.ProducerTransaction, 100)
	const window = 80_000
	for i := range 200_000 {
		if i >= window {
			<-done
		}
		if err := p.PublishAsync("t", []byte("x"), done); err != nil {
			t.Fatalf("call %d with %d outstanding: %v", i, window, err)
		}
	}
	for range window {
		<-done
	}
}
