package broker

import (
	"cmp"
	"context"
	"fmt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/vfs"
)

// NewTopic returns the settings of a topic whose maker chose none.
func NewTopic(name string) catalog.CreateTopic {
	return catalog.CreateTopic{Name: name, Partitions: 1, Extended: true, Fsync: true}
}

func checkTopic(name string) error {
	if err := message.CheckName(name); err != nil {
		return fmt.Errorf("%w: %w", ErrBadTopic, err)
	}
	return nil
}

func checkChannel(name string) error {
	if err := message.CheckName(name); err != nil {
		return fmt.Errorf("%w: %w", ErrBadChannel, err)
	}
	return nil
}

// change commits cmd, which concerns the named topic, to the catalog and then
// to the topic's partitions. The caller holds the topic's change lock.
func (b *Broker) change(ctx context.Context, topic string, cmd catalog.Command) (*Topic, error) {
	// A change that is begun is seen through, even if its caller leaves.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), changeTimeout)
	defer cancel()
	refused := b.controller.Propose(ctx, cmd)
	if vfs.IsNoSpace(refused) {
		b.disk.Starved()
	}
	t, err := b.reconcile(ctx, topic)
	return t, cmp.Or(refused, err)
}

func (b *Broker) lockedChange(ctx context.Context, topic string, cmd catalog.Command) error {
	defer b.lock(topic)()
	_, err := b.change(ctx, topic, cmd)
	return err
}

// CreateTopic returns once the topic takes publishes. If there is one of that
// name, whatever its settings, the error is catalog.ErrTopicExists.
func (b *Broker) CreateTopic(ctx context.Context, cmd catalog.CreateTopic) error {
	if err := checkTopic(cmd.Name); err != nil {
		return err
	}
	defer b.lock(cmd.Name)()
	_, err := b.createTopic(ctx, cmd)
	return err
}

func (b *Broker) createTopic(ctx context.Context, cmd catalog.CreateTopic) (*Topic, error) {
	if err := b.disk.Err(); err != nil && b.Catalog().Topic(cmd.Name) == nil {
		return nil, err
	}
	return b.change(ctx, cmd.Name, cmd)
}

// IfMissing says what to do about a topic that does not exist.
type IfMissing uint8

// The choices of IfMissing. Creating also needs Config.AutoCreate.
const (
	Refuse IfMissing = iota
	CreatePlain
	CreateOrdered
)

// OnDemand is the choice for a publisher or consumer. One that names a
// partition creates nothing, since it expects a topic of some size.
func OnDemand(number message.Partition, ordered bool) IfMissing {
	switch {
	case number != message.AnyPartition:
		return Refuse
	case ordered:
		return CreateOrdered
	}
	return CreatePlain
}

// Topic returns the topic called name.
func (b *Broker) Topic(ctx context.Context, name string, ifMissing IfMissing) (*Topic, error) {
	if t := b.running(name); t != nil {
		return t, nil
	}
	defer b.lock(name)()
	return b.topic(ctx, name, ifMissing)
}

// topic is Topic for a caller who holds the change lock.
func (b *Broker) topic(ctx context.Context, name string, ifMissing IfMissing) (*Topic, error) {
	if err := checkTopic(name); err != nil {
		return nil, err
	}
	if t := b.running(name); t != nil && t.Spec() == b.Catalog().Topic(name) {
		return t, nil // without waiting for a change that a full disk may be holding up
	}
	if t, err := b.reconcile(ctx, name); t != nil {
		return t, nil // a partition that is not open says so to those who use it
	} else if err != nil {
		return nil, err
	}
	if ifMissing == Refuse || !b.config.AutoCreate {
		return nil, fmt.Errorf("%w: %s", catalog.ErrTopicNotFound, name)
	}
	cmd := NewTopic(name)
	cmd.Ordered = ifMissing == CreateOrdered
	return b.createTopic(ctx, cmd)
}

// DeleteTopic deletes a topic with its messages, and drops its consumers.
func (b *Broker) DeleteTopic(ctx context.Context, topic string) error {
	return b.lockedChange(ctx, topic, catalog.DeleteTopic{Topic: topic})
}

// PauseTopic holds new messages back from the topic's channels, or lets them go.
func (b *Broker) PauseTopic(ctx context.Context, topic string, paused bool) error {
	return b.lockedChange(ctx, topic, catalog.PauseTopic{Topic: topic, Paused: paused})
}

// EmptyTopic drops the messages that no channel has yet.
func (b *Broker) EmptyTopic(ctx context.Context, topic string) error {
	defer b.lock(topic)()
	t, err := b.topic(ctx, topic, Refuse)
	if err != nil {
		return err
	}
	return t.each(ctx, (*partition.Partition).Empty)
}

// CreateChannel returns once the channel is sure to get every later message.
// It is no error if the channel exists.
func (b *Broker) CreateChannel(ctx context.Context, topic, channel string) error {
	if err := checkChannel(channel); err != nil {
		return err
	}
	return b.lockedChange(ctx, topic, catalog.CreateChannel{Topic: topic, Channel: channel})
}

// DeleteChannel deletes a channel and drops its consumers.
func (b *Broker) DeleteChannel(ctx context.Context, topic, channel string) error {
	defer b.lock(topic)()
	return b.deleteChannel(ctx, catalog.DeleteChannel{Topic: topic, Channel: channel})
}

// deleteChannel takes an ephemeral topic along with its last channel.
func (b *Broker) deleteChannel(ctx context.Context, cmd catalog.DeleteChannel) error {
	_, err := b.change(ctx, cmd.Topic, cmd)
	return err
}

// PauseChannel stops a channel's deliveries, or resumes them.
func (b *Broker) PauseChannel(ctx context.Context, topic, channel string, paused bool) error {
	return b.lockedChange(ctx, topic, catalog.PauseChannel{Topic: topic, Channel: channel, Paused: paused})
}

// SetOrder changes a channel's order on all partitions.
func (b *Broker) SetOrder(ctx context.Context, topic, channel string, order catalog.Order) error {
	return b.lockedChange(ctx, topic, catalog.SetOrder{Topic: topic, Channel: channel, Order: order})
}

// EmptyChannel finishes every message that the channel has.
func (b *Broker) EmptyChannel(ctx context.Context, topic, channel string) error {
	return b.onChannel(ctx, topic, channel, (*partition.Partition).EmptyChannel)
}

// SkipDamaged has a channel give up the messages that are known to be damaged, or
// returns ErrNoDamage.
func (b *Broker) SkipDamaged(ctx context.Context, topic, channel string) error {
	found := false
	err := b.onChannel(ctx, topic, channel, func(p *partition.Partition, id catalog.ChannelID, done Confirmer) {
		found = p.SkipDamaged(id, done) || found
	})
	if err == nil && !found {
		return fmt.Errorf("%w: channel %s of topic %s", ErrNoDamage, channel, topic)
	}
	return err
}

func (b *Broker) onChannel(ctx context.Context, topic, channel string, ask func(*partition.Partition, catalog.ChannelID, Confirmer)) error {
	defer b.lock(topic)()
	t, err := b.topic(ctx, topic, Refuse)
	if err != nil {
		return err
	}
	ch, ok := t.Spec().Channel(channel)
	if !ok {
		return fmt.Errorf("%w: %.80q in topic %s", catalog.ErrChannelNotFound, channel, topic)
	}
	return t.each(ctx, func(p *partition.Partition, done Confirmer) { ask(p, ch.ID, done) })
}
