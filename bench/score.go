package main

import "slices"

// outcome is how one system did on one row.
type outcome struct {
	rounds  []figures
	missing bool // its program was not found
	failed  bool
}

// outcomes holds a row's outcomes by system name, but none for systems left out by a filter.
type outcomes map[string]outcome

// summary reduces each metric's values to one. It is empty if any round failed.
func (o outcome) summary(reduce func([]float64) float64) figures {
	if o.failed {
		return nil
	}
	values := map[metric][]float64{}
	for _, round := range o.rounds {
		for m, value := range round {
			values[m] = append(values[m], value)
		}
	}
	summary := figures{}
	for m, list := range values {
		summary[m] = reduce(list)
	}
	return summary
}

func median(values []float64) float64 {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// target is a ratio to a baseline: the best among the fixed figure, if there is
// one, and the others named. A rate must reach the ratio; a cost must stay below it.
type target struct {
	subject int // among the row's systems
	metric  metric
	peers   []system
	own     []metric // of the subject
	fixed   float64
	ratio   float64
	// provided must hold in every round, or the target is missed.
	provided []bound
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
	breach          string // of a proviso
}

func (t target) judge(systems []system, results outcomes) judgement {
	subject := systems[t.subject].name
	medians := results[subject].summary(median)
	value, measured := medians[t.metric]
	if !measured {
		return judgement{verdict: skipped, against: subject}
	}
	type rival struct {
		name    string
		figures figures
		metric  metric
	}
	var rivals []rival
	for _, peer := range t.peers {
		rivals = append(rivals, rival{peer.name, results[peer.name].summary(median), t.metric})
	}
	for _, m := range t.own {
		rivals = append(rivals, rival{m.String(), medians, m})
	}
	j := judgement{verdict: missed, value: value, baseline: t.fixed, against: "fixed"}
	for _, r := range rivals {
		baseline, measured := r.figures[r.metric]
		if !measured {
			return judgement{verdict: skipped, value: value, against: r.name}
		}
		if j.baseline == 0 || t.metric.better(baseline, j.baseline) {
			j.baseline, j.against = baseline, r.name
		}
	}
	for _, round := range results[subject].rounds {
		if err := checkBounds(t.provided, round); err != nil {
			j.breach = err.Error()
			return j
		}
	}
	if goal := t.ratio * j.baseline; t.metric.better(value, goal) || t.metric == rate && value == goal {
		j.verdict = met
	}
	return j
}
