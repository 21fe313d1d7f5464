package nsqserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// maxNames bounds the topic names that a connection remembers.
const maxNames = 64

// topicName is a topic as a client named it.
type topicName struct {
	local string
	full  string // empty if the name is bad
	bad   error
}

// name sets c.topic. It is the only way from a client's text to a full name. Checking a
// name costs more than the rest of a small publish, so the good ones are remembered.
func (c *conn) name(text []byte) {
	if c.topic.full != "" && c.topic.local == string(text) {
		return
	}
	var known bool
	if c.topic, known = c.names[string(text)]; known {
		return
	}
	local := string(text)
	if err := message.CheckName(local); err != nil {
		c.topic.bad = fmt.Errorf("%w: %w", broker.ErrBadTopic, err)
		return
	}
	if c.names == nil || len(c.names) == maxNames {
		c.names = map[string]topicName{}
	}
	c.topic = topicName{local: local, full: c.who.Vhost().Topic(local)}
	c.names[local] = c.topic
}

// may says why the client cannot do act to c.topic.
func (c *conn) may(act auth.Act) error {
	if c.topic.bad != nil {
		return c.topic.bad
	}
	return c.who.May(auth.Need{Act: act, Topic: c.topic.local})
}

// mayRoute lets a client know where a topic is if it has any use for it. Any goroutine may call it.
func (c *conn) mayRoute(local string) error {
	consume := auth.Need{Act: auth.Consume, Topic: local}
	if need := c.consuming.Load(); need != nil && need.Topic == local {
		consume = *need
	}
	err := c.who.May(auth.Need{Act: auth.Publish, Topic: local})
	if err != nil && (c.who.May(consume) == nil || c.who.May(auth.Need{Act: auth.Create, Topic: local}) == nil) {
		return nil
	}
	return err
}

// onDemand calls use for c.topic. If the topic is missing and the client may make it, it calls use again to do so.
func (c *conn) onDemand(number message.Partition, use func(create bool) error) error {
	err := use(false)
	if err == nil || !errors.Is(err, catalog.ErrTopicNotFound) || !c.limits.AutoCreate || number != message.AnyPartition {
		return err
	}
	if why := c.may(auth.Create); why != nil {
		return fmt.Errorf("%w; %s", err, why.Error())
	}
	if err = use(true); c.broker.Catalog().Topic(c.topic.full) != nil {
		c.audit("topic/create", slog.Bool("on_demand", true))
	}
	return err
}

// store publishes to c.topic. The right is asked again, as a body may have been long in coming.
func (c *conn) store(number message.Partition, batch message.Batch, done broker.Confirmer) error {
	if err := c.may(auth.Publish); err != nil {
		return err
	}
	return c.onDemand(number, func(create bool) error {
		if create {
			return c.publisher.Publish(context.Background(), c.topic.full, number, batch, done)
		}
		return c.publisher.PublishExisting(context.Background(), c.topic.full, number, batch, done)
	})
}

// writable returns c.topic for a publish that never creates it.
func (c *conn) writable() (*broker.Topic, error) {
	if err := c.may(auth.Publish); err != nil {
		return nil, err
	}
	return c.broker.Topic(context.Background(), c.topic.full, broker.Refuse)
}

// attach subscribes to c.topic, and audits what that changes for the channel's other users.
func (c *conn) attach(req broker.Request) (sub *broker.Subscription, err error) {
	if c.topic.bad != nil {
		return nil, c.topic.bad
	}
	need := auth.Need{Act: auth.Consume, Topic: c.topic.local, Channel: req.Channel}
	c.consuming.Store(&need) // first, so that no revocation falls between the two
	if err := c.who.May(need); err != nil {
		return nil, err
	}
	before, existed := c.channel(req.Channel)
	err = c.onDemand(req.Partition, func(create bool) (err error) {
		req.Topic, req.NoCreate = c.topic.full, !create
		sub, err = c.broker.Subscribe(context.Background(), req)
		return err
	})
	channel := slog.String("channel", req.Channel)
	if after, exists := c.channel(req.Channel); existed && exists {
		if after.Filter != before.Filter && after.Filter == req.Filter.String() {
			c.audit("channel/filter", channel, slog.String("filter", after.Filter))
		}
		if after.Order != before.Order && req.Ordered {
			c.audit("channel/order", channel)
		}
	}
	if err == nil && req.Start != (message.Start{}) {
		c.audit("channel/setoffset", channel, slog.Int("partition", int(req.Partition)), slog.String("start", req.Start.String()))
	}
	return sub, err
}

func (c *conn) channel(name string) (ch catalog.Channel, exists bool) {
	if t := c.broker.Catalog().Topic(c.topic.full); t != nil {
		return t.Channel(name)
	}
	return ch, false
}

func (c *conn) audit(action string, attrs ...slog.Attr) {
	c.who.Audit(action, append([]slog.Attr{slog.String("vhost", string(c.who.Vhost())), slog.String("topic", c.topic.local)}, attrs...)...)
}
