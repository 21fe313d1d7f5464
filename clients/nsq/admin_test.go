package nsq_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/clients/nsqtest"
)

func isError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %q", err, want)
	}
}

func refusedWith(t testing.TB, err error, status int, code, detail string) {
	t.Helper()
	e, ok := errors.AsType[*nsq.AdminError](err)
	if !ok || e.Status != status || e.Code != code || !strings.Contains(e.Detail, detail) {
		t.Fatalf("got error %v, want %d %s that mentions %q", err, status, code, detail)
	}
}

func whole(t testing.TB, list nsq.MessageList) (all []nsq.StoredMessage) {
	t.Helper()
	for m, err := range list {
		must(t, err)
		all = append(all, m)
	}
	return all
}

func bodies(t testing.TB, list nsq.MessageList) string {
	t.Helper()
	var texts []string
	for _, m := range whole(t, list) {
		texts = append(texts, string(m.Body))
	}
	return strings.Join(texts, " ")
}

func awaitCount(t testing.TB, n int, list nsq.MessageList) (all []nsq.StoredMessage) {
	t.Helper()
	eventually(t, fmt.Sprint(n, " are listed"), func() bool { all = whole(t, list); return len(all) == n })
	return all
}

// scene is a topic, with the channel c, on a broker that it shares.
type scene struct {
	*testing.T
	broker   *nsqtest.Broker
	admin    *nsq.Admin
	producer *nsq.Producer
	topic    string
}

func (s scene) consumer(channel string, handle nsq.HandlerFunc, options ...option) *nsq.Consumer {
	c, err := nsq.NewConsumer(s.topic, channel, config(options...))
	must(s, err)
	c.AddHandler(handle)
	s.Cleanup(func() { _ = c.StopContext(s.Context()) })
	return c
}

// consume returns the messages for which handle, if there is one, returns nil without responding.
func (s scene) consume(channel string, handle nsq.HandlerFunc, options ...option) <-chan *nsq.Message {
	s.Helper()
	got := make(chan *nsq.Message, 100)
	must(s, s.consumer(channel, func(m *nsq.Message) (err error) {
		if handle != nil {
			err = handle(m)
		}
		if err == nil && !m.HasResponded() {
			got <- m
		}
		return err
	}, options...).ConnectToNSQD(s.broker.TCPAddress, -1))
	return got
}

func (s scene) expect(got <-chan *nsq.Message, body string) *nsq.Message {
	s.Helper()
	m := receive(s, got)
	equal(s, "body", string(m.Body), body)
	return m
}

func (s scene) publish(body string, ext nsq.MsgExt) nsq.NewMessageID {
	s.Helper()
	id, _, _, err := s.producer.PublishWithJsonExt(s.topic, []byte(body), &ext)
	must(s, err)
	return id
}

func header(name, value string) nsq.MsgExt { return nsq.MsgExt{Custom: map[string]string{name: value}} }

type action func(ctx context.Context, topic, channel string, s nsq.Selection) (int, error)

func (s scene) act(do action, on nsq.Selection, want int) {
	s.Helper()
	n, err := do(s.Context(), s.topic, "c", on)
	must(s, err)
	equal(s, "count", n, want)
}

func (s scene) deadLetters() nsq.MessageList { return s.admin.DeadLetters(s.Context(), s.topic, "c") }

func TestFeatures(t *testing.T) {
	t.Parallel()
	b := nsqtest.Start(t)
	admin, producer := b.Admin(), newProducer(t, b.TCPAddress)
	for name, c := range map[string]struct {
		options nsq.TopicOptions
		test    func(scene)
	}{
		"settings": {nsq.TopicOptions{NoHeaders: true, Retention: time.Hour, RetentionBytes: 1 << 30}, testSettings},
		"delays":   {nsq.TopicOptions{Partitions: 2}, testDelays},
		"ttl":      {test: testTTL},
		"tags":     {test: testTags},
		"filters":  {test: testFilters},
		"dead":     {test: testDeadLetters},
		"held":     {nsq.TopicOptions{Ordered: true}, testHeldKeys},
		"reading":  {test: testReading},
		"tracing":  {test: testTracing},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			must(t, admin.CreateTopic(t.Context(), name, c.options))
			must(t, admin.CreateChannel(t.Context(), name, "c", nsq.Policy{}))
			c.test(scene{t, b, admin, producer, name})
		})
	}
}

