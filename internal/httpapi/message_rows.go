package httpapi

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
)

type listReply struct {
	Count    *int         `json:"count,omitzero"`
	Messages []messageRow `json:"messages"`
	More     bool         `json:"more"`
	Cursor   admin.Cursor `json:"cursor"`
	Damage   []string     `json:"damage,omitempty"`
}

// messageRow has its ids as strings, since JavaScript's numbers stop at 53 bits.
type messageRow struct {
	Topic     string            `json:"topic"`
	ID        message.ID        `json:"id,string"`
	Partition message.Partition `json:"partition"`
	Offset    message.Offset    `json:"offset"`
	Position  message.Position  `json:"position"`
	Timestamp int64             `json:"timestamp"`

	Key        string          `json:"key,omitzero"`
	KeyBase64  []byte          `json:"key_base64,omitzero"`
	TraceID    message.TraceID `json:"trace_id,string,omitzero"`
	Headers    json.RawMessage `json:"headers,omitempty"`
	Body       string          `json:"body,omitzero"`
	BodyBase64 []byte          `json:"body_base64,omitzero"`

	Deaths   []message.Death        `json:"deaths,omitempty"`
	Channels map[string]standingRow `json:"channels"`

	State    channel.State   `json:"state,omitzero"`
	Attempts uint16          `json:"attempts,omitzero"`
	Due      int64           `json:"due,omitzero"`
	Reason   channel.Setback `json:"reason,omitzero"`
	Waiting  int             `json:"waiting,omitzero"`
	Host     string          `json:"host,omitzero"`
}

type standingRow struct {
	State    channel.State `json:"state"`
	Attempts uint16        `json:"attempts"`
	Due      int64         `json:"due,omitzero"`
}

func recordOf(m *admin.Message) (r message.Record, err error) {
	if _, err = r.Decode(m.Record); err != nil {
		err = fmt.Errorf("message %d of topic %s: %w", m.ID, m.Topic, err)
	}
	return r, err
}

func textOrBytes(data []byte) (string, []byte) {
	if utf8.Valid(data) {
		return string(data), nil
	}
	return "", data
}

func messageRowOf(m *admin.Message) (messageRow, error) {
	r, err := recordOf(m)
	s := m.Standing
	row := messageRow{
		Topic: message.LocalName(m.Topic), ID: m.ID, Partition: m.ID.Partition(), Offset: m.ID.Offset(), Position: m.Position, Timestamp: m.Time,
		TraceID: r.TraceID, Headers: json.RawMessage(strings.ToValidUTF8(string(r.Headers), "\uFFFD")),
		Deaths: message.Deaths(r.Headers), Channels: map[string]standingRow{},
		State: s.State, Attempts: s.Deliveries, Due: s.Due, Reason: s.Setback, Waiting: s.Behind, Host: m.Host,
	}
	row.Key, row.KeyBase64 = textOrBytes(r.Key)
	row.Body, row.BodyBase64 = textOrBytes(r.Body)
	for name, s := range m.Channels {
		row.Channels[name] = standingRow{s.State, s.Deliveries, s.Due}
	}
	return row, err
}

// listOf answers with a page, and with count unless that is nil.
func (r *request) listOf(page admin.Page, count *int) (_ reply, err error) {
	list := listReply{count, make([]messageRow, len(page.Messages)), page.More, page.Next, nil}
	for _, damage := range page.Damage {
		list.Damage = append(list.Damage, localize(r.vhost, damage))
	}
	for i := range page.Messages {
		if list.Messages[i], err = messageRowOf(&page.Messages[i]); err != nil {
			return nil, err
		}
	}
	return objectOf(list)
}
