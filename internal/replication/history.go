package replication

import (
	"slices"

	"example.com/strand/internal/codec"
	"example.com/strand/internal/segment"
)

// History says where each epoch of a log begins, oldest first.
type History []Beginning

// Beginning is an epoch's first entry.
type Beginning struct {
	Epoch segment.Epoch
	First segment.Index
}

// With returns the history once the entry that h describes is appended.
func (hs History) With(h *segment.Header) History {
	if len(hs) > 0 && hs[len(hs)-1].Epoch == h.Epoch {
		return hs
	}
	return append(slices.Clip(hs), Beginning{h.Epoch, h.Index})
}

// Upto returns the history of the entries up to last.
func (hs History) Upto(last segment.Index) History {
	for len(hs) > 0 && hs[len(hs)-1].First > last {
		hs = hs[:len(hs)-1]
	}
	return hs
}

// Precedes reports whether the entry at index is known to be from before epoch.
func (hs History) Precedes(index segment.Index, epoch segment.Epoch) bool {
	known := hs.Upto(index)
	return len(known) > 0 && known[len(known)-1].Epoch < epoch
}

// From leaves out the epochs that end before the entry that precedes first.
func (hs History) From(first segment.Index) History {
	for len(hs) > 1 && hs[1].First < first {
		hs = hs[1:]
	}
	return hs
}

// AppendTo appends a count of epochs, and each with its first index.
func (hs History) AppendTo(dst []byte) []byte {
	dst = codec.Append(dst, len(hs))
	for _, b := range hs {
		dst = codec.Append(dst, uint64(b.Epoch), uint64(b.First))
	}
	return dst
}

// DecodeHistory reads what AppendTo wrote.
func DecodeHistory(d *codec.Decoder) (hs History) {
	for range d.Len() {
		hs = append(hs, Beginning{codec.Next[segment.Epoch](d), codec.Next[segment.Index](d)})
	}
	return hs
}

// Outline is enough of a log to tell where another departs from it.
type Outline struct {
	First, Last segment.Index // of the entries kept
	History     History
}

// end returns the last index of the i'th epoch.
func (o *Outline) end(i int) segment.Index {
	if i+1 < len(o.History) {
		return o.History[i+1].First - 1
	}
	return o.Last
}

// Match returns the index up to which two logs are known to be the same. An
// epoch has one writer, so logs that share an entry's index and epoch share all
// before it.
func Match(a, b *Outline) segment.Index {
	for i, j := len(a.History)-1, len(b.History)-1; i >= 0 && j >= 0; {
		switch {
		case a.History[i].Epoch > b.History[j].Epoch:
			i--
		case a.History[i].Epoch < b.History[j].Epoch:
			j--
		default:
			return min(a.end(i), b.end(j))
		}
	}
	return 0
}
