package httpapi_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/strand/internal/peer"
)

func TestAnyNodeTakesAnyPartitionAndCountsThoseItLeads(t *testing.T) {
	c := startCluster(t, 2)
	c.act("/topic/create?topic=t")
	leader := c.byID(c.first().Leader)
	for _, f := range c.nodes {
		f.await("/topics", "topics.#", 1.0)
		f.post("/pub?topic=t&partition=0", "a").is("OK")
	}
	for _, f := range c.nodes {
		led := map[bool]int{true: 1}[f == leader]
		f.stats("").has("topics.0.partitions_led", fmt.Sprint(led), "topics.0.message_count", fmt.Sprint(2*led))
		f.get("/stats").contains(fmt.Sprint("partitions: 1 led here: ", led))
	}
}

func TestTooFewReplicasInSync(t *testing.T) {
	c := startCluster(t, 2)
	c.act("/topic/create?topic=t&partition_num=24")
	left := c.nodes[0]
	left.stats("").has("health", `"OK"`)
	_ = c.nodes[1].node.Close()
	left.post("/pub?topic=t&partition=0", "a").failsWith(503, "E_FAILED_ON_NOT_WRITABLE", "E_PUB_FAILED")

	health := left.stats("").at("health").(string)
	if !strings.HasPrefix(health, "NOK - ") || strings.Count(health, "too few replicas are in sync (1 of the 2 needed)") != 10 || !strings.HasSuffix(health, " more") {
		t.Errorf("health is %q", health)
	}
}

// failsWith is fails where any of several codes is right.
func (r response) failsWith(status int, codes ...string) {
	r.t.Helper()
	for _, code := range codes {
		if r.status == status && r.at("message") == code {
			return
		}
	}
	r.t.Errorf("%s: got %d %s, want %d with one of %v", r.call, r.status, r.body, status, codes)
}

func TestALookupdThatCallsANodeIsToldSo(t *testing.T) {
	c := startCluster(t, 1)
	_, _, err := peer.Greet(t.Context(), peer.TCP, c.nodes[0].node.TCPAddress(), peer.Hello{Purpose: peer.Call, From: 7})
	if err == nil || !strings.Contains(err.Error(), "this is an nsqd, not an nsqlookupd") {
		t.Errorf("got %v", err)
	}
}

func TestANodeWithNoQuorum(t *testing.T) {
	c := startCluster(t, 1)
	f := c.nodes[0]
	f.act("/topic/create?topic=t", "/channel/create?topic=t&channel=c")
	for _, p := range []port{c.port, f.port} {
		p.await("/cluster/stats", "stable", true)
		p.get("/cluster/stats").has("quorum", "true")
	}
	_ = c.lookupd.Close()
	f.await("/cluster/stats", "quorum", false)
	f.get("/cluster/stats").has("stable", "false")
	for _, path := range []string{
		"/cluster/node/drain?node=" + f.address, "/cluster/node/undrain?node=" + f.address, "/cluster/node/remove?node=" + f.address,
		"/topic/meta/update?topic=t&replicator=1", "/topic/partition/expand?topic=t&partition_num=2", "/topic/partition/unpin?topic=t&partition=0",
		"/topic/partition/move?topic=t&partition=0&move_leader=true&move_to=" + f.address,
		"/topic/create?topic=u", "/topic/pause?topic=t", "/topic/delete?topic=t", "/channel/create?topic=t&channel=d", "/channel/delete?topic=t&channel=c",
	} {
		f.post(path, "").fails(503, "NO_QUORUM", "majority")
	}
}
