package segment

import (
	"errors"

	"example.com/strand/internal/message"
)

// OffsetAt returns the offset of the first message stored at or after time, or
// else the end of the log. Where damage lies just before that message, and so
// may hide an earlier one, it returns the start of the damage.
func (l *Log) OffsetAt(time int64) (offset message.Offset, err error) {
	l.inOneEra(func() { offset, err = l.offsetAt(time) })
	return offset, err
}

func (l *Log) offsetAt(time int64) (message.Offset, error) {
	r := l.NewReader()
	defer r.Close()
	for offset := message.Offset(0); ; {
		v, _ := l.holding(offset) // the oldest, if offset is trimmed
		if v.offset < v.end && l.mayReach(&v, time) {
			found, ok, err := r.offsetIn(&v, time)
			r.Close()
			if _, missing := errors.AsType[*Damage](err); missing {
				return v.offset, nil
			}
			if ok || (err != nil && !errors.Is(err, ErrTrimmed)) {
				return found, err
			}
		}
		if !v.sealed {
			return v.end, nil
		}
		offset = v.end
	}
}

// mayReach reports whether v may hold a batch of that time or later, without opening its file.
func (l *Log) mayReach(v *view, time int64) bool {
	if v.newestKnown {
		return v.newest >= time
	}
	newest, _, ok := l.readIndexFile(&v.segment)
	if ok {
		l.rememberNewest(v, newest)
	}
	return !ok || newest >= time
}

func (r *Reader) offsetIn(v *view, time int64) (offset message.Offset, found bool, err error) {
	if err := r.open(v); err != nil {
		return 0, false, err
	}
	x, err := r.log.indexOf(v, r.src)
	if err != nil || x.newest < time {
		return 0, false, err
	}
	s := r.log.newScanner(r.src, v, x.seek(r.src, func(p point) bool { return p.newest >= time }), pointSpacing)
	offset = s.offset
	for f := new(frame); s.search(f, s.at); s.pass(f) {
		if f.Count > 0 {
			if f.Time >= time {
				break
			}
			offset = f.offsets().End
		}
	}
	return offset, true, s.err
}
