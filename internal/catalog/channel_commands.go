package catalog

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"example.com/strand/internal/message"
)

// CreateChannel makes a channel, unless it exists.
type CreateChannel struct {
	Topic   string `json:"topic"`
	Channel string `json:"channel"`
	// Ordered raises the channel, new or not, to at least OrderKey.
	Ordered bool `json:"ordered"`
	// User is the node whose consumer asks, if one does. It keeps an ephemeral channel until it leaves.
	User NodeID `json:"user,omitzero"`

	// These are for a new channel only.
	Filter string `json:"filter,omitzero"`
	Aside  bool   `json:"aside,omitzero"`
	Policy Policy `json:"policy,omitzero"`
}

func (CreateChannel) op() string { return "create_channel" }

func (c CreateChannel) apply(s *tables) error {
	if err := message.CheckName(c.Channel); err != nil {
		return fmt.Errorf("%w: channel %w", ErrInvalid, err)
	}
	t, err := s.topic(c.Topic)
	if err = cmp.Or(err, c.Policy.checkIn(c.Topic)); err != nil {
		return err
	}
	if t.channelIndex(c.Channel) < 0 {
		// A topic has one channel aside at most, and dead letters cannot be sent back without it.
		if err := s.roomForChannel(&t); err != nil && !c.Aside {
			return err
		}
		s.lastChannel++
		ch := Channel{ID: s.lastChannel, Name: c.Channel, FromStart: c.Aside || isFirst(c.Channel, t.Channels), Filter: c.Filter, Aside: c.Aside, Policy: c.Policy}
		ch.Settled = ch.FromStart || len(s.nodes) == 1 // a lone node configures its partitions before it answers
		if t.Ordered && !c.Aside {
			ch.Order = OrderKey
		}
		t.Channels = append(slices.Clip(t.Channels), ch)
		t.regate(func(gated []ChannelID) []ChannelID { return append(slices.Clip(gated), ch.ID) })
		s.put(t)
	}
	return s.editChannel(c.Topic, c.Channel, func(ch *Channel) {
		if c.Ordered && !ch.Aside {
			ch.Order = max(ch.Order, OrderKey)
		}
		if c.User != 0 && message.Ephemeral(ch.Name) && !slices.Contains(ch.Users, c.User) {
			ch.Users = append(slices.Clip(ch.Users), c.User)
		}
	})
}

// isFirst reports whether a new channel gets the topic's backlog. An ephemeral
// channel, such as someone's passing look, does not take it from a durable one.
func isFirst(name string, others []Channel) bool {
	return !slices.ContainsFunc(others, func(ch Channel) bool {
		return !ch.Aside && (message.Ephemeral(name) || !message.Ephemeral(ch.Name))
	})
}

// DeleteChannel removes a channel. An ephemeral topic goes with its last one.
type DeleteChannel struct {
	Topic   string `json:"topic"`
	Channel string `json:"channel"`
	// ID, unless zero, spares a later channel of the same name: the command
	// then fails with ErrChannelNotFound.
	ID ChannelID `json:"id"`
}

func (DeleteChannel) op() string { return "delete_channel" }

func (c DeleteChannel) apply(s *tables) error {
	t, i, err := s.channel(c.Topic, c.Channel)
	if err != nil {
		return err
	}
	if c.ID != 0 && c.ID != t.Channels[i].ID {
		return fmt.Errorf("%w: %q with id %d in topic %q", ErrChannelNotFound, c.Channel, c.ID, c.Topic)
	}
	id := t.Channels[i].ID
	t.Channels = slices.Concat(t.Channels[:i], t.Channels[i+1:])
	t.regate(func(gated []ChannelID) []ChannelID { return without(gated, id) })
	if message.Ephemeral(t.Name) && len(t.Channels) == 0 {
		s.deleteTopic(&t)
	} else {
		s.put(t)
	}
	return nil
}

// LeaveChannel says that a node has no more consumers of an ephemeral channel,
// which goes with its last user.
type LeaveChannel struct {
	Topic   string    `json:"topic"`
	Channel string    `json:"channel"`
	ID      ChannelID `json:"id"`
	User    NodeID    `json:"user"`
}

func (LeaveChannel) op() string { return "leave_channel" }

func (c LeaveChannel) apply(s *tables) error {
	t, i, err := s.channel(c.Topic, c.Channel)
	if err != nil || t.Channels[i].ID != c.ID || !message.Ephemeral(c.Channel) {
		return err
	}
	if others := without(t.Channels[i].Users, c.User); len(others) > 0 {
		return s.editChannel(c.Topic, c.Channel, func(ch *Channel) { ch.Users = others })
	}
	return DeleteChannel{c.Topic, c.Channel, c.ID}.apply(s)
}

// SettleChannel records that the leader of every partition has the channel.
type SettleChannel struct {
	Topic   string    `json:"topic"`
	Channel string    `json:"channel"`
	ID      ChannelID `json:"id"`
}

func (SettleChannel) op() string { return "settle_channel" }

func (c SettleChannel) apply(s *tables) error {
	return s.editChannel(c.Topic, c.Channel, func(ch *Channel) { ch.Settled = ch.Settled || ch.ID == c.ID })
}

