package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

func openTraces(t *testing.T) *trace.Log {
	config := trace.DefaultConfig()
	config.Dir = t.TempDir()
	log, err := trace.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(log.Close)
	return log
}

func simulateTraced(t *testing.T, test func(*testing.T, *rig)) {
	simulate(t, func(t *testing.T, r *rig) {
		r.config.Trace = openTraces(t)
		r.restart()
		test(t, r)
	}, nearIndex)
}

func (r *rig) search(q trace.Query) []trace.Found {
	r.t.Helper()
	synctest.Wait()
	found, err := r.config.Trace.Search(r.t.Context(), q)
	r.must(err)
	return found
}

// steps returns the steps that a message took in the topic, with their reasons.
func (r *rig) steps(q trace.Query) string {
	var steps []string
	for _, f := range r.search(q) {
		if f.Topic == topic {
			steps = append(steps, strings.TrimSuffix(fmt.Sprint(f.Step, ":", f.Reason), ":"))
		}
	}
	return strings.Join(steps, " ")
}

func tracedAs(id message.TraceID, r message.Record) message.Record {
	r.TraceID = id
	return r
}

func TestATraceFollowsEveryStep(t *testing.T) {
	simulateTraced(t, func(t *testing.T, r *rig) {
		c := r.subscribeTo(broker.Request{Topic: topic, Channel: "c", Client: &broker.Client{Hostname: "worker", RemoteAddress: "127.0.0.1:2"}}, 5)
		p, done, began := r.NewPublisher(&broker.Client{Hostname: "shop", RemoteAddress: "127.0.0.1:1"}), broker.NewWaiter(), time.Now()
		r.must(p.Publish(t.Context(), topic, 0, batchWith(delayed("0", 0), tracedAs(7, delayed("1", long))), done))
		c.finish(c.expect("0")...)
		c.requeue(0, c.expectAt(began.Add(long), "1")...)
		c.requeue(short, c.expect("1")...)
		c.expectAt(time.Now().Add(short), "1")
		time.Sleep(time.Minute)
		c.finish(c.expect("1")...)

		q := trace.Query{TraceID: 7}
		same(t, "steps", r.steps(q), "published delayed delivered requeued delivered requeued delayed delivered timed_out delivered finished")
		found := r.search(q)
		same(t, "publisher", found[0].Host, "shop (127.0.0.1:1)")
		same(t, "due", found[1].Due.Sub(began), long)
		if f := found[len(found)-1]; f.Host != "worker (127.0.0.1:2)" || f.Channel != "c" || f.Attempts != 4 || f.Offset != 1 {
			t.Fatalf("%+v", f)
		}
		same(t, "events in all", r.config.Trace.Stats().Written, uint64(len(found)))
	})
}

func TestATraceSaysHowAMessageLeft(t *testing.T) {
	simulateTraced(t, func(t *testing.T, r *rig) {
		r.govern(topic, "c", catalog.Policy{MaxMessages: 2, Overflow: catalog.DropOldest})
		red := r.headed("red", `{"colour":"red"}`)
		c := r.subscribeTo(r.wanting("red"), 1)
		r.post(tracedAs(1, mortal("blue", 0)), tracedAs(2, red))
		got := c.expect("red")
		c.SetReady(0)
		c.reject(got...)
		r.post(tracedAs(3, red), red)
		red.TTL = time.Second
		r.post(tracedAs(4, red))
		time.Sleep(short)
		for i, want := range []string{"published filtered", "published delivered dead_lettered:rejected", "published dropped:max_length", "published expired"} {
			same(t, "steps", strings.TrimSuffix(r.steps(trace.Query{TraceID: message.TraceID(i + 1)}), ":expired"), want)
		}
		same(t, "steps with the letter's own", len(r.search(trace.Query{TraceID: 2})), 4)
	})
}

func TestTracingIsSwitchedOnForATopicOrAChannel(t *testing.T) {
	simulateTraced(t, func(t *testing.T, r *rig) {
		c, other := r.subscribe("c", 5), r.subscribe("other", 5)
		for round, tc := range []struct {
			channel string
			on      bool
			want    string
		}{
			{"c", true, "published delivered finished"},
			{"c", false, ""},
			{"", true, "published delivered delivered finished finished"},
			{"", false, ""},
		} {
			r.must(r.Change(t.Context(), topic, catalog.SetTraced{Topic: topic, Channel: tc.channel, Traced: tc.on}))
			r.receipt(r.send(message.Sequence(round+1), "1", "2", "3"))
			got := c.drain()
			same(t, "delivered", len(append(got, other.drain()...)), 6)
			for i := range 3 {
				same(t, "steps", r.steps(trace.Query{Topic: topic, ID: message.NewID(0, message.Offset(3*round+i))}), tc.want)
			}
		}
	})
}

func TestAScatteredBatchIsTracedWithItsOwnIDs(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(3, 2, false, "c")
		via, log := c.nodes[0], openTraces(t)
		for _, m := range c.nodes {
			m.stop()
		}
		c.tweaks = append(c.tweaks, func(config *broker.Config) { config.Trace = log })
		for _, m := range c.nodes {
			m.join()
		}
		time.Sleep(3 * lull)
		s := via.subscribeTo(broker.Request{Topic: topic, Channel: "c", Client: &broker.Client{RemoteAddress: "worker"}}, 100)
		p, keys, id := via.NewPublisher(nil).From("shop"), keysByPartition(3), message.TraceID(0)
		for range 20 { // enough to share parcels
			var records []message.Record
			for _, key := range []string{keys[2], keys[0], keys[2], keys[1]} {
				id++
				records = append(records, tracedAs(id, mortal(key, 0)))
			}
			via.must(p.Publish(t.Context(), topic, message.AnyPartition, batchWith(records...), broker.NewWaiter()))
		}
		time.Sleep(lull)
		got := s.take()
		same(t, "delivered", len(got), int(id))
		for _, d := range got {
			var steps []string
			for _, f := range via.search(trace.Query{TraceID: d.traceID}) {
				steps = append(steps, fmt.Sprint(f.Step, " ", f.Host, " ", f.ID == d.id))
			}
			same(t, "steps", strings.Join(steps, ", "), "published shop true, delivered worker true")
		}
	})
}
