package nsq_test

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// cluster is mock nodes, numbered from zero, that share a topic.
type cluster struct {
	nodes []*mock
	route wire.Route // with every node named
}

func newCluster(t *testing.T, nodes int, leaders ...int) *cluster {
	c := &cluster{}
	for range nodes {
		c.nodes = append(c.nodes, newMock(t))
		c.route.Nodes = append(c.route.Nodes, c.nodes[len(c.nodes)-1].address)
	}
	c.elect(leaders...)
	return c
}

// elect names the leader of each partition.
func (c *cluster) elect(leaders ...int) {
	route := partitions(1, len(leaders))
	route.Revision, route.Nodes = c.route.Revision+1, c.route.Nodes
	for i, n := range leaders {
		route.Leaders[i] = c.nodes[n].address
	}
	c.route = route
}

// from returns the route as node n tells it.
func (c *cluster) from(n int) wire.Route {
	route := c.route
	route.Leaders, route.Nodes = slices.Clone(route.Leaders), slices.Clone(route.Nodes)
	for _, addresses := range [][]string{route.Leaders, route.Nodes} {
		for i := range addresses {
			if addresses[i] == c.nodes[n].address {
				addresses[i] = ""
			}
		}
	}
	return route
}

// stage starts a producer at seed, a name for node 0, which leads the only
// partition. It returns once every node is watched.
func (c *cluster) stage(t *testing.T, seed string) (*stage, []*peer) {
	t.Parallel()
	s := &stage{mock: c.nodes[0], p: newProducer(t, seed), done: make(chan *nsq.ProducerTransaction, 100)}
	result := background(func() error { return s.p.Publish("t", []byte("first")) })
	s.peer = s.routed(c.from(0))
	s.batch()
	peers := []*peer{s.peer}
	for n := 1; n < len(c.nodes); n++ {
		peers = append(peers, c.nodes[n].routed(c.from(n)))
		peers[n].sync()
	}
	s.confirm(1)
	must(t, receive(t, result))
	return s, peers
}

func keyOf(partition message.Partition, count int) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint("k", i); message.PartitionOf([]byte(key), count) == partition {
			return key
		}
	}
}

func TestBatchesLeaveAPausedLeader(t *testing.T) {
	c := newCluster(t, 3, 0)
	s, peers := c.stage(t, c.nodes[0].address)
	a, b := s.fly("k", "a"), s.fly("k", "b")
	old := c.from(2)
	c.elect(1)
	peers[1].push(c.from(1))
	equal(t, "first retry", peers[1].batch(), a)
	equal(t, "second retry", peers[1].batch(), b)

	peers[2].push(old)
	peers[2].sync()
	s.refuse(wire.DiskFull) // it wakes, too late to have a say
	s.sync()
	peers[1].confirm(2)
	peers[1].confirm(3)
	for _, err := range s.outcomes(2) {
		must(t, err)
	}
}

func TestAProducerOutlivesItsSeed(t *testing.T) {
	c := newCluster(t, 3, 0)
	s, peers := c.stage(t, c.nodes[0].address)
	a := s.fly("k", "a")
	must(t, s.listener.Close())
	s.hangUp()
	peers[1].expect("ROUTE t ordered") // and never answers
	peers[2].route(c.from(2))
	c.elect(2)
	peers[2].route(c.from(2))
	equal(t, "retry", peers[2].batch(), a)
	peers[2].confirm(2)
	must(t, s.outcomes(1)["a"])
}

func TestASeedUnderAnotherNameIsNoNewLeader(t *testing.T) {
	c := newCluster(t, 3, 0)
	_, port, _ := net.SplitHostPort(c.nodes[0].address)
	s, peers := c.stage(t, "localhost:"+port)
	s.fly("k", "a")
	for _, n := range []int{1, 0, 2, 0} {
		c.elect(0)
		peers[n].push(c.from(n))
		peers[n].sync()
	}
	s.confirm(2)
	must(t, s.outcomes(1)["a"])
}

func TestASilentNodeInALookupHoldsNothingUp(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 6, 5)
	p, err := nsq.NewTopicProducerMgr(nil, config(neverGiveUpDialling))
	must(t, err)
	defer p.Stop()
	must(t, p.ConnectToNSQLookupd(lookupOf(t, c.route.Nodes...)))
	result := background(func() error { return p.Publish("t", []byte("a")) })
	peer := c.nodes[5].routed(c.from(5))
	peer.batch()
	peer.confirm(1)
	must(t, receive(t, result))
}

