package httpapi

import (
	"context"
	"net"
	"strconv"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/daemon"
	"example.com/strand/internal/message"
)

// Membership is what the Cluster of an nsqlookupd has besides.
type Membership interface {
	Members(ctx context.Context) []controller.MemberInfo
	AddMember(ctx context.Context, address string) error
	RemoveMember(ctx context.Context, address string) error
}

func (a *lookupAPI) routeMembers(m *router) {
	m.get("/listlookup", toDiscovery, a.listLookup)
	membership, ok := a.cluster.(Membership)
	if !ok {
		return
	}
	m.get("/cluster/members", toMonitor, func(r *request) (reply, error) {
		return objectOf(map[string][]controller.MemberInfo{"members": append([]controller.MemberInfo{}, membership.Members(r.Context())...)})
	})
	m.post("/cluster/member/add", toAdminister, onMember(membership.AddMember))
	m.post("/cluster/member/remove", toAdminister, onMember(membership.RemoveMember))
}

// listLookup names nobody to a client whose address for this server says more than host:port. It would
// add each as a bare host:port, and send those its lookups in plain HTTP and in the default vhost.
func (a *lookupAPI) listLookup(r *request) (reply, error) {
	_, _, basic := r.BasicAuth()
	inAddress := basic || r.Header.Get("Authorization") == "" // unlike a Bearer secret
	if r.TLS != nil || inAddress && r.vhost != message.DefaultVhost {
		return objectOf(liveVoters(nil))
	}
	if membership, ok := a.cluster.(Membership); ok {
		return objectOf(liveVoters(membership.Members(r.Context())))
	}
	self := lookupdRow(a.self.ID, a.self.BroadcastAddress, strconv.Itoa(a.self.TCPPort), strconv.Itoa(a.self.HTTPPort))
	return objectOf(lookupdList{[]lookupd{self}, self})
}

func onMember(do func(ctx context.Context, address string) error) endpoint {
	return action(func(r *request) error {
		address := r.required("address")
		if !daemon.IsRemote(address) {
			r.refuse("address", "an nsqlookupd's TCP address, such as 127.0.0.1:4160")
		}
		if r.err != nil {
			return r.err
		}
		return do(r.Context(), address)
	})
}

type lookupd struct {
	ID       string `json:"ID"`
	Host     string `json:"NodeIP"`
	TCPPort  string `json:"TcpPort"`
	HTTPPort string `json:"HttpPort"`
	RPCPort  string `json:"RpcPort"`
	Epoch    int    `json:"Epoch"`
}

type lookupdList struct {
	Nodes  []lookupd `json:"lookupdnodes"`
	Leader lookupd   `json:"lookupdleader"` // blank while there is none
}

func lookupdRow(id catalog.NodeID, host, tcpPort, httpPort string) lookupd {
	return lookupd{ID: strconv.FormatUint(uint64(id), 10), Host: host, TCPPort: tcpPort, HTTPPort: httpPort, RPCPort: tcpPort}
}

// liveVoters leaves the other members out, for clients add each to their rotation.
func liveVoters(members []controller.MemberInfo) lookupdList {
	list := lookupdList{Nodes: []lookupd{}}
	for _, m := range members {
		_, tcpPort, _ := net.SplitHostPort(m.Address)
		host, httpPort, err := net.SplitHostPort(m.HTTPAddress)
		if err != nil || !m.Reachable || !m.Voter {
			continue
		}
		row := lookupdRow(m.ID, host, tcpPort, httpPort)
		if list.Nodes = append(list.Nodes, row); m.Leader {
			list.Leader = row
		}
	}
	return list
}
