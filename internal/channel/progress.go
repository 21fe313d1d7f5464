package channel

import (
	"cmp"
	"slices"

	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
)

// Progress is what a channel's consumers did that must survive a restart.
type Progress struct {
	Retries  []Retry
	Finished []message.Range
	// Unshelved is the messages of the delayed index that are finished.
	Unshelved []message.Offset
}

// Retry records that a delivered message is to be delivered again.
type Retry struct {
	Offset   message.Offset
	Attempts uint16 // deliveries so far
	Due      int64  // Unix nanoseconds; zero for at once
	setback  uint8  // how the last ended: its place in setbacks
}

func (p *Progress) finish(o message.Offset) {
	if n := len(p.Finished) - 1; n >= 0 && p.Finished[n].End == o {
		p.Finished[n].End++
		return
	}
	p.Finished = append(p.Finished, message.Range{Start: o, End: o + 1})
}

// compact sorts and joins the finished ranges.
func (p *Progress) compact() {
	slices.SortFunc(p.Finished, func(a, b message.Range) int { return cmp.Compare(a.Start, b.Start) })
	joined := p.Finished[:0]
	for _, r := range p.Finished {
		if n := len(joined) - 1; n >= 0 && joined[n].End == r.Start {
			joined[n].End = r.End
		} else {
			joined = append(joined, r)
		}
	}
	p.Finished = joined
}

// AppendTo appends the encoding of p: a count of retries, each as offset,
// attempts, due time and setback; then a count of ranges, each as its distance from the
// end of the last and its length; then the unshelved offsets.
func (p *Progress) AppendTo(dst []byte) []byte {
	dst = codec.Append(dst, len(p.Retries))
	for _, r := range p.Retries {
		dst = codec.Append(dst, uint64(r.Offset), uint64(r.Attempts), uint64(r.Due), uint64(r.setback))
	}
	dst = codec.Append(dst, len(p.Finished))
	var end message.Offset
	for _, r := range p.Finished {
		dst = codec.Append(dst, r.Start-end, r.End-r.Start)
		end = r.End
	}
	return AppendOffsets(dst, p.Unshelved)
}

// AppendOffsets appends a count, and each offset.
func AppendOffsets(dst []byte, offsets []message.Offset) []byte {
	return codec.Append(codec.Append(dst, len(offsets)), offsets...)
}

// DecodeOffsets reads what AppendOffsets wrote.
func DecodeOffsets(d *codec.Decoder) (offsets []message.Offset) {
	for range d.Len() {
		offsets = append(offsets, codec.Next[message.Offset](d))
	}
	return offsets
}

// DecodeProgress reads what AppendTo wrote.
func DecodeProgress(d *codec.Decoder) Progress {
	var p Progress
	for range d.Len() {
		r := Retry{codec.Next[message.Offset](d), codec.Next[uint16](d), codec.Next[int64](d), codec.Next[uint8](d)}
		if p.Retries = append(p.Retries, r); int(r.setback) >= len(setbacks) {
			d.Fail()
		}
	}
	p.Finished = make([]message.Range, d.Len())
	var end message.Offset
	for i := range p.Finished {
		start := end + codec.Next[message.Offset](d)
		end = start + codec.Next[message.Offset](d)
		p.Finished[i] = message.Range{Start: start, End: end}
	}
	p.Unshelved = DecodeOffsets(d)
	return p
}
