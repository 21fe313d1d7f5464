package main

import (
	"slices"
	"strings"
	"testing"
)

// scored is an outcome whose rounds have these values for every metric.
func scored(values ...float64) outcome {
	var o outcome
	for _, v := range values {
		f := figures{}
		for m := range metricCount {
			f[m] = v
		}
		o.rounds = append(o.rounds, f)
	}
	return o
}

func of(rounds ...figures) outcome { return outcome{rounds: rounds} }

func rowNamed(name string) row {
	return rows[slices.IndexFunc(rows, func(r row) bool { return r.name == name })]
}

func TestMedian(t *testing.T) {
	for want, values := range map[float64][]float64{0: {}, 7: {7}, 5: {900, 1, 5}, 3: {4, 1, 9, 2}} {
		if got := scored(values...).summary(median)[rate]; got != want {
			t.Errorf("median of %v is %v, want %v", values, got, want)
		}
	}
}

func TestVerdicts(t *testing.T) {
	failed := scored(1)
	failed.failed = true
	for _, c := range []struct {
		name, row string
		target    int
		results   outcomes
		want      judgement
	}{
		{"only named peers count", "stream", 0, outcomes{"strand": scored(100), "nsqd": scored(10), "jetstream": scored(50)}, judgement{met, 100, 10, "nsqd", ""}},
		{"fastest peer", "blocking", 0, outcomes{"strand": scored(99), "nsqd": scored(10), "jetstream": scored(50), "rabbitmq": scored(5)}, judgement{missed, 99, 50, "jetstream", ""}},
		{"one peer missing", "blocking", 0, outcomes{"strand": scored(99), "nsqd": scored(1), "jetstream": scored(1), "rabbitmq": {missing: true}}, judgement{skipped, 99, 0, "rabbitmq", ""}},
		{"peer failed", "stream", 0, outcomes{"strand": scored(99), "nsqd": failed}, judgement{skipped, 99, 0, "nsqd", ""}},
		{"below the floor", "ordered", 0, outcomes{"strand": scored(39_000), "strand-16": scored(1_000)}, judgement{missed, 39_000, 4_000, "fixed", ""}},
		{"above the floor", "ordered", 0, outcomes{"strand": scored(45_000), "strand-16": scored(5_000)}, judgement{missed, 45_000, 5_000, "strand-16", ""}},
		{"below both", "latency", 0, outcomes{"strand": scored(3), "jetstream-sync": scored(4), "rabbitmq-sync": scored(5)}, judgement{met, 3, 4, "jetstream-sync", ""}},
		{"a tie is not below", "latency", 1, outcomes{"strand": scored(4), "jetstream-sync": scored(5), "rabbitmq-sync": scored(4)}, judgement{missed, 4, 4, "rabbitmq-sync", ""}},
		{"over half the CPU", "go-nsq-stream", 1, outcomes{"strand": scored(6), "nsqd-disk": scored(10)}, judgement{missed, 6, 10, "nsqd-disk", ""}},
		{"small memory", "backlog", 0, outcomes{"strand": scored(49)}, judgement{met, 49, 50, "fixed", ""}},
		{"memory not measured", "backlog", 0, outcomes{"strand": of(figures{rate: 1})}, judgement{skipped, 0, 0, "strand", ""}},
		{"against its own rate", "delayed", 1, outcomes{"strand": of(figures{rate: 79, rateBefore: 100})}, judgement{missed, 79, 100, "messages/s before", ""}},
		{"the second system", "due", 1, outcomes{"strand": scored(10_000), "strand-indexed": of(figures{lateP99: 5, dueRate: 10_000})}, judgement{met, 5, 20, "fixed", ""}},
		{"too few fell due", "due", 0, outcomes{"strand": of(figures{lateP99: 5, dueRate: 9_000})}, judgement{missed, 5, 20, "fixed", "9000 due/s is under 9900"}},
		{"no drops", "traced-stream", 0, outcomes{"strand-traced": of(figures{rate: 5, droppedShare: 0}), "strand": scored(10)}, judgement{met, 5, 10, "strand", ""}},
		{
			"drops in one round", "traced-stream", 0,
			outcomes{"strand-traced": of(figures{rate: 9, droppedShare: 0}, figures{rate: 9, droppedShare: 1.5}, figures{rate: 9, droppedShare: 0}), "strand": scored(10)},
			judgement{missed, 9, 10, "strand", "1.50 % dropped is over 1"},
		},
	} {
		r := rowNamed(c.row)
		if got := r.targets[c.target].judge(r.systems, c.results); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestReport(t *testing.T) {
	var out strings.Builder
	err := report(&out, []row{rowNamed("stream"), rowNamed("large"), rowNamed("failover-kill"), rowNamed("traced-stream")}, map[string]outcomes{
		"stream":        {"strand": scored(120), "nsqd": scored(10)},
		"large":         {"strand": scored(120), "nsqd": {missing: true}, "rabbitmq": {failed: true}},
		"failover-kill": {"strand": scored(30, 150, 20)},
		"traced-stream": {"strand-traced": scored(8), "strand": scored(10)},
	})
	if err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"stream strand 120 120.00 120.0", "large nsqd skipped", "large rabbitmq FAILED",
		"120 10 (nsqd) 12.00x >= 10x met", "120 n/a (nsqd) n/a >= 2x skipped", "2 of 4 targets met",
		">= 0.5x missed: 8.00 % dropped is over 1",
		"failover-kill strand 30 150 200", "gap ms 30 100 (fixed) 0.30x < 1x met",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}
