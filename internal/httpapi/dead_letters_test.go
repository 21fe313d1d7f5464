package httpapi_test

import (
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/strand/internal/message"
)

func deadLetters(f *fixture) {
	const c = "?topic=dead&channel=c"
	f.act("/topic/create?topic=dead", "/channel/create"+c, "/channel/create?topic=dead&channel=other")
	f.lists("/channel/dead"+c, "")
	f.counts("/channel/dead/resend"+c+"&all=true", 0)
	f.get("/lookup?topic=dead.c.dead").fails(404, "TOPIC_NOT_FOUND", "")

	f.post("/pub_ext?topic=dead&key=k&ext="+url.QueryEscape(`{"n":1,"##trace_id":"5"}`), "a").contains("OK")
	f.pub("topic=dead", "b", "c", "d")
	w := f.work("dead", "c")
	w.rejects("a b c d")
	f.await("/channel/dead"+c, "messages.#", 4.0)
	f.lists("/channel/dead"+c+"&limit=3", "a b c d")
	f.get("/channel/dead"+c).has("messages.0.topic", `"dead.c.dead"`, "messages.0.deaths.0.detail", `"no such card"`)
	f.get("/channels?topic=dead.c.dead").has("channels", "[]")

	f.counts("/channel/dead/drop"+c+"&id=2", 1)
	f.post("/channel/dead/resend"+c+"&id=1&id=2", "").fails(404, "MESSAGE_NOT_FOUND", "message 2 ")
	f.lookup.counts("/channel/dead/resend"+c+"&id=3", 1)
	w.rejects("c")
	f.await("/channel/dead"+c, "messages.#", 3.0)
	f.get("/channel/dead"+c).has("messages.2.deaths.0.count", "2")

	f.act("/topic/pause?topic=dead.c.dead")
	f.post("/channel/dead/resend"+c+"&all=true", "").fails(400, "INVALID_REQUEST", "paused")
	f.act("/topic/unpause?topic=dead.c.dead")
	f.counts("/channel/dead/resend"+c+"&all=true", 3)
	if a := w.gets("a"); string(a.Key) != "k" || a.TraceID != 5 || !strings.Contains(string(a.Headers), `"n":1`) || len(message.Deaths(a.Headers)) != 1 {
		f.t.Errorf("it came back with key %q, trace id %d and headers %s", a.Key, a.TraceID, a.Headers)
	}
	w.finishes("d c")
	f.lists("/channel/dead"+c, "")

	f.pub("topic=dead", "e")
	f.work("dead", "other").finishes("a b c d e")
	f.work("dead.c.dead", "audit").finishes("a b c d c")
}

func deadLetterTargets(f *fixture) {
	const c, d = "?topic=targets&channel=c", "?topic=targets&channel=d"
	f.act("/topic/create?topic=targets", "/topic/create?topic=morgue", "/channel/create"+c, "/channel/create"+d+"&dead_letter=morgue")
	wc, wd := f.work("targets", "c"), f.work("targets", "d")
	f.pub("topic=targets", "a")
	wc.rejects("a")
	f.await("/channel/dead"+c, "messages.#", 1.0)
	f.post("/channel/policy"+c+"&dead_letter=morgue", "").has("dead_letter", `"morgue"`)
	f.pub("topic=targets", "b", "c")
	wc.rejects("b c")
	f.await("/channel/dead"+c, "messages.#", 3.0)
	wd.rejects("a b c")
	f.await("/channel/dead"+d, "messages.#", 3.0)

	f.lists("/channel/dead"+c+"&limit=1", "a b c")
	f.post("/channel/dead/drop"+c+"&id=1", "").fails(400, "INVALID_REQUEST", "dead_topic")
	f.post("/channel/dead/drop"+c+"&id=3", "").fails(404, "MESSAGE_NOT_FOUND", "channel c")
	f.counts("/channel/dead/drop"+c+"&id=1&dead_topic=morgue", 1)
	f.counts("/channel/dead/resend"+c+"&all=true", 2)
	wc.finishes("a c")

	f.post("/channel/policy"+d+"&dead_letter=", "").has("dead_letter", `""`)
	f.lists("/channel/dead"+d, "")
	f.counts("/channel/dead/resend"+d+"&all=true&dead_topic=morgue", 3)
	wd.finishes("a b c")
}

