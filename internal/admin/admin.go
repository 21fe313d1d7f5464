// Package admin changes topics and channels, and looks into them, by asking the
// leaders of their partitions. Nodes and lookupds share it.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// Timeout bounds the wait for a change to be committed.
const Timeout = 30 * time.Second

// Errors that doors translate, beside those of catalog.
var (
	ErrBadTopic    = errors.New("bad topic")
	ErrBadChannel  = errors.New("bad channel")
	ErrNoDamage    = errors.New("no damaged messages are known")
	ErrNoMessage   = errors.New("no such message")
	ErrUnavailable = errors.New("a partition's leader does not answer")
)

// Controller keeps the catalog.
type Controller interface {
	Catalog() *catalog.State
	// Propose returns once Catalog shows the command, or with why it was refused.
	Propose(ctx context.Context, cmd catalog.Command) error
}

// Admin makes changes. It is safe for concurrent use.
type Admin struct {
	Controller
	ask Asker
}

// New returns an Admin that reaches the nodes through ask.
func New(c Controller, ask Asker) *Admin { return &Admin{c, ask} }

// CheckTopic refuses a full name that no topic can have.
func CheckTopic(name string) error {
	if err := message.CheckTopic(name); err != nil {
		return fmt.Errorf("%w: %w", ErrBadTopic, err)
	}
	return nil
}

// CheckChannel refuses a name that no channel can have.
func CheckChannel(name string) error {
	if err := message.CheckName(name); err != nil {
		return fmt.Errorf("%w: %w", ErrBadChannel, err)
	}
	return nil
}

// begin returns the context of a change, which is seen through even if its caller leaves.
func begin(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), Timeout)
}

// Change commits cmd, which concerns the named topic, to the catalog and then
// to the topic's partitions.
func (a *Admin) Change(ctx context.Context, topic string, cmd catalog.Command) error {
	ctx, cancel := begin(ctx)
	defer cancel()
	refused := a.Propose(ctx, cmd)
	if refused != nil && !errors.Is(refused, catalog.ErrTopicExists) {
		return refused
	}
	return cmp.Or(refused, a.settle(ctx, topic))
}

// CreateTopic returns once the topic takes publishes. If there is one of that
// name, whatever its settings, the error is catalog.ErrTopicExists.
func (a *Admin) CreateTopic(ctx context.Context, cmd catalog.CreateTopic) error {
	if err := CheckTopic(cmd.Name); err != nil {
		return err
	}
	return a.Change(ctx, cmd.Name, cmd)
}

// DeleteTopic deletes a topic with its messages, and drops its consumers.
func (a *Admin) DeleteTopic(ctx context.Context, topic string) error {
	return a.DeleteTopicVia(ctx, topic, 0)
}

// DeleteTopicVia is DeleteTopic as asked of a node, which is refused while that node is tombstoned for the topic.
func (a *Admin) DeleteTopicVia(ctx context.Context, topic string, node catalog.NodeID) error {
	t, err := a.topic(topic)
	if err != nil {
		return err
	}
	return a.remove(ctx, topic, catalog.DeleteTopic{Topic: topic, ID: t.ID, Via: node})
}

// remove is Change for a deletion. That names an id, as it may be sent again after
// the name is taken again, and it is done if it finds its target gone.
func (a *Admin) remove(ctx context.Context, topic string, cmd catalog.Command) error {
	err := a.Change(ctx, topic, cmd)
	if errors.Is(err, catalog.ErrTopicNotFound) || errors.Is(err, catalog.ErrChannelNotFound) {
		err = a.settle(ctx, topic)
	}
	return err
}

// PauseTopic holds new messages back from the topic's channels, or lets them go.
func (a *Admin) PauseTopic(ctx context.Context, topic string, paused bool) error {
	return a.Change(ctx, topic, catalog.PauseTopic{Topic: topic, Paused: paused})
}

// GrowTopic returns once the topic has so many partitions, and the new ones take publishes.
func (a *Admin) GrowTopic(ctx context.Context, topic string, partitions int) error {
	if err := a.Change(ctx, topic, catalog.GrowTopic{Topic: topic, Partitions: partitions}); err != nil {
		return err
	}
	ctx, cancel := begin(ctx)
	defer cancel()
	err := a.Catalog().Await(ctx, func() bool {
		t := a.Catalog().Topic(topic)
		return t == nil || !slices.ContainsFunc(t.Partitions, func(p catalog.Placement) bool { return p.Unopened() })
	})
	if err != nil {
		return fmt.Errorf("%w: topic %s is still growing: %w", ErrUnavailable, topic, err)
	}
	return nil
}

