package admin

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/catalog"
)

func TestAnnounceWaitsForEveryLiveNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state := catalog.New()
		start := catalog.StartNode{Node: catalog.Node{ID: 1, Life: 1}}
		if err := state.Apply(start); err != nil {
			t.Fatal(err)
		}
		var caughtUp time.Time
		a := New(repeater{state, catalog.CreateVhost{Name: "other"}}, func(_ context.Context, _ catalog.Node, task Task) (Report, error) {
			if time.Now().Before(caughtUp) {
				return Report{Moved: task.Partitions}, nil
			}
			return Report{}, nil
		})
		cmd := catalog.CreateVhost{Name: "shop"}

		caughtUp = time.Now().Add(3 * time.Second)
		if err := a.Announce(t.Context(), cmd); err != nil || time.Now().Before(caughtUp) {
			t.Errorf("with a slow node: %v, %v before it had the change", err, time.Until(caughtUp))
		}
		caughtUp = time.Now().Add(time.Hour)
		if err := a.Announce(t.Context(), cmd); !errors.Is(err, ErrUnconfirmed) {
			t.Errorf("with a node that stays behind: %v", err)
		}
		time.AfterFunc(time.Second, func() { _ = state.Apply(catalog.SetDown{Node: 1, Life: 1, Down: true}) })
		if err := a.Announce(t.Context(), cmd); err != nil {
			t.Errorf("with a node that goes down: %v", err)
		}
	})
}
