package nsqserver_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/node"
	"example.com/strand/internal/partition"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 20 * time.Second

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m,
		// The fuzzing engine leaves its signal handler running.
		goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"),
		// Youzan's client leaves these behind when it is refused as it connects.
		goleak.IgnoreAnyFunction("github.com/youzan/go-nsq.(*Conn).cleanup"),
		goleak.IgnoreAnyFunction("github.com/youzan/go-nsq.(*Conn).waitForCleanup"),
		// A refused consumer of Youzan's sleeps for a minute before it notices that it was stopped.
		goleak.IgnoreAnyFunction("github.com/youzan/go-nsq.(*Consumer).onConnClose.func2"))
}

// server is a real node on a test's own folder.
type server struct {
	*node.Node
	t      testing.TB
	config node.Config
	tcp    string // of another door than the node's own
}

func (s *server) TCPAddress() string { return cmp.Or(s.tcp, s.Node.TCPAddress()) }

// start marks the test parallel and gives it a node.
func start(t *testing.T, adjust ...func(*node.Config)) *server {
	t.Parallel()
	return startNode(t, adjust...)
}

func startNode(t testing.TB, adjust ...func(*node.Config)) *server {
	s := &server{t: t, config: node.DefaultConfig()}
	s.config.DataPath, s.config.MinFreeDisk = t.TempDir(), 1<<20
	s.config.TCPAddress, s.config.HTTPAddress = "127.0.0.1:0", "127.0.0.1:0"
	s.config.Broker.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	for _, f := range adjust {
		f(&s.config)
	}
	s.open()
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func (s *server) open() {
	n, err := node.Start(context.Background(), s.config)
	must(s.t, err)
	s.Node = n
}

// restart takes new ports, because a parallel test may grab the old ones.
func (s *server) restart() {
	must(s.t, s.Close())
	s.open()
}

func ordered(cmd *catalog.CreateTopic) { cmd.Ordered = true }

func (s *server) createTopic(name string, partitions int, adjust ...func(*catalog.CreateTopic)) {
	cmd := broker.NewTopic(name)
	cmd.Partitions = partitions
	for _, f := range adjust {
		f(&cmd)
	}
	must(s.t, s.Broker().CreateTopic(context.Background(), cmd))
}

// stored counts the messages ever stored in a topic.
func (s *server) stored(topic string) (n int) {
	for _, t := range s.Broker().Stats(topic) {
		for _, p := range t.Partitions {
			n += int(p.End)
		}
	}
	return n
}

// consumers describes the subscriptions to all of a topic's channels.
func (s *server) consumers(topic string) (all []broker.ConsumerStats) {
	for _, t := range s.Broker().Stats(topic) {
		for _, some := range t.Consumers {
			all = append(all, some...)
		}
	}
	return all
}

// channelStats describes a channel on partition 0.
func (s *server) channelStats(topic, channel string) partition.ChannelStats {
	t := s.Broker().Stats(topic)[0]
	ch, _ := t.Spec.Channel(channel)
	return t.Partitions[0].Channels[ch.ID]
}

// post makes an operator's call.
func (s *server) post(path, body string) {
	s.t.Helper()
	req, err := http.NewRequest(http.MethodPost, "http://"+s.HTTPAddress()+path, strings.NewReader(body))
	must(s.t, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	must(s.t, err)
	defer resp.Body.Close()
	if text, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %s %s %v", path, resp.Status, text, err)
	}
}

// awaitReady waits until n subscriptions to topic have a RDY.
func (s *server) awaitReady(topic string, n int) {
	s.t.Helper()
	eventually(s.t, "the consumers are ready", func() bool {
		return len(slices.DeleteFunc(s.consumers(topic), func(c broker.ConsumerStats) bool { return c.Ready == 0 })) == n
	})
}

// awaitDrained waits until the topic's channels have finished everything.
func (s *server) awaitDrained(topic string) {
	s.t.Helper()
	eventually(s.t, "every message is finished", func() bool {
		for _, p := range s.Broker().Stats(topic)[0].Partitions {
			for _, ch := range p.Channels {
				if int(ch.Depth)+ch.InFlight+ch.Deferred+ch.Finishing > 0 {
					return false
				}
			}
		}
		return true
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.200q, want %.200q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func sameSet(t testing.TB, got, want []string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("got %.40q, want %.40q", got, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// receive also returns when c is closed.
func receive[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for a %T", v)
	}
	return v
}

func receiveN[T any](t testing.TB, c <-chan T, n int) (all []T) {
	t.Helper()
	for range n {
		all = append(all, receive(t, c))
	}
	return all
}

func numbered(prefix string, n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, fmt.Sprint(prefix, i))
	}
	return bodies
}

func asBytes(bodies []string) (all [][]byte) {
	for _, b := range bodies {
		all = append(all, []byte(b))
	}
	return all
}
