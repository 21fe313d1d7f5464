package replication

import (
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/segment"
)

func TestCommitRule(t *testing.T) {
	// The log ends at 10, of which 7 are known to be committed.
	l := NewLeader(catalog.Placement{Leader: 1, Epoch: 5, InSync: []catalog.NodeID{1, 2}}, 7, 10)
	for _, step := range []struct {
		why         string
		node        catalog.NodeID
		epoch       segment.Epoch
		index, want segment.Index
	}{
		{"the leader alone is not the set", 1, 5, 13, 7},
		{"older entries do not commit by themselves", 2, 5, 10, 7},
		{"an answer from another epoch counts for nothing", 2, 4, 13, 7},
		{"nor does one from outside the set", 3, 5, 13, 7},
		{"the epoch's first entry commits all before it", 2, 5, 11, 11},
		{"the slowest member decides", 2, 5, 20, 13},
		{"a late answer takes nothing back", 2, 5, 12, 13},
		{"and is not remembered", 1, 5, 20, 20},
	} {
		l.Synced(step.node, step.epoch, step.index)
		if l.Committed() != step.want || l.Established() != (step.want > 10) {
			t.Fatalf("%s: committed %d, established %v; want %d", step.why, l.Committed(), l.Established(), step.want)
		}
	}
}
