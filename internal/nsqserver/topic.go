package nsqserver

import (
	"context"
	"errors"
	"log/slog"
	"strconv"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// target reads the "topic [partition]" of a publish into c.topic and its result.
func (c *conn) target(verb string, args [][]byte) (message.Partition, error) {
	if len(args) == 0 {
		return 0, wire.Errorf(wire.Invalid, "%s needs a topic", verb)
	}
	number, err := c.partition(args[1:])
	if err != nil {
		return 0, err
	}
	// If a refusal would end the connection, the body need not be read.
	if c.name(args[0]); c.dialect != native {
		if err := c.may(auth.Publish); err != nil {
			refusal, _ := c.style(wire.PubFailed).refusal(err)
			return 0, refusal
		}
	}
	if c.publisher == nil {
		client := c.client
		c.publisher = c.broker.NewPublisher(&client)
	}
	return number, nil
}

// partition reads an optional partition argument.
func (c *conn) partition(args [][]byte) (message.Partition, error) {
	if len(args) == 0 {
		return message.AnyPartition, nil
	}
	c.sawPartitioned()
	n, err := strconv.Atoi(string(args[0]))
	if err != nil || n < int(message.AnyPartition) || n >= message.MaxPartitions {
		return 0, wire.Errorf(wire.BadPartition, "partition %.20q is not a number from 0 to %d", args[0], message.MaxPartitions-1)
	}
	return message.Partition(n), nil
}

// createTopic is "INTERNAL_CREATE_TOPIC topic partition [extend]". It makes a
// topic that reaches that partition.
func (c *conn) createTopic(args [][]byte) error {
	if len(args) < 2 {
		return wire.Errorf(wire.Invalid, "INTERNAL_CREATE_TOPIC needs a topic and a partition")
	}
	number, err := c.partition(args[1:])
	if err != nil {
		return err
	}
	c.name(args[0])
	if err := c.may(auth.Configure); err != nil {
		return c.refuse(wire.CreateTopicFailed, err)
	}
	cmd := broker.NewTopic(c.topic.full)
	cmd.Partitions, cmd.Extended = max(int(number)+1, 1), len(args) < 3 || string(args[2]) != "false"
	if err = c.broker.CreateTopic(context.Background(), cmd); err == nil {
		c.audit("topic/create", slog.Int("partitions", cmd.Partitions))
	}
	if t := c.broker.Catalog().Topic(cmd.Name); errors.Is(err, catalog.ErrTopicExists) && t != nil && len(t.Partitions) >= cmd.Partitions {
		err = nil
	}
	if err != nil {
		return c.refuse(wire.CreateTopicFailed, err)
	}
	c.replies.add(reply{data: wire.OK})
	return nil
}
