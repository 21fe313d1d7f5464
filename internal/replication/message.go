package replication

import (
	"fmt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// Kind says what a Message is.
type Kind uint8

// A follower opens a session with Hello. The leader answers with Start or
// Rebuild, and then sends Appends. A link keeps them in order, and a session
// ends with its link.
const (
	Probe   Kind = iota + 1 // leader: send a Hello
	Hello                   // follower: Life, Version, Log and Damaged
	Start                   // leader: drop what follows Index; it had reached Last
	Rebuild                 // leader: start afresh from Base; it had reached Last
	Append                  // leader: Entries, if any; Index is committed
	Ack                     // follower: Index is synced
	Bye                     // follower: the session is over, or the leader's epoch is; Full
	Restock                 // leader, after a Rebuild: Page of its delayed index, or none after the last
)

// Session numbers the Hellos of a node's life, from one.
type Session uint64

// Message passes between two replicas of a partition.
type Message struct {
	Kind      Kind
	Topic     catalog.TopicID
	Partition message.Partition
	Epoch     segment.Epoch // the sender's
	Session   Session

	Index, Last segment.Index
	Life        catalog.Life
	Version     uint64 // of the placement
	Log         Outline
	Damaged     bool
	Full        bool // its disk has no room
	Base        segment.Base
	Entries     []segment.Entry
	Page        []byte

	Data []byte // what Decode was given
}

// Encode appends the message to parts: varint fields, and then the payloads
// themselves, which are not copied.
func (m *Message) Encode(parts [][]byte) [][]byte {
	const usualHeaderBytes = 56
	b := make([]byte, 0, (1+len(m.Entries))*usualHeaderBytes)
	b = codec.Append(b, uint64(m.Kind), uint64(m.Topic), uint64(m.Partition), uint64(m.Epoch), uint64(m.Session), uint64(m.Index), uint64(m.Last))
	switch m.Kind {
	case Hello:
		b = codec.AppendFlag(codec.Append(b, uint64(m.Life), m.Version, uint64(m.Log.First), uint64(m.Log.Last)), m.Damaged)
		b = m.Log.History.AppendTo(b)
	case Bye:
		b = codec.AppendFlag(b, m.Full)
	case Rebuild:
		t := m.Base.Tip
		b = codec.AppendBytes(codec.Append(b, uint64(t.Index), uint64(t.Epoch), uint64(t.Offset), uint64(t.Position)), m.Base.Snapshot)
	case Restock:
		b = codec.AppendBytes(b, m.Page)
	case Append:
		b = codec.Append(b, len(m.Entries))
		for i := range m.Entries {
			e := &m.Entries[i]
			b = codec.Append(b, uint64(e.Index), uint64(e.Epoch), uint64(e.Commit), uint64(e.Offset), uint64(e.Position),
				uint64(e.Time), uint64(e.Count), uint64(e.Producer), uint64(e.Sequence), uint64(len(e.Payload)))
		}
	}
	parts = append(parts, b)
	for i := range m.Entries {
		parts = append(parts, m.Entries[i].Payload)
	}
	return parts
}

// Decode reads the parts of a message, end to end. The result points into data.
func Decode(data []byte) (*Message, error) {
	d := codec.NewDecoder(data)
	index := func() segment.Index { return codec.Next[segment.Index](d) }
	m := &Message{
		Kind: codec.Next[Kind](d), Topic: codec.Next[catalog.TopicID](d), Partition: codec.Next[message.Partition](d),
		Epoch: codec.Next[segment.Epoch](d), Session: codec.Next[Session](d), Index: index(), Last: index(), Data: data,
	}
	switch m.Kind {
	case Probe, Start, Ack:
	case Bye:
		m.Full = d.Flag()
	case Hello:
		m.Life, m.Version = codec.Next[catalog.Life](d), codec.Next[uint64](d)
		m.Log.First, m.Log.Last, m.Damaged = index(), index(), d.Flag()
		m.Log.History = DecodeHistory(d)
	case Rebuild:
		m.Base.Tip = segment.Tip{
			Index: index(), Epoch: codec.Next[segment.Epoch](d), Offset: codec.Next[message.Offset](d), Position: codec.Next[message.Position](d),
		}
		m.Base.Snapshot = d.Bytes()
	case Restock:
		m.Page = d.Bytes()
	case Append:
		m.Entries = decodeEntries(d)
	default:
		d.Fail()
	}
	if err := d.Close(); err != nil {
		return nil, fmt.Errorf("replication message of kind %d: %w", m.Kind, err)
	}
	return m, nil
}

func decodeEntries(d *codec.Decoder) []segment.Entry {
	const leastHeaderBytes = 10
	n := d.Len()
	if n > len(d.Rest())/leastHeaderBytes {
		d.Fail()
		return nil
	}
	entries, sizes := make([]segment.Entry, n), make([]int, n)
	for i := range entries {
		entries[i].Header = segment.Header{
			Index: codec.Next[segment.Index](d), Epoch: codec.Next[segment.Epoch](d), Commit: codec.Next[segment.Index](d),
			Offset: codec.Next[message.Offset](d), Position: codec.Next[message.Position](d), Time: codec.Next[int64](d),
			Count: codec.Next[int](d), Producer: codec.Next[message.ProducerID](d), Sequence: codec.Next[message.Sequence](d),
		}
		sizes[i] = d.Len()
	}
	for i, size := range sizes {
		entries[i].Payload = d.Take(size)
	}
	return entries
}
