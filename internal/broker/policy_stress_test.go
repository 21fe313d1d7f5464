package broker_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

var ordeals = flag.Int("ordeals", 4, "how many seeds to put policies through")

// fate is what is known of a message.
type fate struct {
	serial             int
	due, expires       time.Time // as published; it may never expire
	requeued, requeues time.Time // when it last was, and until when
	finished           time.Time
}

// ordeal publishes, answers and disturbs at random, and checks each delivery.
type ordeal struct {
	t       *testing.T
	rng     *rand.Rand
	at      func() *rig // the node that clients use
	disturb func()
	slack   time.Duration // for a message to cross links, or an answer to become durable

	ordered bool
	clients []*client
	fates   map[string]*fate
	latest  map[string]int // the serial last delivered, by key
}

const ordealTimeout = 20 * time.Second

func (o *ordeal) oneIn(n int) bool { return o.rng.IntN(n) == 0 }

func (o *ordeal) span() time.Duration {
	return upTo(o.rng, []time.Duration{time.Second, short, long, long}[o.rng.IntN(4)])
}

func (o *ordeal) policy() catalog.Policy {
	p := catalog.Policy{DeadLetter: graveyard, Overflow: catalog.DropOldest}
	for _, set := range []func(){
		func() { p.TTL = 2 * long },
		func() { p.MaxMessages = 12 },
		func() { p.MaxBytes = 1500 },
		func() { p.MaxAttempts = 3 },
		func() { p.Backoff, p.MaxBackoff = time.Second, long },
	} {
		if o.oneIn(3) {
			set()
		}
	}
	return p
}

func (o *ordeal) publish() {
	var records []message.Record
	var fates []*fate
	for i := range 1 + o.rng.IntN(6) {
		f := &fate{serial: len(o.fates) + i}
		r := delayed(numbered(string(rune('A'+o.rng.IntN(8))), f.serial, f.serial+1)[0], 0)
		if o.oneIn(4) {
			r.Headers = []byte(`{"##client_dispatch_tag":"a"}`)
		}
		if o.oneIn(3) {
			r.Delay = o.span()
		}
		if f.due = time.Now().Add(r.Delay); o.oneIn(4) {
			r.TTL = 1 + o.span()
			f.expires = f.due.Add(r.TTL)
		}
		records, fates = append(records, r), append(fates, f)
	}
	began := time.Now()
	o.at().post(records...)
	for i, f := range fates {
		if o.fates[string(records[i].Body)] = f; !f.expires.IsZero() {
			f.expires = f.expires.Add(time.Since(began))
		}
	}
}

func (o *ordeal) check(d delivery) *fate {
	f := o.fates[d.body]
	switch {
	case d.at.Before(f.due) || d.at.Before(f.requeues) && d.at.After(f.requeued):
		o.t.Fatalf("%.5s came early, at %v: %+v", d.body, d.at, f)
	case !f.expires.IsZero() && d.at.After(f.expires.Add(o.slack)):
		o.t.Fatalf("%.5s came after it expired, at %v: %+v", d.body, d.at, f)
	case !f.finished.IsZero() && d.at.After(f.finished):
		o.t.Fatalf("%.5s came after it was finished, at %v: %+v", d.body, d.at, f)
	case o.ordered && f.serial < o.latest[d.key]:
		o.t.Fatalf("%.5s came after number %d", d.body, o.latest[d.key])
	}
	o.latest[d.key] = f.serial
	return f
}

// answer takes what has come, and notes in done what it finishes.
func (o *ordeal) answer(done map[string]bool, dutiful bool) {
	type arrival struct {
		delivery
		*client
	}
	var all []arrival
	for _, c := range o.clients {
		for _, d := range c.take() {
			all = append(all, arrival{d, c})
		}
	}
	slices.SortStableFunc(all, func(a, b arrival) int { return a.at.Compare(b.at) })
	for _, a := range all {
		f := o.check(a.delivery)
		switch choice := o.rng.IntN(10); {
		case time.Since(a.at) > ordealTimeout/2:
		case dutiful || choice < 4:
			if len(a.Finish(message.AppendID(nil, a.id))) == 0 {
				f.finished, done[a.body] = time.Now(), true
			}
		case choice < 8:
			if delay := o.span(); a.Requeue(a.id, delay) {
				f.requeued, f.requeues = time.Now(), time.Now().Add(delay)
			}
		case choice < 9:
			a.Reject(a.id, message.Rejection{})
		}
	}
}

