package httpapi_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	classic "github.com/nsqio/go-nsq"

	"example.com/strand/internal/node"
)

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func (f *fixture) peerFields() string {
	hostname, _ := os.Hostname()
	return fmt.Sprintf(`"remote_address":%q,"hostname":%q,"broadcast_address":"127.0.0.1","tcp_port":%s,"http_port":%s,"version":%q`,
		f.node.TCPAddress(), hostname, portOf(f.node.TCPAddress()), portOf(f.address), node.Version)
}

func TestLookupInBothDialects(t *testing.T) {
	f := start(t)
	f.act("/topic/create?topic=t&partition_num=2&orderedmulti=true", "/topic/create?topic=bare",
		"/channel/create?topic=t&channel=z", "/channel/create?topic=t&channel=a")
	peer := "{" + f.peerFields() + "}"
	for _, p := range []port{f.port, f.lookup} {
		p.get("/lookup?topic=t").has("", `{"channels":["a","z"],"producers":[`+peer+`]}`)
		p.get("/lookup?topic=t&metainfo=true&access=w").has("producers", "["+peer+"]", "partitions", `{"0":`+peer+`,"1":`+peer+`}`,
			"meta", `{"partition_num":2,"replica":1,"extend_support":true,"ordered":true,"multi_part":false,"disable_channel_auto_create":false}`)
		p.get("/lookup?topic=t&metainfo=true&access=r&partition=1").has("partitions", `{"1":`+peer+`}`, "meta.partition_num", "2")
		p.get("/lookup?topic=bare&access=w").has("channels", "[]", "partitions.#", "1")

		p.get("/lookup?topic=gone").fails(404, "TOPIC_NOT_FOUND", "gone")
		p.get("/lookup?topic=gone&access=w").fails(404, "TOPIC_NOT_FOUND", "gone")
		p.get("/lookup?topic=gone&access=r&metainfo=true").has("", `{"channels":[],"producers":[],"partitions":{}}`)
		p.get("/lookup").fails(400, "MISSING_ARG_TOPIC", "topic")
		p.get("/lookup?topic=t&access=x").fails(400, "INVALID_ARG_ACCESS", "r or w")
		p.get("/lookup?topic=t&access=r&partition=2").fails(400, "INVALID_ARG_PARTITION", "0 to 1")
	}
}

func TestLists(t *testing.T) {
	f := start(t)
	f.get("/nodes").has("producers", `[{`+f.peerFields()+`,"topics":[],"tombstones":[],"partitions":{}}]`)
	f.act("/topic/create?topic=b&partition_num=2", "/topic/create?topic=a")
	for _, p := range []port{f.port, f.lookup} {
		p.get("/topics").has("", `{"topics":["a","b"]}`)
		p.get("/channels?topic=gone").has("", `{"channels":[]}`)
		p.get("/channels").fails(400, "MISSING_ARG_TOPIC", "topic")
		p.get("/nodes").has("producers.0.topics", `["a","b"]`, "producers.0.tombstones", "[false,false]", "producers.0.partitions", `{"a":["0"],"b":["0","1"]}`)

		tcp := portOf(f.node.TCPAddress())
		self := fmt.Sprintf(`{"ID":"%d","NodeIP":"127.0.0.1","TcpPort":%q,"HttpPort":%q,"RpcPort":%q,"Epoch":0}`,
			f.node.Broker().Self().ID, tcp, portOf(p.address), tcp)
		p.get("/listlookup").has("lookupdnodes", "["+self+"]", "lookupdleader", self)
	}
}

func TestBroadcastAddress(t *testing.T) {
	f := start(t, func(c *node.Config) { c.BroadcastAddress = "queue.invalid" })
	f.get("/nodes").has("producers.0.broadcast_address", `"queue.invalid"`)
	f.get("/listlookup").has("lookupdleader.NodeIP", `"127.0.0.1"`) // the only place where it listens
}

func TestWrapperForClientsWithoutAccept(t *testing.T) {
	f := start(t)
	f.act("/topic/create?topic=t")
	if got := f.get("/topics").header.Get("X-NSQ-Content-Type"); got != "nsq; version=1.0" {
		t.Errorf("X-NSQ-Content-Type is %q", got)
	}
	f.get("/topics", "Accept", "*/*").has("", `{"topics":["t"],"status_code":200,"status_txt":"OK","data":{"topics":["t"]}}`)
	missing := f.get("/lookup?topic=gone", "Accept", "")
	missing.fails(404, "TOPIC_NOT_FOUND", "gone")
	missing.has("status_code", "404", "status_txt", `"TOPIC_NOT_FOUND"`, "data", "null")
	f.post("/pub?topic=t", "a", "Accept", "").is("OK")
}

func TestPingInfoAndProfiles(t *testing.T) {
	f := start(t)
	version := `"` + node.Version + `"`
	f.get("/info").has("version", version, "broadcast_address", `"127.0.0.1"`, "tcp_port", portOf(f.node.TCPAddress()),
		"http_port", portOf(f.address), "ha_support", "true", "start_time", fmt.Sprint(f.node.Broker().Started().Unix()))
	f.lookup.get("/info").has("", `{"version":`+version+`}`)
	f.lookup.post("/pub?topic=t", "a").fails(404, "NOT_FOUND", "path")
	for _, p := range []port{f.port, f.lookup} {
		p.get("/ping").is("OK")
		p.do(http.MethodHead, "/ping", nil).is("")
		p.get("/nowhere").fails(404, "NOT_FOUND", "path")
		p.get("/topic/delete?topic=t").fails(405, "METHOD_NOT_ALLOWED", "Allow")
		p.get("/debug/pprof/").contains("goroutine")
		p.get("/debug/pprof/heap?debug=1").contains("heap profile")
		p.get("/debug/pprof/cmdline").contains(os.Args[0])
	}
}

func TestWebPagesCannotPost(t *testing.T) {
	f := start(t)
	f.act("/topic/create?topic=t")
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Origin", "https://page.invalid"}} {
		f.post("/pub?topic=t", "a", header...).fails(403, "FORBIDDEN", "origin")
		f.lookup.post("/topic/delete?topic=t", "", header...).fails(403, "FORBIDDEN", "origin")
	}
	f.stats("").has("topics.0.message_count", "0")
}

func TestStockConsumerFindsTheNode(t *testing.T) {
	f := start(t)
	f.post("/pub?topic=t", "hello").is("OK")
	consumer, err := classic.NewConsumer("t", "c", classic.NewConfig())
	if err != nil {
		t.Fatal(err)
	}
	consumer.SetLogger(nil, classic.LogLevelError)
	bodies := make(chan string, 1)
	consumer.AddHandler(classic.HandlerFunc(func(m *classic.Message) error { bodies <- string(m.Body); return nil }))
	defer func() { consumer.Stop(); <-consumer.StopChan }()
	if err := consumer.ConnectToNSQLookupd(f.lookup.address); err != nil {
		t.Fatal(err)
	}
	select {
	case body := <-bodies:
		if body != "hello" {
			t.Errorf("got %q", body)
		}
	case <-time.After(patience):
		t.Fatal("no message came")
	}
}
