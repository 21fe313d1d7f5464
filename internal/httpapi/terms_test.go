package httpapi_test

import (
	"net/http"
	"net/url"
	"testing"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/message"
)

func TestDeferAndTTL(t *testing.T) {
	f := start(t)
	f.lookup.act("/channel/create?topic=late&channel=c", "/channel/create?topic=brief&channel=c", "/channel/create?topic=soon&channel=c")
	for _, path := range []string{"/pub?", "/mpub?", "/pubtrace?trace_id=1&", "/pub_ext?ext={}&"} {
		f.post(path+"topic=late&defer=3600000", "a")
		f.post(path+"topic=brief&ttl=1", "a")
	}
	f.awaitStat("topic=late", firstChannel+"delayed_queue_count", 4.0)
	f.stats("topic=late").has(firstChannel+"deferred_count", "4", firstChannel+"depth", "0")
	f.awaitStat("topic=brief", firstChannel+"expired_count", 4.0)
	f.get("/stats").contains("delayed on disk: 4", "expired: 4")

	f.post("/pub?topic=soon&defer=20&ttl=3600000", "a").is("OK")
	f.expect("soon", stored{Body: "a"})

	f.post("/pub?topic=ordered&key=k&defer=1", "a").fails(400, "E_BAD_DELAY", "ordered")
	f.post("/pub_ext?topic=soon&ttl=2&ext="+url.QueryEscape(`{"##ttl":1}`), "a").fails(400, "INVALID_ARG_TTL", "##ttl")
}

func TestFullChannelAndItsStats(t *testing.T) {
	f := start(t)
	f.act("/topic/create?topic=t&retention=2&retention_bytes=100000000", "/channel/create?topic=t&channel=c&max_messages=1", "/message/trace/enable?topic=t")
	f.post("/channel/filter?topic=t&channel=c", `{"type":1,"filter_ext_key":"k","filter_data":"v"}`)
	f.subscribe("t", message.AnyPartition, 0, broker.Client{Tag: "blue"})
	f.post("/pub_ext?topic=t", "a", "X-Nsqext-K", "v").is("OK")
	f.post("/pub_ext?topic=t", "b", "X-Nsqext-K", "v").fails(http.StatusTooManyRequests, "E_CHANNEL_FULL", "")

	f.awaitStat("", "trace.written", 1.0)
	f.stats("").has("topics.0.retention_ms", "172800000", "topics.0.retention_bytes", "100000000", "topics.0.traced", "true",
		firstChannel+"refused_count", "1", firstChannel+"policy.max_messages", "1", firstChannel+"fixed_filter", "true",
		firstChannel+"traced", "true", firstChannel+"clients.0.desired_tag", `"blue"`)
	f.get("/stats").contains("Trace: written: 1 ", "retention: 48h", "refused: 1", `"max_messages":1`, "filter: ", `tag: "blue"`)
}
