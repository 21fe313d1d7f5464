package nsqserver_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"example.com/strand/internal/catalog"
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
