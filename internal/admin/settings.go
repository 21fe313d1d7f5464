package admin

import (
	"context"
	"errors"

	"example.com/strand/internal/catalog"
)

// Channel returns a channel's settings.
func (a *Admin) Channel(topic, name string) (catalog.Channel, error) {
	_, ch, err := a.channel(topic, name)
	return ch, err
}

// compareAndSet commits a command for the channel as it is, until no other change comes between.
func (a *Admin) compareAndSet(ctx context.Context, topic, name string, at func(catalog.Channel) catalog.Command) error {
	ctx, cancel := begin(ctx)
	defer cancel()
	for {
		seen := a.Catalog().Revision()
		ch, err := a.Channel(topic, name)
		if err == nil {
			err = a.Change(ctx, topic, at(ch))
		}
		if !errors.Is(err, catalog.ErrConflict) || a.Catalog().Await(ctx, func() bool { return a.Catalog().Revision() > seen }) != nil {
			return err
		}
	}
}

// EditPolicy changes a channel's policy. It may call edit several times.
func (a *Admin) EditPolicy(ctx context.Context, topic, name string, edit func(*catalog.Policy)) error {
	return a.compareAndSet(ctx, topic, name, func(ch catalog.Channel) catalog.Command {
		cmd := catalog.SetPolicy{Topic: topic, Channel: name, Old: ch.Policy, New: ch.Policy}
		edit(&cmd.New)
		return cmd
	})
}

// FixFilter gives a channel a filter that consumers cannot change, or with "" leaves it none.
func (a *Admin) FixFilter(ctx context.Context, topic, name, filter string) error {
	return a.compareAndSet(ctx, topic, name, func(ch catalog.Channel) catalog.Command {
		return catalog.SetFilter{Topic: topic, Channel: name, Old: ch.Filter, New: filter, Fixed: true}
	})
}

// SkipChannel empties a channel, and has it discard what comes until UnskipChannel.
func (a *Admin) SkipChannel(ctx context.Context, topic, name string) error {
	if err := a.Change(ctx, topic, catalog.SkipChannel{Topic: topic, Channel: name, Skipped: true}); err != nil {
		return err
	}
	return a.EmptyChannel(context.WithoutCancel(ctx), topic, name)
}

// UnskipChannel empties a skipped channel and has it keep messages again, and leaves any other as it is.
func (a *Admin) UnskipChannel(ctx context.Context, topic, name string) error {
	ch, err := a.Channel(topic, name)
	if err != nil || !ch.Skipped {
		return err
	}
	if err := a.EmptyChannel(ctx, topic, name); err != nil {
		return err
	}
	return a.Change(ctx, topic, catalog.SkipChannel{Topic: topic, Channel: name})
}
