package nsq

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"
)

// TopicOptions describes a new topic. Zero is the server's default, in every field.
type TopicOptions struct {
	Partitions, Replicas int
	Ordered              bool
	NoHeaders            bool // until UpdateTopic extends it
	// These bound what each partition keeps of the messages that all channels have finished.
	Retention      time.Duration
	RetentionBytes int64
}

// CreateTopic returns once the topic takes publishes. One that exists is an error
// only if it differs in an option that is set.
func (a *Admin) CreateTopic(ctx context.Context, topic string, o TopicOptions) error {
	q := ofTopic(topic)
	setUnlessZero(q, "partition_num", o.Partitions)
	setUnlessZero(q, "replicator", o.Replicas)
	setUnlessZero(q, "orderedmulti", o.Ordered)
	setUnlessZero(q, "retention", o.Retention)
	setUnlessZero(q, "retention_bytes", o.RetentionBytes)
	if o.NoHeaders {
		q.with("extend", "false")
	}
	return a.post(ctx, "/topic/create", q)
}

// TopicUpdate is a change to a topic. Nil leaves a limit alone, and a pointer to
// zero restores the server's default.
type TopicUpdate struct {
	Retention      *time.Duration
	RetentionBytes *int64
	Extend         bool // it takes headers from now on
}

// UpdateTopic changes a topic in place.
func (a *Admin) UpdateTopic(ctx context.Context, topic string, u TopicUpdate) error {
	q := ofTopic(topic)
	if u.Retention != nil {
		setUnlessZero(q.with("retention", "0"), "retention", *u.Retention)
	}
	if u.RetentionBytes != nil {
		q.with("retention_bytes", strconv.FormatInt(*u.RetentionBytes, 10))
	}
	setUnlessZero(q, "extend", u.Extend)
	return a.post(ctx, "/topic/meta/update", q)
}

// Policy is the rules of a channel. Zero is none, in every field.
type Policy struct {
	TTL time.Duration // from when a message is first due
	// These bound, in each partition, the messages that are neither in flight nor delayed.
	MaxMessages, MaxBytes int64
	Overflow              Overflow
	MaxAttempts           int
	// Backoff is the least delay after a failed attempt. It doubles with each, up to MaxBackoff.
	Backoff, MaxBackoff time.Duration
	Expires             time.Duration // with no consumer, until the channel is deleted
	DeadLetter          string        // a topic, in place of DeadTopic
}

// Overflow says what a channel does at its length limit. With none, it refuses.
type Overflow string

// The values of Policy.Overflow.
const (
	DropOldest          Overflow = "drop_oldest"
	Refuse              Overflow = "refuse"
	RefuseAndDeadLetter Overflow = "refuse_dead_letter"
)

func (p *Policy) query(topic, channel string) query {
	return ofChannel(topic, channel).with("ttl", p.TTL.String()).
		with("max_messages", strconv.FormatInt(p.MaxMessages, 10)).with("max_bytes", strconv.FormatInt(p.MaxBytes, 10)).
		with("overflow", string(p.Overflow)).with("max_attempts", strconv.Itoa(p.MaxAttempts)).
		with("backoff", p.Backoff.String()).with("max_backoff", p.MaxBackoff.String()).
		with("expires", p.Expires.String()).with("dead_letter", p.DeadLetter)
}

// CreateChannel creates a channel, unless it exists. It gets every message
// published from then on. The zero Policy leaves an existing channel's alone.
func (a *Admin) CreateChannel(ctx context.Context, topic, channel string, p Policy) error {
	q := ofChannel(topic, channel)
	if p != (Policy{}) {
		q = p.query(topic, channel)
	}
	return a.post(ctx, "/channel/create", q)
}

// SetPolicy replaces the whole of a channel's policy.
func (a *Admin) SetPolicy(ctx context.Context, topic, channel string, p Policy) error {
	return a.post(ctx, "/channel/policy", p.query(topic, channel))
}

// Policy returns a channel's policy.
func (a *Admin) Policy(ctx context.Context, topic, channel string) (Policy, error) {
	p, err := fetch[struct {
		TTL         int64    `json:"ttl_ms"`
		MaxMessages int64    `json:"max_messages"`
		MaxBytes    int64    `json:"max_bytes"`
		Overflow    Overflow `json:"overflow"`
		MaxAttempts int      `json:"max_attempts"`
		Backoff     int64    `json:"backoff_ms"`
		MaxBackoff  int64    `json:"max_backoff_ms"`
		Expires     int64    `json:"expires_ms"`
		DeadLetter  string   `json:"dead_letter"`
	}](ctx, a, http.MethodGet, "/channel/policy", ofChannel(topic, channel))
	return Policy{
		fromMillis(p.TTL), p.MaxMessages, p.MaxBytes, p.Overflow, p.MaxAttempts,
		fromMillis(p.Backoff), fromMillis(p.MaxBackoff), fromMillis(p.Expires), p.DeadLetter,
	}, err
}

// SetFilter fixes a channel's filter: consumers with none take it, and those with
// another are turned away. The empty Filter clears it.
func (a *Admin) SetFilter(ctx context.Context, topic, channel string, f Filter) error {
	_, err := a.send(ctx, http.MethodPost, "/channel/filter", ofChannel(topic, channel), string(f))
	return err
}

// Filter returns a channel's filter, whether SetFilter or a consumer gave it.
func (a *Admin) Filter(ctx context.Context, topic, channel string) (Filter, error) {
	answer, err := fetch[struct{ Filter *json.RawMessage }](ctx, a, http.MethodGet, "/channel/filter", ofChannel(topic, channel))
	if err != nil || answer.Filter == nil {
		return "", err
	}
	return Filter(*answer.Filter), nil
}

// Seek moves a channel, in one partition or in AllPartitions. Its consumers stay
// connected, and get the messages from there on, with Attempts starting again.
func (a *Admin) Seek(ctx context.Context, topic, channel string, partition int, to ConsumeOffset) error {
	return a.post(ctx, "/channel/setoffset", ofChannel(topic, channel).in(partition).with("to", to.ToString()))
}

// SeekTime is Seek, in every partition, to the first message stored at or after a time.
func (a *Admin) SeekTime(ctx context.Context, topic, channel string, to time.Time) error {
	return a.post(ctx, "/channel/setoffset", ofChannel(topic, channel).with("to", "time:"+timeText(to)))
}

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
