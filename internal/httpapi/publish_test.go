package httpapi_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/node"
)

func TestPubAndMpub(t *testing.T) {
	f := start(t)
	f.post("/pub?topic=t&defer=0", "one\n\x00").is("OK")
	f.post("/mpub?topic=t", "\ntwo\r\n\n\nthree").is("OK")
	f.post("/mpub?topic=t&binary=true", "\x00\x00\x00\x02\x00\x00\x00\x03a\nb\x00\x00\x00\x01c").is("OK")
	f.post("/pub?topic=t", "x=1&topic=other", "Content-Type", "application/x-www-form-urlencoded").is("OK")
	f.expect("t", stored{Body: "one\n\x00"}, stored{Body: "two\r"}, stored{Body: "three"},
		stored{Body: "a\nb"}, stored{Body: "c"}, stored{Body: "x=1&topic=other"})
}

func TestPublishByKeyAndPartition(t *testing.T) {
	f := start(t)
	f.act("/topic/create?topic=t&partition_num=8&orderedmulti=true")
	home := message.PartitionOf([]byte("order 7"), 8)
	f.post("/pub?topic=t&key=order+7", "a").is("OK")
	f.post(fmt.Sprintf("/mpub?topic=t&key=order+7&partition=%d", home), "b\nc").is("OK")
	f.post(fmt.Sprintf("/pub?topic=t&key=order+7&partition=%d", (home+1)%8), "no").fails(400, "INVALID_ARG_PARTITION", "key's own")
	keyed := func(body string) stored { return stored{Partition: home, Key: "order 7", Body: body} }
	f.expect("t", keyed("a"), keyed("b"), keyed("c"))

	f.post("/pub?topic=t&partition=5", "d").is("OK")
	f.expect("t", stored{Partition: 5, Body: "d"})

	f.post("/pub?topic=new&key=k", "a").is("OK")
	f.get("/lookup?topic=new&metainfo=true").has("meta.ordered", "true")
}

func TestTraceAndHeaders(t *testing.T) {
	f := start(t)
	f.post("/pubtrace?topic=t&trace_id=18446744073709551615", "a").
		has("", `{"status":"OK","id":1,"trace_id":"18446744073709551615","queue_offset":0,"rawsize":11}`)
	traced := `{"##trace_id":"9", "##key":"k"}`
	f.post("/pub_ext?topic=t&ext="+url.QueryEscape(traced), "b").has("id", "2", "trace_id", `"9"`, "queue_offset", "11")
	f.post("/pub_ext?topic=t&ext="+url.QueryEscape(`{"n":12345678901234567890,"who":"query"}`), "c", "X-Nsqext-Who", `he said "hi"`).is("OK")
	f.post("/pub_ext?topic=t", "d", "X-Nsqext-##key", "k").is("OK")
	f.expect("t",
		stored{Body: "a", TraceID: 1<<64 - 1},
		stored{Body: "b", TraceID: 9, Key: "k", Headers: traced},
		stored{Body: "c", Headers: `{"n":12345678901234567890,"who":"he said \"hi\""}`},
		stored{Body: "d", Key: "k", Headers: `{"##key":"k"}`})
}

func smallLimits(c *node.Config) { c.Broker.MaxMsgSize, c.Broker.MaxBodySize = 10, 40 }

