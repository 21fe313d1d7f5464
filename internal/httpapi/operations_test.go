package httpapi_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/message"
)

func TestOperatingChannels(t *testing.T) {
	t.Parallel()
	f := start(t)
	for name, test := range map[string]func(*fixture){
		"policy": policies, "filter": filters, "delayed": delays, "held": heldKeys, "look": looking, "large": largePages,
		"key": keySearch, "seek": seeking, "skip": skipping, "trace": tracing, "topic": updatingATopic, "bad": badParameters,
		"dead": deadLetters, "targets": deadLetterTargets, "full": resendingToAFullChannel, "many": resendingManyAtOnce,
	} {
		t.Run(name, func(t *testing.T) { test(f.in(t)) })
	}
}

func policies(f *fixture) {
	const c = "?topic=policy&channel=c"
	f.act("/topic/create?topic=policy", "/channel/create"+c+"&ttl=90s&max_attempts=3")
	f.lookup.post("/channel/policy"+c+"&backoff=250&max_backoff=1m&max_messages=5&max_bytes=9&overflow=drop_oldest&expires=24h&dead_letter=d", "").
		is(`{"ttl_ms":90000,"max_messages":5,"max_bytes":9,"overflow":"drop_oldest","max_attempts":3,"backoff_ms":250,"max_backoff_ms":60000,"expires_ms":86400000,"dead_letter":"d"}`)
	f.post("/channel/policy"+c+"&ttl=0&dead_letter=&max_bytes=", "").has("ttl_ms", "0", "dead_letter", `""`, "max_bytes", "0", "max_attempts", "3")
	f.act("/channel/create"+c, "/channel/create"+c+"&max_attempts=4")
	for _, bad := range [][3]string{
		{"&attempts=1", "INVALID_REQUEST", `"attempts"`},
		{"&ttl=soon", "INVALID_ARG_TTL", "90s"},
		{"&ttl=1us", "INVALID_ARG_TTL", "milliseconds"},
		{"&max_messages=-1", "INVALID_ARG_MAX_MESSAGES", "0 or above"},
		{"&overflow=spill", "INVALID_REQUEST", "drop_oldest"},
		{"&backoff=2m", "INVALID_REQUEST", "max_backoff"},
		{"&dead_letter=policy", "INVALID_REQUEST", "own topic"},
	} {
		f.post("/channel/policy"+c+"&max_attempts=9"+bad[0], "").fails(400, bad[1], bad[2])
	}
	f.post("/channel/create"+c+"&max_attempt=9", "").fails(400, "INVALID_REQUEST", `"max_attempt"`)
	f.post("/channel/policy"+c, `{"max_attempts":9}`).fails(400, "INVALID_REQUEST", "in the query")
	f.get("/channel/policy"+c).has("max_attempts", "4", "backoff_ms", "250")
	f.lookup.post("/channel/create?topic=policy-2&channel=c&overflow=spill", "").fails(400, "INVALID_REQUEST", "overflow")
	f.get("/lookup?topic=policy-2").fails(404, "TOPIC_NOT_FOUND", "")
}

func filters(f *fixture) {
	const path = "/channel/filter?topic=filter&channel=c"
	f.act("/topic/create?topic=filter", "/channel/create?topic=filter&channel=c")
	f.post(path, "\uFEFF"+`{"type":1,"filter_ext_key":"region","filter_data":"eu"}`+"\r\n").has("fixed", "true", "filter.filter_data", `"eu"`)
	f.post(path, `{"type":2,"filter_ext_key":"region","filter_data":"("}`).fails(400, "E_BAD_FILTER", "")
	f.post(path, strings.Repeat(" ", 9000)).fails(413, "BODY_TOO_BIG", "filter")
	for _, region := range []string{"us", "eu"} {
		f.post("/pub_ext?topic=filter&ext="+url.QueryEscape(`{"region":"`+region+`"}`), region).is("OK")
	}
	f.work("filter", "c").finishes("eu")
	f.post(path, "").is(`{"filter":null,"fixed":false}`)
}

