package clustertest

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	gonsq "github.com/nsqio/go-nsq"
	"github.com/spaolacci/murmur3"
	youzan "github.com/youzan/go-nsq"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/proctest"
	"example.com/strand/internal/workload"
)

// traffic is a load for any pair of clients. Each key sends one message at a
// time, and sends it again after an error.
type traffic struct {
	t       *testing.T
	stop    func()
	stopped chan struct{}
	writers sync.WaitGroup

	mu      sync.Mutex
	streams map[string]*keyStream
}

type keyStream struct {
	confirmed int
	failure   error // the first
	seen      map[int]bool
	overtaken string
}

// sender returns once the message is confirmed, or has failed.
type sender func(key string, body []byte) error

func newTraffic(t *testing.T) *traffic {
	tr := &traffic{t: t, stopped: make(chan struct{}), streams: map[string]*keyStream{}}
	tr.stop = sync.OnceFunc(func() { close(tr.stopped); tr.writers.Wait() })
	return tr
}

// send starts so many keys, whose names begin with name.
func (tr *traffic) send(name string, keys int, publish sender) {
	tr.t.Cleanup(tr.stop) // before the client's own
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for i := range keys {
		key, s := fmt.Sprint(name, "-", i), &keyStream{seen: map[int]bool{}}
		tr.streams[key] = s
		tr.writers.Go(func() {
			for {
				err := publish(key, fmt.Appendf(nil, "%s %d", key, s.confirmed))
				tr.mu.Lock()
				if s.failure = cmp.Or(s.failure, err); err == nil {
					s.confirmed++
				}
				tr.mu.Unlock()
				select {
				case <-tr.stopped:
					return
				case <-time.After(50 * time.Millisecond):
				}
			}
		})
	}
}

func (tr *traffic) receive(body []byte) error {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	key, n := "", 0
	if _, err := fmt.Sscan(string(body), &key, &n); err != nil || tr.streams[key] == nil {
		tr.t.Errorf("%q was never sent", body)
		return nil
	}
	s := tr.streams[key]
	if n > 0 && !s.seen[n-1] {
		s.overtaken = fmt.Sprintf("message %d of %s came before message %d", n, key, n-1)
	}
	s.seen[n] = true
	return nil
}

func (tr *traffic) awaitEach(what string, met func(before int, s *keyStream) bool) {
	tr.t.Helper()
	before := map[string]int{}
	tr.mu.Lock()
	for key, s := range tr.streams {
		before[key] = s.confirmed
	}
	tr.mu.Unlock()
	for key, n := range before {
		eventually(tr.t, what+" of "+key, func() bool {
			tr.mu.Lock()
			defer tr.mu.Unlock()
			return met(n, tr.streams[key])
		})
	}
}

// confirms waits until every key has had a few publishes begun and confirmed since the call.
func (tr *traffic) confirms() {
	tr.t.Helper()
	tr.awaitEach("confirms", func(before int, s *keyStream) bool { return s.confirmed >= before+4 })
}

// flows is confirms for deliveries.
func (tr *traffic) flows() {
	tr.t.Helper()
	tr.awaitEach("deliveries", func(before int, s *keyStream) bool { return s.seen[before+3] })
}

// finish waits until all that was confirmed has been delivered.
func (tr *traffic) finish() {
	tr.t.Helper()
	tr.flows()
	tr.stop()
	tr.awaitEach("every message", func(confirmed int, s *keyStream) bool {
		for n := range confirmed {
			if !s.seen[n] {
				return false
			}
		}
		return true
	})
}

func (tr *traffic) finishInOrder() {
	tr.t.Helper()
	tr.finish()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, s := range tr.streams {
		if s.overtaken != "" {
			tr.t.Error(s.overtaken)
		}
	}
}

// wantNoFailure is for traffic that has finished.
func (tr *traffic) wantNoFailure() {
	tr.t.Helper()
	for key, s := range tr.streams {
		if s.failure != nil {
			tr.t.Errorf("a publish of %s failed: %v", key, s.failure)
		}
	}
}

// overHTTP publishes with the key in the query, if keyed is set.
func overHTTP(address string, keyed bool) sender {
	return func(key string, body []byte) error {
		url := "http://" + address + "/pub?topic=" + topic
		if keyed {
			url += "&key=" + key
		}
		resp, err := http.Post(url, "text/plain", strings.NewReader(string(body)))
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", address, resp.Status)
		}
		return nil
	}
}

