package nsqserver_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

func TestEveryPublishFormAndFrameLayout(t *testing.T) {
	s := start(t)
	const traced, nested = `{"##trace_id":"9"}`, `{"a":{"##trace_id":"0"}}`
	c := s.dial(t, "INTERNAL_CREATE_TOPIC t 0\n", "INTERNAL_CREATE_TOPIC t 0\n", cmd("PUB t 0", "a"), cmd("MPUB t -1", multi("b", "c")))
	c.send(cmd("PUB_TRACE t 0", u64(7)+"d"))
	c.response("OK" + u64(4) + u64(7) + u64(9) + i32(11))
	c.send(cmd("MPUB_TRACE t 0", multi(u64(8)+"e", u64(0)+"f")))
	c.response("OK" + u64(5) + u64(0) + u64(20) + i32(14))
	c.send(cmd("PUB_EXT t 0", ext(traced, "g")))
	c.response("OK" + u64(7) + u64(9) + u64(34) + i32(30))
	c.ok(cmd("MPUB_EXT t 0", multi(ext("", "h"), ext(traced, "i"))), cmd("PUB_EXT t 0", ext(nested, "j")))
	c.send(cmd("PUB_EXT t 0", ext(`{"##trace_id": "0"}`, "k")))
	equal(t, "id", c.receipt().ID, 11)

	c = s.dial(t, identify(`{"extend_support":true}`), "SUB_ADVANCED t c 0\n")
	c.send("RDY 7\n")
	position := uint64(0)
	for i, want := range []struct {
		trace         uint64
		headers, body string
		size          int
	}{{0, "\x00", "a", 3}, {0, "\x00", "b", 3}, {0, "\x00", "c", 3}, {7, "\x00", "d", 11}, {8, "\x00", "e", 11}, {0, "\x00", "f", 3},
		{9, "\x04" + ext(traced, ""), "g", 30}} {
		m := c.expect(want.headers+u64(position)+i32(want.size)+want.body, 1)
		equal(t, "id", m.id, u64(uint64(i+1))+u64(want.trace))
		position += uint64(want.size)
	}
}

func TestMPUBWithJavasOverstatedSize(t *testing.T) {
	s := start(t)
	body := multi("a", "b")
	s.dial(t, "MPUB t\n"+i32(len(body)+4)+body, cmd("PUB t", "c"))
	equal(t, "bodies", strings.Join(s.consume("t", 3), ""), "abc")
}

func TestLargestMessage(t *testing.T) {
	s := start(t)
	body := strings.Repeat("0123456789abcdef", s.config.Broker.MaxMsgSize/16)
	s.dial(t, cmd("PUB t", body), cmd("MPUB t", multi(body, "small")), cmd("PUB_EXT t", ext(`{"a":"b"}`, body)))
	sameSet(t, s.consume("t", 4), []string{body, body, "small", body})
}

func TestPipelinedRepliesKeepTheirOrder(t *testing.T) {
	s := start(t)
	const partitions, n, bad = 4, 600, 301
	s.createTopic("t", partitions)
	c := s.dial(t)
	var commands []string
	for i := range n {
		commands = append(commands, cmd(fmt.Sprint("PUB_TRACE t ", i%partitions), u64(uint64(i))+"x"))
	}
	c.send(slices.Insert(commands, bad, cmd("PUB missing 0", "x"), "NOP\n")...)
	for i := range n {
		if i == bad {
			c.refused(wire.TopicNotExist, "missing")
		}
		id := message.NewID(message.Partition(i%partitions), message.Offset(i/partitions))
		equal(t, "receipt", string(c.frame(wire.FrameResponse)[:18]), "OK"+u64(uint64(id))+u64(uint64(i)))
	}
}

func TestFatalErrorEndsAPipeline(t *testing.T) {
	s := start(t)
	for i, bad := range []string{cmd("PUB t!", "x"), "FROB\n"} {
		c := s.dial(t)
		good := strings.Repeat(cmd("PUB t", "x"), 50)
		c.send(good, bad, good)
		for range 50 {
			c.response(wire.OK)
		}
		c.frame(wire.FrameError)
		c.closed()
		equal(t, "messages stored", s.stored("t"), 50*(i+1))
	}
}

func TestBarePublishesToAnOrderedTopicShareAPartition(t *testing.T) {
	s := start(t)
	s.createTopic("t", 4, ordered)
	c, want := s.dial(t), numbered("m", 12)
	for _, body := range want {
		c.ok(cmd("PUB t", body))
	}
	equal(t, "bodies", strings.Join(s.consume("t", len(want)), " "), strings.Join(want, " "))
}

// Youzan's consumer decodes every header value, and drops its connection on one that fails.
func TestHeaderNumberBeyondFloat64IsRefused(t *testing.T) {
	c := start(t).dial(t)
	c.send(cmd("PUB_EXT t", ext(`{"n":1e999}`, "x")))
	c.refused(wire.InvalidJSONHeader, "")
}