func delays(f *fixture) {
	const c = "?topic=delayed&channel=c"
	f.act("/topic/create?topic=delayed&partition_num=2", "/channel/create"+c)
	for i, minutes := range []int{120, 5, 60, 9, 30} { // some in the index, some in memory
		f.pub(fmt.Sprintf("topic=delayed&partition=%d&defer=%d", i%2, minutes*60_000), fmt.Sprint(minutes))
	}
	f.pub("topic=delayed&partition=0", "now")
	f.await("/channel/delayed"+c, "count", 5.0)
	all := f.lists("/channel/delayed"+c+"&limit=2", "5 9 30 60 120")
	f.lists("/channel/delayed"+c+"&skip=3&limit=1", "60 120")
	f.lists("/channel/delayed"+c+"&skip=1&partition=1", "9")
	r := f.get("/channel/delayed" + c + "&limit=1")
	r.has("more", "true", "messages.0.state", `"delayed"`, "messages.0.channels.c.state", `"delayed"`)
	if due := time.Until(time.Unix(0, int64(r.at("messages.0.due").(float64)))); due < 3*time.Minute || due > 5*time.Minute {
		f.t.Errorf("a delay of 5m is due in %v", due)
	}

	f.post("/channel/delayed/drop"+c+"&id="+all[0].ID+"&id=4", "").fails(404, "MESSAGE_NOT_FOUND", "4 is not delayed")
	w := f.work("delayed", "c")
	w.finishes("now")
	f.counts("/channel/delayed/drop"+c+"&id="+all[0].ID+"&id="+all[4].ID, 2)
	f.counts("/channel/delayed/release"+c+"&id="+all[3].ID, 1)
	w.Requeue(w.gets("60").id, 2*time.Hour)
	f.await("/channel/delayed"+c, "count", 3.0)
	f.get("/channel/delayed"+c).has("messages.2.body", `"60"`, "messages.2.attempts", "1")
	f.counts("/channel/delayed/drop"+c+"&all=true", 3)
	f.lists("/channel/delayed"+c, "")

	f.pub("topic=delayed&defer=3600000", "later")
	f.counts("/channel/delayed/release"+c+"&all=true", 1)
	w.finishes("later")
}

func heldKeys(f *fixture) {
	const c = "?topic=held&channel=c"
	f.act("/topic/create?topic=held&orderedmulti=true&partition_num=2", "/channel/create"+c)
	f.pub("topic=held&key=k", "a", "b", "c", "d")
	w := f.work("held", "c")
	a := w.gets("a").id
	f.get("/channel/inflight"+c).has("messages.#", "1", "messages.0.host", `"worker-1"`, "messages.0.state", `"in_flight"`, "messages.0.attempts", "1")
	w.Requeue(a, time.Hour)
	f.await("/channel/held"+c, "messages.0.waiting", 3.0)
	f.get("/channel/held"+c).has("messages.0.key", `"k"`, "messages.0.reason", `"requeued"`, "messages.0.state", `"delayed"`)

	f.post("/channel/held/skip"+c+"&key=other", "").fails(404, "MESSAGE_NOT_FOUND", `"other" is not held`)
	f.post(fmt.Sprintf("/channel/held/skip%s&id=%d", c, a+1), "").fails(404, "MESSAGE_NOT_FOUND", "not holding a key")
	f.counts("/channel/held/retry"+c+"&key=k", 1)
	w.Requeue(w.gets("a").id, time.Hour)
	f.counts(fmt.Sprintf("/channel/held/skip%s&id=%016x", c, uint64(a)), 1)
	w.Requeue(w.gets("b").id, time.Hour)
	f.counts("/channel/held/deadletter"+c+"&key=k", 1)
	w.finishes("c d")
	f.get("/channel/dead"+c).has("messages.#", "1", "messages.0.body", `"b"`, "messages.0.deaths.0.reason", `"operator"`)
	f.lists("/channel/held"+c, "")
}

