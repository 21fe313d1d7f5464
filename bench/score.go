package main

import "slices"

// metric is something that a round measures.
type metric int

const (
	rate   metric = iota // messages a second
	cpu                  // the broker's µs per message
	memory               // the broker's peak resident MB
	p50                  // µs from publish to handler
	p99
	gap      // ms: the longest that a publisher went without a confirm, across a fault
	failures // publishes that returned an error, across a fault
	metricCount

	// loadMetrics counts those that a row without a fault measures.
	loadMetrics = gap
)

// figures holds a value for each metric, or zero where it was not measured.
type figures [metricCount]float64

func (m metric) better(a, b float64) bool {
	if m == rate {
		return a > b
	}
	return a < b
}

// outcome is how one system did on one row.
type outcome struct {
	rounds  []figures
	missing bool // its program was not found
	failed  bool
}

// outcomes holds a row's outcomes by system name, but none for systems left out by a filter.
type outcomes map[string]outcome

// median is zero if the metric was not measured, or if any round failed.
func (o outcome) median(m metric) float64 {
	n := len(o.rounds)
	if n == 0 || o.failed {
		return 0
	}
	values := make([]float64, n)
	for i, round := range o.rounds {
		values[i] = round[m]
	}
	slices.Sort(values)
	return (values[(n-1)/2] + values[n/2]) / 2
}

// target is a ratio to a baseline: the best among the peers and the fixed
// figure, if there is one. A rate must reach the ratio; a cost must stay below it.
type target struct {
	metric metric
	peers  []system
	fixed  float64
	ratio  float64
}

type verdict string

const (
	met     verdict = "met"
	missed  verdict = "missed"
	skipped verdict = "skipped" // a figure is absent, so the target is not met
)

type judgement struct {
	verdict         verdict
	value, baseline float64
	against         string // where the baseline comes from, or whose figure is absent
}

func (t target) judge(subject system, results outcomes) judgement {
	j := judgement{verdict: missed, value: results[subject.name].median(t.metric), baseline: t.fixed, against: "fixed"}
	if j.value == 0 {
		return judgement{verdict: skipped, against: subject.name}
	}
	for _, peer := range t.peers {
		value := results[peer.name].median(t.metric)
		if value == 0 {
			return judgement{verdict: skipped, value: j.value, against: peer.name}
		}
		if j.baseline == 0 || t.metric.better(value, j.baseline) {
			j.baseline, j.against = value, peer.name
		}
	}
	if goal := t.ratio * j.baseline; t.metric.better(j.value, goal) || t.metric == rate && j.value == goal {
		j.verdict = met
	}
	return j
}
