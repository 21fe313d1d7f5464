package nsq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/strand/internal/message"
)

// ErrDamaged ends a list that is whole but for messages that are damaged on disk.
var ErrDamaged = errors.New("damaged messages were passed over")

// StoredMessage is a message as an Admin reads it, which changes nothing.
type StoredMessage struct {
	Topic     string // where it lies: for a dead letter, not where it died
	ID        NewMessageID
	Partition int
	Count     int64  // messages that precede it in its partition
	Offset    uint64 // bytes that do, as in Message
	Time      time.Time
	Key, Body []byte
	TraceID   uint64
	Headers   map[string]string // as GetJsonExt gives them
	Deaths    []Death
	Channels  map[string]Standing
	// Standing is in the channel asked about, for Delayed, Held and InFlight.
	Standing
}

// Standing is where a message stands in a channel.
type Standing struct {
	State    string // queued, in_flight, delayed, dead_lettering, finished or before_channel
	Attempts uint16
	Due      time.Time // when its delay ends, or its delivery times out
	Reason   string    // how its last delivery ended: requeued, timed_out or consumer_left
	Waiting  int       // messages behind its key
	Host     string    // of the consumer that has it
}

type standingForm struct {
	State, Reason, Host string
	Attempts            uint16
	Due                 int64
	Waiting             int
}

func (f standingForm) standing() Standing {
	s := Standing{State: f.State, Attempts: f.Attempts, Reason: f.Reason, Waiting: f.Waiting, Host: f.Host}
	if f.Due != 0 {
		s.Due = time.Unix(0, f.Due)
	}
	return s
}

type messageForm struct {
	Topic, Key, Body  string
	ID                NewMessageID `json:"id,string"`
	TraceID           uint64       `json:"trace_id,string"`
	KeyBytes          []byte       `json:"key_base64"`
	BodyBytes         []byte       `json:"body_base64"`
	Partition         int
	Offset, Timestamp int64
	Position          uint64
	Headers           json.RawMessage
	Deaths            []message.Death
	Channels          map[string]standingForm
	standingForm
}

func (f *messageForm) message() (StoredMessage, error) {
	headers, err := headerTexts(f.Headers)
	m := StoredMessage{
		Topic: f.Topic, ID: f.ID, Partition: f.Partition, Count: f.Offset, Offset: f.Position, Time: time.Unix(0, f.Timestamp),
		Key: append(f.KeyBytes, f.Key...), Body: append(f.BodyBytes, f.Body...), TraceID: f.TraceID,
		Headers: headers, Deaths: deathsOf(f.Deaths), Channels: map[string]Standing{}, Standing: f.standing(),
	}
	for name, s := range f.Channels {
		m.Channels[name] = s.standing()
	}
	return m, err
}

// page is one answer of a call that may need several.
type page struct {
	Messages []messageForm
	Count    int
	More     bool
	Cursor   string
	Damage   []string
}

const pageMessages = "200"

// pages repeats a call for as long as the server has more.
func (a *Admin) pages(ctx context.Context, method, path string, first query) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		for q := maps.Clone(first); ; {
			p, err := fetch[page](ctx, a, method, path, q)
			if !yield(p, err) || err != nil || !p.More {
				return
			}
			q.with("cursor", p.Cursor)
		}
	}
}

// MessageList fetches messages as a loop ranges over it. An error is its last item.
type MessageList = iter.Seq2[StoredMessage, error]

func (a *Admin) list(ctx context.Context, path string, q query) MessageList {
	pages := a.pages(ctx, http.MethodGet, path, q.with("limit", pageMessages))
	return func(yield func(StoredMessage, error) bool) {
		var damage []string
		for p, err := range pages {
			if err != nil {
				yield(StoredMessage{}, err)
				return
			}
			damage = append(damage, p.Damage...)
			for i := range p.Messages {
				if m, err := p.Messages[i].message(); !yield(m, err) || err != nil {
					return
				}
			}
		}
		if len(damage) > 0 {
			yield(StoredMessage{}, fmt.Errorf("%w: %s", ErrDamaged, strings.Join(damage, "; ")))
		}
	}
}

func (id NewMessageID) text() string { return strconv.FormatUint(uint64(id), 10) }

// Message reads one message.
func (a *Admin) Message(ctx context.Context, topic string, id NewMessageID) (StoredMessage, error) {
	for m, err := range a.list(ctx, "/messages", ofTopic(topic).with("id", id.text())) {
		return m, err
	}
	return StoredMessage{}, fmt.Errorf("the server listed nothing for message %d", id)
}

// MessagesFrom reads a partition, from the message that has count others before it.
func (a *Admin) MessagesFrom(ctx context.Context, topic string, partition int, count int64) MessageList {
	return a.list(ctx, "/messages", ofTopic(topic).in(partition).with("offset", strconv.FormatInt(count, 10)))
}

// MessagesSince reads all partitions, in the order of time. The zero time is the oldest message kept.
func (a *Admin) MessagesSince(ctx context.Context, topic string, since time.Time) MessageList {
	return a.list(ctx, "/messages", ofTopic(topic).withTime("time", since))
}

// MessagesOfKey finds the messages of an order key that were stored between two
// times. A zero time leaves that end open.
func (a *Admin) MessagesOfKey(ctx context.Context, topic string, key []byte, from, to time.Time) MessageList {
	return a.list(ctx, "/messages", ofTopic(topic).with("key", string(key)).withTime("from", from).withTime("to", to))
}

func (q query) withTime(name string, t time.Time) query {
	if t.IsZero() {
		return q
	}
	return q.with(name, timeText(t))
}

// InFlight lists the messages that consumers have, oldest first.
func (a *Admin) InFlight(ctx context.Context, topic, channel string) MessageList {
	return a.list(ctx, "/channel/inflight", ofChannel(topic, channel))
}

// Delayed lists a channel's delayed messages, soonest first.
func (a *Admin) Delayed(ctx context.Context, topic, channel string) MessageList {
	return a.list(ctx, "/channel/delayed", ofChannel(topic, channel))
}

// CountDelayed counts them.
func (a *Admin) CountDelayed(ctx context.Context, topic, channel string) (int, error) {
	p, err := fetch[page](ctx, a, http.MethodGet, "/channel/delayed", ofChannel(topic, channel).with("limit", "1"))
	return p.Count, err
}

// Held lists the messages that hold up keys on an ordered channel, most waiters first.
func (a *Admin) Held(ctx context.Context, topic, channel string) MessageList {
	return a.list(ctx, "/channel/held", ofChannel(topic, channel))
}

// DeadLetters lists the messages that died in a channel, oldest first.
func (a *Admin) DeadLetters(ctx context.Context, topic, channel string) MessageList {
	return a.list(ctx, "/channel/dead", ofChannel(topic, channel))
}
