package partition

import (
	"bytes"
	"fmt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/delay"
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
	changeShelve                      // channel id, delay.Message: it moves to the delayed index
	changeRelease                     // channel id, offset: the delays of the messages below it end
	changeUnshelve                    // channel id, offsets: all others in the delayed index are finished
	changeSeek                        // channel id, offset from which delayed messages are dropped, offset to go on from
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

func appendChange(dst []byte, kind changeKind, id catalog.ChannelID) []byte {
	return codec.Append(codec.Append(dst, kind), id)
}

func appendProgress(dst []byte, id catalog.ChannelID, progress channel.Progress) []byte {
	return progress.AppendTo(appendChange(dst, changeProgress, id))
}

func appendSkip(dst []byte, id catalog.ChannelID, r message.Range) []byte {
	return codec.Append(appendChange(dst, changeSkip, id), r.Start, r.End)
}

func appendFloor(dst []byte, floor message.Offset) []byte {
	return codec.Append(codec.Append(dst, changeFloor), floor)
}

func appendShelve(dst []byte, id catalog.ChannelID, m *delay.Message) []byte {
	dst = codec.Append(appendChange(dst, changeShelve, id), uint64(m.Offset), uint64(m.Round), uint64(m.At), uint64(m.Due-m.At),
		uint64(m.Attempts), uint64(m.Position), uint64(m.Time))
	return codec.AppendBytes(dst, m.Record)
}

func decodeShelved(d *codec.Decoder) (m delay.Message) {
	m.Offset, m.Round, m.At = codec.Next[message.Offset](d), codec.Next[delay.Round](d), codec.Next[int64](d)
	m.Due, m.Attempts = m.At+codec.Next[int64](d), codec.Next[uint16](d)
	m.Position, m.Time, m.Record = codec.Next[message.Position](d), codec.Next[int64](d), bytes.Clone(d.Bytes())
	return m
}

// apply folds a committed state entry, and returns what it does to the delayed index.
func (s *state) apply(e *segment.Entry, o observer) (ops []delay.Op, err error) {
	d := codec.NewDecoder(e.Payload)
	for len(d.Rest()) > 0 {
		switch kind := codec.Next[changeKind](d); kind {
		case changeMark:
		case changeConfigure:
			for _, id := range s.configure(decodeConfiguration(d), e.Offset) {
				ops = append(ops, delay.Op{Verb: delay.Clear, Channel: id})
			}
			o.configured()
		case changeFloor:
			s.floor = max(s.floor, codec.Next[message.Offset](d))
		default:
			ops = s.applyToChannel(ops, kind, d, e.Index, o)
		}
	}
	if err := d.Close(); err != nil {
		return nil, fmt.Errorf("entry %d: %w", e.Index, err)
	}
	return ops, nil
}

// applyToChannel folds one change. If its channel has since been deleted, only the index
// hears of it: what is put there and removed must follow from the entry alone.
func (s *state) applyToChannel(ops []delay.Op, kind changeKind, d *codec.Decoder, at segment.Index, o observer) []delay.Op {
	id := codec.Next[catalog.ChannelID](d)
	cursor := s.cursors[id]
	if cursor == nil {
		cursor = channel.NewCursor(noOffset)
	}
	had := cursor.HasShelved()
	switch kind {
	case changeProgress:
		progress := channel.DecodeProgress(d)
		cursor.Apply(&progress)
		for _, offset := range progress.Unshelved {
			ops = append(ops, delay.Op{Verb: delay.Remove, Channel: id, Message: delay.Message{Key: delay.Key{Offset: offset}}})
		}
		o.progressed(id, &progress)
	case changeSkip:
		cursor.Finish(message.Range{Start: codec.Next[message.Offset](d), End: codec.Next[message.Offset](d)})
		o.skipped(id)
	case changeShelve:
		m := decodeShelved(d)
		if !had && !s.hasShelved() {
			s.shelvedSince = at
		}
		cursor.Shelve(m.Offset)
		ops = append(ops, delay.Op{Verb: delay.Put, Channel: id, Message: m})
		o.shelved(id, m.Key)
	case changeRelease:
		cursor.Release(codec.Next[message.Offset](d))
		o.released(id)
	case changeUnshelve:
		cursor.DropShelved(channel.DecodeOffsets(d))
		o.skipped(id)
	case changeSeek:
		cursor.Seek(codec.Next[message.Offset](d), codec.Next[message.Offset](d))
		o.moved(id)
	default:
		d.Fail()
	}
	if had && !cursor.HasShelved() {
		ops = append(ops, delay.Op{Verb: delay.Clear, Channel: id})
	}
	return ops
}

// opsOf returns the puts and removals of a state entry, whatever the state was.
func opsOf(e *segment.Entry) ([]delay.Op, error) {
	s := newState()
	return s.apply(e, unobserved{})
}
