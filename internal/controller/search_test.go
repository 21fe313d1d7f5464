package controller

import (
	"fmt"
	"testing"
)

func TestAStrayMemberNeitherStopsNorCapturesANode(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a:1")
	r.start("x:1")
	r.ready("x:1")
	ours, stray := r.members["a:1"].Catalog().Cluster(), r.members["x:1"].Catalog().Cluster()
	config := JoinConfig{Addresses: []string{"x:1", "a:1", "z:1"}, Node: 1, Dial: r.dial, Logger: r.logger("node")}

	_, err := Join(t.Context(), config)
	wantFinal(t, err, fmt.Sprint("a:1 is in cluster ", ours))
	wantFinal(t, err, fmt.Sprint("x:1 is in cluster ", stray))

	r.kill("a:1")
	config.Cluster = ours
	joined := make(chan error, 1)
	go func() {
		c, err := Join(t.Context(), config)
		if err == nil {
			err = c.Close()
		}
		joined <- err
	}()
	r.awaitLog(fmt.Sprintf("x:1: refused: this is cluster %d", stray))
	r.start("a:1")
	check(t, <-joined)
}
