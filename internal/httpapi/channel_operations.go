package httpapi

import (
	"context"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/trace"
)

// mostSkipped bounds skip, as what is skipped has to be read.
const mostSkipped = 10_000

// Operations is the part of a Cluster that looks at messages, and steers them.
type Operations interface {
	Channel(topic, name string) (catalog.Channel, error)
	EditPolicy(ctx context.Context, topic, channel string, edit func(*catalog.Policy)) error
	FixFilter(ctx context.Context, topic, channel, filter string) error
	Seek(ctx context.Context, topic, channel string, number message.Partition, to message.Start) error
	SkipChannel(ctx context.Context, topic, channel string) error
	UnskipChannel(ctx context.Context, topic, channel string) error

	Message(ctx context.Context, topic string, id message.ID) (admin.Message, error)
	Messages(ctx context.Context, topic string, number message.Partition, q admin.Query) (admin.Page, error)
	Timeline(ctx context.Context, q trace.Query) (admin.Timeline, error)

	Waiting(ctx context.Context, topic, channel string, number message.Partition, hold admin.Hold, skip int, p admin.Paging) (admin.Page, error)
	Steer(ctx context.Context, topic, channel string, hold admin.Hold, action partition.Action, c admin.Choice) (int, error)
	DeadLetters(ctx context.Context, o admin.Origin, p admin.Paging) (admin.Page, error)
	Dispose(ctx context.Context, o admin.Origin, fate admin.Fate, ids []message.ID, from admin.Cursor) (int, admin.Cursor, error)
}

func (a *lookupAPI) routeOperations(r router) {
	r.get("/channel/policy", a.policy)
	r.post("/channel/policy", a.setPolicy)
	r.get("/channel/filter", a.filter)
	r.post("/channel/filter", a.setFilter)
	r.post("/channel/setoffset", action(a.setOffset))
	r.post("/channel/skip", a.onChannel(a.cluster.SkipChannel))
	r.post("/channel/unskip", a.onChannel(a.cluster.UnskipChannel))

	r.get("/channel/inflight", a.waiting(admin.InFlight))
	r.get("/channel/delayed", a.waiting(admin.Delayed))
	r.post("/channel/delayed/release", a.steer(admin.Delayed, partition.Retry, "all"))
	r.post("/channel/delayed/drop", a.steer(admin.Delayed, partition.Skip, "all"))
	r.get("/channel/held", a.waiting(admin.Held))
	r.post("/channel/held/retry", a.steer(admin.Held, partition.Retry, "key"))
	r.post("/channel/held/skip", a.steer(admin.Held, partition.Skip, "key"))
	r.post("/channel/held/deadletter", a.steer(admin.Held, partition.DeadLetter, "key"))
	r.get("/channel/dead", a.deadLetters)
	r.post("/channel/dead/resend", a.dispose(admin.Resend))
	r.post("/channel/dead/drop", a.dispose(admin.Drop))

	r.get("/messages", a.messages)
	r.get("/message/get", a.getMessage)
	r.post("/message/trace/enable", a.setTraced(true))
	r.post("/message/trace/disable", a.setTraced(false))
	r.get("/trace", a.timeline)
}

type countReply struct {
	Count  int          `json:"count"`
	More   bool         `json:"more,omitzero"`
	Cursor admin.Cursor `json:"cursor,omitzero"`
}

func (a *lookupAPI) waiting(hold admin.Hold) endpoint {
	return func(r *request) (reply, error) {
		topic, number := a.somePartitions(r)
		channel, paging, skip := r.name("channel"), r.paging(), r.integer("skip", 0, 0, mostSkipped)
		if r.err != nil {
			return nil, r.err
		}
		if len(paging.Cursor) > 0 {
			skip = 0 // the cursor has come past them
		}
		page, err := a.cluster.Waiting(r.Context(), topic, channel, number, hold, skip, paging)
		switch {
		case err != nil:
			return nil, err
		case hold == admin.Delayed:
			return listOf(page, &page.Total)
		}
		return listOf(page, nil)
	}
}

// steer takes the messages by id, or by the other parameter.
func (a *lookupAPI) steer(hold admin.Hold, action partition.Action, other string) endpoint {
	return func(r *request) (reply, error) {
		topic, channel, choice := a.wholeTopic(r), r.name("channel"), r.choice(other)
		if r.err != nil {
			return nil, r.err
		}
		count, err := a.cluster.Steer(r.Context(), topic, channel, hold, action, choice)
		if err != nil {
			return nil, err
		}
		return objectOf(countReply{Count: count})
	}
}

func (a *lookupAPI) origin(r *request) admin.Origin {
	o := admin.Origin{Topic: a.wholeTopic(r), Channel: r.name("channel")}
	if r.has("dead_topic") {
		o.DeadTopic = r.name("dead_topic")
	}
	return o
}

func (a *lookupAPI) deadLetters(r *request) (reply, error) {
	origin, paging := a.origin(r), r.paging()
	if r.err != nil {
		return nil, r.err
	}
	page, err := a.cluster.DeadLetters(r.Context(), origin, paging)
	if err != nil {
		return nil, err
	}
	return listOf(page, nil)
}

func (a *lookupAPI) dispose(fate admin.Fate) endpoint {
	return func(r *request) (reply, error) {
		origin, choice, from := a.origin(r), r.choice("all"), r.cursor()
		if r.err != nil {
			return nil, r.err
		}
		count, rest, err := a.cluster.Dispose(r.Context(), origin, fate, choice.IDs, from)
		if err != nil {
			return nil, err
		}
		return objectOf(countReply{count, rest != nil, rest})
	}
}
