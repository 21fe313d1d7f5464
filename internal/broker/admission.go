package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// A consumer that has hung up may still be attached for a moment, so the next waits this long for it.
const (
	vacancyPatience = time.Second
	vacancyPause    = 50 * time.Millisecond
)

// suits refuses a consumer that could never be served, or whose filter would discard everything.
func (req *Request) suits(spec *catalog.Topic) error {
	if !spec.Extended && (req.Tag != "" || req.Filter != nil) {
		return fmt.Errorf("%s: %w, so it has none for a tag or filter to match", spec.Name, ErrNotExtended)
	}
	return nil
}

// checkFilter refuses a consumer whose filter the channel does not serve.
func checkFilter(ch catalog.Channel, filter string) error {
	switch {
	case ch.Filter == filter || ch.FixedFilter && filter == "":
		return nil
	case ch.FixedFilter:
		return fmt.Errorf("%w: an operator has set that of channel %s to %s", ErrFilter, ch.Name, ch.Filter)
	case ch.Filter == "":
		return fmt.Errorf("%w: channel %s is in use with no filter", ErrFilter, ch.Name)
	}
	return fmt.Errorf("%w: channel %s is in use with the filter %s", ErrFilter, ch.Name, ch.Filter)
}

// agreeOnFilter gives a channel, if it exists and has no consumer, the filter of its next one.
// The partitions settle any race: they serve only those who have the channel's filter.
func (t *Topic) agreeOnFilter(ctx context.Context, channel, filter string) error {
	for deadline := time.Now().Add(vacancyPatience); ; {
		ch, exists := t.Spec().Channel(channel)
		refusal := checkFilter(ch, filter)
		if !exists || refusal == nil {
			return nil
		} else if ch.FixedFilter {
			return refusal
		}
		usage, err := t.b.Usage(ctx, t.name, channel, message.AnyPartition)
		if err == nil && usage.Consumers == 0 {
			if usage.Awaited {
				return fmt.Errorf("%w: its consumers may yet return after a restart or an election, so try again in two minutes", refusal)
			}
			if err = t.b.Change(ctx, t.name, catalog.SetFilter{Topic: t.name, Channel: channel, Old: ch.Filter, New: filter}); err == nil {
				_, err = t.b.reconcile(t.name)
				return err
			}
		}
		if err != nil && !errors.Is(err, catalog.ErrConflict) && !errors.Is(err, catalog.ErrChannelNotFound) {
			return err
		}
		if !pauseBefore(ctx, deadline) {
			return refusal
		}
	}
}

// startAt moves the channel for a consumer that is about to attach, unless that would disturb another.
func (t *Topic) startAt(ctx context.Context, req *Request) error {
	if req.Start == (message.Start{}) {
		return nil
	}
	for deadline := time.Now().Add(vacancyPatience); ; {
		switch usage, err := t.b.Usage(ctx, t.name, req.Channel, req.Partition); {
		case err != nil:
			return err
		case usage.Consumers == 0:
			return t.b.Seek(ctx, t.name, req.Channel, req.Partition, req.Start)
		case !pauseBefore(ctx, deadline):
			return fmt.Errorf("%w, and channel %s has others; POST /channel/setoffset moves it for all", ErrNotSole, req.Channel)
		}
	}
}

// pauseBefore waits a moment, and reports whether there is time for another try.
func pauseBefore(ctx context.Context, deadline time.Time) bool {
	select {
	case <-time.After(vacancyPause):
		return time.Now().Before(deadline)
	case <-ctx.Done():
		return false
	}
}
