package broker_test

import (
	"testing"
	"time"

	"example.com/strand/internal/broker"
)

func shortRetention(c *broker.Config) { c.Retention = time.Minute }

func TestRetentionTakesOnlyWhatEveryChannelHasFinished(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		want := numbered("", 0, 200)
		r.publish(want...)
		time.Sleep(2 * time.Minute)
		if start := r.partitionStats().Start; start != 0 {
			t.Fatalf("a topic with no channel lost its first %d messages", start)
		}

		fast, slow, peek := r.subscribe("fast", 50), r.subscribe("slow", 100), r.subscribe("peek#ephemeral", 0)
		more := numbered("", 200, 400)
		r.publish(more...)
		sameBodies(t, fast.drain(), append(want, more...))
		slow.SetReady(0)
		slow.finish(slow.expect(more[:100]...)...)
		time.Sleep(30 * time.Second)
		if start := r.partitionStats().Start; start < 150 || start > 200 {
			t.Errorf("the log starts at %d; only the first 200 are old enough to go", start)
		}
		time.Sleep(time.Minute)
		start := int(r.partitionStats().Start)
		if start < 250 || start > 300 {
			t.Errorf("the log starts at %d; the slow channel is at 300", start)
		}
		peek.SetReady(50)
		sameBodies(t, peek.drain(), numbered("", start, 400))

		r.powerCut()
		sameBodies(t, r.subscribe("slow", 50).drain(), more[100:])
		time.Sleep(3 * time.Second)
		if s := r.partitionStats(); s.Start != 400 || s.DiskBytes > 1<<10 {
			t.Errorf("with all finished, the log starts at %d and has %d bytes", s.Start, s.DiskBytes)
		}
		r.powerCut()
		r.publish("next")
		if id := r.subscribe("fast", 1).expect("next")[0].id; id.Offset() != 400 {
			t.Errorf("offsets went on from %d", id.Offset())
		}
	}, shortRetention)
}
