package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

var metricStyles = [metricCount]struct{ title, format string }{
	rate:     {"messages/s", "%.0f"},
	cpu:      {"CPU µs/message", "%.2f"},
	memory:   {"peak MB", "%.1f"},
	p50:      {"p50 µs", "%.0f"},
	p99:      {"p99 µs", "%.0f"},
	gap:      {"gap ms", "%.0f"},
	failures: {"errors", "%.0f"},
}

func (m metric) format(value float64) string {
	if value == 0 {
		return "n/a"
	}
	return fmt.Sprintf(metricStyles[m].format, value)
}

// report writes the medians, then the targets. results is keyed by row name.
func report(w io.Writer, rows []row, results map[string]outcomes) error {
	var lines [][]string
	for _, table := range [][][]string{medianLines(rows, results), failoverLines(rows, results)} {
		if len(table) > 1 {
			lines = append(append(lines, table...), nil)
		}
	}
	lines = append(lines, targetLines(rows, results)...)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, cells := range lines {
		if _, err := fmt.Fprintln(table, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}

func medianLines(rows []row, results map[string]outcomes) [][]string {
	head := []string{"row", "system"}
	for _, style := range metricStyles[:loadMetrics] {
		head = append(head, style.title)
	}
	return systemLines(head, rows, results, false, func(o outcome) (cells []string) {
		for m := range loadMetrics {
			cells = append(cells, m.format(o.median(m)))
		}
		return cells
	})
}

func failoverLines(rows []row, results map[string]outcomes) [][]string {
	head := []string{"row", "system", "median gap ms", "worst gap ms", "errors in all trials"}
	return systemLines(head, rows, results, true, func(o outcome) []string {
		var worst, errors float64
		for _, trial := range o.rounds {
			worst, errors = max(worst, trial[gap]), errors+trial[failures]
		}
		return []string{gap.format(o.median(gap)), gap.format(worst), fmt.Sprintf("%.0f", errors)}
	})
}

// systemLines has a line for each system of the rows that have a fault, or of those that have none.
func systemLines(head []string, rows []row, results map[string]outcomes, withFault bool, cellsOf func(outcome) []string) [][]string {
	lines := [][]string{head}
	for _, r := range rows {
		for _, s := range r.systems {
			o, selected := results[r.name][s.name]
			if !selected || (r.fault != nil) != withFault {
				continue
			}
			cells := cellsOf(o)
			switch {
			case o.failed:
				cells[0] = "FAILED"
			case o.missing:
				cells[0] = string(skipped)
			}
			lines = append(lines, append([]string{r.name, s.name}, cells...))
		}
	}
	return lines
}

func targetLines(rows []row, results map[string]outcomes) [][]string {
	lines := [][]string{{"row", "measure", "strand", "against", "ratio", "target", "result"}}
	metCount := 0
	for _, r := range rows {
		for _, t := range r.targets {
			j := t.judge(r.systems[0], results[r.name])
			ratio, relation := "n/a", "<"
			if j.verdict != skipped {
				ratio = fmt.Sprintf("%.2fx", j.value/j.baseline)
			}
			if t.metric == rate {
				relation = ">="
			}
			if j.verdict == met {
				metCount++
			}
			lines = append(lines, []string{
				r.name, metricStyles[t.metric].title, t.metric.format(j.value),
				fmt.Sprintf("%s (%s)", t.metric.format(j.baseline), j.against),
				ratio, fmt.Sprintf("%s %gx", relation, t.ratio), string(j.verdict),
			})
		}
	}
	return append(lines, nil, []string{fmt.Sprintf("%d of %d targets met.", metCount, len(lines)-1)})
}
