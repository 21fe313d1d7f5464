package broker_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const (
	graveyard = "graveyard"
	parking   = topic + ".c.dead"

	// With nearIndex, a short delay waits in memory and a long one in the index.
	short, long = 3 * time.Second, 30 * time.Second
)

func nearIndex(c *broker.Config) { c.ReqToEndThreshold = 10 * time.Second }

// eachDelay runs test with a delay that waits in memory, and with one that waits in the index.
func eachDelay(t *testing.T, test func(t *testing.T, r *rig, delay time.Duration), tweaks ...func(*broker.Config)) {
	for _, delay := range []time.Duration{short, long} {
		t.Run(delay.String(), func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) { test(t, r, delay) }, append(tweaks, nearIndex)...)
		})
	}
}

func recordOf(body string, terms message.Terms) message.Record {
	return message.Record{Key: keyOf(body), Body: []byte(body), Terms: terms}
}

func delayed(body string, delay time.Duration) message.Record {
	return recordOf(body, message.Terms{Delay: delay})
}

func (r *rig) headed(body, headers string) message.Record {
	r.t.Helper()
	record := recordOf(body, message.Terms{})
	r.must(record.SetHeaders([]byte(headers)))
	return record
}

func batchWith(records ...message.Record) (b message.Batch) {
	for i := range records {
		b.Add(&records[i])
	}
	return b
}

// tryPost publishes records as one batch.
func (r *rig) tryPost(records ...message.Record) error {
	done := broker.NewWaiter()
	err := r.NewPublisher(nil).Publish(r.t.Context(), topic, message.AnyPartition, batchWith(records...), done)
	if err == nil {
		_, err = done.Wait(r.t.Context())
	}
	return err
}

func (r *rig) post(records ...message.Record) {
	r.t.Helper()
	r.must(r.tryPost(records...))
}

func (r *rig) refused(err, want error, text string) {
	r.t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		r.t.Fatalf("got %v, want %v with %q", err, want, text)
	}
}

// govern gives a channel a policy, making it and its topic if need be.
func (r *rig) govern(topic, channel string, policy catalog.Policy) {
	r.t.Helper()
	_, err := r.Topic(r.t.Context(), topic, broker.CreatePlain)
	r.must(err)
	r.must(r.CreateChannel(r.t.Context(), topic, channel))
	r.must(r.EditPolicy(r.t.Context(), topic, channel, func(p *catalog.Policy) { *p = policy }))
}

// tally is the part of a channel's stats that says where its messages are.
type tally struct{ depth, inFlight, deferred, indexed int }

func (r *rig) wantTally(channel string, want tally) {
	r.t.Helper()
	s := r.channelStats(channel)
	if got := (tally{int(s.Depth), s.InFlight, s.Deferred, s.Indexed}); got != want {
		r.t.Fatalf("channel %s has %+v, want %+v", channel, got, want)
	}
}

func (r *rig) wantHealthy() {
	r.t.Helper()
	synctest.Wait()
	r.must(r.Health(r.Stats("")))
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// leeway is how late a timer may act, with nothing to keep it.
const leeway = 20 * time.Millisecond

// expectAt takes nothing until due, and then these bodies.
func (c *client) expectAt(due time.Time, want ...string) []delivery {
	c.r.t.Helper()
	time.Sleep(time.Until(due) - time.Nanosecond)
	c.expect()
	time.Sleep(leeway)
	return c.expect(want...)
}

func (c *client) requeue(delay time.Duration, messages ...delivery) {
	c.r.t.Helper()
	for _, d := range messages {
		if !c.Requeue(d.id, delay) {
			c.r.t.Fatalf("%.8q is not in flight", d.body)
		}
	}
}

func (c *client) reject(messages ...delivery) {
	c.r.t.Helper()
	for _, d := range messages {
		if !c.Reject(d.id, message.Rejection{Reason: message.Rejected}) {
			c.r.t.Fatalf("%.8q is not in flight", d.body)
		}
	}
}

// lettersIn finishes and returns what a topic of dead letters has for a reader. A missing one has none.
func (r *rig) lettersIn(topic string) []delivery {
	r.t.Helper()
	if time.Sleep(2 * ackDelay); r.Catalog().Topic(topic) == nil {
		return nil
	}
	c := r.subscribeTo(broker.Request{Topic: topic, Channel: "reader"}, 2500)
	defer c.close()
	time.Sleep(2 * ackDelay)
	letters := c.take()
	c.finish(letters...)
	time.Sleep(2 * ackDelay)
	return letters
}

// wantLetters is lettersIn for these bodies, all of which last died for reason.
func (r *rig) wantLetters(topic string, reason message.Reason, want ...string) []delivery {
	r.t.Helper()
	letters := r.lettersIn(topic)
	sameBodies(r.t, bodiesOf(letters), want)
	for _, l := range letters {
		same(r.t, "reason", l.deaths()[0].Reason, reason)
	}
	return letters
}

func (d delivery) deaths() []message.Death { return message.Deaths([]byte(d.headers)) }

// lose stops a node and tells the catalog that it is down.
func (c *cluster) lose(m *member) {
	m.stop()
	c.with(func() { m.Broker = nil })
	c.apply(down(c, m))
	time.Sleep(lull)
}
