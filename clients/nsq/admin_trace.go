package nsq

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// Timeline is what the nodes have logged of some messages.
type Timeline struct {
	Events  []TraceEvent `json:"events"`  // in the order of time
	More    bool         `json:"more"`    // there are later events than the 10,000 given
	Missing []string     `json:"missing"` // the nodes that did not answer
}

// TraceEvent is one step of a message.
type TraceEvent struct {
	Time time.Time `json:"time"`
	Node string    `json:"node"`
	// Step is published, delivered, finished, requeued, timed_out, delayed, expired,
	// dead_lettered, filtered or dropped.
	Step      string       `json:"step"`
	Topic     string       `json:"topic"`
	Channel   string       `json:"channel"`
	ID        NewMessageID `json:"id,string"`
	Partition int          `json:"partition"`
	TraceID   uint64       `json:"trace_id,string"`
	Attempts  uint16       `json:"attempts"`
	Host      string       `json:"host"` // the client's
	Due       time.Time    `json:"due"`  // of a delay
	Reason    DeathReason  `json:"reason"`
}

// SetTracing starts or stops the tracing of every message of a channel or, if
// channel is empty, of a topic. Messages with a trace id are always traced.
func (a *Admin) SetTracing(ctx context.Context, topic, channel string, on bool) error {
	q, path := ofTopic(topic), "/message/trace/disable"
	setUnlessZero(q, "channel", channel)
	if on {
		path = "/message/trace/enable"
	}
	return a.post(ctx, path, q)
}

// Trace finds the steps of the messages with a trace id, in any topic.
func (a *Admin) Trace(ctx context.Context, traceID uint64) (Timeline, error) {
	return a.trace(ctx, query{"trace_id": {strconv.FormatUint(traceID, 10)}})
}

// TraceMessage finds the steps of one message.
func (a *Admin) TraceMessage(ctx context.Context, topic string, id NewMessageID) (Timeline, error) {
	return a.trace(ctx, ofTopic(topic).with("id", id.text()))
}

func (a *Admin) trace(ctx context.Context, q query) (Timeline, error) {
	return fetch[Timeline](ctx, a, http.MethodGet, "/trace", q.with("limit", "10000"))
}
