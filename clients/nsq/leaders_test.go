package nsq_test

import (
	"fmt"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/wire"
)

// credit returns what the RDY commands since the last call left it with, or else had.
func (p *peer) credit(had int) int {
	p.t.Helper()
	p.respond(wire.Heartbeat)
	for line := p.line(); line != "NOP"; line = p.line() {
		if _, err := fmt.Sscanf(line, "RDY %d", &had); err != nil {
			p.t.Fatalf("got command %q, want RDY", line)
		}
	}
	return had
}

// join accepts a consumer at node n, and pushes the route.
func (c *cluster) join(n int) *peer {
	p := c.nodes[n].accept()
	p.expect("SUB_BATCH t c plain")
	p.respond(wire.OK)
	p.push(c.from(n))
	return p
}

// consume gives a consumer a lookup that lists only node 0, and returns once
// each node has taken the route into account and has the given credit.
func (c *cluster) consume(t *testing.T, consumer *nsq.Consumer, ready ...int) (peers []*peer) {
	connected := background(func() error { return consumer.ConnectToNSQLookupd(lookupOf(t, c.nodes[0].address)) })
	for n := range c.nodes {
		peers = append(peers, c.join(n))
	}
	must(t, receive(t, connected))
	had := make([]int, len(peers))
	for range 2 { // a later node's route changes an earlier node's credit
		for n, p := range peers {
			had[n] = p.credit(had[n])
		}
	}
	equal(t, "credit", fmt.Sprint(had), fmt.Sprint(ready))
	return peers
}

func TestCreditFollowsTheLeader(t *testing.T) {
	g, c := newGate(t), newCluster(t, 3, 0)
	consumer := newConsumer(t, 1, g.handle, maxInFlight(12))
	var log logLines
	consumer.SetLogger(&log, nsq.LogLevelWarning)
	peers := c.consume(t, consumer, 12, 0, 0)
	peers[0].deliver(1, 1, "running", "stale")
	running := g.expect("running")

	c.elect(1) // node 0 is paused, and says nothing
	peers[2].push(c.from(2))
	peers[1].expect("RDY 12")
	peers[1].deliver(1, 1, "again")
	peers[1].deliver(3, 1, "the successor of stale")
	peers[1].sync()

	peers[0].expect("RDY 0")
	peers[0].deliver(3, 1, "sent as it wakes")
	peers[0].sync()
	running.result <- nil
	peers[0].expectFins(1)
	peers[0].refuse(wire.FinFailed)
	peers[0].sync()
	g.expect("again").result <- nil
	g.expect("the successor of stale").result <- nil
	peers[1].expectFins(1, 3)
	equal(t, "warnings", log.count("response"), 0)
}

func TestOneInFlightStarvesNoLeader(t *testing.T) {
	g, c := newGate(t), newCluster(t, 3, 0, 2, 2)
	c.consume(t, newConsumer(t, 1, g.handle, maxInFlight(1)), 1, 0, 1)
}

func TestOthersGetCreditWhileALeaderIsOutOfReach(t *testing.T) {
	g, c := newGate(t), newCluster(t, 3, 0)
	peers := c.consume(t, newConsumer(t, 1, g.handle, maxInFlight(12)), 12, 0, 0)
	peers[0].hangUp()
	peers[1].expect("RDY 6")
	peers[2].expect("RDY 6")
	equal(t, "credit", c.join(0).credit(0), 12)
}

func TestANodeThatRoutesLeaveOutIsDropped(t *testing.T) {
	g, c := newGate(t), newCluster(t, 2, 0)
	consumer := newConsumer(t, 1, g.handle)
	peers := c.consume(t, consumer, 2, 0)
	c.route.Nodes = c.route.Nodes[:1]
	c.elect(0)
	peers[0].push(c.from(0))
	peers[0].sync()
	peers[1].hangUp()
	eventually(t, "the loss is seen", func() bool { return consumer.Stats().Connections == 1 })
	c.nodes[1].expectNoCaller()
}

func (m *mock) expectNoCaller() {
	m.t.Helper()
	must(m.t, m.listener.SetDeadline(time.Now().Add(100*time.Millisecond)))
	if conn, err := m.listener.Accept(); err == nil {
		_ = conn.Close()
		m.t.Fatal("the client connected")
	}
}

func TestAFailoverBehindAForwardingNode(t *testing.T) {
	g, c := newGate(t), newCluster(t, 3, 1)
	p := c.nodes[0].connect(newConsumer(t, 2, g.handle), 4)
	p.push(c.from(0))
	p.deliver(1, 1, "slow")
	slow := g.expect("slow")
	p.deliver(2, 1, "busy", "stale")
	busy := g.expect("busy")

	c.elect(2)
	p.push(c.from(0))
	p.sync()
	busy.result <- nil
	p.expectFins(2)
	p.deliver(1, 1, "waits for slow", "crosses the finish")
	p.answerProbe(2, false)
	slow.result <- nil
	p.expectFins(1)
	p.deliver(4, 1, "next")
	g.expect("next")
	c.nodes[2].expectNoCaller()
}

func TestALateResponseDrawsAWarning(t *testing.T) {
	g, m := newGate(t), newMock(t)
	m.features.MsgTimeout = 500
	consumer := newConsumer(t, 1, g.handle)
	var log logLines
	consumer.SetLogger(&log, nsq.LogLevelWarning)
	p := m.connect(consumer, 2)
	p.deliver(1, 1, "slow")
	slow := g.expect("slow")
	time.Sleep(500 * time.Millisecond)
	slow.result <- nil
	for p.line() != wire.CmdFinBatch {
		continue // a busy machine makes it touch the message first
	}
	p.body()
	p.refuse(wire.FinFailed)
	p.sync()
	equal(t, "warnings", log.count("after its message's timeout"), 1)
}
