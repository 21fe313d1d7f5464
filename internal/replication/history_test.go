package replication

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/segment"
)

// epochs is a log, as the epoch of each entry.
type epochs []segment.Epoch

func (log epochs) outline() *Outline {
	o := &Outline{First: 1, Last: segment.Index(len(log))}
	for i, epoch := range log {
		o.History = o.History.With(&segment.Header{Epoch: epoch, Index: segment.Index(i + 1)})
	}
	return o
}

// drawLogs returns two logs that a series of leaders could have left.
func drawLogs(t *rapid.T) (a, b epochs) {
	logs := []epochs{nil}
	some := func() epochs {
		log := rapid.SampledFrom(logs).Draw(t, "log")
		return slices.Clone(log[:rapid.IntRange(0, len(log)).Draw(t, "length")])
	}
	for epoch := range segment.Epoch(rapid.IntRange(1, 8).Draw(t, "epochs")) {
		logs = append(logs, append(some(), slices.Repeat(epochs{epoch + 1}, rapid.IntRange(0, 4).Draw(t, "entries"))...))
	}
	return some(), some()
}

func TestMatchFindsWhereLogsPart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := drawLogs(t)
		var same segment.Index
		for int(same) < min(len(a), len(b)) && a[same] == b[same] {
			same++
		}
		x, y := a.outline(), b.outline()
		if Match(x, y) != same || Match(y, x) != same {
			t.Fatalf("%v and %v match up to %d and %d, want %d", a, b, Match(x, y), Match(y, x), same)
		}

		// Retention may hide the place, but only if the entry after it is gone too.
		x.First = segment.Index(rapid.IntRange(1, len(a)+1).Draw(t, "first"))
		x.History = x.History.From(x.First)
		if got := Match(x, y); got != same && (got != 0 || same+1 >= x.First) {
			t.Fatalf("%v from entry %d and %v match up to %d, want %d", a, x.First, b, got, same)
		}
	})
}

func TestUptoIsTheHistoryOfAShorterLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log, _ := drawLogs(t)
		n := rapid.IntRange(0, len(log)).Draw(t, "n")
		if got, want := log.outline().History.Upto(segment.Index(n)), log[:n].outline().History; !slices.Equal(got, want) {
			t.Fatalf("%v up to %d: got %v, want %v", log, n, got, want)
		}
	})
}

func TestMayCut(t *testing.T) {
	history := epochs{1, 1, 3, 3, 5}.outline().History
	for _, c := range []struct {
		name             string
		rewound          segment.Epoch
		committed, match segment.Index
		want             bool
	}{
		{"only what is uncommitted", 0, 3, 3, true},
		{"a committed entry", 0, 4, 3, false},
		{"one committed before a rewind", 4, 4, 2, true},
		{"one committed by the rewound leader itself", 3, 4, 2, false},
		{"one committed since a rewind", 4, 5, 2, false},
	} {
		if got := MayCut(&catalog.Placement{Rewound: c.rewound}, history, c.committed, c.match); got != c.want {
			t.Errorf("cutting %s: got %v", c.name, got)
		}
	}
}
