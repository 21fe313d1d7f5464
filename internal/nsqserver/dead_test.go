package nsqserver_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	youzan "github.com/youzan/go-nsq"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// deadLetter reads the first letter that channel c of topic t parked, as a stock client sees it.
func (s *server) deadLetter() *youzan.Message {
	s.t.Helper()
	eventually(s.t, "a letter is parked", func() bool { return s.stored("t.c.dead") > 0 })
	c := s.dial(s.t, identify(`{"extend_support":true}`), "SUB t.c.dead look#ephemeral\n")
	defer c.Close()
	c.send("RDY 1\n")
	m, err := youzan.DecodeMessageWithExt(c.frame(wire.FrameMessage), true)
	must(s.t, err)
	return m
}

func onlyDeath(t *testing.T, m *youzan.Message) message.Death {
	t.Helper()
	deaths := message.Deaths(m.ExtBytes)
	equal(t, "deaths", len(deaths), 1)
	return deaths[0]
}

func TestYouzanDeadLetterAndResend(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	s.post("/channel/create?topic=t&channel=c&max_attempts=2", "")
	resent := make(chan *youzan.Message, 10)
	s.youzanHandler("c", func(m *youzan.Message) error {
		if message.Deaths(m.ExtBytes) == nil {
			return errors.New("card declined")
		}
		resent <- m
		return nil
	}, func(c *youzan.Config) { c.DefaultRequeueDelay, c.MaxBackoffDuration = time.Millisecond, 0 })
	_, bystander := s.youzanConsumer("other")
	s.awaitReady("t", 2)
	p := s.youzanProducer()
	publishExt(t, p, "pay", &youzan.MsgExt{TraceID: 9, Custom: map[string]any{"##key": "order-1", "n": 1.5}})

	check := func(m *youzan.Message) {
		t.Helper()
		got, err := m.GetJsonExt()
		must(t, err)
		if string(m.Body) != "pay" || m.GetTraceID() != 9 || got.Custom["##key"] != "order-1" || got.Custom["n"] != 1.5 {
			t.Fatalf("got %q with %s", m.Body, m.ExtBytes)
		}
		d := onlyDeath(t, m)
		equal(t, "death", d, message.Death{Topic: "t", Channel: "c", Reason: message.AttemptLimit, Detail: d.Detail, Time: d.Time, Count: 1, ID: 1, Attempts: 2})
	}
	check(s.deadLetter())
	s.post("/channel/dead/resend?topic=t&channel=c&all=true", "")
	check(receive(t, resent))

	must(t, p.Publish("t", []byte("next")))
	sameSet(t, youzanBodies(t, bystander, 2), []string{"pay", "next"})
}

func reject(id message.ID, r message.Rejection) string { return string(wire.AppendReject(nil, id, r)) }

func TestReject(t *testing.T) {
	s := start(t)
	s.publish("t", "x")
	c := s.dial(t, asNative, "SUB_BATCH t c plain\n")
	c.send("RDY 1\n")
	id := c.run().ID
	c.send(reject(id, message.Rejection{Detail: "no \"such\"\ncard"}), reject(id, message.Rejection{}))
	c.refused(wire.ReqFailed, "not in flight")
	d := onlyDeath(t, s.deadLetter())
	equal(t, "why", [2]string{string(d.Reason), d.Detail}, [2]string{"rejected", "no \"such\"\ncard"})
	s.awaitDrained("t")

	for bad, cause := range map[string]string{cmd("REJ", "short"): "5 bytes", "REJ\n" + i32(274): "273", cmd("REJ", u64(1)+u64(0)+"\x04"): "flags"} {
		c := s.dial(t, asNative, "SUB_BATCH t c plain\n")
		c.send(bad)
		c.refused(wire.BadBody, cause)
		c.closed()
	}
	c = s.dial(t, asNative)
	c.send(reject(id, message.Rejection{}))
	c.refused(wire.Invalid, "before subscribing")
}

func TestAFullChannelRefusesAndTheConnectionGoesOn(t *testing.T) {
	s := start(t)
	s.publish("t", "x")
	s.post("/channel/create?topic=t&channel=c&max_messages=1", "")
	for _, hello := range []string{asClassic, asPartitioned, asNative} {
		c := s.dial(t, hello)
		c.send(cmd("PUB t", "y"))
		c.refused(wire.ChannelFull, "")
		c.quiet()
	}
	equal(t, "messages stored", s.stored("t"), 1)

	c := s.dial(t, asNative)
	route := c.route("t plain")
	equal(t, "unshared", route.Unshared, false)
	s.post("/channel/policy?topic=t&channel=c&overflow=refuse_dead_letter", "")
	for !route.Unshared {
		must(t, json.Unmarshal(c.frame(wire.FrameRoute), &route))
	}
}
