package broker

import (
	"context"
	"slices"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// expireChannels deletes the channels that have gone unused for as long as their
// policy allows. It falls to the leader of partition 0, which asks the others only
// about a channel that is overdue there.
func (t *Topic) expireChannels(spec *catalog.Topic) {
	if !slices.ContainsFunc(spec.Channels, func(ch catalog.Channel) bool { return ch.Policy.Expires > 0 }) {
		return
	}
	p, err := t.leader(0)
	if err != nil {
		return
	}
	stats := p.Stats().Channels
	due := slices.DeleteFunc(slices.Clone(spec.Channels), func(ch catalog.Channel) bool {
		return !overdue(ch, admin.Usage{Consumers: stats[ch.ID].Consumers, Unused: stats[ch.ID].Unused})
	})
	if len(due) == 0 || t.expiring.Swap(true) {
		return
	}
	t.b.background.Go(func() {
		defer t.expiring.Store(false)
		for _, ch := range due {
			t.expireChannel(ch)
		}
	})
}

func overdue(ch catalog.Channel, usage admin.Usage) bool {
	return ch.Policy.Expires > 0 && usage.Consumers == 0 && usage.Unused >= ch.Policy.Expires
}

// expireChannel leaves any failure to the next round of upkeep.
func (t *Topic) expireChannel(ch catalog.Channel) {
	usage, err := t.b.Usage(t.b.running, t.name, ch.Name, message.AnyPartition)
	// Its policy may have changed meanwhile.
	if now, _ := t.Spec().ChannelByID(ch.ID); err != nil || now.Policy != ch.Policy || !overdue(ch, usage) {
		return
	}
	// With the controllers away, the deletion must not wait until a consumer has come.
	ctx, cancel := context.WithTimeout(t.b.running, leavePatience)
	defer cancel()
	if t.b.Propose(ctx, catalog.DeleteChannel{Topic: t.name, Channel: ch.Name, ID: ch.ID}) == nil {
		t.b.config.Logger.Info("deleted an unused channel, as its policy asks", "topic", t.name, "channel", ch.Name, "expires", ch.Policy.Expires)
	}
}
