package catalog

import "testing"

func TestRemovingDeadNodesKeepsAChosenMinInSync(t *testing.T) {
	oneLeft := func() *State {
		return apply(t, cluster(t, 3, 3), SetReplicas{"t", 1, 3, 2}, down(2), down(3), RemoveNode{3})
	}
	refuses(t, oneLeft(), RemoveNode{2}, ErrInvalid, "chosen for t/0; lower min_in_sync or add a node first")
	apply(t, oneLeft(), SetReplicas{"t", 1, 0, 1}, RemoveNode{2})
	apply(t, oneLeft(), start(4), RemoveNode{2})
	apply(t, cluster(t, 3, 3), down(2), down(3), RemoveNode{3}, RemoveNode{2}) // it chose none
}
