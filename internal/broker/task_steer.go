package broker

import (
	"bytes"
	"context"
	"slices"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
)

// insist is commit for a change that the partition may be too busy for just now.
func (s site) insist(ctx context.Context, begin func(done Confirmer) (int, error)) (int, error) {
	w := NewWaiter()
	count, err := whileBusy(ctx, func() (int, error) { return begin(w) })
	if err != nil {
		return 0, err
	}
	return count, s.await(ctx, w)
}

// own returns those of the ids that are this partition's, in order and once each.
func (s site) own(ids []message.ID) []message.ID {
	own := slices.DeleteFunc(slices.Clone(ids), func(id message.ID) bool { return id.Partition() != s.number })
	slices.Sort(own)
	return slices.Compact(own)
}

func offsetsOf(ids []message.ID) []message.Offset {
	offsets := make([]message.Offset, len(ids))
	for i, id := range ids {
		offsets[i] = id.Offset()
	}
	return offsets
}

// sift returns those of the chosen messages that wait in the way that st names.
func (s site) sift(_ context.Context, st admin.Steering) ([]message.ID, error) {
	if len(st.Key) > 0 {
		return s.holder(st.Channel, st.Key)
	}
	waits := s.waitsAs(st)
	return slices.DeleteFunc(s.own(st.IDs), func(id message.ID) bool { return !waits(s.Standings(id.Offset())[st.Channel]) }), nil
}

// waitsAs returns the test of whether a message waits in the way that st names.
func (s site) waitsAs(st admin.Steering) func(channel.Standing) bool {
	if st.Hold == admin.Delayed {
		return func(at channel.Standing) bool { return at.State == channel.Delayed }
	}
	ordered := s.Stats().Channels[st.Channel].Order != catalog.OrderNone
	return func(at channel.Standing) bool { return ordered && holdsKey(at) }
}

func holdsKey(s channel.Standing) bool {
	return s.State == channel.Delayed || s.State == channel.InFlight || s.State == channel.DeadLettering ||
		s.State == channel.Queued && (s.Deliveries > 0 || s.Behind > 0)
}

// holder returns the message that holds a key, if one does.
func (s site) holder(id catalog.ChannelID, key []byte) ([]message.ID, error) {
	for skip, limit := 0, 64; ; limit = min(8*limit, 1<<16) {
		held, err := s.Held(id, skip, limit)
		for _, w := range held {
			for m := range messagesOf(w.Run) {
				if bytes.Equal(m.Key, key) {
					return []message.ID{m.id}, nil
				}
			}
		}
		if skip += len(held); err != nil || len(held) == 0 {
			return nil, err
		}
	}
}

func (s site) steer(ctx context.Context, st admin.Steering) (int, error) {
	end := s.Extent().End
	return s.insist(ctx, func(done Confirmer) (int, error) {
		if st.All {
			return s.SteerDelayed(st.Channel, st.Action, end, done)
		}
		return s.Steer(st.Channel, st.Action, offsetsOf(s.own(st.IDs)), s.waitsAs(st), done)
	})
}
