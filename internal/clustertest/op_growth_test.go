package clustertest

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"net/http"
	"testing"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/loopback"
	"example.com/strand/internal/message"
	"example.com/strand/internal/proctest"
	"example.com/strand/internal/workload"
)

const (
	pauseWork   = "/channel/pause?topic=" + topic + "&channel=" + workload.WorkChannel
	unpauseWork = "/channel/unpause?topic=" + topic + "&channel=" + workload.WorkChannel
)

func expandTo(partitions int) string {
	return fmt.Sprintf("/topic/partition/expand?topic=%s&partition_num=%d", topic, partitions)
}

// awaitUse waits until each of the partitions has had a message, at a leader among the nodes.
func awaitUse(t *testing.T, nodes []string, partitions ...message.Partition) {
	t.Helper()
	for _, number := range partitions {
		eventually(t, fmt.Sprint("a message in partition ", number), func() bool {
			for _, address := range nodes {
				var s struct {
					Topics []struct {
						Messages int `json:"message_count"`
					}
				}
				body, err := loopback.Call(t.Context(), http.MethodGet, address, fmt.Sprintf("/stats?format=json&topic=%s&partition=%d", topic, number))
				if err == nil && json.Unmarshal(body, &s) == nil && len(s.Topics) > 0 && s.Topics[0].Messages > 0 {
					return true
				}
			}
			return false
		})
	}
}

func (r *rig) nodeHTTPAddresses() (addresses []string) {
	for _, m := range r.Nodes() {
		addresses = append(addresses, m.HTTPAddress)
	}
	return addresses
}

// homesOf returns the partitions, out of count, of the keys that traffic.send makes.
func homesOf(name string, keys, count int) (homes []message.Partition) {
	for i := range keys {
		homes = append(homes, message.PartitionOf(fmt.Append(nil, name, "-", i), count))
	}
	return homes
}

func TestPlainTopicGrowsToAnyCount(t *testing.T) {
	r, tr := startRig(t, setup{}), newTraffic(t)
	r.post("/topic/delete?topic=" + topic)
	must(t, r.CreateTopic(t.Context(), topic, 2, 3))
	must(t, tr.classicConsumer().ConnectToNSQLookupds(r.LookupAddresses()))
	tr.send("own", 2, tr.ownProducer(r.LookupAddresses()[0]))
	tr.send("tcp", 2, tr.classicProducer(r.Nodes()[0].TCPAddress))
	tr.send("http", 1, overHTTP(r.Nodes()[1].HTTPAddress, false))
	for _, count := range []int{3, 5} {
		tr.flows()
		r.post(expandTo(count))
	}
	awaitUse(t, r.nodeHTTPAddresses(), 0, 1, 2, 3, 4)
	tr.finish()
	tr.wantNoFailure()
	r.verify()
}

func TestOrderedTopicGrowsTwiceOverABacklog(t *testing.T) {
	r := startRig(t, setup{})
	l := r.startLoad()
	r.post(pauseWork)
	for _, count := range []int{2, 6} {
		l.flows()
		r.post(expandTo(count))
	}
	l.flows()
	r.post(unpauseWork)
	awaitUse(t, r.nodeHTTPAddresses(), message.PartitionOf([]byte("0"), 6), message.PartitionOf([]byte("1"), 6))
	r.verifyWithNoErrors(l)
}

func TestLeaderDiesWhileItsTopicGrows(t *testing.T) {
	r := startRig(t, setup{partitions: 2})
	l := r.startLoad()
	r.post(pauseWork)
	l.flows()

	// A frozen leader cannot write its barrier, so its successor must.
	leader, _ := r.roles()
	leader.Pause()
	grown := make(chan error, 1)
	go func() { grown <- r.Post(t.Context(), expandTo(4)) }()
	r.await("the new partitions", func(s stats) bool { return len(s.Partitions(topic)) == 4 })
	leader.Kill()
	if err := <-grown; err != nil {
		r.post(expandTo(4)) // it may give up before the election ends
	}
	l.flows()
	r.post(unpauseWork)
	r.verifyWithNoErrors(l)
}

func TestGrowthKeepsTheOrderOfStockKeys(t *testing.T) {
	if ranWithoutDetector(t) {
		return
	}
	r, tr := startRig(t, setup{}), newTraffic(t)
	lookup := r.LookupAddresses()[0]
	must(t, tr.classicConsumer().ConnectToNSQLookupd(lookup))
	tr.send("header", 3, withKeyHeader(tr.youzanProducer(lookup)))
	for _, m := range r.Nodes() {
		tr.send(m.Name, 2, overHTTP(m.HTTPAddress, true))
	}
	tr.flows()
	r.post(pauseWork)
	for _, count := range []int{2, 4} {
		tr.confirms()
		r.post(expandTo(count))
	}
	tr.confirms()
	r.post(unpauseWork)
	awaitUse(t, r.nodeHTTPAddresses(), homesOf("header", 3, 4)...)
	tr.finishInOrder()
	tr.wantNoFailure()
	r.verify()
}

// The routing error makes the producer forget that partition. A key that leads
// there then finds no node, which makes it look the topic up at once.
func TestGrowthKeepsTheOrderOfAProducerThatShards(t *testing.T) {
	if ranWithoutDetector(t) {
		return
	}
	r, tr := startRig(t, setup{partitions: 2}), newTraffic(t)
	lookup := r.LookupAddresses()[0]
	tr.youzanConsumer(lookup, true)
	tr.send("sharded", 8, sharding(tr.youzanProducer(lookup)))
	tr.flows()
	r.post(pauseWork)
	for _, count := range []int{4, 8} {
		tr.confirms()
		r.post(expandTo(count))
		awaitUse(t, r.nodeHTTPAddresses(), homesOf("sharded", 8, count)...)
	}
	tr.confirms()
	r.post(unpauseWork)
	tr.finishInOrder()
	r.verify()
}

func TestGrowthThatWouldReorderIsRefused(t *testing.T) {
	r, tr := startRig(t, setup{partitions: 2}), newTraffic(t)
	r.wantRefusal(expandTo(3), "multiple")
	r.wantRefusal(expandTo(1), "has 2 partitions")
	lookup := r.LookupAddresses()[0]
	must(t, tr.ownProducer(lookup, func(c *nsq.Config) { c.Hasher = fnv.New32a() })("key", []byte("x")))
	r.wantRefusal(expandTo(4), "Hasher")
	if n := len(r.stable().Partitions(topic)); n != 2 {
		t.Fatalf("the topic has %d partitions, want 2", n)
	}
	r.verify()
}

func TestStandaloneTopicGrows(t *testing.T) {
	inTurn(t)
	node := proctest.Start(t, t.TempDir())
	post := func(paths ...string) {
		for _, path := range paths {
			_, err := loopback.Call(t.Context(), http.MethodPost, node.HTTPAddress, path)
			must(t, err)
		}
	}
	post("/topic/create?orderedmulti=true&topic=" + topic)
	post(workload.SetupPaths(topic)...)
	l := newLoad(t, []string{node.HTTPAddress})
	post(pauseWork)
	for _, count := range []int{2, 8} {
		l.flows()
		post(expandTo(count))
	}
	l.flows()
	post(unpauseWork)
	awaitUse(t, []string{node.HTTPAddress}, message.PartitionOf([]byte("0"), 8), message.PartitionOf([]byte("1"), 8))
	l.finishWithNoErrors()
}
