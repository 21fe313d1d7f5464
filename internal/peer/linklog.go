package peer

import (
	"errors"
	"log/slog"
	"maps"
	"net"
	"sync"

	"example.com/strand/internal/catalog"
)

// maxRemarks bounds a linkLog's memory. Past it, remarks may be repeated.
const maxRemarks = 4096

// linkLog says each thing about a node once, however often a dial is retried.
type linkLog struct {
	logger *slog.Logger

	mu   sync.Mutex
	said map[remark]bool
}

type remark struct {
	node         catalog.NodeID
	event, cause string
}

func (l *linkLog) linked(node catalog.NodeID) {
	if l.isNew(remark{node: node}) {
		l.logger.Info("linked", "peer", node)
	}
}

func (l *linkLog) warn(event string, node catalog.NodeID, err error) {
	if errors.Is(err, net.ErrClosed) {
		return // our own doing
	}
	cause := err
	if op, ok := errors.AsType[*net.OpError](err); ok {
		cause = op.Err // without the local port, which differs on each try
	}
	if l.isNew(remark{node, event, cause.Error()}) {
		l.logger.Warn(event, "peer", node, "error", err)
	}
}

// forget lets everything about a node be said again.
func (l *linkLog) forget(node catalog.NodeID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.said, func(r remark, _ bool) bool { return r.node == node })
}

func (l *linkLog) isNew(r remark) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.said[r] {
		return false
	}
	if len(l.said) == maxRemarks {
		clear(l.said)
	}
	l.said[r] = true
	return true
}
