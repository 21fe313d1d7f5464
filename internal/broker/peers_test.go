package broker_test

import (
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"example.com/strand/internal/codec"
	"example.com/strand/internal/replication"
)

// FuzzPeerFrames gives a frame to a leader with a guest, and to a follower with a relay.
func FuzzPeerFrames(f *testing.F) {
	const replicate, publish, receipt, guest, host, unknown = 0, 1, 2, 3, 4, 5
	fields := func(values ...uint64) []byte { return codec.Append(nil, values...) }
	records := batchOf("A1", "2").Records
	f.Add(uint8(replicate), slices.Concat((&replication.Message{Topic: 1, Epoch: 1}).Encode(nil)...))
	f.Add(uint8(publish), codec.AppendBytes(fields(9, 1, 0, 1, 7, 1, 0), records))
	f.Add(uint8(publish), codec.AppendBytes(fields(9, 1, math.MaxUint64, math.MaxUint64, 7, 0, 1), records))
	f.Add(uint8(receipt), codec.AppendBytes(fields(9, 1, 0, 5, 200), []byte("no")))
	const verbRuns = 8
	f.Add(uint8(host), codec.AppendBytes(fields(verbRuns, 2, 1, 1, 0, 0, 1, 2), records))
	f.Add(uint8(host), codec.AppendBytes(fields(verbRuns, 2, 1, 1, 0, 0, 1, 2), records[:len(records)-1]))
	f.Add(uint8(unknown), []byte{})
	for verb := range uint64(16) {
		for _, kind := range []uint8{guest, host} {
			f.Add(kind, fields(verb, 1))
			f.Add(kind, fields(verb, math.MaxUint64))
			f.Add(kind, fields(verb, 1, 1, math.MaxUint32))
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, payload []byte) {
		simulateCluster(t, 2, 1, func(t *testing.T, c *cluster) {
			c.createTopic(1, 2, false, "c")
			leader, follower := c.leader(0), c.others(0)[0]
			leader.publish("1", "2")
			s := follower.subscribe("c", 1)
			s.await("1")

			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			atLeader, atFollower := leader.ReceiveFrame(follower.id, kind, payload), follower.ReceiveFrame(leader.id, kind, payload)
			s.SetReady(10)
			time.Sleep(lull)
			runtime.ReadMemStats(&after)
			if spent := after.TotalAlloc - before.TotalAlloc; spent > 16<<20+100*uint64(len(payload)) {
				t.Fatalf("%d bytes cost %d", len(payload), spent)
			}
			if kind >= unknown && (atLeader == nil || atFollower == nil) {
				t.Fatalf("a frame of kind %d was taken", kind)
			}
		})
	})
}
