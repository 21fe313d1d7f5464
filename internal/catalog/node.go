package catalog

import (
	"net"
	"strconv"
)

// ClusterID identifies a cluster. It is zero until the cluster is founded.
type ClusterID uint64

// NodeID identifies a node. It is never zero.
type NodeID uint64

// Life counts a node's starts, so that what it said before a restart can be told apart.
type Life uint64

// Node is a member of the cluster.
type Node struct {
	ID               NodeID `json:"id"`
	Life             Life   `json:"life"`
	Hostname         string `json:"hostname"`
	BroadcastAddress string `json:"broadcast_address"`
	TCPPort          int    `json:"tcp_port"`
	HTTPPort         int    `json:"http_port"`
	Version          string `json:"version"`
	Zone             string `json:"zone,omitzero"`

	Down     bool `json:"down,omitzero"`     // the controllers do not hear from it
	Stopping bool `json:"stopping,omitzero"` // it is handing over, and will exit
	Draining bool `json:"draining,omitzero"` // an operator wants its replicas elsewhere
	Removing bool `json:"removing,omitzero"` // and then wants it gone; implies Draining
}

// TCPAddress returns where clients and other nodes dial the node.
func (n Node) TCPAddress() string {
	return net.JoinHostPort(n.BroadcastAddress, strconv.Itoa(n.TCPPort))
}

// HTTPAddress returns where the node serves HTTP.
func (n Node) HTTPAddress() string {
	return net.JoinHostPort(n.BroadcastAddress, strconv.Itoa(n.HTTPPort))
}

// Lost reports whether the node is down and an operator has given it up.
func (n Node) Lost() bool { return n.Down && n.Removing }

// Available reports whether the node may be given more work.
func (n Node) Available() bool { return n.ID != 0 && !n.Down && !n.Stopping && !n.Draining }

// By orders the node of which is holds after the one of which it does not.
func By(a, b NodeID, is func(NodeID) bool) int {
	switch {
	case is(a) == is(b):
		return 0
	case is(a):
		return 1
	}
	return -1
}
