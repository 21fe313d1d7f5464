package segment

// Entries returns consecutive entries of one segment, state changes included,
// starting at from: at least one, and otherwise no more than maxBytes with their
// headers. At the end of the log it returns none. The caller may keep the
// payloads, which share memory.
//
// The error is a *Damage only if from itself is lost: a read stops short of later
// damage. A hint that was not returned for from is ignored.
func (r *Reader) Entries(from Index, hint Hint, maxBytes int) (entries []Entry, next Hint, err error) {
	r.log.inOneEra(func() { entries, next, err = r.entries(from, hint, maxBytes) })
	return entries, next, err
}

func (r *Reader) entries(from Index, hint Hint, maxBytes int) ([]Entry, Hint, error) {
	v, err := r.moveTo(r.log.holdingEntry(from))
	if err != nil || from >= v.next {
		return nil, hint, err
	}
	if err := r.open(&v); err != nil {
		return nil, hint, err
	}
	start, err := r.seekEntry(&v, from, hint)
	if err != nil {
		return nil, hint, err
	}
	s, budget := r.scan(&v, start, maxBytes)
	var f frame
	if err := s.reachEntry(&f, from); err != nil {
		return nil, hint, err
	}
	if err := s.pin(&f, budget); err != nil {
		return nil, hint, err
	}
	entries, stop := []Entry{f.Entry}, int64(f.At)+budget
	for s.pass(&f); s.index < v.next && s.header(&f, s.at); s.pass(&f) {
		if f.Index != s.index || f.Offset != s.offset || f.end > stop || !s.payload(&f) {
			break
		}
		entries = append(entries, f.Entry)
	}
	return entries, v.hint(s.cursor), nil
}

// seekEntry returns a place at or before the entry from.
func (r *Reader) seekEntry(v *view, from Index, hint Hint) (cursor, error) {
	if hint == v.hint(cursor{hint.at, from, hint.offset}) {
		return hint.cursor, nil
	}
	if from == v.index {
		return r.src.start(), nil
	}
	x, err := r.log.indexOf(v, r.src)
	return x.seek(r.src, func(p point) bool { return p.index > from }), err
}

// reachEntry moves the cursor up to the entry from, and reads its header.
func (s *scanner) reachEntry(f *frame, from Index) error {
	for ; s.search(f, s.at); s.pass(f) {
		if f.Index > from {
			return s.lose(int64(f.At), f.Offset)
		}
		if f.Index == from {
			s.cursor = cursor{int64(f.At), from, f.Offset}
			return nil
		}
	}
	return s.lose(s.limit, s.end)
}

// Verify checks what Entries would return, and also the heads and snapshot of a
// segment that starts at from. It returns where to go on, and how many bytes it
// checked. At the end of the log, and after an error, next is from.
func (l *Log) Verify(from Index, hint Hint, maxBytes int) (next Index, _ Hint, bytes int, err error) {
	l.inOneEra(func() { bytes, err = l.verifyStart(from) })
	if err != nil {
		return from, hint, 0, err
	}
	r := l.NewReader()
	defer r.Close()
	entries, hint, err := r.Entries(from, hint, max(maxBytes, bytes)-bytes)
	for i := range entries {
		bytes += int(entries[i].storedBytes())
	}
	return from + Index(len(entries)), hint, bytes, err
}

// verifyStart checks what precedes the entry from, if that is a segment's first.
func (l *Log) verifyStart(from Index) (bytes int, err error) {
	v, _ := l.holdingEntry(from)
	if from != v.index {
		return 0, nil
	}
	base, err := l.baseOf(&v)
	return snapshotAt + len(base.Snapshot), err
}
