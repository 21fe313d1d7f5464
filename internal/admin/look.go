package admin

import (
	"context"
	"fmt"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// Query asks for the messages of a log, by time.
type Query struct {
	Paging
	From   message.Start // in the partitions that the cursor does not name; none is the oldest
	Before int64         // in Unix nanoseconds, unless zero
	Key    []byte        // unless empty
	Dead   *Origin       // only the letters that are still dead
}

// Hold is a way in which a message waits in a channel.
type Hold string

// The lists that a channel has.
const (
	Delayed  Hold = "delayed"
	Held     Hold = "holding a key"
	InFlight Hold = "in flight"
)

// Listing asks for a channel's waiting messages.
type Listing struct {
	Paging
	Channel catalog.ChannelID
	Hold    Hold
}

// The verbs that look at messages, and change nothing.
var (
	Read = Verb[Query, Page]{"read", func(q Query, a, b Page) Page { return join(a, b, q.Limit) }}
	List = Verb[Listing, Page]{"list", func(l Listing, a, b Page) Page { return join(a, b, l.Limit) }}
	Get  = Verb[message.ID, []Message]{"get", concat[message.ID, Message]}
)

func concat[A, T any](_ A, a, b []T) []T { return append(a, b...) }

// Message returns one message, from the log or the delayed index, or ErrNoMessage.
func (a *Admin) Message(ctx context.Context, topic string, id message.ID) (Message, error) {
	t, err := a.topic(topic)
	if err != nil {
		return Message{}, err
	}
	found, err := Get.run(ctx, a, t, holding(t, id), id)
	switch {
	case err != nil:
		return Message{}, err
	case len(found) == 0:
		return Message{}, fmt.Errorf("%w: topic %s keeps none with id %d (partition %d, offset %d)", ErrNoMessage, topic, id, id.Partition(), id.Offset())
	}
	return found[0], nil
}

// holding returns those of t's partitions that any of the ids name.
func holding(t *catalog.Topic, ids ...message.ID) (numbers []message.Partition) {
	for _, id := range ids {
		if number := id.Partition(); int(number) < len(t.Partitions) && !slices.Contains(numbers, number) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// homesOf returns the partitions in which a key's messages can be.
func homesOf(t *catalog.Topic, key []byte) []message.Partition {
	if t.OwnHash || t.Rehashed {
		return every(t)
	}
	numbers := []message.Partition{message.PartitionOf(key, len(t.Partitions))}
	for o := t.Partitions[numbers[0]].Origin; o != nil; o = t.Partitions[o.Parent].Origin {
		numbers = append(numbers, o.Parent)
	}
	return numbers
}

// Messages reads one partition of a topic, or for message.AnyPartition all that can answer q.
func (a *Admin) Messages(ctx context.Context, topic string, number message.Partition, q Query) (Page, error) {
	t, err := a.topic(topic)
	if err != nil {
		return Page{}, err
	}
	numbers, err := startsIn(t, number, q.From)
	if err != nil {
		return Page{}, err
	}
	if len(q.Key) > 0 && number == message.AnyPartition {
		numbers = homesOf(t, q.Key)
	}
	return Read.run(ctx, a, t, numbers, q)
}

// Waiting lists a channel's waiting messages in one partition or, for message.AnyPartition,
// in all. It leaves out the first skip of them.
func (a *Admin) Waiting(ctx context.Context, topic, name string, number message.Partition, hold Hold, skip int, paging Paging) (Page, error) {
	t, ch, err := a.channel(topic, name)
	if err != nil {
		return Page{}, err
	}
	numbers, err := only(t, number)
	if err != nil {
		return Page{}, err
	}
	cursor := Cursor{}.with(paging.Cursor)
	if len(numbers) == 1 {
		cursor[Place{t.ID, numbers[0]}] += uint64(skip)
		skip = 0
	}
	// Only reading tells how a skip divides among several partitions.
	for skip > 0 {
		passed, err := List.run(ctx, a, t, numbers, Listing{Paging{cursor, min(skip, MaxLimit)}, ch.ID, hold})
		if err != nil {
			return Page{}, err
		}
		if cursor, skip = passed.Next, skip-len(passed.Messages); !passed.More {
			break
		}
	}
	return List.run(ctx, a, t, numbers, Listing{Paging{cursor, paging.Limit}, ch.ID, hold})
}
