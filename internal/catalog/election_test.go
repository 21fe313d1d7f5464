package catalog

import (
	"testing"

	"example.com/strand/internal/segment"
)

func proven(node NodeID, last segment.Index) Vote {
	return Vote{Node: node, LastEpoch: 1, Last: last, Committed: min(last, 10), Proven: true}
}

func unproven(node NodeID, last segment.Index) Vote {
	v := proven(node, last)
	v.Proven = false
	return v
}

func damaged(node NodeID, last segment.Index) Vote {
	v := unproven(node, last)
	v.Damaged = true
	return v
}

func TestElections(t *testing.T) {
	const undecided Patience = 99
	all, two, alone := []ids{{1, 2, 3}}, []ids{{1, 2}}, []ids{{1, 2}, {1}}
	for _, tc := range []struct {
		name    string
		history []ids     // of the in-sync set; 10 entries are confirmed, and node 1 leads
		event   []Command // calls the election
		votes   []Vote
		needs   Patience // the least with which it ends
		inSync  ids      // the winner first
	}{
		{"the longest log wins", all, []Command{down(1)}, []Vote{proven(2, 11), proven(3, 12)}, AwaitAll, ids{3, 2}},
		{"a later epoch beats a longer log", all, []Command{down(1)}, []Vote{{Node: 2, LastEpoch: 2, Last: 11}, unproven(3, 12)}, AwaitAll, ids{2, 3}},
		{"an heir need not be longest", all, []Command{Resign{ref, 1, 3}}, []Vote{proven(1, 12), proven(2, 12), proven(3, 11)}, AwaitAll, ids{3, 1, 2}},
		{"unless it is unproven", all, []Command{Resign{ref, 1, 3}}, []Vote{proven(1, 12), proven(2, 12), unproven(3, 11)}, AwaitAll, ids{2, 1, 3}},
		{"a stopping node hands over", two, []Command{StopNode{1, 1}}, []Vote{proven(1, 12), proven(2, 11)}, AwaitAll, ids{2, 1}},
		{"and is left out if it can be spared", all, []Command{StopNode{1, 1}}, []Vote{proven(1, 12), proven(2, 12), proven(3, 11)}, AwaitAll, ids{2, 3}},
		{"a silent member is waited for", all, []Command{down(1)}, []Vote{proven(2, 10)}, AwaitInSync, ids{2}},
		{"a proven voter leads alone", two, []Command{down(1)}, []Vote{proven(2, 10)}, AwaitAll, ids{2}},
		{"an unproven one does not", two, []Command{down(1)}, []Vote{unproven(2, 10)}, undecided, nil},
		{"two unproven ones compare", all, []Command{down(1)}, []Vote{unproven(2, 11), unproven(3, 10)}, AwaitAll, ids{2, 3}},
		{"a cut-short voter is put out", all, []Command{down(1)}, []Vote{unproven(2, 9), unproven(3, 10)}, AwaitNone, ids{3}},
		{"and does not lead alone", two, []Command{down(1)}, []Vote{proven(2, 9)}, undecided, nil},
		{"a damaged voter is put out", all, []Command{down(1)}, []Vote{damaged(2, 20), proven(3, 10)}, AwaitAll, ids{3}},
		{"damage waits for a sound copy", all, []Command{down(1)}, []Vote{damaged(2, 20), damaged(3, 10)}, undecided, nil},
		{"unless every copy has it", two, []Command{Resign{ref, 1, 0}}, []Vote{damaged(1, 12), damaged(2, 11)}, AwaitAll, ids{1, 2}},
		{"an eligible member leads last", alone, []Command{down(1)}, []Vote{proven(2, 10)}, AwaitNone, ids{2}},
		{"or at once if the other is damaged", alone, []Command{Resign{ref, 1, 0}}, []Vote{damaged(1, 12), proven(2, 10)}, AwaitAll, ids{2}},
		{"but never before one in sync", alone, []Command{Resign{ref, 1, 2}}, []Vote{proven(2, 10), unproven(1, 12)}, AwaitAll, ids{1}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := cluster(t, 3, 3)
			for _, set := range tc.history {
				inSync(t, s, set...)
			}
			was := first(s)
			apply(t, s, tc.event...)
			for _, v := range tc.votes {
				apply(t, s, CastVote{ref, 2, 1, v})
			}
			for _, patience := range []Patience{AwaitInSync, AwaitNone} {
				ballot := CloseBallot{ref, 2, patience}
				equal(t, first(s).Electing, patience <= tc.needs)
				equal(t, s.Decides(ballot), patience == tc.needs)
				equal(t, s.Apply(ballot) == nil, patience == tc.needs)
			}
			p := first(s)
			if equal(t, p.Electing, tc.needs == undecided); !p.Electing {
				equal(t, append(ids{p.Leader}, without(p.InSync, p.Leader)...), tc.inSync)
				equal(t, p.Rewound == 2, !was.Synced(p.Leader))
			}
		})
	}
}