// PauseChannel stops or resumes delivery to a channel's consumers.
type PauseChannel struct {
	Topic   string `json:"topic"`
	Channel string `json:"channel"`
	Paused  bool   `json:"paused"`
}

func (PauseChannel) op() string { return "pause_channel" }

func (c PauseChannel) apply(s *tables) error {
	return s.editChannel(c.Topic, c.Channel, func(ch *Channel) { ch.Paused = c.Paused })
}

// SkipChannel has a channel discard the messages that come to it, or keep them again.
type SkipChannel struct {
	Topic   string `json:"topic"`
	Channel string `json:"channel"`
	Skipped bool   `json:"skipped"`
}

func (SkipChannel) op() string { return "skip_channel" }

func (c SkipChannel) apply(s *tables) error {
	return s.editChannel(c.Topic, c.Channel, func(ch *Channel) { ch.Skipped = c.Skipped })
}

// SetOrder raises or lowers a channel's order.
type SetOrder struct {
	Topic   string `json:"topic"`
	Channel string `json:"channel"`
	Order   Order  `json:"order"`
}

func (SetOrder) op() string { return "set_order" }

func (c SetOrder) apply(s *tables) error {
	if err := c.Order.check(); err != nil {
		return err
	}
	return s.editChannelIf(c.Topic, c.Channel, func(ch *Channel) error {
		if ch.Order = c.Order; ch.Aside && c.Order != OrderNone {
			return fmt.Errorf("%w: channel %q keeps track of dead letters, and has no order", ErrInvalid, ch.Name)
		}
		return nil
	})
}

// SetPolicy replaces a channel's policy, or fails with ErrConflict if that is neither Old nor New.
type SetPolicy struct {
	Topic   string `json:"topic"`
	Channel string `json:"channel"`
	Old     Policy `json:"old"`
	New     Policy `json:"new"`
}

func (SetPolicy) op() string { return "set_policy" }

func (c SetPolicy) apply(s *tables) error {
	return s.editChannelIf(c.Topic, c.Channel, func(ch *Channel) error {
		if ch.Policy != c.Old && ch.Policy != c.New {
			return fmt.Errorf("%w: the policy of channel %q has changed", ErrConflict, ch.Name)
		}
		ch.Policy = c.New
		return c.New.checkIn(c.Topic)
	})
}

// SetFilter replaces a channel's filter, or fails with ErrConflict if that is neither Old nor New.
type SetFilter struct {
	Topic   string `json:"topic"`
	Channel string `json:"channel"`
	Old     string `json:"old"`
	New     string `json:"new"`
	// Fixed marks an operator's change. No other replaces an operator's filter.
	Fixed bool `json:"fixed,omitzero"`
}

func (SetFilter) op() string { return "set_filter" }

func (c SetFilter) apply(s *tables) error {
	return s.editChannelIf(c.Topic, c.Channel, func(ch *Channel) error {
		if ch.Filter != c.New && (ch.Filter != c.Old || ch.FixedFilter && !c.Fixed) {
			return fmt.Errorf("%w: the filter of channel %q has changed", ErrConflict, ch.Name)
		}
		ch.Filter, ch.FixedFilter = c.New, (c.Fixed || ch.FixedFilter) && c.New != ""
		return nil
	})
}

// SetTraced switches the tracing of all messages on or off, for a channel or, with none, for the topic.
type SetTraced struct {
	Topic   string `json:"topic"`
	Channel string `json:"channel,omitzero"`
	Traced  bool   `json:"traced"`
}

func (SetTraced) op() string { return "set_traced" }

func (c SetTraced) apply(s *tables) error {
	if c.Channel != "" {
		return s.editChannel(c.Topic, c.Channel, func(ch *Channel) { ch.Traced = c.Traced })
	}
	t, err := s.topic(c.Topic)
	if err == nil && t.Traced != c.Traced {
		t.Traced = c.Traced
		s.put(t)
	}
	return err
}

// ChannelByID returns the channel that has id.
func (t *Topic) ChannelByID(id ChannelID) (Channel, bool) {
	for _, ch := range t.Channels {
		if ch.ID == id {
			return ch, true
		}
	}
	return Channel{}, false
}

// channel returns a copy of a topic, and the index of one of its channels.
func (s *tables) channel(topic, name string) (Topic, int, error) {
	t, err := s.topic(topic)
	if err != nil {
		return Topic{}, 0, err
	}
	i := t.channelIndex(name)
	if i < 0 {
		return Topic{}, 0, fmt.Errorf("%w: %.80q in topic %q", ErrChannelNotFound, name, topic)
	}
	return t, i, nil
}

// editChannel replaces the topic only if edit changes the channel.
func (s *tables) editChannel(topic, name string, edit func(*Channel)) error {
	return s.editChannelIf(topic, name, func(ch *Channel) error { edit(ch); return nil })
}

// editChannelIf is editChannel, but changes nothing if edit fails.
func (s *tables) editChannelIf(topic, name string, edit func(*Channel) error) error {
	t, i, err := s.channel(topic, name)
	if err != nil {
		return err
	}
	ch := t.Channels[i]
	if err := edit(&ch); err != nil {
		return err
	}
	if !reflect.DeepEqual(ch, t.Channels[i]) {
		t.Channels = slices.Clone(t.Channels)
		t.Channels[i] = ch
		s.put(t)
	}
	return nil
}