func testSettings(s scene) {
	ctx := s.Context()
	for _, want := range []nsq.Policy{{
		TTL: time.Hour, MaxMessages: 1000, MaxBytes: 1 << 20, Overflow: nsq.DropOldest, MaxAttempts: 3,
		Backoff: 1500 * time.Millisecond, MaxBackoff: time.Minute, Expires: 24 * time.Hour, DeadLetter: "graveyard",
	}, {}} {
		must(s, s.admin.SetPolicy(ctx, s.topic, "c", want))
		got, err := s.admin.Policy(ctx, s.topic, "c")
		must(s, err)
		equal(s, "policy", got, want)
	}
	refusedWith(s, s.admin.SetPolicy(ctx, s.topic, "c", nsq.Policy{TTL: -time.Second}), 400, "INVALID_ARG_TTL", "-1s")
	refusedWith(s, s.admin.SetPolicy(ctx, s.topic, "missing", nsq.Policy{}), 404, "CHANNEL_NOT_FOUND", "missing")
	refusedWith(s, s.admin.CreateTopic(ctx, s.topic, nsq.TopicOptions{Partitions: 2}), 409, "TOPIC_EXISTS", "partition_num")

	s.publish("terms are no headers", nsq.MsgExt{TTL: time.Hour})
	headed := func() error {
		_, _, _, err := s.producer.PublishWithJsonExt(s.topic, []byte("x"), new(header("a", "b")))
		return err
	}
	mentions(s, headed(), "E_EXT_NOT_SUPPORT")
	tagged := s.consumer("c", obey, func(c *nsq.Config) { c.DesiredTag = "canary" })
	_ = tagged.ConnectToNSQLookupd(s.broker.HTTPAddress) // a slow lookup leaves the refusal to Err
	eventually(s, "a tag is turned away", func() bool { return tagged.Err() != nil })
	mentions(s, tagged.Err(), "E_EXT_NOT_SUPPORT")
	must(s, s.admin.UpdateTopic(ctx, s.topic, nsq.TopicUpdate{Extend: true, Retention: new(2 * time.Hour), RetentionBytes: new(int64(2 << 30))}))
	eventually(s, "the topic takes headers", func() bool { return headed() == nil })
	must(s, s.admin.CreateTopic(ctx, s.topic, nsq.TopicOptions{Retention: 2 * time.Hour, RetentionBytes: 2 << 30}))
	must(s, s.admin.UpdateTopic(ctx, s.topic, nsq.TopicUpdate{Retention: new(time.Duration), RetentionBytes: new(int64)}))
	refusedWith(s, s.admin.CreateTopic(ctx, s.topic, nsq.TopicOptions{Retention: time.Hour}), 409, "TOPIC_EXISTS", "default")
}

func testDelays(s scene) {
	got := s.consume("c", nil)
	for i, body := range []string{"released", "dropped", "last"} {
		must(s, s.producer.DeferredPublish(s.topic, time.Duration(i+1)*time.Hour, []byte(body)))
	}
	const delay = 50 * time.Millisecond
	began := time.Now()
	s.publish("soon", nsq.MsgExt{Delay: delay, TraceID: 5, Custom: map[string]string{nsq.HeaderKey: "k"}})
	m := s.expect(got, "soon")
	equal(s, "early", time.Since(began) < delay, false)
	equal(s, "labels", fmt.Sprint(string(m.Key), m.GetTraceID()), "k5")

	delayed := awaitCount(s, 3, s.admin.Delayed(s.Context(), s.topic, "c"))
	equal(s, "due", delayed[0].Due.Sub(delayed[0].Time).Round(time.Minute), time.Hour)
	s.act(s.admin.DropDelayed, nsq.ByID(delayed[1].ID), 1)
	s.act(s.admin.ReleaseDelayed, nsq.ByID(delayed[0].ID), 1)
	s.expect(got, "released")
	_, err := s.admin.DropDelayed(s.Context(), s.topic, "c", nsq.ByID())
	mentions(s, err, "id")
	n, err := s.admin.CountDelayed(s.Context(), s.topic, "c")
	must(s, err)
	equal(s, "delayed", n, 1)
	s.act(s.admin.ReleaseDelayed, nsq.All(), 1)
	s.expect(got, "last")
	mentions(s, s.producer.DeferredPublish(s.topic, 73*time.Hour, []byte("x")), "limit of 72h")
}

