package nsqserver_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/spaolacci/murmur3"
	youzan "github.com/youzan/go-nsq"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

func youzanConfig(adjust ...func(*youzan.Config)) *youzan.Config {
	config := youzan.NewConfig()
	config.Hasher = murmur3.New32()
	for _, f := range adjust {
		f(config)
	}
	return config
}

func enableTrace(c *youzan.Config)   { c.EnableTrace = true }
func enableOrdered(c *youzan.Config) { c.EnableOrdered = true }

func (s *server) youzanProducer(adjust ...func(*youzan.Config)) *youzan.TopicProducerMgr {
	p, err := youzan.NewTopicProducerMgr([]string{"t"}, youzanConfig(adjust...))
	must(s.t, err)
	s.t.Cleanup(p.Stop)
	must(s.t, p.ConnectToNSQLookupd(s.HTTPAddress()))
	return p
}

// newYouzanConsumer returns a consumer of topic t, yet to connect.
func (s *server) newYouzanConsumer(channel string, handlers int, handle youzan.HandlerFunc, adjust ...func(*youzan.Config)) *youzan.Consumer {
	c, err := youzan.NewConsumer("t", channel, youzanConfig(adjust...))
	must(s.t, err)
	c.SetLogger(nil, youzan.LogLevelError)
	c.AddConcurrentHandlers(handle, handlers)
	s.t.Cleanup(func() { s.stopYouzan(c) })
	return c
}

func (s *server) stopYouzan(c *youzan.Consumer) { c.Stop(); receive(s.t, c.StopChan) }

// youzanHandler has handle take one message at a time.
func (s *server) youzanHandler(channel string, handle youzan.HandlerFunc, adjust ...func(*youzan.Config)) {
	must(s.t, s.newYouzanConsumer(channel, 1, handle, adjust...).ConnectToNSQLookupd(s.HTTPAddress()))
}

// youzanConsumer finishes the messages of topic t, and passes them on.
func (s *server) youzanConsumer(channel string, adjust ...func(*youzan.Config)) (stop func(), _ <-chan *youzan.Message) {
	messages := make(chan *youzan.Message, 1000)
	c := s.newYouzanConsumer(channel, 4, func(m *youzan.Message) error { messages <- m; return nil }, adjust...)
	must(s.t, c.ConnectToNSQLookupd(s.HTTPAddress()))
	return func() { s.stopYouzan(c) }, messages
}

// logLines drops what it has no room for.
type logLines chan string

func (l logLines) Output(_ int, line string) error {
	select {
	case l <- line:
	default:
	}
	return nil
}

// awaitYouzanRefusal subscribes to channel c on partition 0, and waits for the client to log code.
func (s *server) awaitYouzanRefusal(code wire.Code, prepare func(*youzan.Consumer)) {
	s.t.Helper()
	c, lines := s.newYouzanConsumer("c", 1, func(m *youzan.Message) error {
		s.t.Errorf("a refused consumer got %q", m.Body)
		return nil
	}, enableTrace), make(logLines, 100)
	c.SetLogger(lines, youzan.LogLevelError)
	prepare(c)
	must(s.t, c.ConnectToNSQD(s.TCPAddress(), 0))
	for !strings.Contains(receive(s.t, lines), string(code)) {
	}
	s.stopYouzan(c)
}

func publishExt(t *testing.T, p *youzan.TopicProducerMgr, body string, ext *youzan.MsgExt) {
	t.Helper()
	_, _, _, err := p.PublishWithJsonExt("t", []byte(body), ext)
	must(t, err)
}