func (o *ordeal) subscribe(tag string) {
	req := broker.Request{Topic: topic, Channel: "c", Ordered: o.ordered, Tag: tag, Timeout: ordealTimeout}
	o.clients = append(o.clients, o.at().subscribeTo(req, 1+o.rng.IntN(20)))
}

func (o *ordeal) closeClients(n int) {
	for _, c := range o.clients[:n] {
		c.close()
	}
	o.clients = o.clients[n:]
}

// strike disturbs the nodes, which may forget the latest answers.
func (o *ordeal) strike() {
	recent := time.Now().Add(-o.slack)
	for _, f := range o.fates {
		if f.finished.After(recent) {
			f.finished = time.Time{}
		}
		if f.requeued.After(recent) {
			f.requeues = time.Time{}
		}
	}
	o.closeClients(len(o.clients))
	o.disturb()
}

func (o *ordeal) replay() {
	o.closeClients(len(o.clients))
	r := o.at()
	r.must(r.Seek(o.t.Context(), topic, "c", 0, message.Start{Kind: message.StartOldest}))
	clear(o.latest)
	for _, f := range o.fates {
		f.finished, f.requeues = time.Time{}, time.Time{}
	}
}

func (o *ordeal) run(steps int) {
	o.ordered, o.fates, o.latest = o.oneIn(4), map[string]*fate{}, map[string]int{}
	done := map[string]bool{}
	o.at().govern(topic, "c", o.policy())
	o.subscribe("") // which gives the channel its order
	for range steps {
		switch choice := o.rng.IntN(40); {
		case choice < 14:
			o.publish()
		case choice < 19 && len(o.clients) < 3:
			o.subscribe([]string{"", "", "a"}[o.rng.IntN(3)])
		case choice == 19:
			o.closeClients(min(len(o.clients), 1))
		case choice == 20:
			o.at().govern(topic, "c", o.policy())
		case choice == 21:
			o.strike()
		case choice == 22 && o.oneIn(3):
			o.replay()
		default:
			time.Sleep(upTo(o.rng, []time.Duration{ackDelay, short}[o.rng.IntN(2)]))
		}
		o.answer(done, false)
	}

	r := o.at()
	o.subscribe("")
	for end := time.Now().Add(time.Hour); ; time.Sleep(time.Second) {
		o.answer(done, true)
		if s := r.partitionStats(); s.Start == s.End {
			break
		} else if time.Now().After(end) {
			o.t.Fatalf("the log is not used up: %+v", s)
		}
	}
	for end := time.Now().Add(2 * long); time.Now().Before(end); time.Sleep(time.Second) {
		o.answer(done, true)
	}
	r.wantTally("c", tally{})
	for _, l := range r.lettersIn(graveyard) {
		done[l.body] = true
	}
	for body, f := range o.fates {
		if !done[body] {
			o.t.Fatalf("%.5s is lost: %+v", body, f)
		}
	}
	r.wantHealthy()

	// Its books balance: an empty channel has all of its room.
	o.closeClients(len(o.clients))
	r.govern(topic, "c", catalog.Policy{MaxMessages: 2, MaxBytes: 4})
	r.publish("01", "02")
	r.refused(r.tryPublish(topic, "3"), broker.ErrFull, "")
}

func TestPoliciesUnderPowerCuts(t *testing.T) {
	for seed := range uint64(*ordeals) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				o := ordeal{t: t, rng: rand.New(rand.NewPCG(seed, 2)), at: func() *rig { return r }, disturb: r.powerCut, slack: 2 * ackDelay}
				o.run(300)
			}, nearIndex, quickRetention, func(c *broker.Config) { c.CacheBytes = int64(seed%2) << 20 })
		})
	}
}

func TestPoliciesUnderFailovers(t *testing.T) {
	for seed := range uint64(*ordeals / 4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulateCluster(t, 3, seed, func(t *testing.T, c *cluster) {
				c.createTopic(1, 3, false)
				o := ordeal{t: t, rng: rand.New(rand.NewPCG(seed, 3)), at: func() *rig { return c.leader(0).rig }, slack: 4 * ackDelay}
				o.disturb = func() {
					m := c.leader(0)
					fs := m.fs.Crash(seed)
					c.lose(m)
					if m.fs = fs; o.oneIn(3) {
						m.must(m.fs.RemoveAll(partitionDir))
					}
					m.join()
					time.Sleep(5 * lull)
				}
				o.run(200)
			}, nearIndex, quickRetention, func(c *broker.Config) { c.SegmentBytes = 4 << 10 })
		})
	}
}