func (tr *traffic) classicProducer(address string) sender {
	config := gonsq.NewConfig()
	config.DialTimeout = patience
	p, err := gonsq.NewProducer(address, config)
	must(tr.t, err)
	p.SetLogger(nil, gonsq.LogLevelError)
	tr.t.Cleanup(p.Stop)
	return func(_ string, body []byte) error { return p.Publish(topic, body) }
}

// classicConsumer has yet to connect.
func (tr *traffic) classicConsumer() *gonsq.Consumer {
	config := gonsq.NewConfig()
	config.MaxInFlight, config.LookupdPollInterval, config.DialTimeout = 30, time.Second, patience
	c, err := gonsq.NewConsumer(topic, workload.WorkChannel, config)
	must(tr.t, err)
	c.SetLogger(nil, gonsq.LogLevelError)
	c.AddConcurrentHandlers(gonsq.HandlerFunc(func(m *gonsq.Message) error { return tr.receive(m.Body) }), 4)
	tr.t.Cleanup(func() { c.Stop(); <-c.StopChan })
	return c
}

// ranWithoutDetector begins a test in which a youzan producer meets a routing error.
func ranWithoutDetector(t *testing.T) bool {
	if proctest.DetectsRaces() {
		inTurn(t)
		proctest.RunWithoutDetector(t)
	}
	return proctest.DetectsRaces()
}

func youzanConfig() *youzan.Config {
	config := youzan.NewConfig()
	config.Hasher, config.MaxInFlight, config.DialTimeout = murmur3.New32(), 30, patience
	return config
}

// youzanProducer does not poll within a test's time, so only errors make it look up again.
func (tr *traffic) youzanProducer(lookup string) *youzan.TopicProducerMgr {
	config := youzanConfig()
	config.LookupdPollInterval = 5 * time.Minute
	p, err := youzan.NewTopicProducerMgr([]string{topic}, config)
	must(tr.t, err)
	p.SetLogger(nil, youzan.LogLevelError)
	tr.t.Cleanup(p.Stop)
	must(tr.t, p.ConnectToNSQLookupd(lookup))
	return p
}

// sharding hashes the key in the client, and never sends it.
func sharding(p *youzan.TopicProducerMgr) sender {
	return func(key string, body []byte) error {
		_, _, _, err := p.PublishOrdered(topic, []byte(key), body)
		return err
	}
}

// withKeyHeader sends each message to whichever partition's turn it is.
func withKeyHeader(p *youzan.TopicProducerMgr) sender {
	return func(key string, body []byte) error {
		_, _, _, err := p.PublishWithJsonExt(topic, body, &youzan.MsgExt{Custom: map[string]any{"##key": key}})
		return err
	}
}

func (tr *traffic) youzanConsumer(lookup string, ordered bool) {
	config := youzanConfig()
	config.EnableOrdered, config.LookupdPollInterval = ordered, time.Second
	c, err := youzan.NewConsumer(topic, workload.WorkChannel, config)
	must(tr.t, err)
	c.SetLogger(nil, youzan.LogLevelError)
	c.AddConcurrentHandlers(youzan.HandlerFunc(func(m *youzan.Message) error { return tr.receive(m.Body) }), 4)
	tr.t.Cleanup(func() { c.Stop(); <-c.StopChan })
	must(tr.t, c.ConnectToNSQLookupd(lookup))
}

func (tr *traffic) ownProducer(lookup string, adjust ...func(*nsq.Config)) sender {
	config := nsq.NewConfig()
	config.PubTimeout = patience
	for _, f := range adjust {
		f(config)
	}
	p, err := nsq.NewTopicProducerMgr([]string{topic}, config)
	must(tr.t, err)
	p.SetLogger(nil, nsq.LogLevelError)
	tr.t.Cleanup(p.Stop)
	must(tr.t, p.ConnectToNSQLookupd(lookup))
	return func(key string, body []byte) error {
		_, _, _, err := p.PublishOrdered(topic, []byte(key), body)
		return err
	}
}

// ownConsumer has yet to connect.
func (tr *traffic) ownConsumer(maxInFlight int) *nsq.Consumer {
	config := nsq.NewConfig()
	config.MaxInFlight = maxInFlight
	c, err := nsq.NewConsumer(topic, workload.WorkChannel, config)
	must(tr.t, err)
	c.SetLogger(nil, nsq.LogLevelError)
	c.AddConcurrentHandlers(nsq.HandlerFunc(func(m *nsq.Message) error { return tr.receive(m.Body) }), 4)
	tr.t.Cleanup(func() { c.Stop(); <-c.StopChan })
	return c
}
