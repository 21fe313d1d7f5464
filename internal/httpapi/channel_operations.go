package httpapi

import (
	"context"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/auth"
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

func (a *lookupAPI) routeOperations(m *router) {
	m.get("/channel/policy", toInspect, a.policy)
	m.post("/channel/policy", toConfigure.and(a.mayDeadLetter), a.setPolicy)
	m.get("/channel/filter", toInspect, a.filter)
	m.post("/channel/filter", toConfigure, a.setFilter)
	m.post("/channel/setoffset", toHandle, action(a.setOffset))
	toSkip := toConfigure.and(toHandle.check)
	m.post("/channel/skip", toSkip, a.onChannel(a.cluster.SkipChannel))
	m.post("/channel/unskip", toSkip, a.onChannel(a.cluster.UnskipChannel))

	m.get("/channel/inflight", toRead, a.waiting(admin.InFlight))
	m.get("/channel/delayed", toRead, a.waiting(admin.Delayed))
	m.post("/channel/delayed/release", toHandle, a.steer(admin.Delayed, partition.Retry, "all"))
	m.post("/channel/delayed/drop", toHandle, a.steer(admin.Delayed, partition.Skip, "all"))
	m.get("/channel/held", toRead, a.waiting(admin.Held))
	m.post("/channel/held/retry", toHandle, a.steer(admin.Held, partition.Retry, "key"))
	m.post("/channel/held/skip", toHandle, a.steer(admin.Held, partition.Skip, "key"))
	m.post("/channel/held/deadletter", toHandle, a.steer(admin.Held, partition.DeadLetter, "key"))

	// A channel's letters are its own wherever it sent them, but dead_topic can name any topic.
	toDispose := toHandle.and(onOptional("dead_topic", auth.Handle))
	m.get("/channel/dead", toRead.and(onOptional("dead_topic", auth.Read)), a.deadLetters)
	m.post("/channel/dead/resend", toDispose.and(toPublish.check), a.dispose(admin.Resend))
	m.post("/channel/dead/drop", toDispose, a.dispose(admin.Drop))

	m.get("/messages", toRead, a.messages)
	m.get("/message/get", toRead, a.getMessage)
	m.post("/message/trace/enable", toConfigure, a.setTraced(true))
	m.post("/message/trace/disable", toConfigure, a.setTraced(false))
	m.get("/trace", toSearch.and(onOptional("topic", auth.Read)), a.timeline)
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
			return r.listOf(page, &page.Total)
		}
		return r.listOf(page, nil)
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
		o.DeadTopic = r.topic("dead_topic")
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
	for i := range page.Messages {
		if m := &page.Messages[i]; !r.sees(auth.Inspect, m.Topic) {
			m.Channels = nil // those of the dead-letter topic
		}
	}
	return r.listOf(page, nil)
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
