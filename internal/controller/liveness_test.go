package controller

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/strand/internal/catalog"
)

// play applies one event to node 1 in life 2.
func play(l liveness, event string) {
	who := incarnation{1, 2}
	switch event {
	case "tick":
		l.tick()
	case "open":
		l.attach(who)
	case "open-earlier":
		l.attach(incarnation{1, 1})
	case "close", "silent":
		l.detach(who, event == "silent")
	case "refuted":
		l.refute(who, "gone")
	case "refuted-earlier":
		l.refute(incarnation{1, 1}, "gone")
	}
}

func TestLiveness(t *testing.T) {
	ticks := func(n int) string { return strings.Repeat(" tick", n) }
	for _, c := range []struct {
		down         bool
		events, want string
	}{
		{false, ticks(11), "probe"},
		{false, ticks(12), "down=true"},
		{false, "refuted", "down=true"},
		{false, "refuted-earlier", "probe"},
		{false, "open" + ticks(99), ""},
		{false, "open refuted", ""},
		{false, "open silent", "down=true"},
		{false, "open close", "probe"},
		{false, "open close refuted", "down=true"},
		{false, "open close" + ticks(4), "probe"},
		{false, "open close" + ticks(5), "down=true"},
		{false, "open close refuted open", ""},
		{true, ticks(99), ""},
		{true, "open", "down=false"},
		{true, "open-earlier", ""},
	} {
		l, got := liveness{}, ""
		for event := range strings.FieldsSeq("start " + c.events) {
			play(l, event)
			changes, missing := l.review([]catalog.Node{{ID: 1, Life: 2, Down: c.down}})
			got = strings.Repeat("probe", len(missing))
			for _, change := range changes {
				got += fmt.Sprint("down=", change.Down)
			}
		}
		if got != c.want {
			t.Errorf("down=%v, after %q: got %q, want %q", c.down, c.events, got, c.want)
		}
	}
}

func TestLivenessSettles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, open := liveness{}, false
		nodes := []catalog.Node{{ID: 1, Life: 2, Down: rapid.Bool().Draw(t, "down")}}
		events := rapid.SliceOf(rapid.SampledFrom([]string{"tick", "open", "close", "silent", "refuted", "refuted-earlier"})).Draw(t, "events")
		for _, event := range append(events, strings.Fields(strings.Repeat("tick ", int(grace/tickEvery)+1))...) {
			play(l, event)
			open = event == "open" || open && event != "close" && event != "silent"
			changes, _ := l.review(nodes)
			for _, change := range changes {
				nodes[0].Down = change.Down
			}
			if open && nodes[0].Down {
				t.Fatal("a node with a session is down")
			}
		}
		if nodes[0].Down == open || len(l) != 1 {
			t.Fatalf("settled on down=%v with open=%v, remembering %v", nodes[0].Down, open, l)
		}
	})
}
