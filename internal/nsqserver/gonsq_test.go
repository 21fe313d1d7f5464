package nsqserver_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	gonsq "github.com/nsqio/go-nsq"
)

func classicConfig(adjust ...func(*gonsq.Config)) *gonsq.Config {
	config := gonsq.NewConfig()
	config.MaxInFlight, config.DialTimeout = 50, patience
	for _, f := range adjust {
		f(config)
	}
	return config
}

func (s *server) classicProducer(adjust ...func(*gonsq.Config)) *gonsq.Producer {
	p, err := gonsq.NewProducer(s.TCPAddress(), classicConfig(adjust...))
	must(s.t, err)
	p.SetLogger(nil, gonsq.LogLevelError)
	s.t.Cleanup(p.Stop)
	return p
}

// classicConsumer returns a consumer with eight handlers, yet to connect.
func (s *server) classicConsumer(topic, channel string, handle gonsq.HandlerFunc, adjust ...func(*gonsq.Config)) *gonsq.Consumer {
	c, err := gonsq.NewConsumer(topic, channel, classicConfig(adjust...))
	must(s.t, err)
	c.SetLogger(nil, gonsq.LogLevelError)
	c.AddConcurrentHandlers(handle, 8)
	s.t.Cleanup(func() { c.Stop(); receive(s.t, c.StopChan) })
	return c
}

// classicBodies consumes straight from the node.
func (s *server) classicBodies(topic, channel string, adjust ...func(*gonsq.Config)) (*gonsq.Consumer, <-chan string) {
	bodies := make(chan string, 2000)
	c := s.classicConsumer(topic, channel, func(m *gonsq.Message) error { bodies <- string(m.Body); return nil }, adjust...)
	must(s.t, c.ConnectToNSQD(s.TCPAddress()))
	return c, bodies
}

// classicMessages leaves the answers to the test.
func (s *server) classicMessages(topic string, adjust ...func(*gonsq.Config)) (*gonsq.Consumer, <-chan *gonsq.Message) {
	messages := make(chan *gonsq.Message, 100)
	c := s.classicConsumer(topic, "c", func(m *gonsq.Message) error { m.DisableAutoResponse(); messages <- m; return nil }, adjust...)
	must(s.t, c.ConnectToNSQD(s.TCPAddress()))
	return c, messages
}

func TestGoNSQPublishesAndConsumes(t *testing.T) {
	for name, compress := range map[string]func(*gonsq.Config){
		"plain":   func(*gonsq.Config) {},
		"snappy":  func(c *gonsq.Config) { c.Snappy = true },
		"deflate": func(c *gonsq.Config) { c.Deflate = true },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			p := s.classicProducer(compress)
			big, many, async := strings.Repeat("large ", 40000), numbered("multi", 50), numbered("async", 300)
			must(t, p.Ping())
			must(t, p.Publish("t", []byte(big)))
			must(t, p.MultiPublish("t", asBytes(many)))
			done := make(chan *gonsq.ProducerTransaction, len(async))
			for _, body := range async {
				must(t, p.PublishAsync("t", []byte(body), done))
			}
			for _, transaction := range receiveN(t, done, len(async)) {
				must(t, transaction.Error)
			}

			_, bodies := s.classicBodies("t", "c", compress)
			want := append(append(many, big), async...)
			sameSet(t, receiveN(t, bodies, len(want)), want)
			s.awaitDrained("t")
			client := s.consumers("t")[0]
			equal(t, "compression", [2]bool{client.Snappy, client.Deflate}, [2]bool{name == "snappy", name == "deflate"})
		})
	}
}

func TestGoNSQIsToldWhyAPublishFailed(t *testing.T) {
	p := start(t).classicProducer()
	if err := p.Publish("bad!", []byte("x")); err == nil || !strings.HasPrefix(err.Error(), "E_BAD_TOPIC") {
		t.Fatalf("got %v", err)
	}
}

func TestGoNSQFansOutAndSharesWork(t *testing.T) {
	s := start(t)
	_, alone := s.classicBodies("t", "alone")
	_, left := s.classicBodies("t", "shared")
	_, right := s.classicBodies("t", "shared")
	s.awaitReady("t", 3)
	want := numbered("m", 400)
	must(t, s.classicProducer().MultiPublish("t", asBytes(want)))
	sameSet(t, receiveN(t, alone, len(want)), want)
	s.awaitDrained("t")
	if len(left) == 0 || len(right) == 0 {
		t.Fatalf("the work was split %d to %d", len(left), len(right))
	}
	sameSet(t, append(receiveN(t, left, len(left)), receiveN(t, right, len(right))...), want)
}

