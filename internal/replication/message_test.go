package replication

import (
	"bytes"
	"reflect"
	"testing"

	"example.com/strand/internal/segment"
)

var samples = []Message{
	{Kind: Probe, Topic: 1, Partition: 1023, Epoch: 3},
	{Kind: Hello, Session: 4, Life: 5, Damaged: true, Log: Outline{First: 6, Last: 9, History: History{{1, 1}, {3, 7}}}},
	{Kind: Start, Index: 7, Last: 9},
	{Kind: Rebuild, Last: 9, Base: segment.Base{Tip: segment.Tip{Index: 5, Epoch: 2, Offset: 3, Position: 70}, Snapshot: []byte("state")}},
	{Kind: Append, Index: 7, Entries: []segment.Entry{
		{Header: segment.Header{Index: 8, Epoch: 3, Commit: 7, Offset: 4, Position: 90, Time: 1e18, Count: 2, Producer: 1 << 63, Sequence: 6}, Payload: []byte("two")},
		{Header: segment.Header{Index: 9, Epoch: 3, Commit: 7, Offset: 6, Position: 93}, Payload: []byte{0}},
	}},
	{Kind: Ack, Index: 1 << 60},
	{Kind: Bye, Epoch: 1<<32 - 1},
	{Kind: Restock, Page: []byte("page")},
}

func encoded(m *Message) []byte { return bytes.Join(m.Encode(nil), nil) }

func TestMessagesDecodeOnlyWhole(t *testing.T) {
	for _, m := range samples {
		data := encoded(&m)
		m.Data = data
		if got, err := Decode(data); err != nil || !reflect.DeepEqual(*got, m) {
			t.Errorf("got %+v, %v; want %+v", got, err, m)
		}
		for n := range data {
			if _, err := Decode(data[:n]); err == nil {
				t.Errorf("kind %d decodes from %d of its %d bytes", m.Kind, n, len(data))
			}
		}
		if _, err := Decode(append(data, 0)); err == nil {
			t.Errorf("kind %d decodes with a byte too many", m.Kind)
		}
	}
	if _, err := Decode(encoded(&Message{Kind: Restock + 1})); err == nil {
		t.Error("an unknown kind decodes")
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range samples {
		f.Add(encoded(&m))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Decode(data)
		if err != nil {
			return
		}
		if m.Partition < 0 {
			t.Fatalf("partition %d", m.Partition)
		}
		m.Data = encoded(m)
		if again, err := Decode(m.Data); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
