package broker_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// begin publishes through p and does not wait.
func (m *member) begin(p *broker.Publisher, number message.Partition, bodies ...string) *broker.Waiter {
	w := broker.NewWaiter()
	if err := p.Publish(m.t.Context(), topic, number, batchOf(bodies...), w); err != nil {
		w.Confirm(message.Receipt{}, err)
	}
	return w
}

func (m *member) wantFailure(w *broker.Waiter, want error) {
	m.t.Helper()
	if _, err := w.Wait(m.t.Context()); !errors.Is(err, want) {
		m.t.Fatalf("got %v, want %v", err, want)
	}
}

// stallElection starts one that lasts until the node that it returns can hear again.
func (c *cluster) stallElection() *member {
	slow := c.others(0)[1]
	slow.setDeaf(true)
	c.resign(0, c.others(0)[0])
	time.Sleep(lull)
	return slow
}

func TestPublishIsHeldThroughAnElection(t *testing.T) {
	simulateCluster(t, 4, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 3, true, "c")
		via := c.others(0)[2]
		p, slow := via.NewPublisher(nil), c.stallElection()
		bodies := numbered("A", 0, 30)
		var waiters []*broker.Waiter
		for _, body := range bodies {
			waiters = append(waiters, via.begin(p, message.AnyPartition, body))
		}
		time.Sleep(7 * time.Second)
		slow.setDeaf(false)
		for i, w := range waiters {
			if got := via.receipt(w).ID; got != message.NewID(0, 0)+message.ID(i) {
				t.Fatalf("message %d has the id %d", i, got)
			}
		}
		if n := c.stored(); n != len(bodies) {
			t.Fatalf("%d messages are stored, want %d", n, len(bodies))
		}
	})
}

func TestPublishFailsWhenNoLeaderComes(t *testing.T) {
	simulateCluster(t, 4, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 3, true, "c")
		via := c.others(0)[2]
		p, slow := via.NewPublisher(nil), c.stallElection()
		began := time.Now()
		first := via.begin(p, message.AnyPartition, "A1")
		time.Sleep(7 * time.Second)
		second := via.begin(p, message.AnyPartition, "B1")
		via.wantFailure(first, broker.ErrNotWritable)
		if took := time.Since(began); took < 8*time.Second || took >= 10*time.Second {
			t.Fatalf("the publish failed after %v, want 8 s, and before a stock client gives up", took)
		}
		slow.setDeaf(false)
		via.receipt(second) // its own time is not up
		via.publish("A2")
		c.leader(0).subscribe("c", 10).await("A2", "B1")
	})
}

func TestUnansweredPublishIsInDoubt(t *testing.T) {
	simulateCluster(t, 2, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 1, false, "c")
		via := c.others(0)[0]
		w := via.begin(via.NewPublisher(nil), message.AnyPartition, "1")
		c.sever(via, c.leader(0))
		via.wantFailure(w, partition.ErrInDoubt)
		via.wantFailure(via.begin(via.NewPublisher(nil), message.AnyPartition, "2"), broker.ErrNotWritable)
		c.mend()
		via.publish("3")
		c.wantNoTraffic()
	})
}

func TestNamedPartitionIsForwardedOnlyWithNoClient(t *testing.T) {
	simulateCluster(t, 3, 1, func(_ *testing.T, c *cluster) {
		c.createTopic(1, 3, false)
		via := c.others(0)[0]
		via.wantFailure(via.begin(via.NewPublisher(&broker.Client{}), 0, "1"), broker.ErrNotLeader)
		via.receipt(via.begin(via.NewPublisher(nil), 0, "2"))
	})
}

func TestRefusedPublishSparesItsNeighbours(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(1, 3, false, "c")
		via := c.others(0)[0]
		c.leader(0).Config().MaxMsgSize = 10
		p := via.NewPublisher(nil)
		small, large := via.begin(p, message.AnyPartition, "1"), via.begin(p, message.AnyPartition, strings.Repeat("2", 11))
		via.receipt(small)
		if _, err := large.Wait(t.Context()); err == nil || !strings.Contains(err.Error(), "too big") {
			t.Fatalf("got %v, want the leader's refusal", err)
		}
		via.publish("3")
		c.leader(0).subscribe("c", 10).await("1", "3")
	})
}

func TestKeylessPublishesAvoidAShortPartition(t *testing.T) {
	simulateCluster(t, 3, 1, func(t *testing.T, c *cluster) {
		c.createTopic(3, 2, false, "c")
		lost := c.nodes[2]
		lost.stop()
		c.apply(catalog.SetDown{Node: lost.id, Life: 1, Down: true})
		time.Sleep(10 * time.Second)
		short := 0
		for number := range message.Partition(3) {
			if c.placement(number).Short() {
				short++
			}
		}
		if short != 2 {
			t.Fatalf("%d partitions are short, want 2", short)
		}
		began := time.Now()
		for _, m := range c.nodes[:2] {
			m.publish(numbered("", 0, 10)...)
		}
		if took := time.Since(began); c.stored() != 20 || took > time.Second {
			t.Fatalf("%d messages are stored after %v, want 20 with none held", c.stored(), took)
		}
	})
}
