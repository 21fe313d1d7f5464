package segment

import (
	"errors"
	"sort"

	"example.com/strand/internal/message"
)

// OffsetOf returns the first offset of the batch that holds position: the oldest
// offset if that is trimmed, and the end of the log if it is yet to come. Where
// damage may hide that batch, it returns the start of the damage.
func (l *Log) OffsetOf(position message.Position) (offset message.Offset, err error) {
	for err = ErrTrimmed; errors.Is(err, ErrTrimmed); {
		l.inOneEra(func() { offset, err = l.offsetOf(position) })
	}
	return offset, err
}

// offsetOf bisects the offsets, since positions rise with them, and only entries
// record positions.
func (l *Log) offsetOf(position message.Position) (message.Offset, error) {
	start, tip := l.oldest().offset, l.Tip()
	if position >= tip.Position {
		return tip.Offset, nil
	}
	r := l.NewReader()
	defer r.Close()
	var failure error
	passed := sort.Search(int(tip.Offset-start), func(n int) bool {
		if failure != nil {
			return true
		}
		var end message.Position
		end, failure = r.positionAfter(start+message.Offset(n), tip)
		return end > position
	})
	return start + message.Offset(passed), failure
}

// positionAfter returns where the batch that holds offset ends, or the damage that does.
func (r *Reader) positionAfter(offset message.Offset, tip Tip) (message.Position, error) {
	for from := offset; from < tip.Offset; {
		f, err := r.headerOf(from)
		if damage, lost := errors.AsType[*Damage](err); lost {
			from = max(damage.Offsets.End, from+1)
			continue
		}
		if from > offset {
			return f.Position, err
		}
		return f.Position + message.Position(f.end-f.payloadAt()), err
	}
	return tip.Position, nil
}

// headerOf finds the batch that holds offset, without loading its payload.
func (r *Reader) headerOf(offset message.Offset) (f frame, err error) {
	v, err := r.locate(offset)
	if err != nil {
		return f, err
	}
	if err := r.open(&v); err != nil {
		return f, err
	}
	start, err := r.seek(&v, offset, Hint{})
	if err != nil {
		return f, err
	}
	s := r.log.newScanner(r.src, &v, start, pointSpacing)
	err = s.reach(&f, offset)
	return f, err
}
