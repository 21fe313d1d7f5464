package partition

import (
	"fmt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// A state entry holds one or more changes: each a kind, then varint fields.
type changeKind uint8

const (
	changeMark      changeKind = iota // no fields; its entry records the commit index
	changeConfigure                   // a configuration
	changeProgress                    // channel id, channel.Progress
	changeSkip                        // channel id, start, end: finished unconsumed
	changeFloor                       // offset
)

// configuration is the whole set of channels, so that logging it twice is harmless.
type configuration struct {
	paused   bool
	oldest   message.Offset // the first message still kept
	width    int            // how many partitions the topic has
	channels []channelSpec
}

type channelSpec struct {
	id        catalog.ChannelID
	fromStart bool
}

func configurationOf(t *catalog.Topic, oldest message.Offset) configuration {
	c := configuration{paused: t.Paused, oldest: oldest, width: len(t.Partitions)}
	for _, ch := range t.Channels {
		c.channels = append(c.channels, channelSpec{ch.ID, ch.FromStart})
	}
	return c
}

func appendConfigure(dst []byte, c configuration) []byte {
	dst = codec.AppendFlag(codec.Append(dst, changeConfigure), c.paused)
	dst = codec.Append(codec.Append(dst, c.oldest), c.width, len(c.channels))
	for _, ch := range c.channels {
		dst = codec.AppendFlag(codec.Append(dst, ch.id), ch.fromStart)
	}
	return dst
}

func decodeConfiguration(d *codec.Decoder) configuration {
	c := configuration{paused: d.Flag(), oldest: codec.Next[message.Offset](d), width: codec.Next[int](d)}
	for range d.Len() {
		c.channels = append(c.channels, channelSpec{codec.Next[catalog.ChannelID](d), d.Flag()})
	}
	return c
}

func appendProgress(dst []byte, id catalog.ChannelID, progress channel.Progress) []byte {
	return progress.AppendTo(codec.Append(codec.Append(dst, changeProgress), id))
}

func appendSkip(dst []byte, id catalog.ChannelID, r message.Range) []byte {
	return codec.Append(codec.Append(codec.Append(dst, changeSkip), id), r.Start, r.End)
}

func appendFloor(dst []byte, floor message.Offset) []byte {
	return codec.Append(codec.Append(dst, changeFloor), floor)
}

// apply folds a committed state entry. A change to a channel that has since
// been deleted does nothing.
func (s *state) apply(e *segment.Entry, o observer) error {
	d := codec.NewDecoder(e.Payload)
	for len(d.Rest()) > 0 {
		switch codec.Next[changeKind](d) {
		case changeMark:
		case changeConfigure:
			s.configure(decodeConfiguration(d), e.Offset)
			o.configured()
		case changeProgress:
			id, progress := codec.Next[catalog.ChannelID](d), channel.DecodeProgress(d)
			if cursor := s.cursors[id]; cursor != nil {
				cursor.Apply(&progress)
			}
			o.progressed(id, &progress)
		case changeSkip:
			id := codec.Next[catalog.ChannelID](d)
			r := message.Range{Start: codec.Next[message.Offset](d), End: codec.Next[message.Offset](d)}
			if cursor := s.cursors[id]; cursor != nil {
				cursor.Finish(r)
			}
			o.skipped(id, r)
		case changeFloor:
			s.floor = max(s.floor, codec.Next[message.Offset](d))
		default:
			d.Fail()
		}
	}
	if err := d.Close(); err != nil {
		return fmt.Errorf("entry %d: %w", e.Index, err)
	}
	return nil
}
