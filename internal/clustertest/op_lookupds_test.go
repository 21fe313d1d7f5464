package clustertest

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/child"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/loopback"
	"example.com/strand/internal/proctest"
)

// awaitVoters waits until the lookupd at an HTTP address lists just these TCP
// addresses, as voters that it can reach. It returns their ids.
func awaitVoters(t *testing.T, ask string, addresses ...string) map[string]catalog.NodeID {
	t.Helper()
	ids := map[string]catalog.NodeID{}
	eventually(t, "the members to be as wanted", func() bool {
		var answer struct{ Members []controller.MemberInfo }
		body, err := loopback.Call(t.Context(), http.MethodGet, ask, "/cluster/members")
		if err != nil || json.Unmarshal(body, &answer) != nil {
			return false
		}
		return len(answer.Members) == len(addresses) && !slices.ContainsFunc(answer.Members, func(m controller.MemberInfo) bool {
			ids[m.Address] = m.ID
			return !m.Voter || !m.Reachable || !slices.Contains(addresses, m.Address)
		})
	})
	return ids
}

func TestLookupdIsAddedAndRemoved(t *testing.T) {
	r := startRig(t, setup{lookupds: 3, died: func(error) {}}) // a removed member may exit
	l := r.startLoad()
	old := r.Lookupds()
	var tcp, web, vacant string
	must(t, loopback.Reserve(&tcp, &web, &vacant))
	r.wantRefusal("/cluster/member/add?address="+vacant, vacant)
	r.wantRefusal("/cluster/member/remove?address="+vacant, vacant)

	args := []string{"--data-path", t.TempDir(), "--tcp-address", tcp, "--http-address", web, "--broadcast-address", loopback.Host, "--peer", tcp}
	for _, m := range old {
		args = append(args, "--peer", m.TCPAddress)
	}
	added, err := child.Start(child.Command{Program: proctest.Programs(t).Lookupd, Args: args})
	must(t, err)
	t.Cleanup(added.Kill)
	eventually(t, "the new member to be added", func() bool { return r.Post(t.Context(), "/cluster/member/add?address="+tcp) == nil })
	must(t, added.AwaitReady(t.Context(), loopback.Answers(web, "/ping")))
	awaitVoters(t, web, old[0].TCPAddress, old[1].TCPAddress, old[2].TCPAddress, tcp)

	r.post("/cluster/member/remove?address=" + old[2].TCPAddress)
	awaitVoters(t, web, old[0].TCPAddress, old[1].TCPAddress, tcp)
	old[2].Kill()

	// Now there is a majority only with the new member, which no node was told of.
	old[1].Kill()
	leader, _ := r.roles()
	leader.Kill()
	l.flows()
	r.verifyWithNoErrors(l, old[2])
}

func TestLookupdsAreReplacedInTurn(t *testing.T) {
	r := startRig(t, setup{lookupds: 3})
	l := r.startLoad()
	var addresses []string
	for _, m := range r.Lookupds() {
		addresses = append(addresses, m.TCPAddress)
	}
	for _, m := range r.Lookupds() {
		before := awaitVoters(t, m.HTTPAddress, addresses...)[m.TCPAddress]
		must(t, m.Wipe())
		r.restart(m)
		eventually(t, "a new id", func() bool { return awaitVoters(t, m.HTTPAddress, addresses...)[m.TCPAddress] != before })
	}
	leader, _ := r.roles()
	leader.Kill()
	l.flows()
	r.verifyWithNoErrors(l)
}
