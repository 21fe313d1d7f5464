package controller

import (
	"context"
	"fmt"
	"net"
	"testing"

	"example.com/strand/internal/peer"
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

// slowHello sends the magic at once, and the rest when released.
type slowHello struct {
	net.Conn
	release <-chan struct{}
	sent    bool
}

func (s *slowHello) Write(b []byte) (int, error) {
	if s.sent {
		return s.Conn.Write(b)
	}
	s.sent = true
	n, err := s.Conn.Write(b[:len(peer.Magic)])
	if err != nil {
		return n, err
	}
	<-s.release
	rest, err := s.Conn.Write(b[n:])
	return n + rest, err
}

func TestANodeThatCallsDuringTheFoundingJoins(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, address := range three {
		r.start(address, three...)
	}
	founded, release := context.WithCancel(t.Context())
	defer release()
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		socket, err := r.dial(ctx, address)
		if err != nil {
			return nil, err
		}
		return &slowHello{Conn: socket, release: founded.Done()}, nil
	}
	joined := make(chan error, 1)
	go func() {
		c, err := Join(t.Context(), JoinConfig{Addresses: three, Node: 1, Dial: dial, Logger: r.logger("node")})
		if err == nil {
			err = c.Close()
		}
		joined <- err
	}()
	r.ready(three...)
	release()
	check(t, <-joined)
}
