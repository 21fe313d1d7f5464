package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/strand/internal/peer"
)

const (
	// The pause between dials of one address is a share of the time spent so
	// far, so that a handover is noticed at once and an outage costs little.
	shortestRedial = 5 * time.Millisecond
	longestRedial  = 250 * time.Millisecond
	redialShare    = 16

	// An election passes without a word.
	firstComplaint = 2 * time.Second
	complainEvery  = 15 * time.Second
)

type attempt struct {
	address string
	socket  net.Conn
	err     error
}

// search returns a connection that the leader has welcomed. It dials every
// address by itself, so that one which hangs delays no other.
func (c *Client) search() (net.Conn, error) {
	var dialling sync.WaitGroup
	defer dialling.Wait()
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()

	attempts, reasons := make(chan attempt), map[string]error{}
	add := func(addresses ...string) {
		for _, address := range addresses {
			if reasons[address] == nil {
				reasons[address] = errors.New("no answer yet")
				dialling.Go(func() { c.redial(ctx, address, attempts) })
			}
		}
	}
	complain := time.After(firstComplaint)
	for {
		add(c.addresses()...)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-complain:
			c.config.Logger.Warn("waiting for an nsqlookupd to lead", "answers", describe(reasons))
			complain = time.After(complainEvery)
		case a := <-attempts:
			if a.err == nil {
				return a.socket, nil
			}
			reasons[a.address] = a.err
			if refusal, ok := errors.AsType[*peer.Refusal](a.err); ok && refusal.Redirect != "" {
				add(refusal.Redirect)
			}
			if isFinal(a.err) && c.givesUp(reasons) {
				return nil, a.err
			}
		}
	}
}

// givesUp reports whether a final refusal ends the search. A running node does
// not stop because one address has passed to another cluster.
func (c *Client) givesUp(reasons map[string]error) bool {
	if c.member == nil && !isClosed(c.joined) {
		return true
	}
	return !slices.ContainsFunc(slices.Collect(maps.Values(reasons)), func(err error) bool { return !isFinal(err) })
}

func (c *Client) addresses() []string {
	addresses := slices.Clone(c.config.Addresses)
	members := c.members()
	if c.member != nil {
		members = c.member.configured()
	}
	for _, m := range members {
		addresses = append(addresses, m.Address)
	}
	return addresses
}

func (c *Client) redial(ctx context.Context, address string, attempts chan<- attempt) {
	hello := peer.Hello{Purpose: peer.Session, Cluster: c.cluster(), From: c.config.Node}
	for began := time.Now(); ; {
		socket, _, err := peer.Greet(ctx, c.config.Dial, address, hello)
		select {
		case attempts <- attempt{address, socket, err}:
		case <-ctx.Done():
			if err == nil {
				socket.Close()
			}
		}
		if err == nil || !pause(ctx, min(max(time.Since(began)/redialShare, shortestRedial), longestRedial)) {
			return
		}
	}
}

func describe(reasons map[string]error) string {
	var parts []string
	for _, address := range slices.Sorted(maps.Keys(reasons)) {
		reason := reasons[address]
		if op, ok := errors.AsType[*net.OpError](reason); ok {
			reason = op.Err // without the addresses
		} else if refusal, ok := errors.AsType[*peer.Refusal](reason); ok {
			reason = refusal
		}
		parts = append(parts, fmt.Sprintf("%s: %v", address, reason))
	}
	return strings.Join(parts, "; ")
}
