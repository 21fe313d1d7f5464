package workload

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/strand/clients/nsq"
)

// play runs steps on one key. A letter is a publish that is confirmed (c), refused
// (r), of unknown outcome (u) or still pending (p). With a message's number after
// it: a late confirm (C), a handler that begins (b), ends (e) or does both (h), and
// the audit finding it in its own place (a) or in another (A); a handler that rejects
// it (x), and a dead letter that says so (d) or does not (D).
func play(c *checker, steps string) {
	for step := range strings.FieldsSeq(steps) {
		var l label
		_, _ = fmt.Sscan(step[1:], &l.sequence)
		switch step[0] {
		case 'p':
			c.send(0)
		case 'c', 'r', 'u':
			c.settle(c.send(0), map[byte]outcome{'c': confirmed, 'r': refused, 'u': unknown}[step[0]])
		case 'C':
			c.settle(l, confirmed)
		case 'b':
			c.handOut(l)
		case 'e':
			c.handle(l, false)
		case 'h', 'x':
			c.handOut(l)
			c.handle(l, step[0] == 'x')
		case 'd', 'D':
			c.bury(l, step[0] == 'd')
		case 'a':
			c.audit(l, nsq.NewMessageID(l.sequence))
		case 'A':
			c.audit(l, nsq.NewMessageID(l.sequence+100))
		}
	}
}

func TestCounts(t *testing.T) {
	for _, test := range []struct {
		name, steps string
		want        Counts
		broken      string
	}{
		{"all is well", "c c h0 h1 a1 a0", Counts{Confirmed: 2}, ""},
		{"handled before its confirm", "p h0 C0 a0", Counts{Confirmed: 1}, ""},
		{"failed ones may be absent", "r u c h2 a2", Counts{Confirmed: 1, Refused: 1, Unknown: 1}, ""},
		{"an unknown one may come late", "u c h1 h0 a1 a0", Counts{Confirmed: 1, Unknown: 1}, ""},
		{"repeated", "c c h0 h0 h1 h1 a0 a1", Counts{Confirmed: 2, Repeated: 2}, ""},
		{"a slow handler outlasts its repeat", "c c b0 h0 h1 e0 a0 a1", Counts{Confirmed: 2, Repeated: 1}, ""},
		{"the audit gets a delivery again", "c h0 a0 a0", Counts{Confirmed: 1}, ""},
		{"never handled", "c c h0 a0 a1", Counts{Confirmed: 2, Lost: 1}, "lost: message 1 of key 0"},
		{"handled but no longer stored", "c h0", Counts{Confirmed: 1, Lost: 1}, "found by the audit: false"},
		{"swapped", "c c h1 h0 a0 a1", Counts{Confirmed: 2, Reordered: 1}, "message 1 of key 0 was handed out before message 0"},
		{"overlapping", "c c b0 b1 e0 e1 a0 a1", Counts{Confirmed: 2, Reordered: 1}, "reordered"},
		{"swapped across a failed one", "c u c h2 h0 a0 a2", Counts{Confirmed: 2, Unknown: 1, Reordered: 1}, "reordered"},
		{"stored twice", "c h0 a0 A0 A0", Counts{Confirmed: 1, StoredTwice: 1}, "stored twice"},
		{"an unknown one stored twice", "u a0 A0", Counts{Unknown: 1, StoredTwice: 1}, "stored twice"},
		{"refused but stored", "r a0", Counts{Refused: 1, Phantom: 1}, "was refused, but is stored"},
		{"a rejection moves its key on", "c c x0 h1 a0 a1 d0", Counts{Confirmed: 2, Dead: 1}, ""},
		{"dead twice", "c x0 x0 a0 d0 d0", Counts{Confirmed: 1, Dead: 1, Repeated: 1, DeadAgain: 1}, ""},
		{"rejected and gone", "c x0 a0", Counts{Confirmed: 1, Lost: 1}, "not in the dead-letter topic"},
		{"dead unasked", "c h0 a0 d0", Counts{Confirmed: 1, Phantom: 1}, "rejected: false"},
		{"dead with no reason", "c x0 a0 D0", Counts{Confirmed: 1, Lost: 1, Phantom: 1}, "says so: false"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newChecker(1, true)
			play(c, test.steps)
			if early := c.counts(); early.Lost != 0 {
				t.Errorf("%d count as lost before the drain", early.Lost)
			}
			c.drained()
			got := c.counts()
			if err := got.Verdict(); (err == nil) != (test.broken == "") || err != nil && !strings.Contains(err.Error(), test.broken) {
				t.Errorf("the verdict is %v, want %q", err, test.broken)
			}
			if unhandled, unaudited, unburied := c.missing(); unhandled+unaudited+unburied != got.Lost {
				t.Errorf("%d, %d and %d are awaited, but %d are lost", unhandled, unaudited, unburied, got.Lost)
			}
			test.want.Handled = test.want.Confirmed - test.want.Dead - test.want.Lost
			got.examples, test.want.Drained = nil, true
			if diff := cmp.Diff(test.want, got, cmp.AllowUnexported(Counts{})); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAPlainLoadHasNoOrder(t *testing.T) {
	c := newChecker(1, false)
	play(c, "c c h1 h0")
	must(t, c.counts().Verdict())
}

func TestEarlyPublish(t *testing.T) {
	c := newChecker(1, false)
	c.arrive(label{}, time.Second, time.Second)
	must(t, c.counts().Verdict())
	c.arrive(label{}, time.Second, time.Second-1)
	if got := c.counts(); got.Early != 1 || got.Verdict() == nil {
		t.Errorf("got %+v", got)
	}
}

func TestEarlyRequeue(t *testing.T) {
	const delay = time.Second
	for name, test := range map[string]struct {
		held, attempts uint16
		at             time.Duration
		returns        int
		early, lost    int
	}{
		"on time":                   {1, 2, delay, 1, 0, 0},
		"held, and early":           {1, 2, delay - 1, 1, 1, 0},
		"lost with its connection":  {0, 2, 1, 1, 0, 1},
		"forgotten by a new leader": {1, 1, 1, 1, 0, 1},
		"never takes hold":          {0, 2, 1, maxLostRequeues + 1, 1, maxLostRequeues},
	} {
		c := newChecker(1, false)
		c.putOff(label{}, 1, delay, 0)
		c.hold(label{}, test.held)
		again := 0
		for range test.returns {
			if c.putOff(label{}, test.attempts, delay, test.at) {
				again++
			}
		}
		got := c.counts()
		if got.Requeued != 1 || got.Early != test.early || got.RequeuesLost != test.lost || again != test.lost || (got.Verdict() != nil) != (test.early > 0) {
			t.Errorf("%s: requeued %d more times, with %+v", name, again, got)
		}
	}
}

func TestKeysAreIndependent(t *testing.T) {
	c := newChecker(2, true)
	c.settle(c.send(1), confirmed)
	play(c, "c c h0 h1")
	if got := c.counts(); got.Reordered != 0 {
		t.Errorf("got %+v", got)
	}
	if c.sent(label{1, 1}) || c.sent(label{2, 0}) || !c.sent(label{1, 0}) {
		t.Error("sent is wrong about what was sent")
	}
}
