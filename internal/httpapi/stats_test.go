package httpapi_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/node"
)

const firstChannel = "topics.0.channels.0."

func TestStatsHaveTheFieldsOfBothDialects(t *testing.T) {
	f := start(t)
	f.stats("").has("topics", "[]", "producers", "[]", "health", `"OK"`)
	f.subscribe("t", message.AnyPartition, 0, broker.Client{})
	stats := f.stats("")
	for path, fields := range map[string]string{
		"": "version health start_time memory.heap_objects memory.gc_pause_usec_99",
		"topics.0.": `topic_name depth backend_depth message_count e2e_processing_latency.percentiles message_bytes paused
			topic_full_name topic_partition is_leader is_ext is_multi_ordered`,
		firstChannel: `channel_name depth backend_depth in_flight_count deferred_count message_count requeue_count timeout_count paused
			e2e_processing_latency.count client_count client_num backlogs depth_size depth_ts skipped delayed_queue_count
			order waiting_count blocking_key over_budget halted damage filtered_count expired_count overflow_count refused_count
			dead_letter_count dead_letter_error looping_count throttled lost_delayed_count policy.ttl_ms filter`,
		firstChannel + "clients.0.": `client_id hostname version remote_address state ready_count in_flight_count message_count finish_count
			requeue_count connect_ts sample_rate deflate snappy tls user_agent pub_counts name timeout_count desired_tag`,
	} {
		for field := range strings.FieldsSeq(fields) {
			if stats.at(path+field) == nil {
				t.Errorf("%s is null", path+field)
			}
		}
	}
}

func TestStatsSumOrSplit(t *testing.T) {
	f := start(t)
	f.act("/topic/create?topic=t&partition_num=2", "/topic/create?topic=u", "/channel/create?topic=t&channel=c", "/channel/create?topic=t&channel=d")
	f.post("/mpub?topic=t&partition=0", "a\nb").is("OK")
	f.post("/mpub?topic=t&partition=1", "c\nd\ne").is("OK")
	if _, err := f.subscribe("t", 1, 1, broker.Client{ID: "me"}).Next(nil); err != nil {
		t.Fatal(err)
	}

	f.stats("").has("topics.#", "2", "topics.0.message_count", "5", "topics.0.topic_partition", `""`, "topics.0.channels.#", "2",
		firstChannel+"depth", "4", firstChannel+"in_flight_count", "1", firstChannel+"backlogs", "5",
		firstChannel+"clients.0.client_id", `"me"`, firstChannel+"clients.0.in_flight_count", "1", firstChannel+"clients.0.state", "3")
	f.stats("topic=u").has("topics.#", "1", "topics.0.topic_name", `"u"`, "topics.0.channels", "[]")
	f.stats("topic=gone").has("topics", "[]")
	f.stats("channel=d").has("topics.#", "1", "topics.0.channels.#", "1", firstChannel+"depth", "5")
	f.stats("include_clients=false&include_mem=false").has("#", "6", firstChannel+"clients", "[]", firstChannel+"client_count", "1")

	f.stats("topic=t&leaderOnly=true").has("topics.#", "2", "topics.1.topic_full_name", `"t-1"`, "topics.1.is_leader", "true",
		firstChannel+"depth", "2", firstChannel+"client_num", "0", "topics.1.channels.0.client_num", "1", "topics.1.channels.0.clients", "[]")
	f.stats("partition=1&needClients=true").has("topics.#", "1", "topics.0.topic_partition", `"1"`,
		"topics.0.message_count", "3", firstChannel+"clients.#", "1")

	f.get("/stats?format=xml").fails(400, "INVALID_ARG_FORMAT", "text or json")
	f.stats("partition=x").fails(400, "INVALID_ARG_PARTITION", "partition")
	f.stats("include_clients=x").fails(400, "INVALID_ARG_INCLUDE_CLIENTS", "true or false")
}