func looking(f *fixture) {
	const path = "/messages?topic=look"
	f.act("/topic/create?topic=look&partition_num=3", "/channel/create?topic=look&channel=c")
	f.post("/pub_ext?topic=look&partition=0&ext="+url.QueryEscape(`{"n":1,"##trace_id":"18446744073709551615"}`), "a").contains("OK")
	f.pub("topic=look&partition=2", "b")
	between := time.Now().In(time.FixedZone("", 3600)).Format(time.RFC3339Nano)
	f.pub("topic=look&partition=1", "c")
	f.post("/mpub?topic=look&partition=0", "d\ne").is("OK")

	f.lists(path+"&limit=2", "a b c d e")
	f.lookup.lists(path+"&limit=1&time="+between, "c d e")
	f.lists(path+"&time=1&to="+between, "a b")
	f.lists(path+"&partition=0&offset=2", "e")
	f.lists(path+"&partition=0&offset=3", "")
	f.get(path+"&id=1").has("more", "false", "messages.0.id", `"1"`, "messages.0.trace_id", `"18446744073709551615"`,
		"messages.0.headers.n", "1", "messages.0.channels", `{"c":{"state":"queued","attempts":0}}`)
	f.get(fmt.Sprintf("%s&id=%d", path, message.NewID(2, 0))).has("messages.0.body", `"b"`, "messages.0.partition", "2")
	f.get(path+"&id=4").fails(404, "MESSAGE_NOT_FOUND", "offset 3")
	f.get(fmt.Sprintf("%s&id=%d", path, message.NewID(3, 0))).fails(404, "MESSAGE_NOT_FOUND", "partition 3")
	f.get(path+"&offset=0").fails(400, "INVALID_OFFSET", "needs a partition")

	const get = "/message/get?topic=look&partition=0&search_mode="
	e := f.get(get + "id&search_pos=3")
	e.has("id", "3", "body", `"e"`, "queue_cnt_index", "3")
	f.get(get + "count&search_pos=3").is(e.body)
	f.get(fmt.Sprint(get, "virtual_offset&search_pos=", e.at("offset"))).is(e.body)
	f.get(get+"count&search_pos=4").fails(404, "MESSAGE_NOT_FOUND", "at the end")
	f.get(get+"count&search_pos=1").has("ext", `""`)
	f.get(get + "count&search_pos=1&needext=true").contains(`\"n\":1`)

	f.pub("topic=look&key=%FF", "\xfe")
	f.get(path+"&key=%FF").has("messages.0.key_base64", `"/w=="`, "messages.0.body_base64", `"/g=="`)
}

func largePages(f *fixture) {
	body := strings.Repeat("x", 1<<20)
	f.pub("topic=large", body, body, body, body)
	r := f.get("/messages?topic=large")
	if !strings.Contains(r.body, `"more":true`) || len(r.body) > 4<<20 {
		f.t.Errorf("an answer of %d bytes ends %s", len(r.body), r.body[len(r.body)-100:])
	}
	f.lists("/messages?topic=large&key=none", "")
}

func keySearch(f *fixture) {
	key := "k"
	for message.PartitionOf([]byte(key), 4) != 3 {
		key += "k"
	}
	f.act("/topic/create?topic=key&orderedmulti=true", "/channel/create?topic=key&channel=c", "/channel/create?topic=key&channel=idle")
	for i, partitions := range []int{1, 2, 4} {
		f.completes("/topic/partition/expand?topic=key&partition_num=%d", partitions)
		f.pub("topic=key&key="+key, fmt.Sprint(i))
	}
	w := f.work("key", "c")
	w.finishes("0")
	w.gets("1")
	w.SetReady(0)
	f.pub("topic=key&key=other", "x")
	f.lists("/messages?topic=key&limit=1&key="+key, "0 1 2")
	f.lists(fmt.Sprintf("/messages?topic=key&key=%s&from=%d", key, time.Now().Unix()+60), "")
	f.get("/messages?topic=key&key="+key).has("messages.0.channels.c.state", `"finished"`, "messages.1.channels.c.state", `"in_flight"`,
		"messages.2.channels.c.state", `"queued"`, "messages.0.channels.idle.state", `"queued"`)
}

