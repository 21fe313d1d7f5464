package httpapi_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestTombstone(t *testing.T) {
	c := startCluster(t, 2)
	c.do(http.MethodPut, "/topic/create?topic=t&partition_num=2&replicator=2", nil).is("")
	c.act("/channel/create?topic=t&channel=c")
	going := c.byID(c.first().Leader)
	going.post("/pub?topic=t&partition=0", "a").is("OK")
	c.await("/cluster/stats", "stable", true)

	c.completes("/topic/tombstone?topic=t&node=%s", going.address)
	if lookup := c.get("/lookup?topic=t").body; strings.Contains(lookup, going.node.TCPAddress()) {
		t.Errorf("the node is still in %s", lookup)
	}
	going.post("/topic/delete?topic=t", "").fails(409, "TOMBSTONED", "every node") // as nsqadmin goes on to ask
	c.byID(c.first().Leader).expect("t", stored{Body: "a"})
	c.completes("/topic/tombstone?topic=t&restore=true&node=%s", going.address)
	if stats := c.get("/cluster/stats").body; strings.Contains(stats, `"pinned":true`) {
		t.Errorf("a partition is still pinned in %s", stats)
	}

	c.act("/topic/create?topic=a&replicator=1")
	only := c.byID(c.first().Leader)
	c.post("/topic/tombstone?topic=a&node="+only.address, "").fails(409, "NO_OTHER_REPLICA", "a/0")
	only.post("/topic/delete?topic=a", "").fails(409, "TOMBSTONED", "every node")
	c.act("/topic/delete?topic=a")
	going.act("/topic/delete?topic=t")
	c.post("/topic/tombstone?topic=a", "").fails(400, "MISSING_ARG_NODE", "node")
}