func TestOnlyAMembersPresentVoteCounts(t *testing.T) {
	s := apply(t, inSync(t, cluster(t, 3, 3), 1, 2), Resign{ref, 1, 0}, CastVote{ref, 2, 1, proven(2, 10)}, startIn(2, 2))
	equal(t, len(first(s).Votes), 0)
	refuses(t, s, CastVote{ref, 2, 1, proven(2, 10)}, ErrStale, "no vote")
	refuses(t, s, CastVote{ref, 1, 1, proven(1, 10)}, ErrStale, "no vote")
	refuses(t, s, CastVote{ref, 2, 1, proven(3, 99)}, ErrStale, "no vote")
	refuses(t, s, Resign{ref, 2, 0}, ErrStale, "has ended")
}

func TestALeaderWithNoSuccessorKeepsItsPost(t *testing.T) {
	s := apply(t, inSync(t, cluster(t, 3, 3), 1, 2), down(2), down(1))
	equal(t, first(s).LedBy(1), true)
	equal(t, first(apply(t, s, startIn(2, 2))).Electing, true)
}

func TestALeaderThatLosesEveryFollowerIsReplacedIfTheyAreUp(t *testing.T) {
	for name, tc := range map[string]struct {
		before      []Command
		established bool
		electing    bool
	}{
		"both are up":                   {nil, true, true},
		"one is down":                   {[]Command{down(3)}, true, false},
		"it has only just been elected": {nil, false, false},
	} {
		s := cluster(t, 3, 3)
		apply(t, s, tc.before...)
		apply(t, s, SetInSync{Ref: ref, Version: first(s).Version, InSync: ids{1}, Established: tc.established})
		if p := first(s); p.Electing != tc.electing || p.Short() == tc.electing {
			t.Errorf("%s: got %+v", name, p)
		}
	}
}

func TestLateSetInSync(t *testing.T) {
	s := cluster(t, 3, 3)
	late := SetInSync{Ref: ref, InSync: ids{1}}
	refuses(t, s, SetInSync{Ref: ref, InSync: ids{2, 3}}, ErrInvalid, "its leader")
	refuses(t, apply(t, s, down(1)), late, ErrStale, "version")
	apply(t, s, CastVote{ref, 2, 1, proven(2, 0)}, CastVote{ref, 2, 1, proven(3, 0)})
	refuses(t, s, late, ErrStale, "version")
}

func TestAJoinerThatRestartedIsLeftOut(t *testing.T) {
	s := apply(t, inSync(t, cluster(t, 3, 3), 1), startIn(3, 2))
	equal(t, first(s).Eligible, ids{2, 3})
	p := first(inSync(t, s, 1, 2, 3))
	equal(t, p.Members(), ids{1, 2})
	equal(t, p.Writable(), true)
}
