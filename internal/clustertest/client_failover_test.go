package clustertest

import (
	"fmt"
	"testing"
)

// failOver kills the first partition's leader under traffic, and brings it back.
func (r *rig) failOver(tr *traffic, leader *member) {
	r.t.Helper()
	tr.flows()
	leader.Kill()
	tr.flows()
	r.recover()
	tr.finishInOrder()
	r.verify()
}

func TestClassicClientsRideThroughAFailover(t *testing.T) {
	for _, pinned := range []bool{false, true} {
		t.Run(fmt.Sprint("pinned=", pinned), func(t *testing.T) {
			r, tr := startRig(t, setup{partitions: 2}), newTraffic(t)
			leader, followers := r.roles()
			if c := tr.classicConsumer(); pinned {
				must(t, c.ConnectToNSQD(followers[0].TCPAddress))
			} else {
				must(t, c.ConnectToNSQLookupds(r.LookupAddresses()))
			}
			for _, m := range followers {
				tr.send("tcp-"+m.Name, 1, tr.classicProducer(m.TCPAddress))
				tr.send("http-"+m.Name, 2, overHTTP(m.HTTPAddress, true))
			}
			r.failOver(tr, leader)
			tr.wantNoFailure()
		})
	}
}

func TestYouzanClientsRideThroughAFailover(t *testing.T) {
	if ranWithoutDetector(t) {
		return
	}
	for _, ordered := range []bool{false, true} {
		t.Run(fmt.Sprint("ordered=", ordered), func(t *testing.T) {
			r, tr := startRig(t, setup{partitions: 2}), newTraffic(t)
			leader, _ := r.roles()
			lookup := r.LookupAddresses()[0]
			tr.youzanConsumer(lookup, ordered)
			tr.send("sharded", 4, sharding(tr.youzanProducer(lookup)))
			r.failOver(tr, leader)
		})
	}
}

func TestOurConsumerRidesThroughAFailover(t *testing.T) {
	for _, name := range []string{"one in flight", "pinned"} {
		t.Run(name, func(t *testing.T) {
			r, tr := startRig(t, setup{partitions: 3}), newTraffic(t)
			leader, followers := r.roles()
			if name == "pinned" {
				must(t, tr.ownConsumer(8).ConnectToNSQD(followers[0].TCPAddress, -1))
			} else {
				must(t, tr.ownConsumer(1).ConnectToNSQLookupds(r.LookupAddresses()))
			}
			tr.send("own", 4, tr.ownProducer(r.LookupAddresses()[0]))
			r.failOver(tr, leader)
			tr.wantNoFailure()
		})
	}
}
