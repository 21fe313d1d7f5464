package broker

import (
	"context"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
)

// These bound the waits for controllers that may be down. The node's upkeep
// finishes what they leave undone.
const (
	subscribePatience = 5 * time.Second
	leavePatience     = time.Second
)

// turns keeps a subscription to an ephemeral channel from crossing its deletion.
// Unlike locks, it can be waited for with a limit.
type turns [len(locks{})]chan struct{}

func (ts *turns) init() {
	for i := range ts {
		ts[i] = make(chan struct{}, 1)
	}
}

func (ts *turns) await(topic string, patience time.Duration) (unlock func(), ok bool) {
	turn := ts[slotOf(topic)]
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, true
	case <-time.After(patience):
		return nil, false
	}
}

// unused returns the ephemeral channels that this node keeps alive with no consumer.
func (t *Topic) unused() (channels []catalog.Channel) {
	for _, ch := range t.Spec().Channels {
		if slices.Contains(ch.Users, t.b.self.ID) &&
			!slices.ContainsFunc(t.subscriptions(), func(s *Subscription) bool { return s.channel.ID == ch.ID }) {
			channels = append(channels, ch)
		}
	}
	return channels
}

func (b *Broker) vacateWithin(topic string, patience time.Duration) {
	if unlock, ok := b.ephemerals.await(topic, patience); ok {
		defer unlock()
		b.vacate(topic)
	}
}

// vacate gives up the node's use of a topic's unused channels. The caller has the topic's turn.
func (b *Broker) vacate(topic string) {
	t := b.named(topic)
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(b.running, leavePatience)
	defer cancel()
	for _, ch := range t.unused() {
		err := b.Propose(ctx, catalog.LeaveChannel{Topic: topic, Channel: ch.Name, ID: ch.ID, User: b.self.ID})
		t.leaving.Store(err != nil) // an answer comes after those to all earlier commands
		_, _ = b.reconcile(topic)   // failures are logged
	}
}
