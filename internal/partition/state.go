package partition

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
)

const noOffset message.Offset = math.MaxUint64

// state is the fold of a partition's committed entries.
type state struct {
	floor     message.Offset // where a first channel starts; emptying the topic raises it
	hold      message.Offset // while the topic is paused, channels read only below this
	cursors   map[catalog.ChannelID]*channel.Cursor
	producers producers

	// doubt is where recovery first met damage, which may have swallowed the
	// creation of a channel. No channel met later in that recovery starts above it.
	doubt message.Offset
}

func newState() state {
	return state{hold: noOffset, doubt: noOffset, cursors: map[catalog.ChannelID]*channel.Cursor{}, producers: producers{}}
}

// configure brings the state in line with c, which was logged when the log ended at end.
func (s *state) configure(c configuration, end message.Offset) {
	if c.paused {
		s.hold = min(s.hold, end)
	} else {
		s.hold = noOffset
	}
	cursors := make(map[catalog.ChannelID]*channel.Cursor, len(c.channels))
	for _, ch := range c.channels {
		if cursors[ch.id] = s.cursors[ch.id]; cursors[ch.id] != nil {
			continue
		}
		start := min(end, s.hold, s.doubt)
		if ch.fromStart {
			start = 0
		}
		cursors[ch.id] = channel.NewCursor(max(start, s.floor, c.oldest))
	}
	s.cursors = cursors
}

// snapshot encodes the state: floor, hold, a count of cursors with their
// channel ids, and the producers.
func (s *state) snapshot() []byte {
	b := codec.Append(codec.Append(nil, s.floor, s.hold), len(s.cursors))
	for _, id := range slices.Sorted(maps.Keys(s.cursors)) {
		b = s.cursors[id].AppendTo(codec.Append(b, id))
	}
	return s.producers.appendTo(b)
}

// restore loads a snapshot, which is empty for a new log.
func (s *state) restore(snapshot []byte) error {
	if len(snapshot) == 0 {
		return nil
	}
	d := codec.NewDecoder(snapshot)
	s.floor, s.hold = codec.Next[message.Offset](d), codec.Next[message.Offset](d)
	for range d.Len() {
		id := codec.Next[catalog.ChannelID](d)
		s.cursors[id] = channel.DecodeCursor(d)
	}
	s.producers = decodeProducers(d)
	if err := d.Close(); err != nil {
		return fmt.Errorf("snapshot: %w", err)
	}
	return nil
}