func testTTL(s scene) {
	must(s, s.admin.CreateTopic(s.Context(), "expired", nsq.TopicOptions{}))
	must(s, s.admin.SetPolicy(s.Context(), s.topic, "c", nsq.Policy{DeadLetter: "expired"}))
	s.publish("keeps", nsq.MsgExt{TTL: time.Hour})
	s.publish("spoils", nsq.MsgExt{TTL: 10 * time.Millisecond})
	letter := awaitCount(s, 1, s.deadLetters())[0]
	equal(s, "letter", fmt.Sprint(letter.Topic, " ", string(letter.Body), " ", letter.Deaths[0].Reason), "expired spoils expired")
	s.expect(s.consume("c", nil), "keeps")
}

func testTags(s scene) {
	tagged, plain := s.consume("c", nil, func(c *nsq.Config) { c.DesiredTag = "canary" }), s.consume("c", nil)
	for range 3 {
		s.publish("tagged", nsq.MsgExt{DispatchTag: "canary"})
		s.publish("plain", nsq.MsgExt{})
		s.expect(tagged, "tagged")
		s.expect(plain, "plain")
	}
}

func withFilter(f nsq.Filter) option { return func(c *nsq.Config) { c.ExtFilter = f } }

func testFilters(s scene) {
	eu, us := nsq.HeaderValue{Name: "region", Value: "eu-west"}, nsq.HeaderValue{Name: "region", Value: "us"}
	var channels []<-chan *nsq.Message
	for i, f := range []nsq.Filter{
		nsq.FilterEqual("region", "eu-west"), nsq.FilterRegexp("region", "^eu"), nsq.FilterGlob("region", "eu-*"),
		nsq.FilterAny(eu, nsq.HeaderValue{Name: "other", Value: "x"}), nsq.FilterAll(eu), nsq.FilterAny(us).Inverse(),
	} {
		channels = append(channels, s.consume(fmt.Sprint("f", i), nil, withFilter(f)))
	}
	must(s, s.admin.SetFilter(s.Context(), s.topic, "c", nsq.FilterEqual("region", "eu-west")))
	channels = append(channels, s.consume("c", nil))
	s.publish("skipped", header("region", "us"))
	s.publish("wanted", header("region", "eu-west"))
	for _, got := range channels {
		s.expect(got, "wanted")
	}

	err := s.consumer("f0", obey).ConnectToNSQD(s.broker.TCPAddress, -1)
	isError(s, err, nsq.ErrFilterMismatch)
	mentions(s, err, "eu-west")
	other := s.consumer("c", obey, withFilter(nsq.FilterEqual("region", "us")))
	_ = other.ConnectToNSQLookupd(s.broker.HTTPAddress) // a slow lookup leaves the refusal to Err
	eventually(s, "it is turned away", func() bool { return errors.Is(other.Err(), nsq.ErrFilterMismatch) })

	f, err := s.admin.Filter(s.Context(), s.topic, "f0")
	must(s, err)
	equal(s, "filter", f, nsq.FilterEqual("region", "eu-west"))
	must(s, s.admin.SetFilter(s.Context(), s.topic, "c", nsq.FilterEqual("region", "us")))
	eventually(s, "it is let in", func() bool { return other.Err() == nil })

	bad := nsq.FilterRegexp("region", "(")
	refusedWith(s, s.admin.SetFilter(s.Context(), s.topic, "c", bad), 400, "E_BAD_FILTER", "regexp")
	_, err = nsq.NewConsumer(s.topic, "c", config(withFilter(bad)))
	isError(s, err, nsq.ErrBadFilter)
}

