package nsq

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// AllPartitions stands for every partition of a topic.
const AllPartitions = -1

// The values of ConsumeOffset.OffsetType.
const (
	OffsetTimestampType    = "timestamp"
	OffsetVirtualQueueType = "virtual_queue"
	OffsetCountType        = "msgcount" // counts from 1
	OffsetSpecialType      = "special"
)

// ConsumeOffset is a place in a partition. Give it one with a Set method.
type ConsumeOffset struct {
	OffsetType  string
	OffsetValue int64
}

// SetToStart names the oldest message that is kept.
func (o *ConsumeOffset) SetToStart() { *o = ConsumeOffset{OffsetSpecialType, 0} }

// SetToEnd names the next message to be stored.
func (o *ConsumeOffset) SetToEnd() { *o = ConsumeOffset{OffsetSpecialType, -1} }

// SetTime names the first message stored at or after a Unix time, in seconds.
func (o *ConsumeOffset) SetTime(sec int64) { *o = ConsumeOffset{OffsetTimestampType, sec} }

// SetVirtualQueueOffset names a message by its Message.Offset, which counts bytes.
func (o *ConsumeOffset) SetVirtualQueueOffset(offset int64) {
	*o = ConsumeOffset{OffsetVirtualQueueType, offset}
}

// SetCount names the message that has count others before it, as StoredMessage.Count does.
func (o *ConsumeOffset) SetCount(count int64) { *o = ConsumeOffset{"offset", count} }

// ToString returns the form that the protocol uses, or "" if no place is set.
func (o *ConsumeOffset) ToString() string {
	if o.OffsetType == "" {
		return ""
	}
	return o.OffsetType + ":" + strconv.FormatInt(o.OffsetValue, 10)
}

// starts is the moves that a consumer has yet to make. They come before any
// subscription, so none is made under the consumer's own connections.
type starts struct {
	mu      sync.Mutex // held while they are made
	pending map[int]message.Start
}

// SetConsumeOffset has the channel moved, in one partition or in AllPartitions,
// when the consumer first connects, and never again. Call it before connecting.
// While the channel has other consumers, connecting fails with ErrConsumeOffset.
func (c *Consumer) SetConsumeOffset(partition int, offset ConsumeOffset) error {
	start, err := message.ParseStart(offset.ToString())
	if err != nil {
		return err
	}
	if partition < AllPartitions || partition >= message.MaxPartitions {
		return fmt.Errorf("there is no partition %d", partition)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watching { // which also leaves starts to the connections
		return errors.New("SetConsumeOffset must come before connecting")
	}
	for other := range c.starts.pending {
		if (other == AllPartitions) != (partition == AllPartitions) {
			return errors.New("SetConsumeOffset takes AllPartitions or single partitions, not both")
		}
	}
	c.starts.pending[partition] = start
	return nil
}

// subscribe first makes the moves that are pending. One whose answer is lost is
// made again, which repeats nothing, as no message has been handled yet.
func (c *Consumer) subscribe(conn *conn) error {
	command := fmt.Appendf(nil, "%s %s %s %s", wire.CmdSubBatch, c.topic, c.channel, orderArg(c.cfg.EnableOrdered))
	c.starts.mu.Lock()
	pending := c.starts.pending
	if len(pending) == 0 {
		c.starts.mu.Unlock()
		return expectOK(conn.ask(append(command, '\n')))
	}
	defer c.starts.mu.Unlock()
	if start, ok := pending[AllPartitions]; ok {
		command = fmt.Append(command, " ", start)
	} else {
		last, err := c.movePartitions(conn)
		if last != nil {
			defer last.close()
		}
		if err != nil {
			return err
		}
	}
	err := expectOK(conn.ask(append(command, '\n')))
	if err == nil {
		clear(pending)
	}
	return err
}

// movePartitions subscribes to each pending partition at its leader, and takes no
// message. It leaves the last connection open, as an ephemeral channel needs one.
func (c *Consumer) movePartitions(first *conn) (last *conn, _ error) {
	route, err := parseRoute(first.ask(routeCommand(c.topic, c.cfg.EnableOrdered, false)))
	if err != nil {
		return nil, err
	}
	nameSender(route.Leaders, first.address)
	partitions := slices.Sorted(maps.Keys(c.starts.pending))
	if highest := slices.Max(partitions); highest >= len(route.Leaders) {
		return nil, fmt.Errorf("%w: topic %s has no partition %d", ErrConsumeOffset, c.topic, highest)
	}
	for _, partition := range partitions {
		next, err := c.dialer.dial(c.running, route.Leaders[partition], func(leader *conn) error {
			return expectOK(leader.ask(fmt.Appendf(nil, "SUB_ADVANCED %s %s %d %s\n", c.topic, c.channel, partition, c.starts.pending[partition])))
		})
		if err != nil {
			return last, err
		}
		if last != nil {
			last.close()
		}
		last = next
		delete(c.starts.pending, partition)
	}
	return last, nil
}
