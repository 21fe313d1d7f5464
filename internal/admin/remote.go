package admin

import (
	"context"
	"errors"
	"fmt"
	"net"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/peer"
	"example.com/strand/internal/segment"
)

// answer is a Report as it travels.
type answer struct {
	Report
	Error string `json:"error"`
	Kind  string `json:"kind,omitzero"` // a key of kinds
}

// kinds are the errors that keep their identity between nodes.
var kinds = map[string]error{
	"start":        message.ErrStart,
	"no_channel":   catalog.ErrChannelNotFound,
	"channel_gone": partition.ErrChannelGone,
	"invalid":      catalog.ErrInvalid,
	"no_topic":     catalog.ErrTopicNotFound,
	"full":         partition.ErrFull,
	"busy":         partition.ErrBusy,
	"not_writable": partition.ErrNotWritable,
	"in_doubt":     partition.ErrInDoubt,
	"disk_full":    segment.ErrNoSpace,
}

// refusal is another node's error.
type refusal struct {
	text string
	kind error
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.kind }

// Remote returns an Asker that dials the node.
func Remote(c Controller, dial peer.Dialer, from catalog.NodeID) Asker {
	return func(ctx context.Context, node catalog.Node, task Task) (Report, error) {
		hello := peer.Hello{Purpose: peer.Call, Cluster: c.Catalog().Cluster(), From: from, To: node.ID}
		a, err := peer.Ask[Task, answer](ctx, dial, node.TCPAddress(), hello, task)
		if err != nil {
			return Report{}, fmt.Errorf("%w: %s: %w", ErrUnavailable, node.TCPAddress(), err)
		}
		if a.Error != "" {
			return Report{}, fmt.Errorf("node %s: %w", node.TCPAddress(), refusal{a.Error, kinds[a.Kind]})
		}
		return a.Report, nil
	}
}

// Serve is the other side of Remote, for a connection that has been welcomed.
func Serve(ctx context.Context, conn net.Conn, do func(context.Context, Task) (Report, error)) error {
	return peer.Answer(ctx, conn, func(ctx context.Context, task Task) answer {
		report, err := do(ctx, task)
		if err == nil {
			return answer{Report: report}
		}
		a := answer{Error: err.Error()}
		for name, kind := range kinds {
			if errors.Is(err, kind) {
				a.Kind = name
			}
		}
		return a
	})
}
