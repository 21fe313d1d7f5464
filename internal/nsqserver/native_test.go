package nsqserver_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

func (c *raw) route(args string) (r wire.Route) {
	c.t.Helper()
	c.send("ROUTE " + args + "\n")
	must(c.t, json.Unmarshal(c.frame(wire.FrameResponse), &r))
	return r
}

func (c *raw) run() message.Run {
	c.t.Helper()
	r, err := wire.ParseRun(c.frame(wire.FrameRun))
	must(c.t, err)
	return r
}

func encode(r message.Record) string { return string(r.AppendTo(nil)) }
func record(body string) string      { return encode(message.Record{Body: []byte(body)}) }

func pubBatch(target string, route wire.RouteID, producer, sequence uint64, records string) string {
	return cmd("PUB_BATCH "+target, u64(uint64(route))+u64(producer)+u64(sequence)+records)
}

func span(first message.ID, count int) string { return u64(uint64(first)) + i32(count) }

func TestBatchesArriveAsSent(t *testing.T) {
	c := start(t).dial(t, asNative)
	route := c.route("t plain")
	if route.Ordered || !route.Extended || len(route.Leaders) != 1 || !c.route("o ordered").Ordered || c.route("t ordered").Ordered {
		t.Fatalf("ROUTE made topics of the wrong kind: %+v", route)
	}
	records := record("a") + encode(message.Record{Key: []byte("k"), TraceID: 5, Headers: []byte(`{"h":"v"}`), Body: []byte("b")})
	c.send(pubBatch("t 0", route.ID, 0, 0, records))
	equal(t, "receipt", c.receipt(), message.Receipt{ID: 1, Size: uint32(len(records))})

	c.ok("SUB_BATCH t c plain\n")
	c.send("RDY 10\n")
	var got string
	for id := message.ID(1); id <= 2; {
		run := c.run()
		equal(t, "id", run.ID, id)
		equal(t, "position", int(run.Position), len(got))
		id, got = id+message.ID(run.Count), got+string(run.Records)
	}
	equal(t, "records", got, records)
	c.send("REQ " + u64(1) + u64(0) + " 0\n")
	equal(t, "attempts", c.run().Attempts, 2)
	c.send(cmd("FIN_BATCH", span(1, 2)))
	c.quiet()
}

func TestRetriedBatchIsStoredOnce(t *testing.T) {
	s := start(t)
	c := s.dial(t, asNative)
	route := c.route("t plain").ID
	first, second := pubBatch("t 0", route, 7, 1, record("a")+record("b")), pubBatch("t 0", route, 7, 2, record("c"))
	c.send(first, first, second)
	one, again, two := c.receipt(), c.receipt(), c.receipt()
	equal(t, "receipt of a pipelined retry", again, one)

	s.restart()
	c = s.dial(t, asNative)
	c.send(first, second, pubBatch("t 0", route, 7, 4, record("gap")), pubBatch("t 0", route, 8, 2, record("stranger")),
		pubBatch("t 0", route, 7, 3, record("d")))
	equal(t, "first receipt after a restart", c.receipt(), one)
	equal(t, "second receipt after a restart", c.receipt(), two)
	c.refused(wire.BadSequence, "want 3")
	c.refused(wire.BadSequence, "want 1")
	c.receipt()
	equal(t, "bodies", strings.Join(s.consume("t", 4), ""), "abcd")

	for i := range uint64(message.RetryWindow) {
		c.send(pubBatch("t 0", route, 7, 4+i, record("more")))
		c.receipt()
	}
	c.send(first)
	c.refused(wire.BadSequence, "sequence 1")
}

func TestRefusedBatchesLeaveTheConnectionOpen(t *testing.T) {
	s := start(t, smallLimits)
	c := s.dial(t, asNative)
	stale := c.route("t plain").ID
	must(t, s.Broker().DeleteTopic(t.Context(), "t"))
	route, good, x := c.route("t plain").ID, record("good"), []byte("x")
	after := func(bad string) string { return pubBatch("t 0", route, 7, 1, good+bad) }
	for _, tc := range []struct {
		send string
		code wire.Code
	}{
		{pubBatch("t 0", stale, 7, 1, good), wire.TopicNotExist},
		{pubBatch("missing 0", route, 7, 1, good), wire.TopicNotExist},
		{pubBatch("t! 0", route, 7, 1, good), wire.BadTopic},
		{pubBatch("t 1", route, 7, 1, good), wire.BadPartition},
		{pubBatch("t", route, 7, 1, good), wire.BadPartition},
		{pubBatch("t 0", route, 7, 0, good), wire.BadSequence},
		{after(good[:3]), wire.BadBody},
		{after("\x02\x80x"), wire.BadBody},
		{after(strings.Repeat("\xff", 11)), wire.BadBody},
		{after(record("")), wire.BadMessage},
		{after(record(strings.Repeat("x", 101))), wire.BadMessage},
		{after(encode(message.Record{Key: make([]byte, message.MaxKeyBytes+1), Body: x})), wire.BadMessage},
		{after(encode(message.Record{Headers: []byte(`null`), Body: x})), wire.InvalidJSONHeader},
		{after(encode(message.Record{Headers: []byte(`{"##trace_id":"x"}`), Body: x})), wire.InvalidTraceID},
		{"ROUTE t! plain\n", wire.BadTopic},
	} {
		c.send(tc.send)
		c.refused(tc.code, "")
	}
	c.send(after(""))
	equal(t, "id of the first message stored", c.receipt().ID, 1)
}