func TestRefusedPublishesStoreNothing(t *testing.T) {
	f := start(t, smallLimits)
	f.act("/topic/create?topic=t&partition_num=2&extend=false")
	ext := func(json string) string { return "/pub_ext?topic=t&ext=" + url.QueryEscape(json) }
	for _, c := range []struct {
		path, body   string
		status       int
		code, detail string
	}{
		{"/pub", "a", 400, "MISSING_ARG_TOPIC", "topic"},
		{"/pub?topic=", "a", 400, "INVALID_ARG_TOPIC", "letters"},
		{"/mpub?topic=../x", "a", 400, "INVALID_ARG_TOPIC", "../x"},
		{"/pub?topic=%zz", "a", 400, "INVALID_REQUEST", "%zz"},
		{"/pub?topic=new", "", 400, "MSG_EMPTY", "empty"},
		{"/mpub?topic=new", "\n\n", 400, "MSG_EMPTY", "empty"},
		{"/pub?topic=t", "12345678901", 413, "MSG_TOO_BIG", "--max-msg-size"},
		{"/mpub?topic=t", "ok\n12345678901", 413, "MSG_TOO_BIG", "--max-msg-size"},
		{"/mpub?topic=t", strings.Repeat("a\n", 21), 413, "BODY_TOO_BIG", "--max-body-size"},
		{"/mpub?topic=t&key=long", strings.Repeat("a\n", 10), 413, "BODY_TOO_BIG", "key"},
		{"/mpub?topic=t&binary=true", "\x00\x00\x00\x02\x00\x00\x00\x01a", 400, "BAD_BODY", ""},
		{"/mpub?topic=t&binary=true", "\xff\xff\xff\xff", 400, "BAD_BODY", ""},
		{"/mpub?topic=t&binary=true", "\x00\x00\x00\x01\x00\x00\x00\x01a\x00\x00\x00\x01b", 400, "BAD_BODY", ""},
		{"/mpub?topic=t&binary=yes", "a", 400, "INVALID_ARG_BINARY", "true or false"},
		{"/pub?topic=t&defer=5s", "a", 400, "INVALID_ARG_DEFER", "milliseconds"},
		{"/mpub?topic=t&defer=-1", "a", 400, "INVALID_ARG_DEFER", "milliseconds"},
		{"/pub?topic=t&ttl=9223372036854775807", "a", 400, "INVALID_ARG_TTL", "ten years"},
		{"/pub?topic=new&defer=259200001", "a", 400, "E_BAD_DELAY", "--max-req-timeout"},
		{"/mpub?topic=t&ttl=1", "a\nb\nc", 413, "BODY_TOO_BIG", "ttl"},
		{"/pub?topic=t&partition=2", "a", 400, "INVALID_ARG_PARTITION", "0 to 1"},
		{"/pub?topic=t&partition=-1", "a", 400, "INVALID_ARG_PARTITION", "partition"},
		{"/pub?topic=new&partition=0", "a", 404, "E_TOPIC_NOT_EXIST", "new"},
		{"/pub?topic=t&key=", "a", 400, "INVALID_ARG_KEY", "1 to 1024"},
		{"/pub?topic=t&key=" + strings.Repeat("k", 1025), "a", 400, "INVALID_ARG_KEY", "1 to 1024"},
		{"/pubtrace?topic=t", "a", 400, "MISSING_ARG_TRACE_ID", "trace_id"},
		{"/pubtrace?topic=t&trace_id=-1", "a", 400, "INVALID_TRACE_ID", "trace_id"},
		{ext(`[1]`), "a", 400, "E_INVALID_JSON_HEADER", "object"},
		{ext(`{"a":"` + strings.Repeat("é", 16384) + `"}`), "a", 400, "E_INVALID_JSON_HEADER", "32767"},
		{ext(`{"##trace_id":1}`), "a", 400, "INVALID_TRACE_ID", "string"},
		{ext(`{"##key":"a"}`) + "&key=b", "a", 400, "INVALID_ARG_KEY", "##key"},
		{ext(`{"a":"b"}`), "a", 400, "E_EXT_NOT_SUPPORT", "extend=false"},
	} {
		f.post(c.path, c.body).fails(c.status, c.code, c.detail)
	}
	f.post(ext("null"), "a", "X-Nsqext-A", "b").fails(400, "E_INVALID_JSON_HEADER", "object")
	f.post(ext("{}"), "a", "X-Nsqext-A", "\xff").fails(400, "E_INVALID_JSON_HEADER", "UTF-8")
	unsized := io.MultiReader(strings.NewReader("12345678901"))
	f.do(http.MethodPost, "/pub?topic=t", unsized).fails(413, "MSG_TOO_BIG", "10 bytes")
	f.stats("").has("topics.#", "1", "topics.0.message_count", "0")

	f.post("/pub?topic=t", "1234567890").is("OK")
	f.post("/mpub?topic=t", strings.Repeat("a\n", 20)).is("OK")
}

func TestBodyThatNeverArrives(t *testing.T) {
	f := start(t)
	for _, c := range []struct {
		length, want int
		hangUp       bool
	}{{1 << 40, 413, false}, {100, 400, true}} {
		conn, err := net.Dial("tcp", f.address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(patience))
		fmt.Fprintf(conn, "POST /mpub?topic=t HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\na\nb\n", c.length)
		if c.hangUp {
			_ = conn.(*net.TCPConn).CloseWrite()
		}
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		if resp.Body.Close(); resp.StatusCode != c.want {
			t.Errorf("a promise of %d bytes got %d, want %d", c.length, resp.StatusCode, c.want)
		}
	}
	f.get("/topics").has("topics", "[]")
}

func TestWithoutAutoCreate(t *testing.T) {
	f := start(t, func(c *node.Config) { c.Broker.AutoCreate = false })
	f.post("/pub?topic=t", "a").fails(404, "TOPIC_NOT_FOUND", "t")
	f.act("/topic/create?topic=t")
	f.post("/pub?topic=t", "a").is("OK")
}

func TestFullDisk(t *testing.T) {
	f := start(t)
	f.post("/pub?topic=t", "before").is("OK")
	f = f.restart(func(c *node.Config) { c.MinFreeDisk = 1 << 50 })
	f.get("/ping").is("OK")
	f.post("/pub?topic=t", "a").fails(507, "E_DISK_FULL", "--min-free-disk")
	f.post("/topic/create?topic=u", "").fails(507, "E_DISK_FULL", "--min-free-disk")
	f.get("/stats").contains("Health: NOK - ", "--min-free-disk")
	f.expect("t", stored{Body: "before"})
}
