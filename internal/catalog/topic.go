package catalog

import (
	"cmp"
	"time"

	"example.com/strand/internal/message"
)

// TopicID identifies a topic. Ids count from 1 and are never reused.
type TopicID uint64

// ChannelID identifies a channel. Ids count from 1 and are never reused.
type ChannelID uint64

// Channel is a channel's settings, which hold for all of its topic's partitions.
type Channel struct {
	ID     ChannelID `json:"id"`
	Name   string    `json:"name"`
	Order  Order     `json:"order"`
	Paused bool      `json:"paused"`
	// FromStart marks a topic's first channel, which begins at the oldest
	// message. Others begin at the next one published.
	FromStart bool `json:"from_start"`
	// Settled says that no partition can confirm a message that the channel misses.
	Settled bool `json:"settled,omitzero"`
	// Users are the nodes that have consumers of an ephemeral channel.
	Users []NodeID `json:"users,omitzero"`

	Policy Policy `json:"policy,omitzero"`
	// Filter is as filter.Filter prints it, or empty. The channel skips what does not match.
	Filter string `json:"filter,omitzero"`
	// FixedFilter says that an operator set the filter, so consumers need not bring it and cannot change it.
	FixedFilter bool `json:"fixed_filter,omitzero"`
	Traced      bool `json:"traced,omitzero"`
	// Skipped has the channel act as if its filter passed nothing.
	Skipped bool `json:"skipped,omitzero"`
	// Aside marks the channel that knows which dead letters have been sent back. It starts
	// at the oldest message without being the first, and holds messages only while no other does.
	Aside bool `json:"aside,omitzero"`
}

// Topic is a topic as it stood at one moment. Neither it nor its slices ever
// change, so readers share it without a lock and must not write to it.
type Topic struct {
	ID             TopicID       `json:"id"`
	Name           string        `json:"name"`
	Ordered        bool          `json:"ordered"`
	Extended       bool          `json:"extended"`
	Fsync          bool          `json:"fsync"`
	Paused         bool          `json:"paused"`
	NoAutoChannels bool          `json:"no_auto_channels"`
	Retention      time.Duration `json:"retention_ns"` // zero is the node's default
	Replicas       int           `json:"replicas"`     // as wanted; a Placement may have fewer
	Partitions     []Placement   `json:"partitions"`
	Channels       []Channel     `json:"channels"` // oldest first

	// ChoseReplicas is false if Replicas is the default, which settles for as many as there are nodes.
	ChoseReplicas bool `json:"chose_replicas,omitzero"`
	MinInSync     int  `json:"min_in_sync,omitzero"` // zero is the default
	// GrownAt is when the topic last grew while it kept order.
	GrownAt Revision `json:"grown_at,omitzero"`
	// Rehashed says that the topic grew while it kept no order, so a key may be in any partition.
	Rehashed bool `json:"rehashed,omitzero"`
	OwnHash  bool `json:"own_hash,omitzero"` // a producer has used a Hasher of its own

	// RetentionBytes, unless zero, is the size above which a partition deletes finished messages of any age.
	RetentionBytes int64 `json:"retention_bytes,omitzero"`
	Traced         bool  `json:"traced,omitzero"`

	// Shunned are the nodes that an operator has tombstoned for the topic.
	Shunned []NodeID `json:"shunned,omitzero"`
}

// WantedInSync is the MinInSync of a partition that has had that many in sync.
func (t *Topic) WantedInSync() int {
	const usual = 2
	return min(cmp.Or(t.MinInSync, usual), t.Replicas)
}

// Ephemeral reports whether the topic lives only in the memory of its leaders.
func (t *Topic) Ephemeral() bool { return message.Ephemeral(t.Name) }

// Channel returns the channel called name.
func (t *Topic) Channel(name string) (Channel, bool) {
	if i := t.channelIndex(name); i >= 0 {
		return t.Channels[i], true
	}
	return Channel{}, false
}

func (t *Topic) channelIndex(name string) int {
	for i := range t.Channels {
		if t.Channels[i].Name == name {
			return i
		}
	}
	return -1
}

// Refuses reports whether a channel's length limit can turn a publish away.
func (t *Topic) Refuses() bool {
	for i := range t.Channels {
		if t.Channels[i].Policy.Refuses() {
			return true
		}
	}
	return false
}

// Traces reports whether tracing is switched on for the topic or any of its channels.
func (t *Topic) Traces() bool {
	for i := range t.Channels {
		if t.Channels[i].Traced {
			return true
		}
	}
	return t.Traced
}
