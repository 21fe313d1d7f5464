package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	"example.com/strand/internal/workload"
)

// stall is the longest waits that ended during one kind of fault.
type stall struct {
	times    int           // that the fault was made
	confirm  time.Duration // from a key's first unconfirmed publish to its next confirm
	delivery time.Duration // from a publish to its first handler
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

func report(out io.Writer, c workload.Counts, stalls map[string]stall) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nfault\ttimes\tlongest wait for a confirm\tfor a delivery")
	for _, fault := range slices.Sorted(maps.Keys(stalls)) {
		s := stalls[fault]
		fmt.Fprintf(w, "%s\t%d\t%v\t%v\n", fault, s.times, s.confirm.Round(time.Millisecond), s.delivery.Round(time.Millisecond))
	}
	fmt.Fprintf(w, "\nconfirmed\t%d\nfailed\t%d (%d with outcome unknown)\n", c.Confirmed, c.Refused+c.Unknown, c.Unknown)
	lost := fmt.Sprint(c.Lost)
	storedTwice := fmt.Sprint(c.StoredTwice)
	if !c.Drained {
		lost, storedTwice = "not known: the run ended early", "not known"
	}
	fmt.Fprintf(w, "lost\t%s\nrepeated\t%d\nreordered\t%d\nstored twice\t%s\nphantom\t%d\n", lost, c.Repeated, c.Reordered, storedTwice, c.Phantom)
	return w.Flush()
}
