package broker_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/placement"
)

// turmoil publishes and consumes through every node of a cluster in trouble. No
// trouble lasts for as long as a publish is held.
type turmoil struct {
	*cluster
	ordered bool

	ledger   sync.Mutex
	sent     []*posting
	ids      map[string]message.ID // of what was delivered
	arrivals map[string][]string   // first deliveries, by stream
}

// posting is one publish. A body is its stream's name, a slash and a rising number.
type posting struct {
	s        *turmoil
	bodies   []string
	named    bool // it names its partition
	single   bool // it goes to one partition
	size     int
	confirms int
	receipt  message.Receipt
	err      error
}

func (p *posting) Confirm(r message.Receipt, err error) {
	p.s.ledger.Lock()
	defer p.s.ledger.Unlock()
	p.confirms, p.receipt, p.err = p.confirms+1, r, err
}

func TestForwardingUnderStress(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			simulateCluster(t, 4, seed, func(_ *testing.T, c *cluster) {
				s := &turmoil{cluster: c, ordered: seed%4 != 0, ids: map[string]message.ID{}, arrivals: map[string][]string{}}
				s.run(seed)
			})
		})
	}
}

func (s *turmoil) run(seed uint64) {
	s.createTopic(1+int(seed%2), []int{3, 2, 3, 1, 3}[seed%5], s.ordered, "c")
	var work, consumers sync.WaitGroup
	var subs []*broker.Subscription
	for i, m := range s.nodes {
		work.Go(func() { s.produce(rand.New(rand.NewPCG(seed, uint64(10+i))), m) })
		if i < 2 {
			sub, err := m.Subscribe(s.t.Context(), broker.Request{Topic: topic, Channel: "c", Partition: message.AnyPartition, Client: &broker.Client{}})
			m.must(err)
			subs = append(subs, sub)
			consumers.Go(func() { s.consume(sub) })
		}
	}
	work.Go(func() { s.disturb(rand.New(rand.NewPCG(seed, 2))) })
	work.Go(s.grow)
	work.Go(func() { s.reshape(rand.New(rand.NewPCG(seed, 3))) })
	work.Wait()
	time.Sleep(20 * time.Second)

	for _, sub := range subs {
		if n := sub.InFlight(); n != 0 {
			s.t.Errorf("an idle consumer is thought to have %d messages in flight", n)
		}
		sub.Close()
	}
	consumers.Wait()
	s.wantNoTraffic()
	s.audit()
}

func (s *turmoil) produce(rng *rand.Rand, m *member) {
	publisher, n := m.NewPublisher(nil), 0
	for range 150 {
		p, number := &posting{s: s, single: true}, message.AnyPartition
		key := func() string { return fmt.Sprintf("%c%c", 'A'+rune(m.id), 'A'+rng.IntN(6)) }
		var streams []string
		switch rng.IntN(5) {
		case 0:
			streams = slices.Repeat([]string{fmt.Sprint("free", m.id)}, 1+rng.IntN(3))
		case 1:
			p.named, number = true, message.Partition(rng.IntN(len(m.state.Topic(topic).Partitions)))
			streams = []string{fmt.Sprint("named", m.id, "-", number)}
		case 2:
			p.single, streams = false, []string{key(), key(), fmt.Sprint("free", m.id), key()}
		default:
			streams = []string{key()}
		}
		for _, stream := range streams {
			n++
			p.bodies = append(p.bodies, fmt.Sprintf("%s/%05d", stream, n))
		}
		batch := batchOf(p.bodies...)
		p.size = len(batch.Records)
		if err := publisher.Publish(s.t.Context(), topic, number, batch, p); err != nil {
			p.Confirm(message.Receipt{}, err)
		}
		s.ledger.Lock()
		s.sent = append(s.sent, p)
		s.ledger.Unlock()
		time.Sleep(time.Duration(rng.IntN(3)*rng.IntN(20)) * lagTick)
	}
}

