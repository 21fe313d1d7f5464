package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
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
	cluster catalog.ClusterID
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
				if err := c.checkOneCluster(ctx, a); err != nil {
					a.socket.Close()
					return nil, err
				}
				return a.socket, nil
			}
			reasons[a.address] = a.err
			if refusal, ok := errors.AsType[*peer.Refusal](a.err); ok && refusal.Redirect != "" {
				add(refusal.Redirect)
			}
			if isFinal(a.err) && allFinal(reasons) {
				return nil, a.err
			}
		}
	}
}

// checkOneCluster keeps a new node from joining whichever of two clusters is
// first to welcome it. An address that is slow to answer is passed over.
func (c *Client) checkOneCluster(ctx context.Context, welcomed attempt) error {
	if c.member != nil || c.cluster() != 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	var asking sync.WaitGroup
	conflicts := make([]error, len(c.config.Addresses))
	for i, address := range c.config.Addresses {
		if address == welcomed.address {
			continue
		}
		asking.Go(func() {
			socket, other, err := peer.Greet(ctx, c.config.Dial, address, peer.Hello{Purpose: peer.Probe})
			if err != nil {
				return
			}
			socket.Close()
			if other.Cluster != 0 && other.Cluster != welcomed.cluster {
				conflicts[i] = final("%s is in cluster %d, but %s is in cluster %d: every --lookupd-tcp-address must be of one cluster. "+
					"Was an nsqlookupd started without --peer?", welcomed.address, welcomed.cluster, address, other.Cluster)
			}
		})
	}
	asking.Wait()
	return cmp.Or(conflicts...)
}

// allFinal reports whether every address refuses for good. One alone may have passed to another cluster.
func allFinal(reasons map[string]error) bool {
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
		socket, other, err := peer.Greet(ctx, c.config.Dial, address, hello)
		select {
		case attempts <- attempt{address, socket, other.Cluster, err}:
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
