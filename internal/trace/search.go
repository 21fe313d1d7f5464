package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"example.com/strand/internal/message"
)

// The number of events that a search returns.
const (
	DefaultLimit = 1000
	MaxLimit     = 10000
)

const readBytes = 64 << 10

// ErrQuery marks a query that cannot be answered.
var ErrQuery = errors.New("invalid trace query")

// Query names a trace id, or a topic and a message id.
type Query struct {
	TraceID message.TraceID
	Vhost   message.Vhost // in which to look for the trace id; empty means the default
	Topic   string        // a full name
	ID      message.ID
	Limit   int // the earliest so many; zero means DefaultLimit
}

// Check returns an error that wraps ErrQuery if q cannot be answered.
func (q *Query) Check() error {
	byTrace := q.TraceID != 0 && q.Topic == "" && q.ID == 0
	byID := q.TraceID == 0 && q.Topic != "" && q.ID != 0
	if !byTrace && !byID {
		return fmt.Errorf("%w: give either a trace id, or a topic and a message id", ErrQuery)
	}
	if q.Limit < 0 || q.Limit > MaxLimit {
		return fmt.Errorf("%w: the limit is %d, and must be from 1 to %d", ErrQuery, q.Limit, MaxLimit)
	}
	return nil
}

// Search returns the timeline of the events that answer q, among all recorded before the call and still kept.
func (l *Log) Search(ctx context.Context, q Query) ([]Found, error) {
	if err := q.Check(); err != nil || l == nil {
		return nil, err
	}
	if err := l.Flush(ctx); err != nil {
		return nil, err
	}
	numbers, err := listFiles(l.dir)
	if err != nil {
		return nil, fmt.Errorf("search the trace log: %w", err)
	}
	s := newSearch(q)
	for _, n := range numbers {
		// A file may be rotated away at any moment.
		if err := unlessMissing(s.file(ctx, l.dir, n)); err != nil {
			return nil, fmt.Errorf("search the trace log: %w", err)
		}
		if s.full() {
			break
		}
	}
	return Merge(s.found), nil
}

// Merge joins lists into one timeline. Events of the same moment keep their order, but for a publish, which goes first.
func Merge(lists ...[]Found) []Found {
	rank := func(f *Found) int {
		if f.Step == Published {
			return 0
		}
		return 1
	}
	all := slices.Concat(lists...)
	slices.SortStableFunc(all, func(a, b Found) int { return cmp.Or(a.Time.Compare(b.Time), rank(&a)-rank(&b)) })
	return all
}

type search struct {
	Query
	needle []byte // in every line that answers
	reader *bufio.Reader
	found  []Found
}

func newSearch(q Query) *search {
	q.Limit = cmp.Or(q.Limit, DefaultLimit)
	s := &search{Query: q, reader: bufio.NewReaderSize(nil, readBytes)}
	if q.TraceID != 0 {
		s.needle = appendTraceID(nil, q.TraceID)
	} else {
		s.needle = appendText([]byte(topicField), q.Topic)
	}
	return s
}

func (s *search) full() bool { return len(s.found) >= s.Limit }

func (s *search) file(ctx context.Context, dir string, n fileNumber) error {
	lines, err := os.Open(n.path(dir, linesSuffix))
	if err != nil {
		return err
	}
	defer lines.Close()
	info, err := lines.Stat()
	if err != nil {
		return err
	}
	var start [256]byte
	read, err := lines.ReadAt(start[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	head := start[:bytes.IndexByte(start[:read], '\n')+1]
	if !bytes.HasPrefix(head, []byte(linesHead)) {
		return nil // of another version, or never written
	}

	parts := []extent{{int64(len(head)), info.Size()}}
	if index, err := os.Open(n.path(dir, indexSuffix)); err == nil {
		defer index.Close()
		s.reader.Reset(index)
		parts = candidates(s.reader, crc32.Checksum(head, castagnoli), parts[0], &s.Query)
	}
	for _, part := range parts {
		if err := s.scan(ctx, io.NewSectionReader(lines, part.start, part.end-part.start)); err != nil {
			return err
		}
	}
	return nil
}

// scan adds the lines of r that answer. One that is torn or damaged is passed over.
func (s *search) scan(ctx context.Context, r io.Reader) error {
	s.reader.Reset(r)
	for !s.full() {
		if s.reader.Buffered() < 1024 && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		line, err := s.reader.ReadSlice('\n')
		switch {
		case err == nil:
			s.consider(line)
		case errors.Is(err, io.EOF):
			return nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
	return nil
}

func (s *search) consider(line []byte) {
	if !bytes.Contains(line, s.needle) || s.ID != 0 && !lineHolds(line, s.ID) {
		return
	}
	var f Found
	if json.Unmarshal(line, &f) != nil {
		return
	}
	if in, _ := message.SplitTopic(f.Topic); s.TraceID != 0 && in != cmp.Or(s.Vhost, message.DefaultVhost) {
		return
	}
	if s.ID != 0 {
		f.ID, f.Partition, f.Offset = s.ID, s.ID.Partition(), s.ID.Offset()
	}
	s.found = append(s.found, f)
}
