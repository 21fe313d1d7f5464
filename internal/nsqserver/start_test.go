package nsqserver_test

import (
	"fmt"
	"testing"
	"time"

	youzan "github.com/youzan/go-nsq"

	"example.com/strand/internal/wire"
)

func startingAt(t *testing.T, offset youzan.ConsumeOffset) func(*youzan.Consumer) {
	return func(c *youzan.Consumer) { must(t, c.SetConsumeOffset(0, offset)) }
}

func TestYouzanStartOffsets(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	p := s.youzanProducer()
	must(t, p.Publish("t", []byte("a")))
	second := time.Now().Unix() + 1
	time.Sleep(time.Until(time.Unix(second, 0)))
	must(t, p.Publish("t", []byte("b")))
	_, position, _, err := p.PublishAndTrace("t", 1, []byte("c"))
	must(t, err)
	sameSet(t, s.consume("t", 3), []string{"a", "b", "c"})

	cases := []struct {
		from youzan.ConsumeOffset
		want []string
	}{
		{youzan.ConsumeOffset{OffsetType: youzan.OffsetSpecialType}, []string{"a", "b", "c", "d"}},
		{youzan.ConsumeOffset{OffsetType: youzan.OffsetTimestampType, OffsetValue: second}, []string{"b", "c", "d"}},
		{youzan.ConsumeOffset{OffsetType: youzan.OffsetVirtualQueueType, OffsetValue: int64(position)}, []string{"c", "d"}},
		{youzan.ConsumeOffset{OffsetType: youzan.OffsetSpecialType, OffsetValue: -1}, []string{"d"}},
		{youzan.ConsumeOffset{}, []string{"d"}},
	}
	eventually(t, "the first consumer has left", func() bool { return s.channelStats("t", "c").Consumers == 0 })
	var inboxes []chan *youzan.Message
	for i, tc := range cases {
		channel, inbox := "c", make(chan *youzan.Message, 10) // the first goes back over what it finished
		if i > 0 {
			channel = fmt.Sprint("new", i)
		}
		c := s.newYouzanConsumer(channel, 1, func(m *youzan.Message) error { inbox <- m; return nil }, enableTrace)
		startingAt(t, tc.from)(c)
		must(t, c.ConnectToNSQLookupd(s.HTTPAddress()))
		inboxes = append(inboxes, inbox)
	}
	s.awaitReady("t", len(cases))
	must(t, p.Publish("t", []byte("d")))
	for i, tc := range cases {
		equal(t, tc.from.ToString(), fmt.Sprint(youzanBodies(t, inboxes[i], len(tc.want))), fmt.Sprint(tc.want))
	}
}

func TestYouzanRewindsOnlyOnce(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	s.publish("t", "old")
	inbox := make(chan *youzan.Message, 10)
	c := s.newYouzanConsumer("c", 1, func(m *youzan.Message) error { inbox <- m; return nil }, enableTrace)
	startingAt(t, youzan.ConsumeOffset{OffsetType: youzan.OffsetSpecialType})(c)
	must(t, c.ConnectToNSQLookupd(s.HTTPAddress()))
	sameSet(t, youzanBodies(t, inbox, 1), []string{"old"})
	s.awaitDrained("t")

	// The consumer is dropped and comes back, to a channel that starts at the end.
	first := s.consumers("t")[0].RemoteAddress
	must(t, s.Broker().CreateChannel(t.Context(), "t", "keeper"))
	s.post("/channel/delete?topic=t&channel=c", "")
	eventually(t, "it is back", func() bool { all := s.consumers("t"); return len(all) == 1 && all[0].RemoteAddress != first })
	s.publish("t", "new")
	sameSet(t, youzanBodies(t, inbox, 1), []string{"new"})
}

func TestAStartNeedsItsPartitionToItself(t *testing.T) {
	s := start(t)
	s.createTopic("t", 2)
	s.publish("t 0", "a")
	s.publish("t 1", "b", "c")
	holder := s.dial(t, "SUB t c 0\n")
	s.awaitYouzanRefusal(wire.NotSole, startingAt(t, youzan.ConsumeOffset{OffsetType: youzan.OffsetSpecialType, OffsetValue: -1}))
	eventually(t, "only the holder is left", func() bool { return len(s.consumers("t")) == 1 })

	other := s.dial(t, "SUB_ADVANCED t c 1 msgcount:2\n")
	other.send("RDY 1\n")
	equal(t, "body", other.message().rest[12:], "c")
	holder.send("RDY 1\n")
	holder.expect("a", 1)
}

func TestSubBatchStart(t *testing.T) {
	s := start(t)
	s.publish("t", "a", "b", "c")
	for start, cause := range map[string]string{"offset:x": `"x"`, "offset:99": "99"} {
		c := s.dial(t, asNative)
		c.send("SUB_BATCH t c plain " + start + "\n")
		c.refused(wire.BadOffset, cause)
		c.closed()
	}
	c := s.dial(t, asNative, "SUB_BATCH t c plain offset:2\n")
	c.send("RDY 10\n")
	equal(t, "records", string(c.run().Records), record("c"))
}
