package main

import (
	"strconv"
	"strings"
	"testing"

	"example.com/strand/clients/nsq"
)

// Each script plays deliveries to an order whose events are 5, 6 and 7. A
// delivery finishes, unless it is marked as failing (!) or still running (+).
func TestTrackerJudgesDeliveries(t *testing.T) {
	for script, want := range map[string]counts{
		"5 6 7":         {finished: 3},
		"5! 5 5 6 7 7":  {finished: 3, retries: 1, repeats: 2},
		"3 4 5":         {finished: 1, leftovers: 2},
		"6":             {violations: 1},
		"5! 6":          {retries: 1, violations: 1},
		"5+ 5":          {violations: 1},
		"5 6! 5":        {finished: 1, retries: 1, violations: 1},
		"5 6 7 6":       {finished: 3, violations: 1},
		"5 6 7 8":       {finished: 3, violations: 1},
		"5 6-corrupted": {finished: 1, violations: 1},
	} {
		tracker := newTracker()
		for id := 5; id <= 7; id++ {
			e, err := tracker.expect(t.Context(), id, "a", []byte(strconv.Itoa(id)))
			if err != nil {
				t.Fatal(err)
			}
			tracker.confirm(e, nsq.NewMessageID(id))
		}
		errs := 0
		for step := range strings.FieldsSeq(script) {
			e, err := tracker.begin(t.Context(), "a", nsq.NewMessageID(step[0]-'0'), []byte(strings.TrimRight(step, "!+")))
			if err != nil {
				errs++
			} else if e != nil && !strings.HasSuffix(step, "+") {
				tracker.end(e, !strings.HasSuffix(step, "!"))
			}
		}
		want.read, want.confirmed = 3, 3
		if got := tracker.counts(); got != want || errs != want.violations {
			t.Errorf("%s: got %s and %d errors, want %s", script, got, errs, want)
		}
	}
}
