package httpapi_test

import (
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	classic "github.com/nsqio/go-nsq"
	partitioned "github.com/youzan/go-nsq"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/node"
)

func TestVhostsAreApart(t *testing.T) {
	d := startDoors(t)
	const shop = message.Vhost("a shop/eu")
	d.user("app", catalog.RoleNone, shop, onAll("^t"))
	d.user("monitor", catalog.RoleMonitor, "", catalog.Permission{})
	app, guest, inShop := d.as(string(shop)+"/app"), d.from(here), "&vhost="+url.QueryEscape(string(shop))
	for topic, body := range map[string]string{"t": "theirs", "t" + inShop: "ours", "hidden" + inShop: "theirs", "tother": "theirs"} {
		guest.act("/topic/create?topic="+topic, "/channel/create?channel=c&topic="+topic)
		guest.post("/pubtrace?trace_id=7&topic="+topic, body).ok()
	}
	publisher := d.node.Broker().NewPublisher(&broker.Client{ID: "stranger"})
	defer publisher.Close()
	var batch message.Batch
	batch.Add(&message.Record{Body: []byte("theirs")})
	done := broker.NewWaiter()
	if err := publisher.Publish(t.Context(), shop.Topic("hidden"), message.AnyPartition, batch, done); err != nil {
		t.Fatal(err)
	}
	_, _ = done.Wait(t.Context())

	full := shop.Topic("")
	for _, path := range []string{
		"/topics", "/nodes", "/stats", "/stats?format=json", "/stats?topic=hidden", "/cluster/stats", "/trace?trace_id=7", "/messages?topic=t",
		"/messages?topic=t&id=1", "/messages?topic=t&cursor=1.0.0-2.0.0-3.0.0-4.0.0", "/lookup?topic=t",
	} {
		app.get(path).ok().lacks("theirs", "hidden", "tother", "stranger", "heap", full)
	}
	app.get("/topics").has("topics", `["t"]`)
	app.get("/nodes").has("producers.0.partitions", `{"t":["0"]}`)
	app.get("/messages?topic=t").has("messages.0.topic", `"t"`, "messages.0.body", `"ours"`)
	app.get("/trace?trace_id=7").has("events.#", "1", "events.0.topic", `"t"`)
	app.get("/stats?format=json").has("topics.#", "1", "topics.0.topic_name", `"t"`, "topics.0.vhost", strconv.Quote(string(shop)))
	app.get("/lookup?topic=hidden").has("channels", "[]")
	app.get("/channel/policy?topic=t&channel=none").fails(404, "CHANNEL_NOT_FOUND", "in topic t")
	app.get("/messages?topic=tother").fails(404, "TOPIC_NOT_FOUND", ": tother")
	app.get("/topics?vhost=/").fails(403, "FORBIDDEN", "no permission in that vhost (to use another, log in as vhost/user)")
	app.get("/topics?vhost=none").fails(403, "FORBIDDEN", "no permission in that vhost")
	d.as("app").get("/topics?"+inShop).has("topics", `["t"]`)
	guest.get("/topics").has("topics", `["t","tother"]`)
	guest.get("/topics?vhost=none").fails(404, "VHOST_NOT_FOUND", "none")
	guest.post("/topic/delete?topic=t&vhost=", "").fails(400, "INVALID_ARG_VHOST", "1 to 255")

	watcher := d.as("monitor")
	watcher.get("/stats?format=json").has("topics.#", "4", "producers.0.pub_counts.0.topic", `"hidden"`)
	watcher.get("/stats").contains(`vhost: "a shop/eu"`)
	watcher.get("/stats?format=json&vhost=/").has("topics.#", "2", "producers", "[]")
	watcher.get("/cluster/stats").has("topics.#", "4")
	watcher.get("/trace?trace_id=7").has("events", "[]")

	// No parameter takes a full name.
	d.user("home", catalog.RoleNone, "/", onAll("."))
	home, theirs := d.as("home"), url.QueryEscape(shop.Topic("t"))
	for _, path := range []string{"/messages?topic=", "/stats?topic=", "/lookup?topic=", "/trace?id=1&topic=", "/channel/dead?topic=t&channel=c&dead_topic="} {
		home.get(path + theirs).contains("INVALID_ARG_")
	}
	home.post("/pub?topic="+theirs, "m").fails(400, "INVALID_ARG_TOPIC", "topic")
	home.post("/channel/policy?topic=t&channel=c&dead_letter="+theirs, "").fails(400, "INVALID_REQUEST", "dead_letter")
}

