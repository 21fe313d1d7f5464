package catalog

import (
	"fmt"
	"slices"

	"example.com/strand/internal/message"
)

// CreateChannel makes a channel, unless it exists.
type CreateChannel struct {
	Topic   string `json:"topic"`
	Channel string `json:"channel"`
	// Ordered raises the channel, new or not, to at least OrderKey.
	Ordered bool `json:"ordered"`
}

func (CreateChannel) op() string { return "create_channel" }

func (c CreateChannel) apply(s *tables) error {
	if err := message.CheckName(c.Channel); err != nil {
		return fmt.Errorf("%w: channel %w", ErrInvalid, err)
	}
	t, err := s.topic(c.Topic)
	if err != nil {
		return err
	}
	if t.channelIndex(c.Channel) >= 0 {
		if !c.Ordered {
			return nil
		}
		return s.editChannel(c.Topic, c.Channel, func(ch *Channel) { ch.Order = max(ch.Order, OrderKey) })
	}
	s.lastChannel++
	ch := Channel{ID: s.lastChannel, Name: c.Channel, FromStart: isFirst(c.Channel, t.Channels)}
	if c.Ordered || t.Ordered {
		ch.Order = OrderKey
	}
	t.Channels = append(slices.Clip(t.Channels), ch)
	s.put(t)
	return nil
}

// isFirst reports whether a new channel gets the topic's backlog. An ephemeral
// channel, such as someone's passing look, does not take it from a durable one.
func isFirst(name string, others []Channel) bool {
	if message.Ephemeral(name) {
		return len(others) == 0
	}
	return !slices.ContainsFunc(others, func(ch Channel) bool { return !message.Ephemeral(ch.Name) })
}

// DeleteChannel removes a channel.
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
	t.Channels = slices.Concat(t.Channels[:i], t.Channels[i+1:])
	s.put(t)
	return nil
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
	return s.editChannel(c.Topic, c.Channel, func(ch *Channel) { ch.Order = c.Order })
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
	t, i, err := s.channel(topic, name)
	if err != nil {
		return err
	}
	ch := t.Channels[i]
	edit(&ch)
	if ch != t.Channels[i] {
		t.Channels = slices.Clone(t.Channels)
		t.Channels[i] = ch
		s.put(t)
	}
	return nil
}
