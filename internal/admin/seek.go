package admin

import (
	"context"
	"fmt"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// Usage says how much a channel is consumed.
type Usage struct {
	Consumers int           // each once for every partition that it reads
	Unused    time.Duration // the least among the partitions
	Awaited   bool          // some partition's leader is so new that consumers may have yet to find it
}

// Move is where a channel is to go on from.
type Move struct {
	Channel catalog.ChannelID
	To      message.Start
}

// The verbs behind Admin.Usage and Admin.Seek.
var (
	Measure = Verb[catalog.ChannelID, *Usage]{"usage", func(_ catalog.ChannelID, sum, part *Usage) *Usage {
		switch {
		case sum == nil:
			return part
		case part == nil:
			return sum
		}
		return &Usage{sum.Consumers + part.Consumers, min(sum.Unused, part.Unused), sum.Awaited || part.Awaited}
	}}
	Seek = deed[Move]("seek")
)

// Usage asks the leader of a partition about a channel, or all leaders for message.AnyPartition.
func (a *Admin) Usage(ctx context.Context, topic, channel string, number message.Partition) (Usage, error) {
	t, ch, err := a.channel(topic, channel)
	if err != nil {
		return Usage{}, err
	}
	numbers, err := only(t, number)
	if err != nil {
		return Usage{}, err
	}
	usage, err := Measure.run(ctx, a, t, numbers, ch.ID)
	if usage == nil {
		return Usage{}, err
	}
	return *usage, err
}

// Seek moves a channel in one partition, or in all for message.AnyPartition. An offset
// or position that is not kept, or is meant for several partitions, is a message.ErrStart.
func (a *Admin) Seek(ctx context.Context, topic, channel string, number message.Partition, to message.Start) error {
	t, ch, err := a.channel(topic, channel)
	if err != nil {
		return err
	}
	numbers, err := startsIn(t, number, to)
	if err != nil {
		return err
	}
	ctx, cancel := begin(ctx)
	defer cancel()
	_, err = Seek.run(ctx, a, t, numbers, Move{ch.ID, to})
	return err
}

// startsIn is only, for a call that starts somewhere in each partition.
func startsIn(t *catalog.Topic, number message.Partition, at message.Start) ([]message.Partition, error) {
	numbers, err := only(t, number)
	if len(numbers) > 1 && (at.Kind == message.StartOffset || at.Kind == message.StartPosition) {
		return nil, fmt.Errorf("%w: an offset or position needs a partition, as topic %s has %d", message.ErrStart, t.Name, len(numbers))
	}
	return numbers, err
}