func noRequeueDelay(c *nsq.Config) { c.DefaultRequeueDelay = 0 }

func testDeadLetters(s scene) {
	bystander := s.consume("other", nil)
	got := s.consume("c", func(m *nsq.Message) error {
		if len(m.Deaths()) > 0 {
			return nil
		}
		return obey(m)
	}, noRequeueDelay)
	id := s.publish("fail", nsq.MsgExt{TraceID: 9, Custom: map[string]string{nsq.HeaderKey: "k", "a": "b"}})
	awaitCount(s, 1, s.deadLetters())
	s.publish("reject", nsq.MsgExt{})
	letters := awaitCount(s, 2, s.deadLetters())
	equal(s, "where it lies", letters[0].Topic, nsq.DeadTopic(s.topic, "c"))
	equal(s, "reason", letters[1].Deaths[0].Reason, nsq.DeathRejected)

	s.act(s.admin.DropDeadLetters, nsq.ByID(letters[1].ID), 1)
	s.act(s.admin.ResendDeadLetters, nsq.All(), 1)
	m := s.expect(got, "fail")
	ext, err := m.GetJsonExt()
	must(s, err)
	equal(s, "labels", fmt.Sprint(string(m.Key), ext.TraceID, ext.Custom["a"]), "k9b")
	death := m.Deaths()[0]
	equal(s, "death", death, nsq.Death{
		Topic: s.topic, Channel: "c", Reason: nsq.DeathMaxAttempts, Detail: "no such card", Time: death.Time, Count: 1, ID: id, Attempts: 15,
	})
	awaitCount(s, 0, s.deadLetters())
	s.publish("next", nsq.MsgExt{})
	for _, body := range []string{"fail", "reject", "next"} {
		s.expect(bystander, body)
	}
}

func testHeldKeys(s scene) {
	mentions(s, s.producer.DeferredPublish("held", time.Second, []byte("x")), "is ordered")
	got := s.consume("c", func(m *nsq.Message) error {
		switch {
		case string(m.Body) == "next", string(m.Key) == "retried" && m.Attempts > 17:
			return nil
		case m.Attempts == 17:
			m.Requeue(time.Hour)
		}
		return errors.New("no")
	}, noRequeueDelay)
	hold := func(key string) nsq.StoredMessage {
		s.publish("stuck", header(nsq.HeaderKey, key))
		s.publish("next", header(nsq.HeaderKey, key))
		var held []nsq.StoredMessage
		eventually(s, "the key is held past the default limit", func() bool {
			held = whole(s, s.admin.Held(s.Context(), s.topic, "c"))
			return len(held) == 1 && held[0].Attempts == 17 && held[0].State == "delayed" && held[0].Waiting == 1
		})
		equal(s, "key and reason", string(held[0].Key)+" "+held[0].Reason, key+" requeued")
		return held[0]
	}
	s.act(s.admin.RetryHeld, nsq.ByID(hold("retried").ID), 1)
	s.expect(got, "stuck")
	s.expect(got, "next")
	s.act(s.admin.SkipHeld, nsq.ByKey(hold("skipped").Key), 1)
	s.expect(got, "next")
	s.act(s.admin.DeadLetterHeld, nsq.ByKey(hold("dead").Key), 1)
	s.expect(got, "next")
	equal(s, "reason", awaitCount(s, 1, s.deadLetters())[0].Deaths[0].Reason, nsq.DeathByOperator)
	_, err := s.admin.SkipHeld(s.Context(), s.topic, "c", nsq.ByKey([]byte("free")))
	refusedWith(s, err, 404, "MESSAGE_NOT_FOUND", "")

	limited := s.consume("limited", obey, noRequeueDelay, maxAttempts(2))
	s.publish("fail", header(nsq.HeaderKey, "k"))
	s.publish("next", header(nsq.HeaderKey, "k"))
	s.expect(limited, "next")
	equal(s, "attempts", awaitCount(s, 1, s.admin.DeadLetters(s.Context(), s.topic, "limited"))[0].Deaths[0].Attempts, 2)
}

