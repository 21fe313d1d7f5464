package nsqserver_test

import (
	"bufio"
	"encoding/json"
	"io"
	"testing"
	"time"

	"example.com/strand/internal/node"
	"example.com/strand/internal/wire"
)

func (c *raw) negotiate(fields string) (f wire.Features) {
	c.t.Helper()
	c.send(identify(`{"feature_negotiation":true,` + fields + `}`))
	must(c.t, json.Unmarshal(c.frame(wire.FrameResponse), &f))
	return f
}

func TestIdentifyReply(t *testing.T) {
	s := start(t, func(c *node.Config) { c.TCP.Snappy = false })
	c := s.dial(t)
	c.send(identify(`{"feature_negotiation":true,"tls_v1":true,"snappy":true,"deflate_level":9,"output_buffer_size":999999,"msg_timeout":null,"novel":1}`))
	c.response(`{"max_rdy_count":2500,"version":"` + node.Version + `","max_msg_timeout":900000,"msg_timeout":60000,"tls_v1":false,` +
		`"deflate":false,"deflate_level":6,"max_deflate_level":6,"snappy":false,"sample_rate":0,"auth_required":false,` +
		`"output_buffer_size":65536,"output_buffer_timeout":250}`)
	c.quiet()

	f := s.dial(t).negotiate(`"strand":99`)
	equal(t, "version and limits", [3]int{f.Strand, f.MaxMsgSize, f.MaxBodySize}, [3]int{wire.Version, 1 << 20, 5 << 20})
}

func TestDialectChoosesIDs(t *testing.T) {
	s := start(t)
	hex, binary := "0000000000000001", u64(1)+u64(0)
	for topic, tc := range map[string]struct{ identity, partition, id string }{
		"classic":   {`{"user_agent":"go-nsq/1.7.2-HA"}`, "", hex},
		"go":        {`{"multiplexing":false,"desired_tag":""}`, "", binary},
		"java":      {`{"extend_support":false,"ext_filter":{"type":1,"filter_ext_key":null}}`, "", binary},
		"null":      {`{"desired_tag":null}`, "", binary},
		"partition": {`{}`, " 0", binary},
		"absent":    {`{}`, " -1", binary},
	} {
		s.publish(topic, "x")
		c := s.dial(t, identify(tc.identity), "SUB "+topic+" c"+tc.partition+"\r\n")
		c.send("RDY\r\n")
		m := c.expect("x", 1)
		equal(t, topic+" id", m.id, tc.id)
		c.send("FIN " + m.id + "\r\n")
		c.quiet()
	}
}

func TestGarbledCompressionIsExplained(t *testing.T) {
	s := start(t)
	for _, kind := range []string{"snappy", "deflate"} {
		c := s.dial(t)
		f := c.negotiate(`"` + kind + `":true`)
		in, out, err := f.Compress(c.in, c.TCPConn)
		must(t, err)
		c.in = bufio.NewReader(in)
		c.response(wire.OK)
		_, err = io.WriteString(out, cmd("PUB t", "x"))
		must(t, err)
		c.response(wire.OK)
		c.send("\x07\x07\x07\x07 is not compressed")
		c.refused(wire.Invalid, "decompress")
	}
	equal(t, "messages stored", s.stored("t"), 2)
}

func TestHeartbeats(t *testing.T) {
	s := start(t, func(c *node.Config) { c.TCP.MaxHeartbeatInterval = time.Second })
	s.publish("t", "held")
	off := s.dial(t, identify(`{"heartbeat_interval":-1}`))
	mute, stalled := s.connect(t), s.dial(t)
	stalled.send("PUB t\n", i32(10), "half")
	silent := s.dial(t, "SUB t c\n")
	silent.send("RDY 1\n")
	silent.expect("held", 1)

	beat := func(c *raw) {
		t.Helper()
		typ, data, err := wire.ReadFrame(c.in, len(wire.Heartbeat))
		if err != nil || typ != wire.FrameResponse || string(data) != wire.Heartbeat {
			t.Fatalf("got frame type %d %q, error %v; want a heartbeat", typ, data, err)
		}
	}
	// It outlives the silent ones, by answering.
	alive := s.dial(t, asPartitioned)
	for range 4 {
		beat(alive)
		alive.send("NOP\n")
	}
	for _, c := range []*raw{mute, stalled, silent} {
		if c != mute { // which has not said what protocol it speaks
			beat(c)
		}
		_, err := io.ReadAll(c.in)
		must(t, err)
	}
	off.send(cmd("PUB probe", "x"))
	_, first, err := wire.ReadFrame(off.in, len(wire.Heartbeat))
	must(t, err)
	equal(t, "first frame with heartbeats off", string(first), wire.OK)

	next := s.dial(t, "SUB t c\n")
	next.send("RDY 1\n")
	next.expect("held", 2)
	equal(t, "messages stored", s.stored("t"), 1)
}
