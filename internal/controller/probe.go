package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

// probeTimeout is short because a node that is starting listens before it answers.
const probeTimeout = 250 * time.Millisecond

var errReplaced = errors.New("another process answers at its address")

// probe returns nil if n answers in the life that the catalog gives it.
func (m *Member) probe(ctx context.Context, n catalog.Node) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	socket, other, err := peer.Greet(ctx, m.dial, n.TCPAddress(), m.hello(peer.Probe))
	if err != nil {
		return err
	}
	socket.Close()
	if other.From != n.ID || other.Life != n.Life {
		return fmt.Errorf("%w: node %d in life %d", errReplaced, other.From, other.Life)
	}
	return nil
}

// provesDeath tells a probe that found the process gone from one that found out nothing.
func provesDeath(err error) bool {
	signs := []error{errReplaced, syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.EPIPE, io.EOF}
	return isFinal(err) || slices.ContainsFunc(signs, func(sign error) bool { return errors.Is(err, sign) })
}
