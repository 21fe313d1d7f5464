package replication

import (
	"testing"

	"example.com/strand/internal/catalog"
)

func TestAnElectionFencesEarlierEpochs(t *testing.T) {
	var f Follower
	if f.Placed() || !f.Place(&catalog.Placement{Epoch: 1}) || f.Place(&catalog.Placement{Epoch: 1, Version: 1}) {
		t.Fatal("only a new epoch moves a follower")
	}
	if !f.Place(&catalog.Placement{Epoch: 2, Electing: true}) || !f.Outdates(&Message{Epoch: 1}) || f.Outdates(&Message{Epoch: 2}) {
		t.Fatal("an election ends the epoch before it, and no other")
	}
	if !f.Place(&catalog.Placement{Epoch: 2}) {
		t.Fatal("the end of an election moves a follower")
	}
}

func TestAFollowerAdmitsOnlyItsSession(t *testing.T) {
	var f Follower
	if f.Admits(&Message{}) {
		t.Error("it admits a message with no session")
	}
	if f.SetSession(2); f.Admits(&Message{Session: 1}) || !f.Admits(&Message{Session: 2}) {
		t.Error("it does not tell its session from an earlier one")
	}
}
