package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
)

// Hint is where a read stopped, so that the next needs no index. The zero Hint
// says nothing, and nor does one from before a Truncate.
type Hint struct {
	era     era
	segment Index
	cursor  // with an index only if it came from Entries
}

// Reader reads a log's messages, for one goroutine. It keeps the last file that
// it read open, and so its space in use even once it is trimmed, until it moves
// on or is closed.
type Reader struct {
	log *Log
	src *source
	era era // in which src was opened
}

// NewReader returns a Reader. It does no I/O.
func (l *Log) NewReader() *Reader { return &Reader{log: l} }

// Close closes the open file, if any. The next read opens it again.
func (r *Reader) Close() {
	if r.src != nil {
		r.src.release()
		r.src = nil
	}
}

// locate returns the segment that holds offset, and lets go of any other.
func (r *Reader) locate(offset message.Offset) (view, error) {
	return r.moveTo(r.log.holding(offset))
}

func (r *Reader) moveTo(v view, kept bool) (view, error) {
	if r.src != nil && (!kept || r.src.id != v.id || r.era != v.era) {
		r.Close()
	}
	if !kept {
		return v, ErrTrimmed
	}
	return v, nil
}

func (r *Reader) open(v *view) (err error) {
	if r.src == nil {
		r.src, err = r.log.openSource(v.id)
		r.era = v.era
	}
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case r.log.trimmed(v.id):
		return ErrTrimmed
	}
	return &Damage{File: r.log.path(v.id, segmentExt), Offsets: v.offsets()}
}

// Read returns consecutive batches of one segment, starting with the one that
// holds from: at least one, and otherwise no more than maxBytes. At the end of
// the log it returns none. The caller may keep the payloads, which share memory.
//
// If from is lost the error is a *Damage, and reading can go on from the end of
// its Offsets. A hint that was not returned for from is ignored.
func (r *Reader) Read(from message.Offset, hint Hint, maxBytes int) (entries []Entry, next Hint, err error) {
	r.log.inOneEra(func() { entries, next, err = r.read(from, hint, maxBytes) })
	return entries, next, err
}

func (r *Reader) read(from message.Offset, hint Hint, maxBytes int) ([]Entry, Hint, error) {
	v, err := r.locate(from)
	if err != nil || from >= v.end {
		return nil, hint, err
	}
	if err := r.open(&v); err != nil {
		return nil, hint, err
	}
	start, err := r.seek(&v, from, hint)
	if err != nil {
		return nil, hint, err
	}
	s, budget := r.scan(&v, start, maxBytes)
	entries, err := s.batches(from, budget)
	return entries, v.hint(cursor{at: s.at, offset: s.offset}), err
}

// scan returns a scanner whose window suits a read of maxBytes.
func (r *Reader) scan(v *view, start cursor, maxBytes int) (s scanner, budget int64) {
	budget = min(int64(maxBytes), v.bytes)
	return r.log.newScanner(r.src, v, start, max(budget+headerBytes, vfs.BlockBytes)), budget
}

func (v *view) hint(c cursor) Hint { return Hint{v.era, v.index, c} }

// seek returns a place at or before the batch that holds from.
func (r *Reader) seek(v *view, from message.Offset, hint Hint) (cursor, error) {
	if hint == v.hint(cursor{at: hint.at, offset: from}) {
		return hint.cursor, nil
	}
	if v.sealed && from == v.offset {
		return r.src.start(), nil
	}
	x, err := r.log.indexOf(v, r.src)
	return x.seek(r.src, func(p point) bool { return p.offset > from }), err
}

// batches returns the batch that holds from, and the good ones that follow it in
// the same window.
func (s *scanner) batches(from message.Offset, budget int64) ([]Entry, error) {
	var f frame
	if err := s.reach(&f, from); err != nil {
		return nil, err
	}
	if err := s.pin(&f, budget); err != nil {
		return nil, err
	}
	entries := []Entry{f.Entry}
	budget -= int64(len(f.Payload))
	for s.pass(&f); s.header(&f, s.at) && f.Offset == s.offset; s.pass(&f) {
		if f.Count == 0 {
			continue
		}
		if budget -= f.end - f.payloadAt(); budget < 0 || !s.payload(&f) {
			break
		}
		entries = append(entries, f.Entry)
	}
	return entries, nil
}

// pin loads the payload of f, at the cursor, in a window that the caller may keep.
func (s *scanner) pin(f *frame, budget int64) error {
	s.load(int64(f.At), max(f.end-int64(f.At), budget/2)) // the search may have used up the window
	if !s.payload(f) {
		return s.lose(f.end, f.offsets().End)
	}
	s.pinned = true
	return nil
}

// reach moves the cursor up to the batch that holds from, and reads its header.
func (s *scanner) reach(f *frame, from message.Offset) error {
	for ; s.search(f, s.at); s.pass(f) {
		if f.Offset > from {
			return s.lose(int64(f.At), f.Offset)
		}
		if f.offsets().Contains(from) {
			s.at, s.offset = int64(f.At), f.Offset
			return nil
		}
	}
	return s.lose(s.limit, s.end)
}

// lose is skipTo, unless a read error is why nothing good was found.
func (s *scanner) lose(at int64, offset message.Offset) error {
	if s.err != nil {
		return s.err
	}
	return s.skipTo(at, offset)
}

// ReadPart returns the header of the batch at at, which must hold offset, and
// size bytes of its payload from within. Only the header is checked.
func (r *Reader) ReadPart(offset message.Offset, at FilePos, within, size uint32) (Header, []byte, error) {
	v, err := r.locate(offset)
	if err != nil {
		return Header{}, nil, err
	}
	if offset >= v.end {
		return Header{}, nil, fmt.Errorf("offset %d is past the end of %s", offset, r.log.dir)
	}
	if err := r.open(&v); err != nil {
		return Header{}, nil, err
	}
	var f frame
	s := r.log.newScanner(r.src, &v, r.src.start(), headerBytes)
	if !f.decode(s.load(int64(at), headerBytes), s.marker, int64(at)) || !f.offsets().Contains(offset) {
		return Header{}, nil, r.partError(s.err, offset, at)
	}
	from := f.payloadAt() + int64(within)
	if from+int64(size) > f.end {
		return Header{}, nil, fmt.Errorf("%d bytes from %d are not within the batch at byte %d of %s", size, within, at, r.src.name)
	}
	part := make([]byte, size)
	if _, err := r.src.ReadAt(part, from); err != nil {
		return Header{}, nil, r.partError(err, offset, at)
	}
	return f.Header, part, nil
}

func (r *Reader) partError(err error, offset message.Offset, at FilePos) error {
	if err == nil || errors.Is(err, io.EOF) {
		return r.log.DamageAt(offset, at)
	}
	return err
}

// DamageAt describes the loss of the one message at offset, in the batch at at.
// It does no I/O, so the bytes that it names are those of the batch's header.
func (l *Log) DamageAt(offset message.Offset, at FilePos) *Damage {
	d := &Damage{File: l.dir, From: int64(at), To: int64(at) + headerBytes, Offsets: message.Range{Start: offset, End: offset + 1}}
	if v, kept := l.holding(offset); kept {
		d.File = l.path(v.id, segmentExt)
	}
	return d
}
