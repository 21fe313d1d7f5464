package main

import (
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/workload"
)

func TestReport(t *testing.T) {
	s := newStalls()
	s.begin("kill")
	s.waited(workload.Wait{Confirm: 2 * time.Second})
	s.waited(workload.Wait{Confirm: time.Second, Delivery: 3 * time.Second})
	ordered := workload.Counts{Confirmed: 9, Handled: 7, Dead: 2, StoredTwice: 1, Drained: true}
	plain := workload.Counts{Confirmed: 5, Early: 3}
	var out strings.Builder
	if err := report(&out, ordered, plain, s.byFault()); err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"kill 1 2s 3s ", "confirmed 9 5 ", "handled 7 0 ", "found dead 2 ", "lost 0 not known", "early 0 3 ", "reordered 0 ", "stored twice 1 "} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}
