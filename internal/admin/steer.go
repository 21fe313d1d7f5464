package admin

import (
	"context"
	"fmt"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// Choice names some messages in one of three ways.
type Choice struct {
	IDs []message.ID
	Key []byte // the message that holds it
	All bool
}

// Steering is an operator's action on those of the chosen messages that wait in a certain way.
type Steering struct {
	Choice
	Channel catalog.ChannelID
	Hold    Hold
	Action  partition.Action
}

// The verbs behind Admin.Steer.
var (
	// Sift yields the messages that Steer would act on.
	Sift  = Verb[Steering, []message.ID]{"sift", concat[Steering, message.ID]}
	Steer = Verb[Steering, int]{"steer", func(_ Steering, a, b int) int { return a + b }}
)

// Steer acts on delayed messages, chosen by id or all, or on held ones, chosen by id or key.
// If one that is named does not wait in that way, it does nothing and returns ErrNoMessage.
func (a *Admin) Steer(ctx context.Context, topic, name string, hold Hold, action partition.Action, c Choice) (count int, err error) {
	t, ch, err := a.channel(topic, name)
	if err != nil {
		return 0, err
	}
	ctx, cancel := begin(ctx)
	defer cancel()
	s := Steering{c, ch.ID, hold, action}
	if c.All {
		return Steer.run(ctx, a, t, every(t), s)
	}
	numbers := holding(t, c.IDs...)
	if len(c.Key) > 0 {
		numbers = homesOf(t, c.Key)
	}
	found, err := Sift.run(ctx, a, t, numbers, s)
	if err != nil {
		return 0, err
	}
	if id, ok := lacking(c.IDs, found); ok {
		return 0, fmt.Errorf("%w: message %d is not %s in channel %s", ErrNoMessage, id, hold, name)
	}
	if len(found) == 0 {
		return 0, fmt.Errorf("%w: key %.80q is not held in channel %s", ErrNoMessage, c.Key, name)
	}
	s.Choice = Choice{IDs: found}
	return Steer.run(ctx, a, t, holding(t, found...), s)
}

// lacking returns the first of the wanted ids that was not found.
func lacking(wanted, found []message.ID) (message.ID, bool) {
	for _, id := range wanted {
		if !slices.Contains(found, id) {
			return id, true
		}
	}
	return 0, false
}
