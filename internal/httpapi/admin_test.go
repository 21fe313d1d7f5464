package httpapi_test

import (
	"strings"
	"testing"
	"time"
)

func TestCreateTopic(t *testing.T) {
	f := start(t)
	all := "partition_num=3&replicator=1&orderedmulti=true&extend=false&fsync=false&retention=2&disable_channel_auto_create=true&multipart=true"
	f.lookup.act("/topic/create?topic=all&"+all, "/topic/create?topic=plain&syncdisk=0", "/topic/create?topic=short&retention=90m")
	topics := f.node.Broker().Catalog()
	if got := topics.Topic("all"); len(got.Partitions) != 3 || got.Replicas != 1 || !got.Ordered || got.Extended ||
		got.Fsync || got.Retention != 48*time.Hour || !got.NoAutoChannels {
		t.Errorf("with every parameter: %+v", got)
	}
	if got := topics.Topic("plain"); len(got.Partitions) != 1 || got.Ordered || !got.Extended || !got.Fsync || got.Retention != 0 || got.NoAutoChannels {
		t.Errorf("with none: %+v", got)
	}
	if got := topics.Topic("short").Retention; got != 90*time.Minute {
		t.Errorf("retention is %v", got)
	}

	f.act("/topic/create?topic=all", "/topic/create?topic=all&"+all, "/topic/create?topic=all&retention=48h", "/topic/create?topic=plain&replicator=1")
	for query, difference := range map[string]string{
		"partition_num=4":                   "partition_num is 3, not 4",
		"orderedmulti=false":                "orderedmulti is true, not false",
		"extend=true&fsync=true":            "extend is false, not true; fsync is false, not true",
		"retention=1":                       "retention is 48h0m0s, not 24h0m0s",
		"disable_channel_auto_create=false": "disable_channel_auto_create is true",
	} {
		f.post("/topic/create?topic=all&"+query, "").fails(409, "TOPIC_EXISTS", difference)
	}
}

func TestBadTopicSettings(t *testing.T) {
	f := start(t)
	for query := range strings.FieldsSeq(`partition_num=0 partition_num=1025 partition_num=x partition_num= replicator=0 replicator=2
		orderedmulti=yes extend=2 fsync=no fsync= retention=-1 retention=3d retention=0s retention=999999 multipart=x
		disable_channel_auto_create=x partition=4`) {
		name, _, _ := strings.Cut(query, "=")
		f.post("/topic/create?topic=t&"+query, "").fails(400, "INVALID_ARG_"+strings.ToUpper(name), name+" must be")
	}
	f.get("/topics").has("topics", "[]")
}

func TestActionsOnBothPorts(t *testing.T) {
	f := start(t)
	const topic, channel, row = "?topic=t", "?topic=t&channel=c", "topics.0.channels.0."
	for _, p := range []port{f.port, f.lookup} {
		p.act("/topic/create" + topic + "&partition_num=2")
		f.post("/mpub"+topic, "a\nb").is("OK")
		f.stats("").has("topics.0.depth", "2")
		p.act("/topic/empty"+topic, "/channel/create"+channel, "/channel/create"+channel)
		f.stats("").has("topics.0.depth", "0", row+"depth", "0")

		f.post("/mpub"+topic, "c\nd\ne").is("OK")
		p.act("/topic/pause"+topic, "/channel/pause"+channel)
		f.stats("").has("topics.0.paused", "true", row+"paused", "true")
		p.act("/topic/unpause"+topic, "/channel/unpause"+channel)
		f.stats("").has("topics.0.paused", "false", row+"paused", "false", row+"depth", "3")

		for _, order := range [][2]string{{"true", "key"}, {"partition", "partition"}, {"key", "key"}, {"false", "none"}} {
			p.act("/channel/setorder" + channel + "&order=" + order[0])
			f.stats("").has(row+"order", `"`+order[1]+`"`)
		}
		p.act("/channel/empty" + channel)
		f.stats("").has(row+"depth", "0")
		p.act("/channel/delete" + channel)
		p.get("/channels"+topic).has("channels", "[]")
		p.act("/topic/delete" + topic)
		p.get("/topics").has("topics", "[]")
	}
}

var (
	topicActions   = []string{"/topic/delete?", "/topic/empty?", "/topic/pause?", "/topic/unpause?"}
	channelActions = []string{
		"/channel/delete?", "/channel/empty?", "/channel/pause?", "/channel/unpause?", "/channel/setorder?order=key&", "/channel/skipdamaged?",
	}
)

func TestActionsOnWhatIsMissing(t *testing.T) {
	f := start(t)
	f.act("/topic/create?topic=t")
	for _, path := range append(topicActions, channelActions...) {
		f.post(path+"channel=c", "").fails(400, "MISSING_ARG_TOPIC", "topic")
		f.post(path+"topic=a+b&channel=c", "").fails(400, "INVALID_ARG_TOPIC", `"a b"`)
		f.post(path+"topic=gone&channel=c", "").fails(404, "TOPIC_NOT_FOUND", "gone")
	}
	for _, path := range channelActions {
		f.post(path+"topic=t", "").fails(400, "MISSING_ARG_CHANNEL", "channel")
		f.post(path+"topic=t&channel=*", "").fails(400, "INVALID_ARG_CHANNEL", `"*"`)
		f.post(path+"topic=t&channel=gone", "").fails(404, "CHANNEL_NOT_FOUND", "gone")
	}
	f.post("/channel/setorder?topic=t&channel=c", "").fails(400, "MISSING_ARG_ORDER", "order")
	f.post("/channel/setorder?topic=t&channel=c&order=fifo", "").fails(400, "INVALID_ARG_ORDER", "key or partition")
}

func TestOnlyLookupCreatesAChannelsTopic(t *testing.T) {
	f := start(t)
	f.post("/channel/create?topic=t&channel=c", "").fails(404, "TOPIC_NOT_FOUND", "t")
	f.lookup.post("/channel/create?topic=t&channel=a+b", "").fails(400, "INVALID_ARG_CHANNEL", "a b")
	f.get("/topics").has("topics", "[]")
	f.lookup.act("/channel/create?topic=t&channel=c")
	f.get("/channels?topic=t").has("channels", `["c"]`)
}

func TestPartitionNeverWidensAnAction(t *testing.T) {
	f := start(t)
	f.act("/topic/create?topic=two&partition_num=2", "/topic/create?topic=one", "/channel/create?topic=two&channel=c&partition=1")
	f.post("/channel/create?topic=two&channel=d&partition=2", "").fails(400, "INVALID_ARG_PARTITION", "0 to 1")
	f.post("/pub?topic=two&partition=1", "a").is("OK")
	for _, path := range append(topicActions, channelActions...) {
		f.post(path+"topic=two&channel=c&partition=0", "").fails(400, "INVALID_ARG_PARTITION", "all 2 partitions")
		f.post(path+"topic=one&channel=c&partition=1", "").fails(400, "INVALID_ARG_PARTITION", "0 to 0")
	}
	f.expect("two", stored{Partition: 1, Body: "a"})
	f.act("/topic/delete?topic=two&partition=**", "/topic/delete?topic=one&partition=0")
	f.get("/topics").has("topics", "[]")
}