func youzanBodies(t *testing.T, messages <-chan *youzan.Message, n int) (bodies []string) {
	t.Helper()
	for _, m := range receiveN(t, messages, n) {
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

// place is where a receipt or a delivery says that a message is.
type place struct {
	id     youzan.NewMessageID
	offset uint64
	size   uint32
}

func placeOf(m *youzan.Message) place {
	return place{youzan.GetNewMessageID(m.ID[:]), m.Offset, m.RawSize}
}

func TestYouzanPublishesAndConsumes(t *testing.T) {
	for name, compress := range map[string]func(*youzan.Config){
		"plain":   func(*youzan.Config) {},
		"snappy":  func(c *youzan.Config) { c.Snappy = true },
		"deflate": func(c *youzan.Config) { c.Deflate = true },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.createTopic("t", 2)
			p := s.youzanProducer(compress)
			single, many := append(numbered("single", 8), strings.Repeat("large ", 40000)), numbered("multi", 60)
			for _, body := range single {
				must(t, p.Publish("t", []byte(body)))
			}
			must(t, p.MultiPublish("t", asBytes(many)))
			_, messages := s.youzanConsumer("c", compress)
			sameSet(t, youzanBodies(t, messages, len(single)+len(many)), append(single, many...))
			s.awaitDrained("t")
			client := s.consumers("t")[0]
			equal(t, "compression", [2]bool{client.Snappy, client.Deflate}, [2]bool{name == "snappy", name == "deflate"})
		})
	}
}

func TestYouzanOrdered(t *testing.T) {
	s := start(t)
	const partitions = 4
	s.createTopic("t", partitions, ordered)
	p, receipts := s.youzanProducer(enableTrace), map[string]place{}
	for i, body := range numbered("m", 80) {
		key := []byte(fmt.Sprint("key", i%16))
		id, offset, size, err := p.PublishOrdered("t", key, []byte(body))
		must(t, err)
		equal(t, "partition", message.ID(id).Partition(), message.PartitionOf(key, partitions))
		receipts[body] = place{id, offset, size}
	}

	_, messages := s.youzanConsumer("c", enableOrdered)
	next := map[string]uint64{}
	for _, m := range receiveN(t, messages, len(receipts)) {
		equal(t, "place", placeOf(m), receipts[string(m.Body)])
		equal(t, "offset in partition "+m.Partition, m.Offset, next[m.Partition])
		next[m.Partition] += uint64(m.RawSize)
	}
	equal(t, "partitions used", len(next), partitions)
	s.awaitDrained("t")
}

func TestYouzanTraces(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	p := s.youzanProducer()
	_, messages := s.youzanConsumer("c", enableTrace)
	for _, trace := range []uint64{1, 0x0a200d0a, 1<<64 - 1} {
		id, offset, size, err := p.PublishAndTrace("t", trace, []byte("x"))
		must(t, err)
		m := receive(t, messages)
		equal(t, "place", placeOf(m), place{id, offset, size})
		equal(t, "trace id", m.GetTraceID(), trace)
		equal(t, "body", string(m.Body), "x")
	}
	s.awaitDrained("t")
}

func TestYouzanHeaders(t *testing.T) {
	s := start(t)
	const partitions = 4
	s.createTopic("t", partitions)
	p := s.youzanProducer()
	_, messages := s.youzanConsumer("c")
	for trace := range uint64(2 * partitions) {
		id, _, _, err := p.PublishWithJsonExt("t", []byte("x"), &youzan.MsgExt{TraceID: trace, Custom: map[string]any{"##key": "k", "n": 1.5}})
		must(t, err)
		m := receive(t, messages)
		got, err := m.GetJsonExt()
		must(t, err)
		if got.TraceID != trace || m.GetTraceID() != trace || got.Custom["n"] != 1.5 || string(m.Body) != "x" || trace != 0 && id != placeOf(m).id {
			t.Fatalf("trace %d, id %d: got %+v with %+v", trace, id, m, got)
		}
		// The key outranks the partition that the producer rotated to.
		equal(t, "partition", m.Partition, strconv.Itoa(int(message.PartitionOf([]byte("k"), partitions))))
	}
}

