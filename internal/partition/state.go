package partition

import (
	"maps"
	"math"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

const noOffset message.Offset = math.MaxUint64

// state is the fold of a partition's committed entries.
type state struct {
	floor message.Offset // where a first channel starts; emptying the topic raises it
	hold  message.Offset // while the topic is paused, channels read only below this
	// spent is how far a channel that is now deleted had come. Another replica may have
	// deleted messages up to there that the leader kept, and gave to a new first channel.
	spent     message.Offset
	cursors   map[catalog.ChannelID]*channel.Cursor
	producers producers
	// width is the topic's number of partitions, as it has been since the offset barrier.
	width   int
	barrier message.Offset

	terms message.Offset // no message from here on has any message.Terms
	// shelvedSince is the entry from which all that is in the delayed index was put there.
	shelvedSince segment.Index

	// doubt is where recovery first met damage, which may have swallowed the
	// creation of a channel. No channel met later in that recovery starts above it.
	doubt message.Offset
}

func newState() state {
	return state{hold: noOffset, doubt: noOffset, cursors: map[catalog.ChannelID]*channel.Cursor{}, producers: producers{}}
}

// configure brings the state in line with c, which was logged when the log ended at end.
// It returns the channels that leave messages in the delayed index.
func (s *state) configure(c configuration, end message.Offset) (abandoned []catalog.ChannelID) {
	if c.width > s.width {
		s.width, s.barrier = c.width, end
	}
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
	for id, cursor := range s.cursors {
		if cursors[id] == nil {
			s.spent = max(s.spent, cursor.Floor(), cursor.Replayed())
			if cursor.HasShelved() {
				abandoned = append(abandoned, id)
			}
		}
	}
	s.cursors = cursors
	slices.Sort(abandoned)
	return abandoned
}

func (s *state) hasShelved() bool {
	for _, cursor := range s.cursors {
		if cursor.HasShelved() {
			return true
		}
	}
	return false
}

// appendTo encodes the state: floor, hold, barrier, spent, terms, shelvedSince, width, a count of cursors
// with their channel ids, and the producers.
func (s *state) appendTo(b []byte) []byte {
	b = codec.Append(codec.Append(codec.Append(b, s.floor, s.hold, s.barrier, s.spent, s.terms), s.shelvedSince), s.width, len(s.cursors))
	for _, id := range slices.Sorted(maps.Keys(s.cursors)) {
		b = s.cursors[id].AppendTo(codec.Append(b, id))
	}
	return s.producers.appendTo(b)
}

func (s *state) decode(d *codec.Decoder) {
	s.floor, s.hold, s.barrier = codec.Next[message.Offset](d), codec.Next[message.Offset](d), codec.Next[message.Offset](d)
	s.spent, s.terms = codec.Next[message.Offset](d), codec.Next[message.Offset](d)
	s.shelvedSince, s.width = codec.Next[segment.Index](d), codec.Next[int](d)
	for range d.Len() {
		id := codec.Next[catalog.ChannelID](d)
		s.cursors[id] = channel.DecodeCursor(d)
	}
	s.producers = decodeProducers(d)
}
