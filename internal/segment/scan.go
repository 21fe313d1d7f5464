package segment

import (
	"bytes"
	"errors"
	"io"

	"example.com/strand/internal/message"
)

// scanBytes is how much a scan of a whole file reads at a time.
const scanBytes = 256 << 10

// cursor is where the next entry should be, and what it should be.
type cursor struct {
	at     int64
	index  Index // zero if unknown
	offset message.Offset
}

// scanner walks a segment's entries, through a window that holds chunk bytes or
// one entry. After a read error it finds nothing more, so callers check err
// before they conclude that something is missing.
type scanner struct {
	cursor
	src    *source
	marker marker
	limit  int64          // no entry ends beyond this byte
	end    message.Offset // nor beyond this offset
	chunk  int64

	window   []byte
	windowAt int64
	pinned   bool // the window has been given away, and cannot move
	err      error
}

func (l *Log) newScanner(src *source, v *view, from cursor, chunk int64) scanner {
	return scanner{cursor: from, src: src, marker: l.marker, limit: v.bytes, end: v.end, chunk: chunk}
}

// load returns the file from at onwards: at least want bytes, if there are so many.
func (s *scanner) load(at, want int64) []byte {
	if at >= s.limit || s.err != nil {
		return nil
	}
	want = min(want, s.limit-at)
	if skip := at - s.windowAt; skip >= 0 && skip+want <= int64(len(s.window)) {
		return s.window[skip:]
	}
	if s.pinned {
		return nil
	}
	size := min(max(want, s.chunk), s.limit-at)
	if size > int64(cap(s.window)) {
		s.window = make([]byte, size)
	}
	n, err := s.src.ReadAt(s.window[:size], at)
	s.window, s.windowAt = s.window[:n], at
	if errors.Is(err, io.EOF) {
		s.limit = at + int64(n)
	} else if err != nil {
		s.err = err
		return nil
	}
	return s.window
}

// header reads the header at at. An entry that lies behind the cursor is a copy
// inside a message, and does not count.
func (s *scanner) header(f *frame, at int64) bool {
	if !f.decode(s.load(at, headerBytes), s.marker, at) {
		return false
	}
	return f.end <= s.limit && f.Index >= s.index &&
		s.offset <= f.Offset && f.Offset <= s.end && message.Offset(f.Count) <= s.end-f.Offset
}

// search finds the first good header at or after at.
func (s *scanner) search(f *frame, at int64) bool {
	for !s.header(f, at) {
		b := s.load(at+1, headerBytes)
		if len(b) < headerBytes {
			return false
		}
		skip := bytes.Index(b, s.marker[:])
		if skip < 0 {
			skip = len(b) - len(s.marker) // one may straddle the window's end
		}
		at += 1 + int64(skip)
	}
	return true
}

// payload loads and checks f's payload, which is valid until the window moves.
func (s *scanner) payload(f *frame) bool {
	size := f.end - int64(f.At)
	b := s.load(int64(f.At), size)
	if int64(len(b)) < size {
		return false
	}
	f.Payload = b[headerBytes:size:size]
	return Checksum(f.Payload) == f.payloadCRC
}

// searchWhole finds the next entry whose header and payload are both good.
func (s *scanner) searchWhole(f *frame) bool {
	for at := s.at; s.search(f, at); at = f.end {
		if s.payload(f) {
			return true
		}
	}
	return false
}

// pass moves the cursor to just after f.
func (s *scanner) pass(f *frame) { s.cursor = cursor{f.end, f.Index + 1, f.offsets().End} }

// skipTo moves the cursor over damage, and describes it.
func (s *scanner) skipTo(at int64, offset message.Offset) *Damage {
	d := &Damage{File: s.src.name, From: min(s.at, at), To: at, Offsets: message.Range{Start: s.offset, End: offset}}
	s.at, s.offset = at, offset
	return d
}
