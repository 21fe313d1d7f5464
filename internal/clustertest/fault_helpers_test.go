package clustertest

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"
	"time"

	gonsq "github.com/nsqio/go-nsq"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/workload"
)

// outlastElections is longer than any election waits for a better candidate.
const outlastElections = 6 * time.Second

// tinySegments has a light load fill several files in a second.
var tinySegments = []string{"--max-bytes-per-file=4KiB"}

// replicaFolder is for a node that holds one replica.
func (r *rig) replicaFolder(m *member) string {
	r.t.Helper()
	dirs := foldersOf(r.t, m)
	if len(dirs) != 1 {
		r.t.Fatalf("%s holds %q, want one replica", m, dirs)
	}
	return filepath.Join(m.DataPath, dirs[0])
}

// awaitReplica waits until the one replica of a node can be read, and meets a condition.
func (r *rig) awaitReplica(m *member, what string, met func(stored) bool) (log stored) {
	r.t.Helper()
	eventually(r.t, "the log of "+m.Name+" "+what, func() bool {
		var err error
		log, err = readFolder(r.t, r.replicaFolder(m))
		return err == nil && met(log)
	})
	return log
}

func (r *rig) replicaOn(m *member) stored {
	r.t.Helper()
	return r.awaitReplica(m, "to be readable", func(stored) bool { return true })
}

func (s stored) bodies() (bodies []string) {
	for _, e := range s.entries {
		if e.Count > 0 {
			for record := range message.Records(e.Payload) {
				bodies = append(bodies, string(bytes.Clone(record.Body)))
			}
		}
	}
	return bodies
}

func (r *rig) awaitInSync(members ...*member) placement {
	r.t.Helper()
	return r.awaitPlacement("a smaller in-sync set", func(p placement) bool {
		return !p.Electing && len(p.InSync) == len(members) &&
			!slices.ContainsFunc(members, func(m *member) bool { return !slices.Contains(p.InSync, m.ID()) })
	})
}

func (r *rig) awaitSuccessor(of *member) *member {
	r.t.Helper()
	id := of.ID()
	return r.Member(r.awaitPlacement("a successor to "+of.Name, func(p placement) bool { return !p.Electing && p.Leader != id }).Leader)
}

// neverLed watches the partition for longer than an election can be put off.
func (r *rig) neverLed(by ...*member) {
	r.t.Helper()
	began := time.Now()
	r.awaitPlacement("time to pass", func(p placement) bool {
		if slices.Contains(by, r.Member(p.Leader)) {
			r.t.Fatalf("%s leads although it lacks confirmed messages: %+v", r.Member(p.Leader), p)
		}
		return time.Since(began) > outlastElections
	})
}

func (r *rig) nodeOutside(replicas []catalog.NodeID) *member {
	nodes := r.Nodes()
	return nodes[slices.IndexFunc(nodes, func(m *member) bool { return !slices.Contains(replicas, m.ID()) })]
}

// confirmsNothing lets each key have the one confirm that may have been on its way.
func (l *load) confirmsNothing(because string) {
	l.t.Helper()
	before := l.Confirms()
	time.Sleep(1500 * time.Millisecond)
	for key, now := range l.Confirms() {
		if now > before[key]+1 {
			l.t.Fatalf("key %d had %d confirms although %s", key, now-before[key], because)
		}
	}
}

// publishFunc returns once a body is confirmed. Any goroutine may call it.
type publishFunc func(body string) error

// oneKeyPublisher is our client, which finds the leader by itself.
func (r *rig) oneKeyPublisher() publishFunc {
	r.t.Helper()
	producer := r.producer()
	return func(body string) error {
		_, _, _, err := producer.PublishOrdered(topic, []byte("key"), []byte(body))
		return err
	}
}

func (r *rig) stockPublisherAt(m *member) publishFunc {
	r.t.Helper()
	producer, err := gonsq.NewProducer(m.TCPAddress, gonsq.NewConfig())
	must(r.t, err)
	producer.SetLogger(nil, gonsq.LogLevelError)
	r.t.Cleanup(producer.Stop)
	return func(body string) error { return producer.Publish(topic, []byte(body)) }
}

// handConsumer is a stock consumer of the work channel that finishes a message only when told to.
type handConsumer struct {
	t        *testing.T
	messages chan *gonsq.Message
}

func (r *rig) handConsumerAt(m *member) *handConsumer {
	r.t.Helper()
	const room = 16
	c := &handConsumer{r.t, make(chan *gonsq.Message, room)}
	config := gonsq.NewConfig()
	config.MaxInFlight = room
	consumer, err := gonsq.NewConsumer(topic, workload.WorkChannel, config)
	must(r.t, err)
	consumer.SetLogger(nil, gonsq.LogLevelError)
	consumer.AddHandler(gonsq.HandlerFunc(func(m *gonsq.Message) error {
		m.DisableAutoResponse()
		c.messages <- m
		return nil
	}))
	r.t.Cleanup(consumer.Stop)
	must(r.t, consumer.ConnectToNSQD(m.TCPAddress))
	return c
}

func (c *handConsumer) expect(body string) *gonsq.Message {
	c.t.Helper()
	eventually(c.t, "the delivery of "+body, func() bool { return len(c.messages) > 0 })
	m := <-c.messages
	if string(m.Body) != body {
		c.t.Fatalf("got %q, want %q", m.Body, body)
	}
	return m
}

// verifyBodies is verify for a test that made its own publishes and consumed none.
func (r *rig) verifyBodies(want ...string) {
	r.t.Helper()
	r.recover()
	leader, _ := r.roles()
	consumer := r.handConsumerAt(leader)
	for _, body := range want {
		consumer.expect(body).Finish()
	}
	r.verify()
	if got := r.replicaOn(leader).bodies(); !slices.Equal(got, want) {
		r.t.Errorf("the log holds %q, want %q", got, want)
	}
}
