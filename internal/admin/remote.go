package admin

import (
	"context"
	"fmt"
	"net"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

// answer is a Report as it travels.
type answer struct {
	Report
	Error string `json:"error"`
}

// Remote returns an Asker that dials the node.
func Remote(c Controller, dial peer.Dialer, from catalog.NodeID) Asker {
	return func(ctx context.Context, node catalog.Node, task Task) (Report, error) {
		hello := peer.Hello{Purpose: peer.Call, Cluster: c.Catalog().Cluster(), From: from, To: node.ID}
		a, err := peer.Ask[Task, answer](ctx, dial, node.TCPAddress(), hello, task)
		if err != nil {
			return Report{}, fmt.Errorf("%w: %s: %w", ErrUnavailable, node.TCPAddress(), err)
		}
		if a.Error != "" {
			return Report{}, fmt.Errorf("node %s: %s", node.TCPAddress(), a.Error)
		}
		return a.Report, nil
	}
}

// Serve is the other side of Remote, for a connection that has been welcomed.
func Serve(ctx context.Context, conn net.Conn, do func(context.Context, Task) (Report, error)) error {
	return peer.Answer(ctx, conn, func(ctx context.Context, task Task) answer {
		report, err := do(ctx, task)
		if err != nil {
			return answer{Error: err.Error()}
		}
		return answer{Report: report}
	})
}