func resendingToAFullChannel(f *fixture) {
	const c = "?topic=full&channel=c"
	f.pub("topic=full", "a", "b", "c", "d", "e")
	w := f.work("full", "c")
	w.rejects("a b c d e")
	f.await("/channel/dead"+c, "messages.#", 5.0)
	f.awaitStat("topic=full", "topics.0.channels.0.backlogs", 0.0)
	w.Close()
	f.post("/channel/policy"+c+"&max_messages=3&overflow=refuse_dead_letter", "").has("max_messages", "3")
	f.post("/channel/dead/resend"+c+"&all=true", "").fails(429, "E_CHANNEL_FULL", "stopped short")
	f.lists("/channel/dead"+c, "d e")
	w = f.work("full", "c")
	w.finishes("a b c")
	f.counts("/channel/dead/resend"+c+"&all=true", 2)
	w.finishes("d e")
}

// The letters fill several pieces, and one call runs beside another.
func resendingManyAtOnce(f *fixture) {
	const c, n = "?topic=many&channel=c", 120
	var bodies []string
	for i := range n {
		bodies = append(bodies, fmt.Sprintf("%010000d", i))
	}
	all := strings.Join(bodies, "\n")
	f.post("/mpub?topic=many", all).is("OK")
	w := f.work("many", "c")
	w.rejects(all)
	f.await("/channel/dead"+c+"&limit=1000", "messages.#", float64(n))

	var calls sync.WaitGroup
	var count atomic.Int64
	for _, p := range []port{f.port, f.lookup} {
		calls.Go(func() { count.Add(int64(p.post("/channel/dead/resend"+c+"&all=true", "").at("count").(float64))) })
	}
	if calls.Wait(); count.Load() != n {
		f.t.Errorf("resent %d of %d", count.Load(), n)
	}
	f.pub("topic=many", "end")
	w.finishes(all + " end")
}

func TestOperatingACluster(t *testing.T) {
	const ch = "?topic=t&channel=c"
	c := startCluster(t, 2)
	c.act("/topic/create?topic=t&partition_num=2&replicator=1", "/topic/create?topic=d&partition_num=2&replicator=1",
		"/channel/create"+ch+"&dead_letter=d", "/message/trace/enable?topic=t")
	c.get("/cluster/stats").has("nodes.0.leaders", "2", "nodes.1.leaders", "2")
	a, b := c.nodes[0], c.nodes[1]
	w := a.work("t", "c")
	for i, body := range []string{"a", "b", "c"} {
		b.pub(fmt.Sprintf("topic=t&partition=%d", i%2), body)
		w.rejects(body)
		c.await("/channel/dead"+ch, "messages.#", float64(i+1))
	}
	for _, p := range []port{c.port, a.port, b.port} {
		p.lists("/messages?topic=t&limit=2", "a b c")
		p.lists("/channel/dead"+ch+"&limit=1", "a b c")
		p.post("/channel/setoffset"+ch+"&partition=1&to=offset:9", "").fails(400, "INVALID_OFFSET", "end at 1")
	}

	c.counts("/channel/dead/resend"+ch+"&all=true", 3)
	for range 3 {
		m := w.next()
		if want := message.Partition(m.Body[0]-'a') % 2; m.id.Partition() != want {
			t.Errorf("%s came back in partition %d", m.Body, m.id.Partition())
		}
		w.Requeue(m.id, time.Hour)
	}
	c.await("/channel/delayed"+ch, "count", 3.0)
	b.counts("/channel/delayed/drop"+ch+"&all=true", 3)
	c.act("/channel/setoffset" + ch + "&partition=1&to=start")
	w.finishes("b b")

	trace := fmt.Sprintf("/trace?topic=t&id=%d", message.NewID(1, 0))
	c.get(trace).has("events.0.step", `"published"`, "events.1.step", `"delivered"`, "events.2.step", `"dead_lettered"`, "missing", "[]")
	w.Close()
	address := b.node.TCPAddress()
	_ = b.node.Close()
	c.get(trace).has("missing", `["`+address+`"]`)
}
