package channel

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
)

func reencoded(t rapid.TB, c *Cursor) *Cursor {
	encoded := c.AppendTo(nil)
	d := codec.NewDecoder(encoded)
	decoded := DecodeCursor(d)
	if err := d.Close(); err != nil || !bytes.Equal(decoded.AppendTo(nil), encoded) {
		t.Fatalf("the cursor does not survive encoding: %v", err)
	}
	return decoded
}

func TestCursorMatchesASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 60
		// Some bases make the range straddle the bitmap's containers.
		base := rapid.SampledFrom([]message.Offset{0, 1<<16 - 20, 1<<32 - 20}).Draw(t, "base")
		c, finished := NewCursor(base), [size + 1]bool{}
		for range rapid.IntRange(1, 20).Draw(t, "steps") {
			start := rapid.IntRange(0, size).Draw(t, "start")
			end := rapid.IntRange(start, min(start+8, size)).Draw(t, "end")
			c.Finish(message.Range{Start: base + message.Offset(start), End: base + message.Offset(end)})
			for i := start; i < end; i++ {
				finished[i] = true
			}
			c = reencoded(t, c)

			next := base + size
			for i := size; i >= 0; i-- {
				o := base + message.Offset(i)
				if !finished[i] {
					next = o
				}
				if c.Finished(o) != finished[i] || c.NextUnfinished(o) != next {
					t.Fatalf("at %d: finished %v, next %d; want %v, %d", o, c.Finished(o), c.NextUnfinished(o), finished[i], next)
				}
			}
			if c.Floor() != next {
				t.Fatalf("floor %d, want %d", c.Floor(), next)
			}
			var unfinished uint64
			for i, done := range finished {
				if got := c.Unfinished(base + message.Offset(i)); got != unfinished {
					t.Fatalf("%d unfinished below %d, want %d", got, i, unfinished)
				}
				if !done {
					unfinished++
				}
			}
		}
	})
}

func FuzzDecodeProgress(f *testing.F) {
	f.Add((&Progress{Retries: []Retry{{3, 2, 1e18, 1}}, Finished: []message.Range{{Start: 1, End: 3}, {Start: 9, End: 10}}}).AppendTo(nil))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0x0f})
	f.Fuzz(func(t *testing.T, data []byte) {
		d := codec.NewDecoder(data)
		p := DecodeProgress(d)
		if len(p.Retries) > len(data) || len(p.Finished) > len(data) {
			t.Fatalf("%d bytes decoded to %+v", len(data), p)
		}
		if d.Close() == nil {
			again := DecodeProgress(codec.NewDecoder(p.AppendTo(nil)))
			if !bytes.Equal(again.AppendTo(nil), p.AppendTo(nil)) {
				t.Fatalf("%+v came back as %+v", p, again)
			}
		}
	})
}
