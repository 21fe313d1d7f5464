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

func newLinkLog(logger *slog.Logger) *linkLog {
	return &linkLog{logger: logger, said: map[remark]bool{}}
}

// RefusalLog logs errors of Welcome, once for each host and cause, since callers keep trying.
type RefusalLog struct{ log *linkLog }

// NewRefusalLog returns one that has said nothing yet.
func NewRefusalLog(logger *slog.Logger) RefusalLog { return RefusalLog{newLinkLog(logger)} }

// Add logs why caller was refused, if that is news.
func (r RefusalLog) Add(caller net.Addr, err error) {
	r.log.trouble("refusing a peer", party{address: caller.String()}, err)
}

type remark struct {
	node               catalog.NodeID
	host, event, cause string
}

// party is the other end of a link, as the log shows it.
type party struct {
	node    catalog.NodeID // zero for a stranger
	address string
	leaving bool // it was stopped or removed, so trouble with it is expected
}

func (p party) attrs() []any {
	if p.node == 0 {
		return []any{"address", p.address}
	}
	return []any{"peer", p.node, "address", p.address}
}

func (l *linkLog) linked(p party) {
	if l.isNew(remark{node: p.node}) {
		l.logger.Info("linked", p.attrs()...)
	}
}

func (l *linkLog) trouble(event string, p party, err error) {
	if errors.Is(err, net.ErrClosed) {
		return // our own doing
	}
	cause := err
	if op, ok := errors.AsType[*net.OpError](err); ok {
		cause = op.Err // without the local port, which differs on each try
	}
	switch {
	case !l.isNew(remark{p.node, hostOf(p.address), event, cause.Error()}):
	case p.leaving:
		l.logger.Info(event, append(p.attrs(), "reason", "it was stopped or removed")...)
	default:
		l.logger.Warn(event, append(p.attrs(), "error", err)...)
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