func TestMalformedBatchCommandsClose(t *testing.T) {
	s := start(t)
	const sub = "SUB_BATCH t c plain\n"
	for name, tc := range map[string]struct {
		setup []string
		send  string
		code  wire.Code
	}{
		"ROUTE no kind":      {nil, "ROUTE t\n", wire.Invalid},
		"ROUTE nothing":      {nil, "ROUTE\n", wire.Invalid},
		"SUB_BATCH bad kind": {nil, "SUB_BATCH t c sorted\n", wire.Invalid},
		"SUB_BATCH bad name": {nil, "SUB_BATCH t c! plain\n", wire.BadChannel},
		"SUB_BATCH twice":    {[]string{sub}, sub, wire.Invalid},
		"no records":         {nil, pubBatch("t 0", 0, 0, 0, ""), wire.BadBody},
		"negative batch":     {nil, "PUB_BATCH t 0\n" + i32(-1), wire.BadBody},
		"huge batch":         {nil, "PUB_BATCH t 0\n" + i32(math.MaxInt32), wire.BadBody},
		"finish before SUB":  {nil, cmd("FIN_BATCH", span(1, 1)), wire.Invalid},
		"no spans":           {[]string{sub}, cmd("FIN_BATCH", ""), wire.BadBody},
		"part of a span":     {[]string{sub}, cmd("FIN_BATCH", span(1, 1)+"x"), wire.BadBody},
		"too many ids":       {[]string{sub}, cmd("FIN_BATCH", span(1, 2500)+span(1, 1)), wire.BadBody},
		"counts overflow":    {[]string{sub}, cmd("FIN_BATCH", span(1, -1)+span(1, 2)), wire.BadBody},
	} {
		t.Run(name, func(t *testing.T) {
			c := s.dial(t, asNative)
			c.ok(tc.setup...)
			c.send(tc.send)
			c.refused(tc.code, "")
			c.closed()
		})
	}
}

// holdFour returns a consumer that has in flight two messages of each of two partitions.
func holdFour(t *testing.T, s *server) *raw {
	s.createTopic("t", 2)
	s.publish("t 0", "a", "b")
	s.publish("t 1", "c", "d")
	c := s.dial(t, asNative, "SUB_BATCH t c plain\n")
	c.send("RDY 4\n")
	for n := 0; n < 4; {
		n += c.run().Count
	}
	return c
}

func TestFinBatchFinishesOnlyWhatItNames(t *testing.T) {
	s := start(t)
	c := holdFour(t, s)
	c.send(cmd("FIN_BATCH", span(1, 0)))
	c.quiet()
	for _, strays := range []string{span(0, 1), span(3, 2000), span(message.NewID(2, 0), 2), span(math.MaxUint64, 3)} {
		c.send(cmd("FIN_BATCH", strays))
		c.refused(wire.FinFailed, "not in flight")
		c.quiet()
	}
	equal(t, "messages in flight", s.consumers("t")[0].InFlight, 4)

	// A stray, or an id named twice, does not keep the others from finishing.
	c.send(cmd("FIN_BATCH", span(message.NewID(1, 1), 2)+span(1, 1)+span(1, 1)))
	c.refused(wire.FinFailed, "0004000000000003")
	c.quiet()
	must(t, c.Close())
	sameSet(t, s.consume("t", 2), []string{"b", "c"})
}

func TestSpanPastThePartitionsLastIDFinishesNothingOfIt(t *testing.T) {
	s := start(t)
	c := holdFour(t, s)
	c.send(cmd("FIN_BATCH", span(2<<50-1, 3))) // ends on the first id of partition 2
	c.refused(wire.FinFailed, "not in flight")
	equal(t, "messages in flight", s.consumers("t")[0].InFlight, 4)
}
