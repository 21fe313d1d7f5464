package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// Client describes a connection, for the stats. Its text is the client's own.
type Client struct {
	ID, Hostname, UserAgent string
	RemoteAddress           string
	Connected               time.Time
	SampleRate              int
	Snappy, Deflate         bool
}

// Request asks for a subscription.
type Request struct {
	Topic, Channel string
	// Partition is the one to consume, of a topic that must exist, or
	// message.AnyPartition for all that this node leads.
	Partition message.Partition
	// Ordered switches a channel with no order to key order, for good.
	Ordered bool
	// Sequential is partition order for as long as the subscription lasts.
	Sequential bool
	Timeout    time.Duration // zero for the default
	Client     *Client
}

// Subscribe attaches a consumer, with a RDY of zero. It returns once the
// channel is sure to get every later message.
func (b *Broker) Subscribe(ctx context.Context, req Request) (*Subscription, error) {
	if err := cmp.Or(checkTopic(req.Topic), checkChannel(req.Channel)); err != nil {
		return nil, err
	}
	defer b.lock(req.Topic)()
	t, err := b.topic(ctx, req.Topic, OnDemand(req.Partition, req.Ordered))
	if err != nil {
		return nil, err
	}
	first, last := req.Partition, req.Partition
	if req.Partition == message.AnyPartition {
		first, last = 0, message.Partition(len(t.replicas)-1)
	}
	// A partition that has failed keeps nobody from the others. Its repair ends
	// the subscription, which then comes back for it.
	partitions := map[message.Partition]*partition.Partition{}
	for number := first; number <= last; number++ {
		var p *partition.Partition
		if p, err = t.partition(number); err == nil {
			err = p.Err()
		}
		if err == nil {
			partitions[number] = p
		}
	}
	if len(partitions) == 0 {
		return nil, err
	}
	ch, err := t.channelFor(ctx, req)
	if err != nil {
		return nil, err
	}

	s := newSubscription(t, ch, req)
	terms := partition.Terms{Timeout: cmp.Or(req.Timeout, b.config.MsgTimeout), MaxTimeout: b.config.MaxMsgTimeout, Sequential: req.Sequential}
	for number, p := range partitions {
		c, err := p.Attach(ch.ID, terms, (*sink)(s))
		if err != nil {
			s.detach()
			return nil, err
		}
		s.consumers[number] = c
	}
	t.mu.Lock()
	t.subs[s] = struct{}{}
	t.mu.Unlock()
	return s, nil
}

// channelFor returns the channel that req names, creating it or giving it order as need be.
func (t *Topic) channelFor(ctx context.Context, req Request) (catalog.Channel, error) {
	ch, exists := t.Spec().Channel(req.Channel)
	if !exists && t.Spec().NoAutoChannels && !message.Ephemeral(req.Channel) {
		return ch, fmt.Errorf("%w: %s, and topic %s makes none on demand", catalog.ErrChannelNotFound, req.Channel, t.name)
	}
	if exists && (!req.Ordered || ch.Order != catalog.OrderNone) {
		return ch, nil
	}
	_, err := t.b.change(ctx, t.name, catalog.CreateChannel{Topic: t.name, Channel: req.Channel, Ordered: req.Ordered})
	if ch, exists = t.Spec().Channel(req.Channel); exists && errors.Is(err, ErrUnavailable) {
		return ch, nil // a partition that is not open takes no messages, and gets the channel when it opens
	}
	return ch, err
}

func (s *Subscription) detach() {
	for _, c := range s.consumers {
		c.Detach()
	}
}

// Close ends the subscription and requeues what it has in flight. An ephemeral
// channel goes with its last consumer.
func (s *Subscription) Close() {
	s.Stop()
	s.detach()
	t, b := s.topic, s.topic.b
	ephemeral := message.Ephemeral(s.channel.Name)
	if ephemeral {
		defer b.lock(t.name)()
	}
	t.mu.Lock()
	delete(t.subs, s)
	t.mu.Unlock()
	if !ephemeral || len(t.subscriptions()[s.channel.ID]) > 0 || b.running(t.name) != t {
		return
	}
	if ch, _ := t.Spec().Channel(s.channel.Name); ch.ID != s.channel.ID {
		return
	}
	err := b.deleteChannel(context.Background(), catalog.DeleteChannel{Topic: t.name, Channel: s.channel.Name, ID: s.channel.ID})
	if err != nil {
		b.config.Logger.Error("cannot delete an ephemeral channel", "topic", t.name, "channel", s.channel.Name, "error", err)
	}
}

// subscriptions returns the topic's subscriptions by channel.
func (t *Topic) subscriptions() map[catalog.ChannelID][]*Subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	subs := map[catalog.ChannelID][]*Subscription{}
	for s := range t.subs {
		subs[s.channel.ID] = append(subs[s.channel.ID], s)
	}
	return subs
}