func seeking(f *fixture) {
	const path = "/channel/setoffset?topic=seek&channel=c"
	f.act("/topic/create?topic=seek", "/channel/create?topic=seek&channel=c")
	f.pub("topic=seek", "a")
	between := time.Now().Format(time.RFC3339Nano)
	f.pub("topic=seek", "b", "c")
	w := f.work("seek", "c")
	w.finishes("a b c")
	position := f.get("/messages?topic=seek&id=3").at("messages.0.position")
	for to, want := range map[string]string{"start": "a b c", "offset:1": "b c", "time:" + between: "b c", fmt.Sprint("virtual_queue:", position): "c"} {
		f.act(path + "&to=" + to)
		w.finishes(want)
	}
	f.post(path, "offset:4").fails(400, "INVALID_OFFSET", "from 0 to the end at 3")
	f.post(path, "virtual_queue:99").fails(400, "INVALID_OFFSET", "position 99")
	w.Close()
	f.pub("topic=seek", "d")
	f.lookup.post(path+"&partition=0", "special:-1\n").is("")
	f.pub("topic=seek", "e")
	f.work("seek", "c").finishes("e")

	f.completes("/topic/partition/expand?topic=seek&partition_num=2")
	f.post(path, "msgcount:0").fails(400, "INVALID_OFFSET", "needs a partition")
}

func skipping(f *fixture) {
	const c = "?topic=skip&channel=c"
	f.pub("topic=skip", "a")
	f.act("/channel/create"+c, "/channel/skip"+c, "/channel/unpause"+c)
	w := f.work("skip", "c")
	f.pub("topic=skip", "b")
	f.await("/messages?topic=skip&id=2", "messages.0.channels.c.state", "finished")
	f.get("/stats"+c+"&format=json").has("topics.0.channels.0.skipped", "true", "topics.0.channels.0.paused", "false")
	f.act("/channel/unskip"+c, "/channel/pause"+c)
	f.pub("topic=skip", "c")
	f.act("/channel/unskip"+c, "/channel/unpause"+c) // a paused channel keeps its backlog
	w.finishes("c")
}

func tracing(f *fixture) {
	f.act("/topic/create?topic=trace", "/channel/create?topic=trace&channel=c")
	f.post("/pubtrace?topic=trace&trace_id=77", "a").has("id", "1")
	f.act("/message/trace/enable?topic=trace")
	f.pub("topic=trace", "b")
	w := f.work("trace", "c")
	w.finishes("a b")
	for _, path := range []string{"/trace?trace_id=77", "/trace?topic=trace&id=2"} {
		f.lookup.await(path, "events.#", 3.0)
		f.get(path).has("events.0.step", `"published"`, "events.1.host", `"worker-1"`, "events.2.step", `"finished"`, "more", "false", "missing", "[]")
	}
	f.get("/trace?trace_id=77&limit=2").has("events.#", "2", "more", "true")
	f.act("/message/trace/disable?topic=trace")
	f.pub("topic=trace", "c")
	w.finishes("c")
	f.get("/trace?topic=trace&id=3").is(`{"events":[],"more":false,"missing":[]}`)
	f.act("/message/trace/enable?topic=trace&channel=c")
	f.pub("topic=trace", "d")
	w.gets("d")
	f.get("/trace?topic=trace&id=4").contains(`"delivered"`)
}

func updatingATopic(f *fixture) {
	const update = "/topic/meta/update?topic=meta"
	f.act("/topic/create?topic=meta&extend=false&retention_bytes=1000")
	f.post("/topic/create?topic=meta&retention_bytes=5", "").fails(409, "TOPIC_EXISTS", "retention_bytes is 1000")
	f.post("/pub_ext?topic=meta&ext={\"a\":1}", "a").fails(400, "E_EXT_NOT_SUPPORT", "")
	f.completes(update + "&upgradeext=true&retention=36h&replicator=&disable_channel_auto_create=true")
	f.post("/pub_ext?topic=meta&ext={\"a\":1}", "a").is("OK")
	f.post(update+"&extend=false&retention=1", "").fails(400, "INVALID_ARG_EXTEND", "cannot go back")
	f.completes(update + "&retention_bytes=0")
	if t := f.node.Broker().Catalog().Topic("meta"); t.Retention != 36*time.Hour || t.RetentionBytes != 0 || !t.NoAutoChannels {
		f.t.Errorf("the topic is %+v", t)
	}
}