func TestRightsOnOtherTopics(t *testing.T) {
	d := startDoors(t)
	d.user("app", catalog.RoleNone, "shop", catalog.Permission{Configure: "^(t|blind|own)$", Write: "^(t|sink|new|own)$", Read: "^(t|fixed|new)$"})
	app, guest := d.as("shop/app"), d.from(here).with("Authorization", "Bearer shop/guest:guest")
	for _, topic := range []string{"t", "blind", "sink", "private", "fixed&disable_channel_auto_create=true"} {
		name, _, _ := strings.Cut(topic, "&")
		guest.act("/topic/create?topic="+topic, "/channel/create?channel=c&topic="+name)
	}

	app.post("/pub?topic=own", "m").is("OK")
	app.post("/pub?topic=new", "m").fails(403, "FORBIDDEN", "configure pattern")
	app.at(d.lookupd).post("/channel/create?topic=new&channel=c", "").fails(403, "FORBIDDEN", "configure pattern")
	app.post("/channel/create?topic=fixed&channel=d", "").fails(403, "FORBIDDEN", "configure pattern")
	app.post("/channel/create?topic=new&channel=d&max_messages=1", "").fails(403, "FORBIDDEN", "configure pattern")
	guest.get("/lookup?topic=new").fails(404, "TOPIC_NOT_FOUND", "new")

	for _, path := range []string{"/channel/policy?channel=c", "/channel/create?channel=d"} {
		app.post(path+"&topic=t&dead_letter=private", "").fails(403, "FORBIDDEN", "write pattern")
		app.post(path+"&topic=t&dead_letter=new", "").fails(403, "FORBIDDEN", "configure pattern")
		app.post(path+"&topic=blind&dead_letter=sink", "").fails(403, "FORBIDDEN", "read pattern")
		app.post(path+"&topic=t&dead_letter=sink&vhost=shop", "").ok()
	}
	app.get("/channel/dead"+onC+"&dead_topic=private").fails(403, "FORBIDDEN", "read pattern")
	app.post("/channel/dead/drop"+onC+"&all=true&dead_topic=private", "").fails(403, "FORBIDDEN", "read pattern")

	guest.act("/channel/policy" + onC + "&dead_letter=private")
	app.post("/pub"+onT, "letter").is("OK")
	worker := d.work("shop/t", "c")
	worker.rejects("letter")
	d.await("/channel/dead"+onC+"&vhost=shop", "messages.#", 1.0)
	app.get("/channel/dead"+onC).has("messages.0.topic", `"private"`, "messages.0.deaths.0.topic", `"t"`, "messages.0.channels", "{}")
	app.post("/channel/dead/resend"+onC+"&all=true", "").has("count", "1")
	worker.finishes("letter")
}

type chanHandler chan string

func (h chanHandler) HandleMessage(m *partitioned.Message) error { h <- string(m.Body); return nil }

func TestStockClientsDiscoverInAVhost(t *testing.T) {
	f := start(t, func(c *node.Config) { c.Security.Guest = false })
	f.user("app", catalog.RoleNone, "shop", onAll("."))
	const secret = "shop/app:" + password
	bodies := make(chanHandler, 1)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	receive := func(want string) {
		t.Helper()
		select {
		case got := <-bodies:
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		case <-time.After(patience):
			t.Fatalf("%s never came", want)
		}
	}

	// nsqio's client sends its secret as a Bearer token.
	f.post("/pub?topic=classic", "classic", "Authorization", "Bearer "+secret).is("OK")
	config := classic.NewConfig()
	config.AuthSecret = secret
	one, err := classic.NewConsumer("classic", "c", config)
	must(err)
	one.SetLogger(nil, classic.LogLevelError)
	one.AddHandler(classic.HandlerFunc(func(m *classic.Message) error { bodies <- string(m.Body); return nil }))
	defer func() { one.Stop(); <-one.StopChan }()
	must(one.ConnectToNSQLookupd(f.lookup.address))
	receive("classic")

	// Youzan's sends only what is in its address, and must not be given others that lack the vhost.
	for topic, address := range map[string]string{
		"query":    "http://" + f.lookup.address + "/?vhost=shop",
		"userinfo": "http://" + url.UserPassword("shop/app", password).String() + "@" + f.lookup.address,
	} {
		f.post("/pub?topic="+topic, topic, "Authorization", "Bearer "+secret).is("OK")
		config := partitioned.NewConfig()
		config.AuthSecret = secret
		two, err := partitioned.NewConsumer(topic, "c", config)
		must(err)
		two.SetLogger(nil, partitioned.LogLevelError)
		two.AddHandler(bodies)
		must(two.ConnectToNSQLookupd(address))
		receive(topic)
		two.Stop()
		<-two.StopChan
	}
	f.get("/listlookup?vhost=shop").has("lookupdnodes", "[]")
	f.get("/listlookup", "Authorization", basic(secret)).has("lookupdnodes", "[]")
	f.get("/listlookup", "Authorization", "Bearer "+secret).has("lookupdnodes.#", "1")
	f.get("/listlookup").has("lookupdnodes.#", "1")
}