func TestLastingTroubleIsRetriedLessOften(t *testing.T) {
	s := newStage(t, partitions(1, 2))
	s.fly(keyOf(0, 2), "a")
	tries := 0
	for start := time.Now(); time.Since(start) < time.Second; tries++ {
		s.refuse(wire.NotWritable)
		s.route(partitions(1, 2))
		s.batch()
	}
	if tries > 60 {
		t.Fatalf("%d tries in a second", tries)
	}
}

func TestKeylessCallsLeaveAClosedPartition(t *testing.T) {
	route := partitions(1, 2)
	s := newStage(t, route)
	send := func(body string) published {
		must(t, s.p.PublishAsync("t", []byte(body), s.done, body))
		return s.batch()
	}
	doubted, _, refused := send("doubted"), send("other"), send("refused")
	route.Revision, route.Closed = 1, []int{int(doubted.partition)}
	s.push(route)
	s.sync()
	for range 2 {
		equal(t, "partition of a new call", send("new").partition, 1-doubted.partition)
	}
	s.refuse(wire.PubFailed)
	s.confirm(2)
	s.refuse(wire.NotWritable)
	s.confirm(3)
	s.confirm(4)

	got := map[string]published{}
	for len(got) < 2 {
		if next, _ := s.r.Peek(1); string(next) == "R" {
			s.route(route)
			continue
		}
		b := s.batch()
		got[b.records] = b
		s.confirm(5)
	}
	equal(t, "the batch in doubt", got["=doubted"], doubted)
	equal(t, "partition of the refused batch", got["=refused"].partition, 1-refused.partition)
	for _, err := range s.outcomes(5) {
		must(t, err)
	}
}

func TestGrowthSettlesDoubtFirst(t *testing.T) {
	s := newStage(t, partitions(1, 1))
	key, grown := keyOf(1, 2), partitions(1, 2)
	stored, lost := s.fly(key, "stored"), s.fly(key, "lost")
	s.hangUp()
	s.peer = s.routed(grown)
	equal(t, "first retry", s.batch(), stored)
	equal(t, "second retry", s.batch(), lost)
	s.queue(key, "later")
	s.confirm(2)
	s.sync()
	s.refuse(wire.StaleRoute)
	b := s.batch()
	equal(t, "the rest", b, published{1, grown.ID, b.producer, 1, key + "=lost " + key + "=later"})
	s.confirm(3)
	for _, err := range s.outcomes(3) {
		must(t, err)
	}
}

func TestGrowthKeepsKeylessCallsOnTheirOrderedPartition(t *testing.T) {
	route, grown := partitions(1, 4), partitions(1, 1000)
	route.Ordered, grown.Ordered = true, true
	s := newStage(t, route)
	s.push(grown)
	s.sync()
	must(t, s.p.PublishAsync("t", []byte("a"), nil))
	b := s.batch()
	equal(t, "batch", b, published{s.first.partition, grown.ID, b.producer, 1, "=a"})
}

func TestGrowthSplitsACallWhoseKeysPart(t *testing.T) {
	for name, fails := range map[string]bool{"both are stored": false, "one is refused": true} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, partitions(1, 1))
			left, right := keyOf(0, 2), keyOf(1, 2)
			keyed := func(key string) *nsq.MsgExt { return &nsq.MsgExt{Custom: map[string]string{"##key": key}} }
			result := background(func() error {
				return s.p.MultiPublishWithJsonExt("t", [][]byte{{'a'}, {'b'}, {'c'}, {'d'}},
					[]*nsq.MsgExt{keyed(left), keyed(right), nil, keyed(left)})
			})
			s.batch()
			s.refuse(wire.StaleRoute)
			s.route(partitions(1, 2))
			equal(t, "first piece", s.batch().records, left+"=a "+left+"=d")
			equal(t, "second piece", s.batch().records, right+"=b =c")
			s.confirm(2)
			if fails {
				s.refuse(wire.DiskFull)
				failsWith(t, receive(t, result), nsq.ErrOutcomeUnknown)
			} else {
				s.confirm(3)
				must(t, receive(t, result))
			}
		})
	}
}
