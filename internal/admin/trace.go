package admin

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"example.com/strand/internal/trace"
)

const tracePatience = 10 * time.Second

// SearchTraces is the verb that a node answers for itself, whatever it leads.
var SearchTraces = Verb[trace.Query, []trace.Found]{"search_traces", func(_ trace.Query, a, b []trace.Found) []trace.Found { return trace.Merge(a, b) }}

// Timeline is what the cluster knows of a trace.
type Timeline struct {
	Events  []trace.Found `json:"events"`
	More    bool          `json:"more"`
	Missing []string      `json:"missing"` // the addresses of the nodes that did not answer
}

// Timeline searches every node's trace log for the earliest q.Limit events.
func (a *Admin) Timeline(ctx context.Context, q trace.Query) (Timeline, error) {
	if err := q.Check(); err != nil {
		return Timeline{}, err
	}
	limit := q.Limit
	q.Limit = min(limit+1, trace.MaxLimit)
	args, err := json.Marshal(q)
	if err != nil {
		return Timeline{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, tracePatience)
	defer cancel()
	nodes := a.Catalog().Nodes()
	found, answered := make([][]trace.Found, len(nodes)), make([]bool, len(nodes))
	var wg sync.WaitGroup
	for i, node := range nodes {
		if !node.Down {
			wg.Go(func() {
				report, err := a.ask(ctx, node, Task{Verb: SearchTraces.Name, Args: args})
				answered[i] = err == nil && json.Unmarshal(report.Result, &found[i]) == nil
			})
		}
	}
	wg.Wait()

	var events []trace.Found
	t := Timeline{Missing: []string{}}
	for i, node := range nodes {
		if events = SearchTraces.Join(q, events, found[i]); !answered[i] {
			t.Missing = append(t.Missing, node.TCPAddress())
		}
	}
	t.Events, t.More = append([]trace.Found{}, events[:min(len(events), limit)]...), len(events) >= q.Limit
	return t, nil
}
