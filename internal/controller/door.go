package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"example.com/strand/internal/peer"
)

const (
	magicTimeout = 3 * time.Second
	// acceptAgainAfter waits out a shortage, such as of file descriptors.
	acceptAgainAfter = 50 * time.Millisecond
)

func (m *Member) accept() {
	for {
		socket, err := m.config.Listener.Accept()
		switch {
		case err == nil:
			m.running.Go(func() { m.handle(socket, m.config.Key) })
		case m.ctx.Err() != nil:
			return
		case errors.Is(err, net.ErrClosed):
			m.client.fail(fmt.Errorf("serving %s: %w", m.config.Listener.Addr(), err))
			return
		default:
			pause(m.ctx, acceptAgainAfter)
		}
	}
}

// dial reaches this member without the network, which may not lead back to it.
func (m *Member) dial(ctx context.Context, address string) (net.Conn, error) {
	if address != m.config.Address {
		return m.config.Dial(ctx, address)
	}
	near, far := net.Pipe()
	select {
	case m.ownCalls <- far:
		return near, nil
	case <-m.ctx.Done():
		return nil, ErrClosed
	}
}

func (m *Member) acceptOwn() {
	for {
		select {
		case socket := <-m.ownCalls:
			m.running.Go(func() { m.handle(socket, nil) }) // it never leaves the process
		case <-m.ctx.Done():
			return
		}
	}
}

func (m *Member) hello(purpose peer.Purpose) peer.Hello {
	return peer.Hello{Purpose: purpose, Cluster: m.cluster(), From: m.id}
}

func (m *Member) handle(socket net.Conn, key *peer.Key) {
	defer socket.Close()
	defer context.AfterFunc(m.ctx, func() { socket.Close() })()
	if err := m.welcome(socket, key); errors.Is(err, peer.ErrUntrusted) {
		m.refusals.Add(socket.RemoteAddr(), err)
	} else if err != nil {
		m.config.Logger.Debug("a connection ended", "from", socket.RemoteAddr().String(), "error", err)
	}
}

func (m *Member) welcome(socket net.Conn, key *peer.Key) error {
	leave := m.lobby.Enter(socket)
	defer leave()
	magic := make([]byte, len(peer.Magic))
	_ = socket.SetDeadline(time.Now().Add(magicTimeout)) // the read reports a closed socket
	if _, err := io.ReadFull(socket, magic); err != nil {
		return err
	}
	if string(magic) != peer.Magic {
		_, _ = io.WriteString(socket, "E_BAD_PROTOCOL this is the TCP port of Strand's nsqlookupd, for its own members and nodes; lookups use its HTTP port\n")
		return fmt.Errorf("it starts with %q, which is not Strand's peer protocol", magic)
	}
	t := m.term.Load() // before the hello is made, so that a session's welcome names the cluster
	socket, hello, err := key.Welcome(socket, socket, m.hello(""), func(hello peer.Hello) error {
		switch {
		case hello.Purpose == peer.Probe, hello.Purpose == peer.Call:
		case hello.Purpose == peer.Raft && hello.To != 0:
			if m.duty().Err() != nil {
				return errWithdrawn
			}
		case hello.Purpose == peer.Session && hello.From != 0:
			if t == nil || t != m.term.Load() {
				return m.redirect()
			}
		default:
			return &peer.Refusal{Reason: fmt.Sprintf("this is an nsqlookupd, which takes no such %.20q connection", hello.Purpose)}
		}
		return nil
	})
	if leave(); err != nil {
		return err
	}
	switch hello.Purpose {
	case peer.Raft:
		m.streams.handOver(socket)
	case peer.Session:
		t.serve(socket, hello.From)
	case peer.Call:
		return peer.Answer(m.ctx, socket, m.answer)
	}
	return nil
}

func (m *Member) redirect() *peer.Refusal {
	if leader := m.leaderAddress(); leader != "" && leader != m.config.Address {
		return &peer.Refusal{Reason: "the leader is " + leader, Redirect: leader}
	}
	return &peer.Refusal{Reason: "it knows of no leader"}
}