// EmptyTopic drops the messages that no channel has yet.
func (a *Admin) EmptyTopic(ctx context.Context, topic string) error {
	t, err := a.topic(topic)
	if err == nil {
		_, err = Empty.run(ctx, a, t, every(t), None{})
	}
	return err
}

func (a *Admin) topic(name string) (*catalog.Topic, error) {
	if t := a.Catalog().Topic(name); t != nil {
		return t, nil
	}
	return nil, cmp.Or(CheckTopic(name), fmt.Errorf("%w: %s", catalog.ErrTopicNotFound, name))
}

// CreateChannel returns once the channel is sure to get every later message.
// It is no error if the channel exists.
func (a *Admin) CreateChannel(ctx context.Context, topic, channel string) error {
	return a.OpenChannel(ctx, catalog.CreateChannel{Topic: topic, Channel: channel})
}

// OpenChannel is CreateChannel with all of the command's choices.
func (a *Admin) OpenChannel(ctx context.Context, cmd catalog.CreateChannel) error {
	if err := CheckChannel(cmd.Channel); err != nil {
		return err
	}
	ctx, cancel := begin(ctx)
	defer cancel()
	if err := a.Propose(ctx, cmd); err != nil {
		return err
	}
	t, ch, err := a.channel(cmd.Topic, cmd.Channel)
	if err == nil {
		_, err = Settle.run(ctx, a, t, every(t), None{})
	}
	if err != nil || ch.Settled {
		return err
	}
	return a.Propose(ctx, catalog.SettleChannel{Topic: t.Name, Channel: ch.Name, ID: ch.ID})
}

func (a *Admin) channel(topic, name string) (*catalog.Topic, catalog.Channel, error) {
	t, err := a.topic(topic)
	if err != nil {
		return nil, catalog.Channel{}, err
	}
	ch, ok := t.Channel(name)
	if !ok {
		err = fmt.Errorf("%w: %.80q in topic %s", catalog.ErrChannelNotFound, name, topic)
	}
	return t, ch, err
}

// DeleteChannel deletes a channel and drops its consumers.
func (a *Admin) DeleteChannel(ctx context.Context, topic, channel string) error {
	_, ch, err := a.channel(topic, channel)
	if err != nil {
		return err
	}
	return a.remove(ctx, topic, catalog.DeleteChannel{Topic: topic, Channel: channel, ID: ch.ID})
}

// PauseChannel stops a channel's deliveries, or resumes them.
func (a *Admin) PauseChannel(ctx context.Context, topic, channel string, paused bool) error {
	return a.Change(ctx, topic, catalog.PauseChannel{Topic: topic, Channel: channel, Paused: paused})
}

// SetOrder changes a channel's order on all partitions.
func (a *Admin) SetOrder(ctx context.Context, topic, channel string, order catalog.Order) error {
	return a.Change(ctx, topic, catalog.SetOrder{Topic: topic, Channel: channel, Order: order})
}

// EmptyChannel finishes every message that the channel has.
func (a *Admin) EmptyChannel(ctx context.Context, topic, channel string) error {
	_, err := onChannel(ctx, a, EmptyChannel, topic, channel)
	return err
}

// SkipDamaged has a channel give up the messages that are known to be damaged, or
// returns ErrNoDamage.
func (a *Admin) SkipDamaged(ctx context.Context, topic, channel string) error {
	found, err := onChannel(ctx, a, SkipDamaged, topic, channel)
	if err == nil && !found {
		return fmt.Errorf("%w: channel %s of topic %s", ErrNoDamage, channel, topic)
	}
	return err
}

func onChannel[R any](ctx context.Context, a *Admin, v Verb[catalog.ChannelID, R], topic, channel string) (result R, err error) {
	t, ch, err := a.channel(topic, channel)
	if err != nil {
		return result, err
	}
	return v.run(ctx, a, t, every(t), ch.ID)
}