func TestGoNSQRequeuesWithADelay(t *testing.T) {
	s := start(t)
	s.publish("t", "x")
	_, messages := s.classicMessages("t")
	const delay = 150 * time.Millisecond
	m := receive(t, messages)
	for attempts := uint16(2); attempts <= 3; attempts++ {
		id, asked := m.ID, time.Now()
		m.RequeueWithoutBackoff(delay)
		if m = receive(t, messages); m.ID != id || m.Attempts != attempts || time.Since(asked) < delay {
			t.Fatalf("attempt %d of %s came after %v", m.Attempts, m.ID, time.Since(asked))
		}
	}
	m.Finish()
	s.awaitDrained("t")
}

func TestGoNSQTouchPutsOffTheTimeout(t *testing.T) {
	s := start(t)
	s.publish("t", "x")
	const timeout = 2 * time.Second
	_, messages := s.classicMessages("t", func(c *gonsq.Config) { c.MsgTimeout = timeout })
	first := receive(t, messages)
	time.Sleep(200 * time.Millisecond)
	touched := time.Now()
	first.Touch()
	second := receive(t, messages)
	waited := time.Since(touched)
	first.Finish()
	second.Finish()
	if second.Attempts != 2 || waited < timeout {
		t.Fatalf("attempt %d came %v after the touch", second.Attempts, waited)
	}
	s.awaitDrained("t")
}

func TestGoNSQStopsCleanly(t *testing.T) {
	s := start(t)
	s.publish("t", "held")
	c, messages := s.classicMessages("t")
	m := receive(t, messages)
	c.Stop()
	eventually(t, "CLS is read", func() bool { return s.consumers("t")[0].Stopped })
	s.publish("t", "later")
	m.Finish()
	receive(t, c.StopChan)
	eventually(t, "the consumer is gone", func() bool { return len(s.consumers("t")) == 0 })
	sameSet(t, s.consume("t", 1), []string{"later"})
}

func TestGoNSQEphemerals(t *testing.T) {
	s := start(t)
	for _, topic := range []string{"kept", "gone#ephemeral"} {
		c, bodies := s.classicBodies(topic, "c#ephemeral")
		s.awaitReady(topic, 1)
		must(t, s.classicProducer().Publish(topic, []byte("x")))
		equal(t, "body", receive(t, bodies), "x")
		c.Stop()
	}
	eventually(t, "the ephemerals are gone", func() bool {
		catalog := s.Broker().Catalog()
		return len(catalog.Topic("kept").Channels) == 0 && catalog.Topic("gone#ephemeral") == nil
	})
}

func TestGoNSQSamples(t *testing.T) {
	s := start(t)
	s.publish("t", numbered("m", 1000)...)
	_, bodies := s.classicBodies("t", "c", func(c *gonsq.Config) { c.SampleRate = 25 })
	s.awaitReady("t", 1)
	s.awaitDrained("t")
	if n := len(bodies); n < 150 || n > 350 { // seven standard deviations
		t.Fatalf("got %d of 1000 messages at 25%%", n)
	}
}

// The consumer finds the node by lookup, and must get bodies without the headers that carry the keys.
func TestGoNSQConsumesInKeyOrder(t *testing.T) {
	s := start(t)
	s.createTopic("t", 4, ordered)
	const keys, steps = 12, 15
	var payloads []string
	for step := range steps {
		for key := range keys {
			payloads = append(payloads, ext(fmt.Sprintf(`{"##key":"k%d"}`, key), fmt.Sprint(key, step)))
		}
	}
	s.dial(t, cmd("MPUB_EXT t", multi(payloads...)))

	var mu sync.Mutex
	var next [keys]int
	done := make(chan error, 2*len(payloads))
	c := s.classicConsumer("t", "c", func(m *gonsq.Message) error {
		var key, step int
		_, err := fmt.Sscan(string(m.Body), &key, &step)
		if m.Attempts == 1 && (key+step)%7 == 0 {
			m.RequeueWithoutBackoff(5 * time.Millisecond)
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		if err == nil && step != next[key] {
			err = fmt.Errorf("key %d: got step %d, want %d", key, step, next[key])
		}
		next[key]++
		done <- err
		return nil
	})
	must(t, c.ConnectToNSQLookupd(s.HTTPAddress()))
	for _, err := range receiveN(t, done, len(payloads)) {
		must(t, err)
	}
	s.awaitDrained("t")
}