func TestYouzanCompressedBodiesPassThrough(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	body := strings.Repeat("large ", 10000)
	p := s.youzanProducer(func(c *youzan.Config) { c.TopicsForCompress, c.ClientCompressDecodec = []string{"t"}, "snappy" })
	_, _, _, err := p.PublishWithJsonExt("t", []byte(body), &youzan.MsgExt{Custom: map[string]any{}})
	must(t, err)
	if stored := s.Broker().Stats("t")[0].Partitions[0].Bytes; stored >= uint64(len(body)) {
		t.Fatalf("%d bytes were stored", stored)
	}
	_, messages := s.youzanConsumer("c")
	sameSet(t, youzanBodies(t, messages, 1), []string{body})
}

func TestYouzanOrdersAPlainChannelForGood(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	must(t, s.Broker().CreateChannel(t.Context(), "t", "c"))
	s.publish("t", "a", "b", "c")
	stop, messages := s.youzanConsumer("c", enableOrdered)
	equal(t, "bodies", strings.Join(youzanBodies(t, messages, 3), ""), "abc")
	s.awaitDrained("t")
	stop()

	s.restart()
	ch, _ := s.Broker().Catalog().Topic("t").Channel("c")
	equal(t, "order", ch.Order, catalog.OrderKey)
	s.publish("t", "d", "e")
	c := s.dial(t, "SUB t c\n")
	c.send("RDY 10\n")
	d := c.expect("d", 1)
	c.quiet()
	c.send(d.fin())
	c.expect("e", 1)
}

func TestMessagesCrossBetweenClients(t *testing.T) {
	s := start(t)
	s.createTopic("t", 2)
	_, classic := s.classicBodies("t", "classic")
	_, partitioned := s.youzanConsumer("partitioned")
	native := make(chan *nsq.Message, 10)
	consumer, err := nsq.NewConsumer("t", "native", nsq.NewConfig())
	must(t, err)
	consumer.AddHandler(nsq.HandlerFunc(func(m *nsq.Message) error { native <- m; return nil }))
	t.Cleanup(func() { consumer.Stop(); receive(t, consumer.StopChan) })
	must(t, consumer.ConnectToNSQLookupd(s.HTTPAddress()))
	eventually(t, "all have subscribed", func() bool { return len(s.consumers("t")) == 4 })

	producer, err := nsq.NewTopicProducerMgr([]string{"t"}, nsq.NewConfig())
	must(t, err)
	t.Cleanup(producer.Stop)
	must(t, producer.ConnectToNSQLookupd(s.HTTPAddress()))
	_, _, _, err = producer.PublishOrderedWithJsonExt("t", []byte("k"), []byte("native"), &nsq.MsgExt{TraceID: 6, Custom: map[string]string{"from": "native"}})
	must(t, err)
	_, _, _, err = s.youzanProducer().PublishWithJsonExt("t", []byte("youzan"), &youzan.MsgExt{TraceID: 6, Custom: map[string]any{"from": "youzan"}})
	must(t, err)
	must(t, s.classicProducer().Publish("t", []byte("classic")))

	sameSet(t, receiveN(t, classic, 3), []string{"native", "youzan", "classic"})
	var theirs, ours []string
	for range 3 {
		var from any = ""
		m := receive(t, partitioned)
		if e, err := m.GetJsonExt(); err == nil {
			from = e.Custom["from"]
		}
		theirs = append(theirs, fmt.Sprintf("%s %d %s", m.Body, m.GetTraceID(), from))

		from = ""
		n := receive(t, native)
		if e, err := n.GetJsonExt(); err == nil {
			from = e.Custom["from"]
		}
		ours = append(ours, fmt.Sprintf("%s %d %s", n.Body, n.GetTraceID(), from))
	}
	want := []string{"native 6 native", "youzan 6 youzan", "classic 0 "}
	sameSet(t, theirs, want)
	sameSet(t, ours, want)
	s.awaitDrained("t")
}