func testReading(s scene) {
	ctx, many := s.Context(), make([][]byte, 450)
	for i := range many {
		many[i] = fmt.Append(nil, i)
	}
	must(s, s.producer.MultiPublish(s.topic, many))
	key, body := []byte("\xff&key"), []byte("\x00\xfe")
	id, offset, _, err := s.producer.PublishOrderedWithJsonExt(s.topic, key, body, &nsq.MsgExt{TraceID: 1<<64 - 1, Custom: map[string]string{"a": "b"}})
	must(s, err)

	m, err := s.admin.Message(ctx, s.topic, id)
	must(s, err)
	equal(s, "message", fmt.Sprintln(m.ID, m.Count, m.Offset, string(m.Key), string(m.Body), m.TraceID, m.Headers["a"], m.Channels["c"].State),
		fmt.Sprintln(id, 450, offset, string(key), string(body), uint64(1<<64-1), "b", "queued"))
	_, err = s.admin.Message(ctx, s.topic, id+1)
	refusedWith(s, err, 404, "MESSAGE_NOT_FOUND", "")
	equal(s, "over several pages", len(whole(s, s.admin.MessagesSince(ctx, s.topic, time.Time{}))), 451)
	equal(s, "from an offset", bodies(s, s.admin.MessagesFrom(ctx, s.topic, 0, 449)), "449 "+string(body))
	equal(s, "from a time", bodies(s, s.admin.MessagesSince(ctx, s.topic, m.Time)), string(body))
	equal(s, "of a key", bodies(s, s.admin.MessagesOfKey(ctx, s.topic, key, m.Time, time.Time{})), string(body))
	equal(s, "before the key", bodies(s, s.admin.MessagesOfKey(ctx, s.topic, key, time.Time{}, m.Time.Add(-time.Second))), "")
}

func testTracing(s scene) {
	got := s.consume("c", nil)
	steps := func(id nsq.NewMessageID) (text string) {
		timeline, err := s.admin.TraceMessage(s.Context(), s.topic, id)
		must(s, err)
		for _, e := range timeline.Events {
			text += e.Step + " "
		}
		return text
	}
	must(s, s.admin.SetTracing(s.Context(), s.topic, "", true))
	traced := s.publish("traced", nsq.MsgExt{})
	s.expect(got, "traced")
	eventually(s, "it is traced", func() bool { return steps(traced) == "published delivered finished " })
	must(s, s.admin.SetTracing(s.Context(), s.topic, "", false))
	equal(s, "steps", steps(s.publish("untraced", nsq.MsgExt{})), "")
}

func TestAdminAnswers(t *testing.T) {
	t.Parallel()
	admin, err := nsq.NewAdmin(serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path + r.URL.Query().Get("cursor") {
		case "/channel/dead/resend":
			fmt.Fprint(w, `{"count":5,"more":true,"cursor":"1"}`)
		case "/messages":
			fmt.Fprint(w, `{"messages":[],"more":true,"cursor":"1","damage":["offsets 3 to 4"]}`)
		case "/messages1":
			fmt.Fprint(w, `{"messages":[{"id":"6"}]}`)
		default:
			http.Error(w, "no upstream", http.StatusBadGateway)
		}
	}))
	must(t, err)
	n, err := admin.ResendDeadLetters(t.Context(), "t", "c", nsq.All())
	refusedWith(t, err, 502, "502 Bad Gateway", "no upstream")
	equal(t, "resent before the error", n, 5)

	var ids []nsq.NewMessageID
	for m, last := range admin.MessagesSince(t.Context(), "t", time.Time{}) {
		ids, err = append(ids, m.ID), last
	}
	equal(t, "ids", fmt.Sprint(ids), "[6 0]")
	isError(t, err, nsq.ErrDamaged)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	isError(t, admin.SetTracing(ctx, "t", "c", true), context.Canceled)
	_, err = nsq.NewAdmin("no port")
	mentions(t, err, "host:port")
}
