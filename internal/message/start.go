package message

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// ErrStart reports a start that cannot be read.
var ErrStart = errors.New("invalid start offset")

// StartKind says what a Start's Value measures.
type StartKind uint8

// The places to which a channel can be moved.
const (
	StartOldest   StartKind = iota + 1 // the oldest message kept
	StartEnd                           // after the last message
	StartTime                          // the first message stored at or after Value, in Unix nanoseconds
	StartOffset                        // Value is an Offset
	StartPosition                      // Value is a Position
)

// Start is a place in a partition. The zero Start is none.
type Start struct {
	Kind  StartKind `json:"kind"`
	Value int64     `json:"value,omitzero"`
}

// ParseStart reads what String writes, and the partitioned dialect's forms.
func ParseStart(text string) (Start, error) {
	switch text {
	case "start", "special:0":
		return Start{Kind: StartOldest}, nil
	case "end", "special:-1":
		return Start{Kind: StartEnd}, nil
	}
	kind, value, _ := strings.Cut(text, ":")
	scaled := func(k StartKind, unit int64) (Start, error) {
		n, err := strconv.ParseInt(value, 10, 64)
		if most := math.MaxInt64 / unit; err != nil || n < 0 || n > most {
			return Start{}, fmt.Errorf("%w: %s %.40q is not a whole number from 0 to %d", ErrStart, kind, value, most)
		}
		return Start{k, n * unit}, nil
	}
	switch kind {
	case "offset":
		return scaled(StartOffset, 1)
	case "msgcount": // counts from 1, and takes 0 for the first too
		s, err := scaled(StartOffset, 1)
		s.Value = max(s.Value-1, 0)
		return s, err
	case "virtual_queue":
		return scaled(StartPosition, 1)
	case "timestamp":
		return scaled(StartTime, int64(time.Second))
	case "time":
		t, err := time.Parse(time.RFC3339Nano, value)
		if err != nil || t.Unix() < 0 || t.After(time.Unix(0, math.MaxInt64)) {
			return Start{}, fmt.Errorf("%w: time %.40q is not in RFC 3339 form, from 1970 to 2262", ErrStart, value)
		}
		return Start{StartTime, t.UnixNano()}, nil
	}
	return Start{}, fmt.Errorf("%w: %.40q is none of start, end, offset:N, time:RFC3339, "+
		"timestamp:SECONDS, virtual_queue:N, msgcount:N, special:0 and special:-1", ErrStart, text)
}

// String returns one word, which is empty for the zero Start.
func (s Start) String() string {
	switch s.Kind {
	case StartOldest:
		return "start"
	case StartEnd:
		return "end"
	case StartTime:
		return "time:" + time.Unix(0, s.Value).UTC().Format(time.RFC3339Nano)
	case StartOffset:
		return "offset:" + strconv.FormatInt(s.Value, 10)
	case StartPosition:
		return "virtual_queue:" + strconv.FormatInt(s.Value, 10)
	}
	return ""
}
