package httpapi

import (
	"fmt"
	"slices"
	"strconv"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/auth"
	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

func (a *lookupAPI) messages(r *request) (reply, error) {
	topic, number := a.somePartitions(r)
	q := admin.Query{Paging: r.paging()}
	if r.has("key") {
		q.Key = r.key()
	}
	if r.has("to") {
		q.Before = max(r.moment("to").Value, 1)
	}
	switch start := r.oneOf("id", "offset", "time", "from"); start {
	case "id":
		r.oneOf("id", "key", "to")
		return a.oneMessage(r, topic, r.ids(1)[0])
	case "offset":
		q.From = message.Start{Kind: message.StartOffset, Value: r.amount(start)}
	case "time", "from":
		q.From = r.moment(start)
	}
	if r.err != nil {
		return nil, r.err
	}
	page, err := a.cluster.Messages(r.Context(), topic, number, q)
	if err != nil {
		return nil, err
	}
	return r.listOf(page, nil)
}

func (a *lookupAPI) oneMessage(r *request, topic string, id message.ID) (reply, error) {
	if r.err != nil {
		return nil, r.err
	}
	m, err := a.cluster.Message(r.Context(), topic, id)
	if err != nil {
		return nil, err
	}
	return r.listOf(admin.Page{Messages: []admin.Message{m}}, nil)
}

// getMessage answers as the partitioned dialect does, which counts messages from one.
func (a *lookupAPI) getMessage(r *request) (reply, error) {
	m, err := a.searchMessage(r)
	if err != nil {
		return nil, err
	}
	record, err := recordOf(&m)
	if err != nil {
		return nil, err
	}
	if r.query.Get("needext") != "true" {
		record.Headers = nil
	}
	return objectOf(struct {
		ID        message.ID       `json:"id"`
		TraceID   message.TraceID  `json:"trace_id"`
		Body      string           `json:"body"`
		Timestamp int64            `json:"timestamp"`
		Attempts  uint16           `json:"attempts"` // as stored, which is none
		Position  message.Position `json:"offset"`
		Count     message.Offset   `json:"queue_cnt_index"`
		Headers   string           `json:"ext"`
	}{m.ID, record.TraceID, string(record.Body), m.Time, 0, m.Position, m.ID.Offset() + 1, string(record.Headers)})
}

func (a *lookupAPI) searchMessage(r *request) (m admin.Message, err error) {
	topic, number := a.somePartitions(r)
	mode := r.required("search_mode")
	r.required("search_pos")
	at := r.amount("search_pos")
	q := admin.Query{Paging: admin.Paging{Limit: 1}}
	switch mode {
	case "id":
		if !possible(message.ID(at)) {
			r.refuse("search_pos", "a message id")
		}
	case "count":
		q.From = message.Start{Kind: message.StartOffset, Value: max(at-1, 0)}
	case "virtual_offset":
		q.From = message.Start{Kind: message.StartPosition, Value: at}
	default:
		r.refuse("search_mode", "id, count or virtual_offset")
	}
	if r.err != nil {
		return m, r.err
	}
	if mode == "id" {
		return a.cluster.Message(r.Context(), topic, message.ID(at))
	}
	page, err := a.cluster.Messages(r.Context(), topic, number, q)
	switch {
	case err != nil:
		return m, err
	case len(page.Damage) > 0:
		return m, fmt.Errorf("%w: %s", admin.ErrNoMessage, page.Damage[0])
	case len(page.Messages) == 0:
		return m, fmt.Errorf("%w: %s %d is at the end of topic %s", admin.ErrNoMessage, mode, at, topic)
	}
	return page.Messages[0], nil
}

func (a *lookupAPI) timeline(r *request) (reply, error) {
	q := trace.Query{Vhost: r.vhost, Limit: r.integer("limit", trace.DefaultLimit, 1, trace.MaxLimit)}
	switch r.needsOneOf("trace_id", "id") {
	case "id":
		q.Topic, q.ID = r.topic("topic"), r.ids(1)[0]
	case "trace_id":
		r.oneOf("trace_id", "topic")
		id, err := strconv.ParseUint(r.query.Get("trace_id"), 10, 64)
		if q.TraceID = message.TraceID(id); err != nil || id == 0 {
			r.refuse("trace_id", "a decimal number above 0")
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	timeline, err := a.cluster.Timeline(r.Context(), q)
	if err != nil {
		return nil, err
	}
	timeline.Events = slices.DeleteFunc(timeline.Events, func(e trace.Found) bool { return !r.sees(auth.Read, e.Topic) })
	for i := range timeline.Events {
		timeline.Events[i].Topic = message.LocalName(timeline.Events[i].Topic)
	}
	return objectOf(timeline)
}
