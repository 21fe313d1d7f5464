package broker_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/delay/delaytest"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

func (r *rig) dropDelayed(choice admin.Choice) int {
	r.t.Helper()
	n, err := r.Steer(r.t.Context(), topic, "c", admin.Delayed, partition.Skip, choice)
	r.must(err)
	return n
}

func TestDroppingDelaysSparesThoseThatAreOver(t *testing.T) {
	const n = 200
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c")
		r.post(slices.Repeat([]message.Record{delayed("due", long+time.Second/2)}, n)...)
		r.post(delayed("later", 2*long), delayed("later", 2*long))
		time.Sleep(long + time.Second/2) // between two rounds of upkeep
		same(t, "dropped by id", r.dropDelayed(admin.Choice{IDs: []message.ID{message.NewID(0, n-1), message.NewID(0, n)}}), 1)
		same(t, "dropped", r.dropDelayed(admin.Choice{All: true}), 1)
		same(t, "dropped again", r.dropDelayed(admin.Choice{All: true}), 0)
		r.restart()
		same(t, "dropped after a restart", r.dropDelayed(admin.Choice{All: true}), 0)
		same(t, "delivered", len(r.subscribe("c", 70).drain()), n)
	}, nearIndex)
}

func TestExpiredMessagesStayInTheIndexWhileTheirLettersAreStuck(t *testing.T) {
	const n, size = 60, 256 << 10
	simulate(t, func(t *testing.T, r *rig) {
		r.govern(topic, "c", catalog.Policy{TTL: time.Second, DeadLetter: graveyard})
		r.govern(graveyard, "reader", catalog.Policy{MaxBytes: 1})
		r.govern(parking, "reader", catalog.Policy{MaxBytes: 1})
		for range n {
			r.post(delayed(strings.Repeat("1", size), long))
		}
		time.Sleep(long + 2*short)
		if held := r.channelStats("c").Finishing; held*size > 9<<20 {
			t.Fatalf("%d records are in memory", held)
		}
		same(t, "dropped", r.dropDelayed(admin.Choice{All: true}), 0)
		r.govern(graveyard, "reader", catalog.Policy{})
		time.Sleep(long)
		same(t, "letters", r.channelStats("c").DeadLetters, n)
		r.wantTally("c", tally{})
	}, nearIndex)
}

func TestANewFilterReachesDelayedMessages(t *testing.T) {
	for _, wait := range []time.Duration{upkeep, 2 * long} {
		eachDelay(t, func(t *testing.T, r *rig, delay time.Duration) {
			r.createTopic(1, false, "c")
			for _, colour := range []string{"red", "blue"} {
				record := r.headed(colour, `{"colour":"`+colour+`"}`)
				record.Delay = delay
				r.post(record)
			}
			time.Sleep(wait)
			c := r.subscribeTo(r.wanting("red"), 5)
			time.Sleep(delay)
			c.expect("red")
			same(t, "filtered", r.channelStats("c").Filtered, 1)
		})
	}
}

func TestAHeldKeyWhoseLetterIsStuckCanBeSkipped(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.createTopic(1, true)
		r.govern(parking, "reader", catalog.Policy{MaxBytes: 1})
		c := r.subscribe("c", 5)
		r.publish("A1", "A2")
		c.reject(c.expect("A1")...)
		time.Sleep(short)
		_, err := r.Steer(r.t.Context(), topic, "c", admin.Held, partition.Skip, admin.Choice{Key: []byte("A")})
		r.must(err)
		c.expect("A2")
	})
}

func TestEveryReplicaDeletesItsEmptyIndex(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 3, false, "c")
		c.leader(0).post(delayed("1", long))
		time.Sleep(short)
		name := c.leader(0).indexFile()
		c.leader(0).dropDelayed(admin.Choice{All: true})
		time.Sleep(2 * short)
		for _, m := range append(c.others(0), c.leader(0)) {
			same(t, "kept", slices.Contains(m.files(""), name), false)
		}
	}, nearIndex)
}

func TestIndexedMessagesThatWaitForATagStallNoOthers(t *testing.T) {
	const n, size = 60, 256 << 10
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c")
		red := r.subscribeTo(withTag("red"), 5)
		for range n {
			r.post(delayed(strings.Repeat("1", size), long))
		}
		record := r.headed("tagged", `{"`+message.HeaderDispatchTag+`":"red"}`)
		record.Delay = long + short
		due := time.Now().Add(record.Delay)
		r.post(record)
		red.finish(red.expectAt(due, "tagged")...)
		time.Sleep(2 * upkeep)
		if s := r.channelStats("c"); s.Depth != n || s.Recalled*size > 9<<20 {
			t.Fatalf("a depth of %d, and %d records in memory", s.Depth, s.Recalled)
		}
		same(t, "delivered", len(r.subscribe("c", 5).drain()), n)
		r.wantTally("c", tally{})
	}, nearIndex)
}

// slowIndex takes a millisecond for every 20 changes, and keeps none.
type slowIndex struct{ delay.Store }

func (s slowIndex) Apply(ops []delay.Op, mark delay.Mark) error {
	time.Sleep(time.Duration(len(ops)) * 50 * time.Microsecond)
	return s.Store.Apply(nil, mark)
}

func TestABurstOfDelaysIsPacedByTheIndex(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Config().OpenDelays = func(name string) (delay.Store, error) {
			s, err := delaytest.Opener(r.fs)(name)
			return slowIndex{s}, err
		}
		r.createTopic(1, false, "c")
		batch := slices.Repeat([]message.Record{delayed(strings.Repeat("1", 500), 2*long)}, 500)
		for range 70 {
			r.post(batch...)
		}
		if depth := r.channelStats("c").Depth; depth > 6000 {
			t.Errorf("a fresh message would wait behind %d delayed ones", depth)
		}
		r.must(r.EmptyChannel(t.Context(), topic, "c"))
		time.Sleep(short)
	}, nearIndex, func(c *broker.Config) { c.SegmentBytes = 64 << 20 })
}

func TestPassedMessagesDoNotWaitOutTheirTagsBacklog(t *testing.T) {
	const n, size = 60, 256 << 10
	simulate(t, func(t *testing.T, r *rig) {
		r.createTopic(1, false, "c")
		red := r.subscribeTo(withTag("red"), 1)
		r.subscribe("c", 5) // it reads on, past the red ones
		post := func(body string, delay time.Duration) {
			record := r.headed(body, `{"`+message.HeaderDispatchTag+`":"red"}`)
			record.Delay = delay
			r.post(record)
		}
		for range n {
			post(strings.Repeat("1", size), long)
		}
		for range 2 * n {
			post("fresh", 0)
		}
		time.Sleep(long + upkeep)
		overdue := 0
		for range 2 * n {
			got := red.take()
			if len(got[0].body) == size {
				overdue++
			}
			red.finish(got...)
			time.Sleep(ackDelay) // which frees its room
		}
		same(t, "overdue messages ahead of the backlog's end", overdue, n)
	}, nearIndex)
}