func TestStatsNameTheBlockingKeyAndKeepTextAsText(t *testing.T) {
	f := start(t, func(c *node.Config) { c.Broker.MaxHeldMessages = 1 })
	const awkward = "a\nHealth: \x1b[2J"
	f.post("/mpub?topic=t&key=a%0AHealth:+%1B[2J", strings.Repeat("m\n", 5000)).is("OK")
	who := broker.Client{ID: awkward, UserAgent: awkward, Hostname: awkward}
	sub := f.subscribe("t", message.AnyPartition, 10, who)
	reading := make(chan struct{})
	go func() {
		defer close(reading)
		for err := error(nil); err == nil; {
			_, err = sub.Next(nil)
		}
	}()
	defer func() { sub.Close(); <-reading }()
	var batch message.Batch
	batch.Add(&message.Record{Body: []byte("a")})
	publisher, done := f.node.Broker().NewPublisher(&who), broker.NewWaiter()
	if err := publisher.Publish(t.Context(), "u", message.AnyPartition, batch, done); err != nil {
		t.Fatal(err)
	}

	f.awaitStat("", firstChannel+"blocking_key", awkward)
	stats := f.stats("")
	stats.has(firstChannel+"over_budget", "true", firstChannel+"order", `"key"`, "producers.0.pub_counts", `[{"topic":"u","count":1,"vhost":"/"}]`)
	if waiting := stats.at(firstChannel + "waiting_count").(float64); waiting < 1000 {
		t.Errorf("%v messages are waiting", waiting)
	}
	f.stats("topic=t").has("producers", "[]")
	f.user("monitor", catalog.RoleMonitor, "", catalog.Permission{})
	f.get("/stats?format=json", "Authorization", "Bearer monitor:"+password).has(firstChannel+"over_budget", "true", firstChannel+"blocking_key", `""`)

	text := f.get("/stats")
	text.contains("Health: OK", "depth: 4999", fmt.Sprintf("blocking key: %q", awkward), fmt.Sprintf("%q %q]", awkward, awkward))
	if strings.Count(text.body, "\nHealth:") != 1 || strings.Contains(text.body, "\x1b") {
		t.Errorf("a client's text broke the layout: %q", text.body)
	}
}

func TestDamageIsShownAndCanBeSkipped(t *testing.T) {
	f := start(t, func(c *node.Config) { c.Broker.SegmentBytes = 4 << 10 })
	f.lookup.act("/channel/create?topic=t&channel=c")
	const count = 12
	for i := range count {
		f.post("/pub?topic=t", fmt.Sprintf("message %d %s", i, strings.Repeat(".", 1000))).is("OK")
	}
	var file string
	f = f.restart(func(c *node.Config) {
		files, _ := filepath.Glob(filepath.Join(c.DataPath, "topics/1/0/*.seg"))
		file = files[0]
		data, err := os.ReadFile(file)
		if err == nil {
			err = os.WriteFile(file, bytes.Replace(data, []byte("message 0"), []byte("massage 0"), 1), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
	f.act("/channel/setorder?topic=t&channel=c&order=partition")
	sub := f.subscribe("t", message.AnyPartition, 1, broker.Client{})
	reading := make(chan struct{})
	go func() { _, _ = sub.Next(nil); close(reading) }()
	f.awaitStat("", firstChannel+"halted", true)
	sub.Close()
	<-reading

	name, _ := filepath.Rel(f.config.DataPath, file)
	f.stats("").has(firstChannel+"damage", fmt.Sprintf(`[{"partition":0,"file":%q,"start_offset":0,"end_offset":1}]`, name))
	f.get("/stats").contains("Health: NOK - ", "halted", "damage: partition 0, offsets [0, 1)")
	f.act("/channel/skipdamaged?topic=t&channel=c")
	if got := f.take("t", count-1); !strings.HasPrefix(got[0].Body, "message 1 ") {
		t.Errorf("went on at %.20q", got[0].Body)
	}
	f.stats("").has("health", `"OK"`, firstChannel+"halted", "false", firstChannel+"damage", "[]")
}
