package httpapi_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/lookupd"
	"example.com/strand/internal/node"
)

// cluster is a real nsqlookupd with real nodes. Its methods call the nsqlookupd.
type cluster struct {
	port
	lookupd *lookupd.Lookupd
	nodes   []*fixture
}

func startCluster(t *testing.T, nodes int) *cluster {
	t.Parallel()
	config := lookupd.DefaultConfig()
	config.DataPath, config.TCPAddress, config.HTTPAddress = t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	l, err := lookupd.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	c := &cluster{port: port{t, l.HTTPAddress()}, lookupd: l}
	for range nodes {
		c.add()
	}
	return c
}

func (c *cluster) add(edits ...func(*node.Config)) *fixture {
	n, err := node.Start(c.t.Context(), configure(c.t, append(edits, func(config *node.Config) {
		config.AllInOne, config.Lookupds = false, []string{c.lookupd.TCPAddress()}
	})...))
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = n.Close() }) // one that was removed says so
	f := &fixture{port: port{c.t, n.HTTPAddress()}, node: n}
	c.nodes = append(c.nodes, f)
	return f
}

func (f *fixture) id() catalog.NodeID { return f.node.Broker().Self().ID }

func (c *cluster) byID(id catalog.NodeID) *fixture {
	return c.nodes[slices.IndexFunc(c.nodes, func(f *fixture) bool { return f.id() == id })]
}

type partitionStats struct {
	Leader   catalog.NodeID
	Replicas []catalog.NodeID
	InSync   []catalog.NodeID `json:"in_sync"`
}

// first returns the first topic's first partition.
func (p port) first() partitionStats {
	var stats struct {
		Topics []struct{ Partitions []partitionStats }
	}
	if err := json.Unmarshal([]byte(p.get("/cluster/stats").body), &stats); err != nil {
		p.t.Fatal(err)
	}
	return stats.Topics[0].Partitions[0]
}

// completes makes a call that must finish, and again without waiting.
func (p port) completes(format string, args ...any) {
	p.t.Helper()
	for _, wait := range []string{"&wait=25s", "&wait=0"} {
		p.post(fmt.Sprintf(format, args...)+wait, "").is(`{"done":true,"partitions_left":0}`)
	}
}

func (r response) waitsFor(what string) {
	r.t.Helper()
	if r.status != http.StatusAccepted || r.at("done") != false {
		r.t.Fatalf("%s: got %d %s, want 202", r.call, r.status, r.body)
	}
	r.contains(what)
}

func TestOperationsOnAStandaloneNode(t *testing.T) {
	f := start(t)
	f.act("/topic/create?topic=t&orderedmulti=true&min_in_sync=1", "/topic/create?topic=t&min_in_sync=1")
	self := fmt.Sprint(f.id())
	for i, p := range []port{f.port, f.lookup} {
		p.completes("/topic/partition/expand?topic=t&partition_num=%d", 2<<i)
		p.completes("/topic/meta/update?topic=t&replicator=1")
		p.completes("/cluster/node/undrain?node=%s", f.address)
		p.get("/cluster/stats").has("quorum", "true", "stable", "true", "moving", "0", "nodes.0.id", self, "nodes.0.up", "true",
			"nodes.0.tcp_address", `"`+f.node.TCPAddress()+`"`, "nodes.0.leaders", fmt.Sprint(2<<i), "topics.0.partitions.1",
			`{"partition":1,"leader":`+self+`,"epoch":1,"electing":false,"writable":true,"replicas":[`+self+`],"in_sync":[`+self+`],"min_in_sync":1}`)
	}
	f.post("/pub?topic=t&partition=3", "a").is("OK")

	const move = "/topic/partition/move?topic=t&partition=0"
	for _, tc := range []struct {
		path         string
		status       int
		code, detail string
	}{
		{"/cluster/node/drain", 400, "MISSING_ARG_NODE", "node"},
		{"/cluster/node/drain?node=7", 404, "NODE_NOT_FOUND", `"7"`},
		{"/cluster/node/drain?node=" + self, 400, "INVALID_REQUEST", "t/0"},
		{"/cluster/node/undrain?node=nowhere.invalid:4150", 404, "NODE_NOT_FOUND", "nowhere"},
		{"/cluster/node/undrain?wait=soon&node=" + self, 400, "INVALID_ARG_WAIT", "30s"},
		{"/cluster/node/undrain?wait=1h&node=" + self, 400, "INVALID_ARG_WAIT", "2m"},
		{"/cluster/node/remove", 400, "MISSING_ARG_REMOVE_NODE", "remove_node"},
		{"/cluster/node/remove?remove_node=", 404, "NODE_NOT_FOUND", "remove_node"},
		{"/cluster/node/remove?node=" + self, 400, "INVALID_REQUEST", "t/0"},
		{"/topic/create?topic=u&min_in_sync=0", 400, "INVALID_ARG_MIN_IN_SYNC", "above 0"},
		{"/topic/create?topic=u&min_in_sync=2", 400, "INVALID_REQUEST", "in sync"},
		{"/topic/create?topic=t&min_in_sync=2", 409, "TOPIC_EXISTS", "min_in_sync is 1, not 2"},
		{"/topic/meta/update?topic=t", 400, "MISSING_ARG_REPLICATOR", "replicator"},
		{"/topic/meta/update?topic=u&replicator=1", 404, "TOPIC_NOT_FOUND", "u"},
		{"/topic/meta/update?topic=t&replicator=2", 400, "INVALID_REQUEST", "than the cluster has nodes"},
		{"/topic/meta/update?topic=t&replicator=1&retention=long", 400, "INVALID_ARG_RETENTION", "days"},
		{"/topic/partition/expand?topic=t", 400, "MISSING_ARG_PARTITION_NUM", "partition_num"},
		{"/topic/partition/expand?topic=u&partition_num=2", 404, "TOPIC_NOT_FOUND", "u"},
		{"/topic/partition/expand?topic=t&partition_num=6", 400, "INVALID_REQUEST", "whole multiple"},
		{"/topic/partition/unpin?topic=t", 400, "MISSING_ARG_PARTITION", "partition"},
		{"/topic/partition/move?topic=t&partition=4", 400, "INVALID_ARG_PARTITION", "0 to 3"},
		{move + "&move_to=" + self, 400, "MISSING_ARG_MOVE_FROM", "move_from"},
		{move + "&move_to=7&move_from=" + self, 404, "NODE_NOT_FOUND", "move_to"},
		{move + "&move_to=" + self + "&move_from=" + f.address, 400, "INVALID_ARG_MOVE_TO", "another node"},
	} {
		f.post(tc.path, "").fails(tc.status, tc.code, tc.detail)
	}
}

