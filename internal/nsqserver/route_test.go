package nsqserver_test

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// pushed reads routes until one meets the condition. None may be older than the one before.
func (c *raw) pushed(after wire.Route, met func(wire.Route) bool) wire.Route {
	c.t.Helper()
	for {
		var r wire.Route
		must(c.t, json.Unmarshal(c.frame(wire.FrameRoute), &r))
		if r.Topic != "t" || r.Revision < after.Revision {
			c.t.Fatalf("got the route %+v after %+v", r, after)
		}
		if after = r; met(r) {
			return r
		}
	}
}

func TestGrowthIsPushedToProducersAndConsumers(t *testing.T) {
	s := start(t)
	s.createTopic("t", 2, ordered)
	producer, consumer, bystander := s.dial(t, asNative), s.dial(t, asNative, "SUB_BATCH t c plain\n"), s.dial(t, asNative)
	first := consumer.pushed(wire.Route{}, func(wire.Route) bool { return true })
	old := producer.route("t plain")
	equal(t, "the route that follows SUB_BATCH", first.ID, old.ID)
	bystander.route("other plain")
	stored := pubBatch("t 1", old.ID, 7, 1, record("a"))
	producer.send(stored)
	receipt := producer.receipt()

	must(t, s.Broker().GrowTopic(t.Context(), "t", 4))
	var grown wire.Route
	for _, c := range []*raw{consumer, producer} {
		grown = c.pushed(old, func(r wire.Route) bool { return len(r.Leaders) == 4 && len(r.Closed) == 0 })
		if grown.ID != wire.NewRouteID(old.ID.Topic(), 4) || grown.Revision <= old.Revision {
			t.Fatalf("got the route %+v after %+v", grown, old)
		}
	}

	producer.send(stored, pubBatch("t 1", old.ID, 7, 2, record("b")))
	equal(t, "receipt of a retry by the old route", producer.receipt(), receipt)
	producer.refused(wire.StaleRoute, "grown")
	producer.send(pubBatch("t 3", grown.ID, 8, 1, record("b")))
	equal(t, "partition", producer.receipt().ID.Partition(), 3)
	equal(t, "messages stored", s.stored("t"), 2)

	bystander.send(cmd("PUB probe", "x"))
	if typ, data, err := wire.ReadFrame(bystander.in, wire.MaxBodyBytes); err != nil || typ != wire.FrameResponse {
		t.Fatalf("a client of another topic got frame type %d %q, error %v", typ, data, err)
	}
}

func TestNodesArePushed(t *testing.T) {
	s := start(t)
	c := s.dial(t, asNative)
	route := c.route("t plain")
	other := catalog.Node{ID: 1, Life: 1, BroadcastAddress: "127.0.0.1", TCPPort: 1} // a lower id, which is not dialled
	must(t, s.Broker().Propose(t.Context(), catalog.StartNode{Node: other}))
	route = c.pushed(route, func(r wire.Route) bool { return slices.Contains(r.Nodes, other.TCPAddress()) })
	must(t, s.Broker().Propose(t.Context(), catalog.SetDown{Node: other.ID, Life: 1, Down: true}))
	c.pushed(route, func(r wire.Route) bool { return slices.Equal(r.Nodes, []string{""}) })
}

func TestGrowthTurnsAwayOlderShardingConnections(t *testing.T) {
	s := start(t)
	s.createTopic("t", 2, ordered)
	old := s.dial(t, asPartitioned, cmd("PUB t 1", "a"))
	must(t, s.Broker().GrowTopic(t.Context(), "t", 4))
	old.ok(cmd("PUB t", "b"), cmd("PUB_EXT t 1", ext(`{"##key":"k"}`, "c")))
	old.send(cmd("PUB t 1", "d"))
	old.refused(wire.NotLeader, "4 partitions")
	old.closed()
	s.dial(t, asPartitioned, cmd("PUB t 3", "d"))
	equal(t, "messages stored", s.stored("t"), 4)
}

func TestOwnHashForbidsGrowth(t *testing.T) {
	s := start(t)
	s.dial(t, asNative).route("t ordered " + wire.ArgOwnHash)
	if err := s.Broker().GrowTopic(t.Context(), "t", 2); err == nil || !strings.Contains(err.Error(), "Hasher") {
		t.Fatalf("got %v, want a refusal that names the Hasher", err)
	}
}

// reelect has the node take a new epoch of a partition.
func (s *server) reelect(number message.Partition) {
	spec := s.Broker().Catalog().Topic("t")
	must(s.t, s.Broker().Propose(s.t.Context(), catalog.Resign{Ref: spec.Ref(number), Epoch: spec.Partitions[number].Epoch}))
}

func (c *raw) withdrawn(want message.Partition) {
	c.t.Helper()
	got, err := wire.ParseWithdrawn(c.frame(wire.FrameWithdrawn))
	must(c.t, err)
	equal(c.t, "partition withdrawn", got, want)
}

func TestWithdrawalComesBetweenTheRunsOfTwoEpochs(t *testing.T) {
	s := start(t)
	c := holdFour(t, s)
	s.reelect(1)
	c.withdrawn(1)
	equal(t, "id", c.run().ID, message.NewID(1, 0))
}

func TestWithdrawalFollowsCloseWait(t *testing.T) {
	s := start(t)
	c := holdFour(t, s)
	c.send("CLS\n")
	c.response(wire.CloseWait)
	s.reelect(1)
	c.withdrawn(1)
}

func TestStockConsumerSeesNoWithdrawal(t *testing.T) {
	s := start(t)
	s.publish("t", "a")
	c := s.dial(t, "SUB t c\n")
	c.send("RDY 1\n")
	first := c.message()
	s.reelect(0)
	equal(t, "id", c.message().id, first.id)
}

func TestRunFollowsARouteOfItsRevision(t *testing.T) {
	s := start(t)
	c := s.dial(t, asNative, "SUB_BATCH t c plain\n")
	first := c.pushed(wire.Route{}, func(wire.Route) bool { return true })
	must(t, s.Broker().CreateChannel(t.Context(), "t", "other")) // the route changes only in its revision
	s.publish("t", "a")
	c.send("RDY 1\n")
	c.pushed(first, func(r wire.Route) bool { return r.Revision > first.Revision })
	c.run()
}

func TestRouteReplyThatAPushOvertookIsPutRight(t *testing.T) {
	s := start(t)
	c := s.dial(t, asNative)
	c.route("t plain")
	other := catalog.Node{ID: 1, Life: 1, BroadcastAddress: "127.0.0.1", TCPPort: 1} // a lower id, which is not dialled
	s.createTopic("busy", 1)
	const rounds = 2000 // the publishes hold up the replies behind them
	sent := make(chan error, 1)
	go func() {
		_, err := io.WriteString(c.TCPConn, strings.Repeat(cmd("PUB busy", "x")+"ROUTE t plain\n", rounds))
		sent <- err
	}()
	c.response(wire.OK)
	must(t, s.Broker().Propose(t.Context(), catalog.StartNode{Node: other}))
	var last wire.Route
	for replies := 1; replies < 2*rounds || len(last.Nodes) < 2; {
		typ, data, err := wire.ReadFrame(c.in, wire.MaxBodyBytes)
		must(t, err)
		if data[0] == '{' {
			must(t, json.Unmarshal(data, &last))
		}
		if typ == wire.FrameResponse && string(data) != wire.Heartbeat {
			replies++
		}
	}
	must(t, receive(t, sent))
}
