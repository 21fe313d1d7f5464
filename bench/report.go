package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// table lays out a scenario's figures. Rows that point to the same one are printed together.
type table []column

type column struct {
	title  string
	metric metric
	reduce func([]float64) float64 // over the rounds
}

func medians(metrics ...metric) (t table) {
	for _, m := range metrics {
		t = append(t, column{m.String(), m, median})
	}
	return t
}

// report writes the figures, then the targets. results is keyed by row name.
func report(w io.Writer, rows []row, results map[string]outcomes) error {
	var lines [][]string
	var written []*table
	for _, r := range rows {
		if t := r.scenario.table; !slices.Contains(written, t) {
			written = append(written, t)
			lines = append(append(lines, t.lines(rows, results)...), nil)
		}
	}
	lines = append(lines, targetLines(rows, results)...)
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, cells := range lines {
		if _, err := fmt.Fprintln(aligned, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return aligned.Flush()
}

// lines has a line for each system of the rows that use t.
func (t *table) lines(rows []row, results map[string]outcomes) [][]string {
	head := []string{"row", "system"}
	for _, c := range *t {
		head = append(head, c.title)
	}
	lines := [][]string{head}
	for _, r := range rows {
		for _, s := range r.systems {
			if o, selected := results[r.name][s.name]; selected && r.scenario.table == t {
				lines = append(lines, append([]string{r.name, s.name}, t.cells(o)...))
			}
		}
	}
	return lines
}

func (t *table) cells(o outcome) (cells []string) {
	for _, c := range *t {
		cells = append(cells, o.summary(c.reduce).cell(c.metric))
	}
	switch {
	case o.failed:
		cells[0] = "FAILED"
	case o.missing:
		cells[0] = string(skipped)
	}
	return cells
}

func targetLines(rows []row, results map[string]outcomes) [][]string {
	lines := [][]string{{"row", "system", "measure", "figure", "against", "ratio", "target", "result"}}
	metCount := 0
	for _, r := range rows {
		for _, t := range r.targets {
			subject, j := r.systems[t.subject].name, t.judge(r.systems, results[r.name])
			baseline, ratio, relation, result := "n/a", "n/a", "<", string(j.verdict)
			if j.verdict != skipped {
				baseline, ratio = t.metric.format(j.baseline), fmt.Sprintf("%.2fx", j.value/j.baseline)
			}
			if t.metric == rate {
				relation = ">="
			}
			if j.breach != "" {
				result += ": " + j.breach
			}
			if j.verdict == met {
				metCount++
			}
			lines = append(lines, []string{
				r.name, subject, t.metric.String(), results[r.name][subject].summary(median).cell(t.metric),
				fmt.Sprintf("%s (%s)", baseline, j.against), ratio, fmt.Sprintf("%s %gx", relation, t.ratio), result,
			})
		}
	}
	return append(lines, nil, []string{fmt.Sprintf("%d of %d targets met.", metCount, len(lines)-1)})
}