func badParameters(f *fixture) {
	const c = "?topic=bad&channel=c"
	f.act("/topic/create?topic=bad&partition_num=2", "/channel/create"+c)
	for _, tc := range []struct {
		call         string
		status       int
		code, detail string
	}{
		{"GET /messages", 400, "MISSING_ARG_TOPIC", "topic"},
		{"GET /messages?topic=none", 404, "TOPIC_NOT_FOUND", "none"},
		{"GET /messages?topic=bad&limit=1001", 400, "INVALID_ARG_LIMIT", "1 to 1000"},
		{"GET /messages?topic=bad&partition=2", 400, "INVALID_ARG_PARTITION", "0 to 1"},
		{"GET /messages?topic=bad&time=noon", 400, "INVALID_ARG_TIME", "RFC 3339"},
		{"GET /messages?topic=bad&time=1&offset=1", 400, "INVALID_ARG_TIME", "offset"},
		{"GET /messages?topic=bad&cursor=x", 400, "INVALID_ARG_CURSOR", "earlier answer"},
		{"GET /messages?topic=bad&key=", 400, "INVALID_ARG_KEY", "1 to 1024"},
		{"GET /messages?topic=bad&id=0", 400, "INVALID_ARG_ID", "hex"},
		{"GET /messages?topic=bad&id=18446744073709551615", 400, "INVALID_ARG_ID", "hex"},
		{"GET /messages?topic=bad&id=1&id=2", 400, "INVALID_ARG_ID", "at most 1"},
		{"GET /message/get?topic=bad&search_mode=guess&search_pos=1", 400, "INVALID_ARG_SEARCH_MODE", "virtual_offset"},
		{"GET /trace", 400, "MISSING_ARG_TRACE_ID", "trace_id or id"},
		{"GET /trace?id=1", 400, "MISSING_ARG_TOPIC", "topic"},
		{"GET /trace?trace_id=x", 400, "INVALID_ARG_TRACE_ID", "decimal"},
		{"GET /channel/dead?topic=bad&channel=none", 404, "CHANNEL_NOT_FOUND", "none"},
		{"GET /channel/dead" + c + "&dead_topic=none", 404, "TOPIC_NOT_FOUND", "none"},
		{"GET /channel/delayed" + c + "&skip=-1", 400, "INVALID_ARG_SKIP", "0 to"},
		{"POST /channel/delayed/drop" + c, 400, "MISSING_ARG_ID", "id or all"},
		{"POST /channel/delayed/drop" + c + "&all=false", 400, "INVALID_ARG_ALL", "true"},
		{"POST /channel/delayed/drop" + c + "&all=true&id=1", 400, "INVALID_ARG_ALL", "id"},
		{"POST /channel/delayed/drop" + c + "&all=true&partition=1", 400, "INVALID_ARG_PARTITION", "all 2 partitions"},
		{"POST /channel/held/skip" + c + "&all=true", 400, "MISSING_ARG_ID", "id or key"},
		{"POST /channel/dead/resend" + c + "&id=1", 404, "MESSAGE_NOT_FOUND", "not a dead letter"},
		{"POST /channel/setoffset" + c, 400, "MISSING_ARG_TO", "to"},
		{"POST /channel/setoffset" + c + "&to=middle", 400, "INVALID_OFFSET", "middle"},
		{"POST /message/trace/enable?topic=bad&channel=none", 404, "CHANNEL_NOT_FOUND", "none"},
	} {
		method, path, _ := strings.Cut(tc.call, " ")
		f.do(method, path, nil).fails(tc.status, tc.code, tc.detail)
	}
}
