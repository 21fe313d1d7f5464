package clustertest

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/loopback"
	"example.com/strand/internal/workload"
)

const work = workload.WorkChannel

// in returns the rig for a subtest that shares the cluster.
func (r *rig) in(t *testing.T) *rig { return &rig{Cluster: r.Cluster, t: t, setup: r.setup} }

func quietConfig() *nsq.Config {
	config := nsq.NewConfig()
	config.Logger, config.PubTimeout = slog.New(slog.DiscardHandler), patience
	return config
}

func (r *rig) producer() *nsq.TopicProducerMgr {
	r.t.Helper()
	producer, err := nsq.NewTopicProducerMgr(nil, quietConfig())
	must(r.t, err)
	r.t.Cleanup(producer.Stop)
	must(r.t, producer.ConnectToNSQLookupds(r.LookupAddresses()))
	return producer
}

func (r *rig) admin() *nsq.Admin {
	r.t.Helper()
	admin, err := nsq.NewAdmin(r.LookupAddresses()[0])
	must(r.t, err)
	return admin
}

// createLedBy makes a topic of one partition on every node, with a work channel.
func (r *rig) createLedBy(leader *member, name string, options ...string) {
	r.t.Helper()
	must(r.t, r.CreateTopic(r.t.Context(), name, 1, len(r.Nodes()), options...))
	r.post("/channel/create?channel=" + work + "&topic=" + name)
	r.pin(leader, name)
}

// pin has a node lead a topic's first partition whenever it can, and waits until it does.
func (r *rig) pin(leader *member, name string) {
	r.t.Helper()
	r.post(fmt.Sprintf("/topic/partition/move?topic=%s&partition=0&move_to=%d&move_leader=true", name, leader.ID()))
	r.awaitLead(leader, name)
}

func (r *rig) awaitLead(leader *member, name string) {
	r.t.Helper()
	r.await(leader.Name+" to lead "+name, func(s stats) bool {
		p := s.Partitions(name)[0]
		return p.Leader == leader.ID() && p.Writable
	})
}

// persist repeats a call that an election can fail.
func (r *rig) persist(call func() error) {
	r.t.Helper()
	deadline := time.Now().Add(patience)
	for err := call(); err != nil; err = call() {
		if time.Now().After(deadline) {
			r.t.Fatalf("after %v: %v", patience, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// awaitListed returns a list's messages by body, once it has all of some.
func (r *rig) awaitListed(list nsq.MessageList, bodies ...string) (found map[string]nsq.StoredMessage) {
	r.t.Helper()
	r.persist(func() error {
		found = map[string]nsq.StoredMessage{}
		for m, err := range list {
			if err != nil {
				return err
			}
			found[string(m.Body)] = m
		}
		for _, body := range bodies {
			if _, ok := found[body]; !ok {
				return fmt.Errorf("%.40q is not among the %d listed", body, len(found))
			}
		}
		return nil
	})
	return found
}

// outwaitProgress returns once the answers that a partition's leader has read are
// committed. Nothing confirms those, but they are logged within 25 ms, and so
// before a publish to it that comes well after.
func (r *rig) outwaitProgress(publish func() error) {
	r.t.Helper()
	for range 2 { // the first may share a stall of the leader with what it is to follow
		time.Sleep(100 * time.Millisecond)
		must(r.t, publish())
	}
}

// workStats is what a node says of the work channel of a topic that it leads.
type workStats struct {
	Health   string `json:"-"`
	Deferred int    `json:"deferred_count"`
	Indexed  int    `json:"delayed_queue_count"`
	Lost     int    `json:"lost_delayed_count"`
}

func (r *rig) awaitWorkStats(m *member, name string, met func(workStats) bool) {
	r.t.Helper()
	r.persist(func() error {
		var answer struct {
			Health string
			Topics []struct{ Channels []workStats }
		}
		body, err := loopback.Call(r.t.Context(), http.MethodGet, m.HTTPAddress, "/stats?format=json&channel="+work+"&topic="+name)
		must(r.t, err)
		must(r.t, json.Unmarshal(body, &answer))
		for _, row := range answer.Topics {
			for _, s := range row.Channels {
				if s.Health = answer.Health; met(s) {
					return nil
				}
			}
		}
		return fmt.Errorf("the stats of %s are %s", m, body)
	})
}

// inbox is our consumer, which answers only when told to.
type inbox struct {
	t        *testing.T
	arrivals chan arrival
}

type arrival struct {
	*nsq.Message
	at time.Time
}

func (r *rig) inbox(name, channel string) *inbox {
	r.t.Helper()
	in := &inbox{r.t, make(chan arrival, 1000)}
	config := quietConfig()
	config.MaxInFlight, config.MsgTimeout, config.DrainTimeout = 64, 10*patience, time.Millisecond
	consumer, err := nsq.NewConsumer(name, channel, config)
	must(r.t, err)
	consumer.AddHandler(nsq.HandlerFunc(func(m *nsq.Message) error {
		m.DisableAutoResponse()
		in.arrivals <- arrival{m, time.Now()}
		return nil
	}))
	r.t.Cleanup(func() {
		consumer.Stop()
		<-consumer.StopChan
	})
	must(r.t, consumer.ConnectToNSQLookupds(r.LookupAddresses()))
	return in
}

func (in *inbox) next() arrival {
	in.t.Helper()
	select {
	case a := <-in.arrivals:
		return a
	case <-time.After(patience):
		in.t.Fatalf("waited %v for a delivery", patience)
		return arrival{}
	}
}

func (in *inbox) expect(body string) arrival {
	in.t.Helper()
	a := in.next()
	if string(a.Body) != body {
		in.t.Fatalf("got %.40q, want %.40q", a.Body, body)
	}
	return a
}

// finishAll takes each of some messages once, in any order, and no other.
func (in *inbox) finishAll(bodies ...string) {
	in.t.Helper()
	for left := slices.Clone(bodies); len(left) > 0; {
		a := in.next()
		i := slices.Index(left, string(a.Body))
		if i < 0 {
			in.t.Fatalf("got %.40q, want one of %.40q", a.Body, left)
		}
		a.Finish()
		left = slices.Delete(left, i, i+1)
	}
}
