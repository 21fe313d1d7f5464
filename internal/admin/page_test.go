package admin

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// Whatever the limits, and wherever searches run out of time, following the cursor
// yields each wanted message once, in order of rank.
func TestPagesCoverAList(t *testing.T) {
	large := make([]byte, pageBytes+1)
	rapid.Check(t, func(t *rapid.T) {
		logs := make([][]Message, rapid.IntRange(1, 4).Draw(t, "partitions"))
		var want []message.ID
		for p := range logs {
			rank := int64(0)
			for at := range rapid.IntRange(0, 12).Draw(t, "length") {
				rank += rapid.Int64Range(0, 2).Draw(t, "gap")
				m := Message{ID: message.NewID(message.Partition(p), message.Offset(at)), Place: Place{1, message.Partition(p)}, At: uint64(at), Rank: rank}
				if m.Record = large[:rapid.SampledFrom([]int{0, 1, 1, pageBytes / 2, pageBytes + 1}).Draw(t, "size")]; len(m.Record) > 0 {
					want = append(want, m.ID)
				}
				logs[p] = append(logs[p], m)
			}
		}
		limit := rapid.IntRange(1, 5).Draw(t, "limit")
		search := func(p int, from Cursor) (page Page) {
			place := Place{1, message.Partition(p)}
			page.Next = Cursor{place: from[place]}
			for _, m := range logs[p][from[place]:] {
				if len(m.Record) > 0 && !page.Add(m, limit) {
					break
				}
				if page.Next[place]++; rapid.Bool().Draw(t, "out of time") {
					page.Stop(m.Rank)
					break
				}
			}
			return page
		}

		var got []message.ID
		var rank int64
		for page, calls := (Page{More: true}), 0; page.More; calls++ {
			var nodes [2]Page
			for p := range logs {
				nodes[p%2] = join(nodes[p%2], search(p, page.Next), limit)
			}
			page = join(nodes[1], nodes[0], limit)
			bytes := 0
			for _, m := range page.Messages {
				if m.Rank < rank {
					t.Fatalf("rank %d after %d", m.Rank, rank)
				}
				got, rank, bytes = append(got, m.ID), m.Rank, bytes+len(m.Record)
			}
			if n := len(page.Messages); n > limit || n > 1 && bytes > pageBytes || calls > 200 {
				t.Fatalf("call %d has %d messages of %d bytes", calls, n, bytes)
			}
		}
		slices.SortStableFunc(got, func(a, b message.ID) int { return int(a.Partition() - b.Partition()) })
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "1.0.20", "1.0.20-7.1023.0", "1.0", "1.-1.2", "1.0.18446744073709551615"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var c, again Cursor
		if c.UnmarshalText([]byte(text)) != nil {
			return
		}
		written, _ := c.MarshalText()
		if err := again.UnmarshalText(written); err != nil || !maps.Equal(c, again) {
			t.Fatalf("%q became %q: %v", text, written, err)
		}
	})
}

func TestAKeyIsSoughtOnlyWhereItCanBe(t *testing.T) {
	grown := catalog.Topic{Partitions: make([]catalog.Placement, 8)}
	for i, parent := range []message.Partition{0, 1, 0, 1, 2, 3} { // from 2 to 4 to 8
		grown.Partitions[2+i].Origin = &catalog.Origin{Parent: parent}
	}
	for c := range byte(64) {
		key := []byte{c}
		want := slices.Compact([]message.Partition{message.PartitionOf(key, 8), message.PartitionOf(key, 4), message.PartitionOf(key, 2)})
		if got := homesOf(&grown, key); !slices.Equal(got, want) {
			t.Errorf("key %d: got %v, want %v", c, got, want)
		}
	}
	for _, anywhere := range []catalog.Topic{{OwnHash: true, Partitions: grown.Partitions}, {Rehashed: true, Partitions: grown.Partitions}} {
		if got := homesOf(&anywhere, []byte("k")); len(got) != 8 {
			t.Errorf("got %v, want all", got)
		}
	}
}
