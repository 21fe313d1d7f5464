package nsqserver_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

func TestRDYIsAStandingCap(t *testing.T) {
	s := start(t)
	before := time.Now()
	s.publish("t", numbered("m", 6)...)
	c := s.dial(t, "SUB t c\n")
	c.quiet()
	c.send("RDY 2\n")
	m0, m1 := c.expect("m0", 1), c.expect("m1", 1)
	if m0.time.Before(before) || m0.time.After(time.Now()) {
		t.Fatalf("a message published after %v has the time %v", before, m0.time)
	}
	c.send("RDY 2\n")
	c.quiet()
	c.send(m1.fin())
	m2 := c.expect("m2", 1)
	c.quiet()

	c.send("RDY 0\n", m0.fin(), m2.fin())
	c.quiet()
	c.send("RDY\n")
	c.expect("m3", 1)
	c.quiet()
}

func TestCLSStopsDeliveryButNotAnswers(t *testing.T) {
	s := start(t)
	s.publish("t", "a", "b", "c")
	c := s.dial(t, "SUB t c\n")
	c.send("RDY 2\n")
	a, b := c.expect("a", 1), c.expect("b", 1)
	c.send("CLS\n", "TOUCH 0000000000000009\n")
	c.response(wire.CloseWait)
	c.refused(wire.TouchFailed, "not in flight")
	c.send("RDY 9999\n", "TOUCH "+a.id+"\n", a.fin(), "REQ "+b.id+" 0\n")
	c.quiet()
	c.send("CLS\n")
	c.refused(wire.Invalid, "CLS")
	c.closed()
	sameSet(t, s.consume("t", 2), []string{"b", "c"})
}

func TestAnswersForMessagesNotInFlight(t *testing.T) {
	s := start(t)
	for topic, hello := range map[string]string{"classic": asClassic, "partitioned": asPartitioned} {
		s.publish(topic, "x")
		holder, other := s.dial(t, hello, "SUB "+topic+" c\n"), s.dial(t, hello, "SUB "+topic+" c\n")
		holder.send("RDY 1\n")
		m := holder.expect("x", 1)
		for _, id := range []string{m.id, "zzzzzzzzzzzzzzzz", "ffffffffffffffff", u64(0) + u64(0)} {
			other.send("FIN "+id+"\n", "REQ "+id+" 0\n", "TOUCH "+id+"\n")
			other.refused(wire.FinFailed, "not in flight")
			other.refused(wire.ReqFailed, "not in flight")
			other.refused(wire.TouchFailed, "not in flight")
		}
		holder.send(m.fin())
		holder.quiet()
		holder.send(m.fin())
		holder.refused(wire.FinFailed, "0000000000000001")
		holder.quiet()
	}
}

// The ids pass through '\n', '\r' and ' ', and their trace halves are made of them.
func TestBinaryIDsMayHoldAnyByte(t *testing.T) {
	s := start(t)
	const n, trace = 40, "\n \r\n \n \r"
	c := s.dial(t)
	c.send(cmd("MPUB_TRACE t", i32(n)+strings.Repeat(sized(trace+"x"), n)))
	c.receipt()
	c.ok("SUB t c 0\n")
	c.send("RDY 1\n")
	for i := range uint64(n) {
		m := c.expect("x", 1)
		equal(t, "id", m.id, u64(i+1)+trace)
		c.send("TOUCH "+m.id+"\n", "REQ "+m.id+" -5\n")
		for _, b := range []byte(c.expect("x", 2).fin()) {
			c.send(string([]byte{b}))
		}
	}
	c.quiet()
	s.awaitDrained("t")
}

func TestLowRDYStarvesNoPartition(t *testing.T) {
	s := start(t)
	const partitions, backlog = 8, 50
	s.createTopic("t", partitions)
	for p := range partitions {
		s.publish(fmt.Sprint("t ", p), numbered("m", backlog)...)
	}
	c := s.dial(t, "SUB t c\n")
	c.send("RDY 1\n")
	served := map[message.Partition]bool{}
	for range 2 * partitions {
		m := c.message()
		served[m.hexID(t).Partition()] = true
		c.send(m.fin())
	}
	equal(t, "partitions served", len(served), partitions)
}

// The timeout is far beyond the test's patience.
func TestDisconnectRequeuesAtOnce(t *testing.T) {
	s := start(t)
	s.publish("t", "a", "b", "c")
	first, second := s.dial(t, "SUB t c\n"), s.dial(t, "SUB t c\n")
	first.send("RDY 3\n")
	a := first.expect("a", 1)
	first.expect("b", 1)
	first.expect("c", 1)
	second.send("RDY 3\n")
	first.send(a.fin())
	must(t, first.Close())
	second.expect("b", 2)
	second.expect("c", 2)
	second.quiet()
}

func TestDeletingDropsConsumers(t *testing.T) {
	s := start(t)
	one, other := s.dial(t, "SUB t one\n"), s.dial(t, "SUB t other\n")
	must(t, s.Broker().DeleteChannel(t.Context(), "t", "one"))
	one.refused(wire.SubFailed, "channel")
	one.closed()
	other.quiet()
	must(t, s.Broker().DeleteTopic(t.Context(), "t"))
	other.refused(wire.SubFailed, "")
	other.closed()
}

// Bursts of FINs make the reader nap. A lone one afterwards must still wake it.
func TestLoneFINIsTakenAfterABurst(t *testing.T) {
	s := start(t)
	const window, bursts, each = 400, 20, 50
	s.publish("t", numbered("m", window+bursts*(each+1))...)
	c := s.dial(t, "SUB t c\n")
	c.send("RDY 400\n")
	var held []delivery
	for range window {
		held = append(held, c.message())
	}
	for range bursts {
		for _, n := range []int{each, 1} {
			var fins []string
			for _, m := range held[:n] {
				fins = append(fins, m.fin())
			}
			c.send(fins...)
			for held = held[n:]; len(held) < window; {
				held = append(held, c.message())
			}
		}
	}
	equal(t, "messages finished", s.consumers("t")[0].Finishes, bursts*(each+1))
}
