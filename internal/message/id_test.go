package message

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestIDLayout(t *testing.T) {
	if first, other := NewID(0, 0), NewID(3, 9); first != 1 || other != 3<<50|10 {
		t.Fatalf("ids are %#x and %#x", first, other)
	}
	rapid.Check(t, func(t *rapid.T) {
		p := Partition(rapid.IntRange(0, MaxPartitions-1).Draw(t, "partition"))
		o := Offset(rapid.Uint64Max(1<<offsetBits-3).Draw(t, "offset"))
		if id := NewID(p, o); id == 0 || id.Partition() != p || id.Offset() != o || NewID(p, o+1) != id+1 {
			t.Fatalf("id %#x is partition %d, offset %d", id, id.Partition(), id.Offset())
		}
	})
}

func TestRangeContains(t *testing.T) {
	for o, want := range []bool{false, true, true, false} {
		if (Range{1, 3}).Contains(Offset(o)) != want || (Range{1, 1}).Contains(Offset(o)) {
			t.Errorf("wrong for offset %d", o)
		}
	}
}

func TestAppendID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ids, got []ID
		var spans []Span
		for _, n := range rapid.SliceOf(rapid.IntRange(1, 5)).Draw(t, "ids") {
			ids, spans = append(ids, ID(n)), AppendID(spans, ID(n))
		}
		for _, s := range spans {
			if len(got) > 0 && got[len(got)-1]+1 == s.First {
				t.Fatalf("%v could be shorter", spans)
			}
			for i := range s.Count {
				got = append(got, s.First+ID(i))
			}
		}
		if !slices.Equal(got, ids) {
			t.Fatalf("%v is not %v", spans, ids)
		}
	})
}

func TestPartitionOf(t *testing.T) {
	for key, murmur3 := range map[string]uint32{
		"":                 0,
		"\x00\x00\x00\x00": 0x2362f9de,
		"\xff\xff\xff\xff": 0x76293b50,
		"test":             0xba6bd213,
		"hello":            0x248bfa47,
		"Hello, world!":    0xc0363e43,
		"The quick brown fox jumps over the lazy dog": 0x2e4ff723,
	} {
		for count := 1; count <= MaxPartitions; count++ {
			if got, want := PartitionOf([]byte(key), count), Partition(murmur3%uint32(count)); got != want {
				t.Fatalf("%q goes to %d of %d, want %d", key, got, count, want)
			}
		}
	}
}
