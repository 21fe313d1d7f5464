package clustertest

import "testing"

func TestLeaderIsKilledUnderLoad(t *testing.T) {
	r := startRig(t, setup{})
	l := r.startLoad()
	leader, _ := r.roles()
	leader.Kill()
	l.flows()
	r.verify()
}
