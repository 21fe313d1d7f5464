package nsqserver_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	gonsq "github.com/nsqio/go-nsq"
	youzan "github.com/youzan/go-nsq"

	"example.com/strand/internal/node"
	"example.com/strand/internal/wire"
)

// earlyIndex sends delays over 100 ms to the delayed index.
func earlyIndex(c *node.Config) { c.Broker.ReqToEndThreshold = 100 * time.Millisecond }

func TestGoNSQDeferredPublishIsNeverEarly(t *testing.T) {
	s := start(t, earlyIndex)
	p, due := s.classicProducer(), map[string]time.Time{}
	_, bodies := s.classicBodies("t", "c")
	must(t, p.DeferredPublish("t", time.Hour, []byte("distant")))
	for i, body := range numbered("m", 10) {
		delay := time.Duration(9-i) * 40 * time.Millisecond
		due[body] = time.Now().Add(delay)
		must(t, p.DeferredPublish("t", delay, []byte(body)))
	}
	for range len(due) {
		body := receive(t, bodies)
		if at, ok := due[body]; !ok || time.Now().Before(at) {
			t.Fatalf("%s came early, or twice", body)
		}
		delete(due, body)
	}
	eventually(t, "only the distant one is left", func() bool { return s.channelStats("t", "c").Deferred == 1 })
}

func TestGoNSQPipelineSurvivesABadDelay(t *testing.T) {
	s := start(t)
	p, done := s.classicProducer(), make(chan *gonsq.ProducerTransaction, 3)
	must(t, p.PublishAsync("t", []byte("before"), done))
	must(t, p.DeferredPublishAsync("t", 73*time.Hour, []byte("bad"), done))
	must(t, p.PublishAsync("t", []byte("after"), done))
	answers := receiveN(t, done, 3)
	must(t, errors.Join(answers[0].Error, answers[2].Error))
	if got := fmt.Sprint(answers[1].Error); !strings.HasPrefix(got, "E_INVALID ") || !strings.Contains(got, "72h") {
		t.Fatalf("got %s", got)
	}
	sameSet(t, s.consume("t", 2), []string{"before", "after"})
}

func TestBadPublishesHarmNoOthers(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	s.createTopic("o", 1, ordered)
	headers := func(topic, json string) string { return cmd("PUB_EXT "+topic+" 0", ext(json, "bad")) }
	good, stored := cmd("PUB t", "good"), 0
	for _, tc := range []struct {
		hello, send string
		code        wire.Code
		cause       string
	}{
		{asClassic, cmd("DPUB t soon", "bad"), wire.Invalid, "soon"},
		{asClassic, cmd("DPUB t -1", "bad"), wire.Invalid, "-1"},
		{asClassic, cmd("DPUB t 9223372036855", "bad"), wire.Invalid, "9223372036855"}, // overflows as nanoseconds
		{asClassic, cmd("DPUB o 5", "bad"), wire.Invalid, "ordered"},
		{asPartitioned, cmd("DPUB t 259200001", "bad"), wire.BadDelay, "72h"},
		{asPartitioned, headers("t", `{"##delay":259200001}`), wire.BadDelay, "72h"},
		{asPartitioned, headers("o", `{"##delay":"5"}`), wire.BadDelay, "ordered"},
		{asPartitioned, headers("t", `{"##ttl":"1m"}`), wire.InvalidJSONHeader, `##ttl: "1m"`},
		{asPartitioned, headers("t", `{"##mine":1}`), wire.InvalidJSONHeader, "##mine"},
		{asPartitioned, headers("t", `{"a":`), wire.InvalidJSONHeader, "JSON"},
	} {
		c := s.dial(t, tc.hello)
		c.send(good, tc.send, good)
		c.response(wire.OK)
		c.refused(tc.code, tc.cause)
		c.response(wire.OK)
		stored += 2
	}
	// Where the connection has to close, what came before is still answered.
	for _, last := range []string{identify(`{"ext_filter":{"type":9,"filter_ext_key":"a"}}`), "SUB_ADVANCED t c 0 x\n"} {
		c := s.dial(t)
		c.send(good, last)
		c.response(wire.OK)
		c.frame(wire.FrameError)
		c.closed()
		stored++
	}
	equal(t, "messages stored", s.stored("t")+s.stored("o"), stored)
}

func TestYouzanSetsDelayAndTTLByHeader(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	must(t, s.Broker().CreateChannel(t.Context(), "t", "c"))
	p := s.youzanProducer()
	publishExt(t, p, "stale", &youzan.MsgExt{Custom: map[string]any{"##ttl": "1"}})
	eventually(t, "it expires", func() bool { return s.channelStats("t", "c").Expired == 1 })

	_, messages := s.youzanConsumer("c")
	due := time.Now().Add(200 * time.Millisecond)
	publishExt(t, p, "delayed", &youzan.MsgExt{Custom: map[string]any{"##delay": 200, "##ttl": 3600000}})
	sameSet(t, youzanBodies(t, messages, 1), []string{"delayed"})
	equal(t, "early", time.Now().Before(due), false)
}

func TestYouzanHandlerRedelaysUntilDue(t *testing.T) {
	s := start(t, earlyIndex)
	s.createTopic("t", 1)
	const longest = 150 * time.Millisecond
	var again time.Time // before which the message must not return
	done := make(chan *youzan.Message, 1)
	s.youzanHandler("c", func(m *youzan.Message) error {
		if time.Now().Before(again) {
			t.Errorf("attempt %d came early", m.Attempts)
		}
		wait, err := strconv.Atoi(string(m.Body))
		if err != nil {
			return err
		}
		// The due time hangs on the message's own, which must not move when it is delayed.
		left := time.Until(time.Unix(0, m.Timestamp).Add(time.Duration(wait) * time.Millisecond))
		if left <= 0 {
			done <- m
			return nil
		}
		delay := min(left.Truncate(time.Millisecond)+time.Millisecond, longest)
		again = time.Now().Add(delay)
		m.RequeueWithoutBackoff(delay)
		return nil
	})
	s.awaitReady("t", 1)
	id, _, _, err := s.youzanProducer().PublishAndTrace("t", 7, []byte("500"))
	must(t, err)
	m := receive(t, done)
	equal(t, "id", placeOf(m).id, id)
	equal(t, "trace id", m.GetTraceID(), 7)
	s.awaitDrained("t")
	equal(t, "requeues", int(s.channelStats("t", "c").Requeues), int(m.Attempts)-1)
}
