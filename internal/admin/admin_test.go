package admin

import (
	"context"
	"testing"

	"example.com/strand/internal/catalog"
)

// repeater sends each command twice, as after a lost answer, with another in between.
type repeater struct {
	state   *catalog.State
	between catalog.Command
}

func (r repeater) Catalog() *catalog.State { return r.state }

func (r repeater) Propose(_ context.Context, cmd catalog.Command) error {
	for _, c := range []catalog.Command{cmd, r.between} {
		if err := r.state.Apply(c); err != nil {
			return err
		}
	}
	return r.state.Apply(cmd)
}

func TestARepeatedDeletionSparesWhatWasMadeAgain(t *testing.T) {
	state := catalog.New()
	topic, channel := catalog.CreateTopic{Name: "t", Partitions: 1}, catalog.CreateChannel{Topic: "t", Channel: "c"}
	for _, cmd := range []catalog.Command{catalog.StartNode{Node: catalog.Node{ID: 1, Life: 1}}, topic, channel} {
		if err := state.Apply(cmd); err != nil {
			t.Fatal(err)
		}
	}
	done := func(context.Context, catalog.Node, Task) (Report, error) { return Report{}, nil }

	err := New(repeater{state, channel}, done).DeleteChannel(t.Context(), "t", "c")
	if ch, _ := state.Topic("t").Channel("c"); err != nil || ch.ID != 2 {
		t.Errorf("deleting the channel: %v, and it is now %+v", err, ch)
	}
	err = New(repeater{state, topic}, done).DeleteTopic(t.Context(), "t")
	if now := state.Topic("t"); err != nil || now == nil || now.ID != 2 {
		t.Errorf("deleting the topic: %v, and it is now %+v", err, now)
	}
}
