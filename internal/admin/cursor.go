package admin

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// Place names a partition.
type Place struct {
	Topic     catalog.TopicID
	Partition message.Partition
}

// Cursor says how far a listing has come in each partition: to an offset of its
// log, or past so many of a channel's waiting messages.
type Cursor map[Place]uint64

var errCursor = errors.New("not a cursor")

// MarshalText returns text that needs no escaping in a URL.
func (c Cursor) MarshalText() ([]byte, error) {
	parts := make([]string, 0, len(c))
	for place, at := range c {
		parts = append(parts, fmt.Sprintf("%d.%d.%d", place.Topic, place.Partition, at))
	}
	slices.Sort(parts)
	return []byte(strings.Join(parts, "-")), nil
}

// UnmarshalText reads what MarshalText writes.
func (c *Cursor) UnmarshalText(text []byte) error {
	*c = Cursor{}
	if len(text) == 0 {
		return nil
	}
	for part := range strings.SplitSeq(string(text), "-") {
		topic, rest, _ := strings.Cut(part, ".")
		number, at, _ := strings.Cut(rest, ".")
		t, err1 := strconv.ParseUint(topic, 10, 64)
		p, err2 := strconv.ParseUint(number, 10, 16)
		n, err3 := strconv.ParseUint(at, 10, 62) // so that it can be added to
		if errors.Join(err1, err2, err3) != nil {
			return errCursor
		}
		(*c)[Place{catalog.TopicID(t), message.Partition(p)}] = n
	}
	return nil
}

// with returns c, or a new cursor if c is nil, with the places of other.
func (c Cursor) with(other Cursor) Cursor {
	if c == nil {
		c = Cursor{}
	}
	maps.Copy(c, other)
	return c
}