func (s *turmoil) disturb(rng *rand.Rand) {
	for range 25 {
		a, b := s.nodes[rng.IntN(len(s.nodes))], s.nodes[rng.IntN(len(s.nodes))]
		// A lone replica resigns only when it has failed, which leaves its publishes in doubt.
		if number := message.Partition(rng.IntN(len(s.state.Topic(topic).Partitions))); rng.IntN(2) == 0 && len(s.placement(number).InSync) > 1 {
			s.resign(number, a)
		} else {
			s.sever(a, b)
		}
		time.Sleep(time.Duration(rng.IntN(60)) * lagTick)
		s.mend()
		time.Sleep(time.Duration(rng.IntN(120)) * lagTick)
	}
}

func (s *turmoil) grow() {
	for _, m := range s.nodes[2:] {
		s.lag(900)
		n := len(s.state.Topic(topic).Partitions)
		if n *= 2; !s.ordered {
			n++
		}
		if err := m.GrowTopic(s.t.Context(), topic, n); err != nil {
			s.t.Errorf("growing to %d: %v", n, err)
		}
	}
}

// reshape changes the number of replicas, and carries out what the planner makes of that.
func (s *turmoil) reshape(rng *rand.Rand) {
	planner, began := placement.New(placement.Config{ReplaceAfter: time.Minute}), time.Now()
	for round := range 60 {
		if round%12 == 6 {
			_, _ = s.commit(catalog.SetReplicas{Topic: topic, ID: s.state.Topic(topic).ID, Replicas: 1 + rng.IntN(3)})
		}
		for _, cmd := range planner.Plan(s.state, time.Since(began)) {
			_, _ = s.commit(cmd) // it may be stale
		}
		time.Sleep(40 * lagTick)
	}
}

func streamOf(body string) string { return body[:len(body)-len("/00000")] }

func (s *turmoil) consume(sub *broker.Subscription) {
	const ready = 8
	sub.SetReady(ready)
	for {
		runs, err := sub.Next(nil)
		if err != nil {
			if !errors.Is(err, broker.ErrStopped) {
				s.t.Errorf("a subscription ended: %v", err)
			}
			return
		}
		var spans []message.Span
		s.ledger.Lock()
		for _, run := range runs {
			for record := range message.Records(run.Records) {
				body := string(record.Body)
				if id, again := s.ids[body]; !again {
					s.ids[body], s.arrivals[streamOf(body)] = run.ID, append(s.arrivals[streamOf(body)], body)
				} else if id != run.ID {
					s.t.Errorf("%s is stored as %x and as %x", body, id, run.ID)
				}
				spans, run.ID = message.AppendID(spans, run.ID), run.ID+1
			}
		}
		s.ledger.Unlock()
		s.lag(2)
		sub.Finish(spans)
	}
}

func (s *turmoil) audit() {
	s.ledger.Lock()
	defer s.ledger.Unlock()
	want := 0
	for _, p := range s.sent {
		// The node may not lead the partition, or have heard of it.
		refused := p.named && (errors.Is(p.err, broker.ErrNotLeader) || errors.Is(p.err, broker.ErrBadPartition))
		if p.confirms != 1 || p.err != nil && !refused {
			s.t.Fatalf("%q had %d answers, and the error %v", p.bodies, p.confirms, p.err)
		}
		for i, body := range p.bodies {
			id, delivered := s.ids[body]
			if delivered == refused {
				s.t.Fatalf("%s: delivered is %v, and the error %v", body, delivered, p.err)
			}
			if delivered && p.single && (id != p.receipt.ID+message.ID(i) || int(p.receipt.Size) != p.size) {
				s.t.Fatalf("%s has the id %x and %d bytes, but the receipt %+v", body, id, p.size, p.receipt)
			}
			if delivered {
				want++
			}
		}
	}
	if got := s.stored(); got != want {
		s.t.Fatalf("%d messages are stored, want %d", got, want)
	}
	for stream, bodies := range s.arrivals {
		if s.ordered && !slices.IsSorted(bodies) {
			s.t.Fatalf("%s arrived out of order: %q", stream, bodies)
		}
		last := map[message.Partition]message.ID{}
		for _, body := range slices.Sorted(slices.Values(bodies)) {
			id := s.ids[body]
			if id < last[id.Partition()] {
				s.t.Fatalf("%s is stored before an earlier message", body)
			}
			last[id.Partition()] = id
		}
	}
}