func TestMovingAndCopying(t *testing.T) {
	c := startCluster(t, 3)
	c.act("/topic/create?topic=t&replicator=1", "/channel/create?topic=t&channel=c")
	from := c.byID(c.first().Leader)
	to := c.nodes[(slices.Index(c.nodes, from)+1)%3]
	from.post("/pub?topic=t", "a").is("OK")

	to.completes("/topic/partition/move?topic=t&partition=0&move_from=%s&move_to=%s", from.node.TCPAddress(), to.address)
	if p := c.first(); p.Leader != to.id() || len(p.Replicas) != 1 {
		t.Fatalf("after the move: %+v", p)
	}
	c.completes("/topic/meta/update?topic=t&replicator=3&min_in_sync=3")
	c.get("/cluster/stats").has("topics.0.partitions.0.in_sync.#", "3", "topics.0.partitions.0.min_in_sync", "3", "topics.0.partitions.0.pinned", "true")
	c.completes("/topic/partition/move?topic=t&partition=0&move_leader=true&move_to=%d", from.id())
	c.get("/lookup?topic=t").has("producers.0.tcp_port", portOf(from.node.TCPAddress()))
	c.completes("/topic/partition/unpin?topic=t&partition=0")
	c.completes("/topic/meta/update?topic=t&replicator=1")
	c.await("/cluster/stats", "stable", true)
	from.expect("t", stored{Body: "a"})
}

func TestSpreadingDrainingAndRemoving(t *testing.T) {
	c := startCluster(t, 1)
	c.act("/topic/create?topic=t&partition_num=2")
	old := c.nodes[0]
	old.post("/pub?topic=t&partition=0", "a").is("OK")
	young := c.add()
	c.await("/cluster/stats", "stable", true)
	c.get("/cluster/stats").has("nodes.0.leaders", "1", "nodes.1.leaders", "1", "nodes.0.replicas", "2", "nodes.1.replicas", "2")

	young.completes("/cluster/node/drain?node=%d", old.id())
	if p := c.first(); p.Leader != young.id() || len(p.Replicas) != 1 {
		t.Fatalf("after the drain: %+v", p)
	}
	c.completes("/cluster/node/undrain?node=%d", old.id())
	c.await("/cluster/stats", "topics.0.partitions.0.in_sync.#", 2.0)
	c.completes("/cluster/node/remove?remove_node=%s", old.address)
	c.get("/cluster/stats").has("nodes.#", "1", "topics.0.partitions.0.writable", "true")
	young.expect("t", stored{Body: "a"})
}

func TestOperationsWithANodeDown(t *testing.T) {
	c := startCluster(t, 2)
	c.act("/topic/create?topic=t&replicator=1", "/topic/create?topic=u&replicator=2")
	dead := c.byID(c.first().Leader)
	address := dead.node.TCPAddress()
	_ = dead.node.Close()
	c.await("/nodes", "producers.#", 1.0)
	c.get("/lookup?topic=t").has("producers.0.tcp_port", portOf(address))
	c.get("/cluster/stats").has("stable", "false", "topics.0.partitions.0.writable", "false")
	c.post("/topic/create?topic=v", "").fails(503, "TOO_FEW_NODES", "only 1 of the cluster's 2 nodes are up")
	c.post("/cluster/node/remove?remove_node="+address, "").fails(400, "INVALID_REQUEST", "only complete copy of t/0")
	for _, wait := range []string{"0", "100ms"} {
		c.post("/topic/meta/update?topic=t&replicator=2&wait="+wait, "").waitsFor(fmt.Sprintf("t/0: node %d, which is down", dead.id()))
	}

	c.add(func(config *node.Config) { config.TCPAddress = address })
	c.post("/cluster/node/remove?remove_node="+address, "").fails(400, "INVALID_ARG_REMOVE_NODE", fmt.Sprint(dead.id()))
	c.post("/cluster/node/drain?wait=0&node="+fmt.Sprint(dead.id()), "").waitsFor("t/0")
	c.act("/topic/delete?topic=t")
	c.completes("/cluster/node/remove?remove_node=%d", dead.id())
	c.get("/cluster/stats").has("nodes.#", "2", "topics.0.partitions.0.in_sync.#", "2")
}
