package controller

import (
	"context"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

const (
	rpcTimeout  = 2 * time.Second
	resendAfter = 100 * time.Millisecond
)

// raftAddress is id@host:port. With the id in every handshake, a member that
// has lost its disk cannot answer, or vote, in the name of its former self.
func raftAddress(id catalog.NodeID, address string) raft.ServerAddress {
	return raft.ServerAddress(string(serverID(id)) + "@" + address)
}

// splitAddress returns zeros for an empty address.
func splitAddress(a raft.ServerAddress) (catalog.NodeID, string) {
	digits, address, _ := strings.Cut(string(a), "@")
	id, _ := strconv.ParseUint(digits, 10, 64)
	return catalog.NodeID(id), address
}

// transport is Raft's own, on connections that have passed our handshake.
type transport struct {
	*raft.NetworkTransport
	member *Member
}

func newTransport(m *Member, conf *raft.Config) transport {
	return transport{raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: m.streams, Logger: conf.Logger, Timeout: rpcTimeout, MsgpackUseNewTimeFormat: true,
		MaxPool:         3,
		MaxRPCsInFlight: 1, // so that all go through AppendEntries; each carries whatever has queued up
	}), m}
}

// AppendEntries keeps trying for as long as the request is wanted. Raft would
// back off for up to ten seconds, and leave a restarted member behind so long.
func (t transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	for pauses := time.Duration(0); ; pauses = resendAfter { // the first failure may be only a stale connection
		err := t.NetworkTransport.AppendEntries(id, to, req, resp)
		if err == nil || !pause(t.member.ctx, pauses) || !t.member.replicatesTo(to, req.Term) {
			return err
		}
	}
}

func (m *Member) replicatesTo(to raft.ServerAddress, term uint64) bool {
	<-m.started
	id, address := splitAddress(to)
	other, _ := withID(m.configured(), id)
	return other.Address == address && m.raft.State() == raft.Leader && m.raft.CurrentTerm() == term
}

// streams is a raft.StreamLayer.
type streams struct {
	member   *Member
	accepted chan net.Conn
	closed   chan struct{}
}

// handOver gives Raft a welcomed connection, and returns when Raft is done with it.
func (s *streams) handOver(socket net.Conn) {
	ctx, release := context.WithCancel(context.Background())
	defer release()
	defer context.AfterFunc(s.member.duty(), func() { socket.Close() })()
	select {
	case s.accepted <- stream{socket, release}:
		<-ctx.Done()
	case <-s.member.ctx.Done():
	}
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case socket := <-s.accepted:
		return socket, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *streams) Dial(to raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	m := s.member
	duty := m.duty()
	if duty.Err() != nil {
		return nil, errWithdrawn
	}
	ctx, cancel := context.WithTimeout(duty, timeout)
	defer cancel()
	<-m.started
	id, address := splitAddress(to)
	hello := m.hello(peer.Raft)
	hello.To = id
	socket, _, err := peer.Greet(ctx, m.dial, address, hello)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(duty, func() { socket.Close() })
	return stream{socket, func() { stop() }}, nil
}

func (s *streams) Close() error {
	close(s.closed)
	return nil
}

func (s *streams) Addr() net.Addr {
	return ownAddress(raftAddress(s.member.id, s.member.config.Address))
}

type ownAddress string

func (ownAddress) Network() string  { return "tcp" }
func (a ownAddress) String() string { return string(a) }

// stream tells when it is closed.
type stream struct {
	net.Conn
	onClose func()
}

func (s stream) Close() error {
	defer s.onClose()
	return s.Conn.Close()
}
