package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
	"text/tabwriter"
	"time"

	"example.com/strand/internal/workload"
)

// stall is the longest waits that ended during one kind of fault.
type stall struct {
	times    int           // that the fault was made
	confirm  time.Duration // from a key's first unconfirmed publish to its next confirm
	delivery time.Duration // from a publish, or the end of its delay, to its first handler
}

// stalls charges each wait to the latest fault.
type stalls struct {
	mu      sync.Mutex
	current string
	longest map[string]stall
}

func newStalls() *stalls { return &stalls{longest: map[string]stall{}} }

func (s *stalls) begin(fault string) {
	s.mu.Lock()
	s.current = fault
	s.mu.Unlock()
	s.add(stall{times: 1})
}

func (s *stalls) waited(w workload.Wait) { s.add(stall{confirm: w.Confirm, delivery: w.Delivery}) }

func (s *stalls) add(seen stall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != "" {
		old := s.longest[s.current]
		s.longest[s.current] = stall{old.times + seen.times, max(old.confirm, seen.confirm), max(old.delivery, seen.delivery)}
	}
}

func (s *stalls) byFault() map[string]stall {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.longest)
}

func report(out io.Writer, ordered, plain workload.Counts, stalls map[string]stall) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nfault\ttimes\tlongest wait for a confirm\tfor a delivery")
	for _, fault := range slices.Sorted(maps.Keys(stalls)) {
		s := stalls[fault]
		fmt.Fprintf(w, "%s\t%d\t%v\t%v\n", fault, s.times, s.confirm.Round(time.Millisecond), s.delivery.Round(time.Millisecond))
	}
	fmt.Fprintln(w, "\nmessages\tordered\tplain")
	plainRows := rowsOf(plain)
	for i, r := range rowsOf(ordered) {
		fmt.Fprintf(w, "%s\t%s\t%s\n", r.name, r.value, plainRows[i].value)
	}
	return w.Flush()
}

type row struct{ name, value string }

func rowsOf(c workload.Counts) []row {
	count := strconv.Itoa
	final := func(n int) string {
		if !c.Drained {
			return "not known: the run ended early"
		}
		return count(n)
	}
	return []row{
		{"confirmed", count(c.Confirmed)},
		{"  handled", count(c.Handled)},
		{"  found dead", final(c.Dead)},
		{"  lost", final(c.Lost)},
		{"failed", count(c.Refused + c.Unknown)},
		{"  with outcome unknown", count(c.Unknown)},
		{"published with a delay", count(c.Delayed)},
		{"requeued with a delay", count(c.Requeued)},
		{"  seen to be held", count(c.Held)},
		{"  requeues lost to faults", count(c.RequeuesLost)},
		{"early", count(c.Early)},
		{"repeated", count(c.Repeated)},
		{"dead letters repeated", final(c.DeadAgain)},
		{"reordered", count(c.Reordered)},
		{"stored twice", final(c.StoredTwice)},
		{"phantom", count(c.Phantom)},
	}
}
