package trace

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"example.com/strand/internal/message"
)

// maxTextBytes bounds a host or node name, and with that a line.
const maxTextBytes = 255

// Found is one step of one message. A line of the log has the same fields, and a count if it stands for several.
type Found struct {
	Time      time.Time         `json:"time"`
	Node      string            `json:"node"`
	Step      Step              `json:"step"`
	Topic     string            `json:"topic"`
	Channel   string            `json:"channel,omitzero"`
	ID        message.ID        `json:"id,string"`
	Partition message.Partition `json:"partition"`
	Offset    message.Offset    `json:"offset"`
	TraceID   message.TraceID   `json:"trace_id,string,omitzero"`
	Attempts  uint16            `json:"attempts,omitzero"`
	Host      string            `json:"host,omitzero"`
	Due       time.Time         `json:"due,omitzero"`
	Reason    message.Reason    `json:"reason,omitzero"`
}

// A search looks for these without parsing the line. No text can imitate them, as its quotes are escaped.
const (
	topicField   = `,"topic":`
	idField      = `,"id":"`
	countField   = `,"count":`
	traceIDField = `,"trace_id":`
)

// encoder makes lines. Neighbouring events mostly begin alike, so it keeps the last beginning.
type encoder struct {
	node   string
	of     beginning
	prefix []byte
}

type beginning struct {
	time           int64
	step           Step
	topic, channel string
}

func (c *encoder) appendLine(b []byte, e *Event) []byte {
	if of := (beginning{e.Time, e.Step, e.Topic, e.Channel}); of != c.of || c.prefix == nil {
		p := appendTime(append(c.prefix[:0], `{"time":`...), e.Time)
		p = appendText(append(p, `,"node":`...), c.node)
		p = appendText(append(p, `,"step":`...), string(e.Step))
		p = appendText(append(p, topicField...), e.Topic)
		if e.Channel != "" {
			p = appendText(append(p, `,"channel":`...), e.Channel)
		}
		c.of, c.prefix = of, p
	}
	b = append(b, c.prefix...)
	b = append(strconv.AppendUint(append(b, idField...), uint64(e.ID), 10), '"')
	if e.Count > 1 {
		b = strconv.AppendUint(append(b, countField...), e.messages(), 10)
	}
	if e.ID != 0 { // a message that was refused has no place
		b = strconv.AppendInt(append(b, `,"partition":`...), int64(e.ID.Partition()), 10)
		b = strconv.AppendUint(append(b, `,"offset":`...), uint64(e.ID.Offset()), 10)
	}
	if e.TraceID != 0 {
		b = appendTraceID(b, e.TraceID)
	}
	if e.Attempts != 0 {
		b = strconv.AppendUint(append(b, `,"attempts":`...), uint64(e.Attempts), 10)
	}
	if e.Host != "" {
		b = appendText(append(b, `,"host":`...), boundedText(e.Host))
	}
	if e.Due != 0 {
		b = appendTime(append(b, `,"due":`...), e.Due)
	}
	if e.Reason != "" {
		b = appendText(append(b, `,"reason":`...), string(e.Reason))
	}
	return append(b, "}\n"...)
}

func appendTraceID(b []byte, id message.TraceID) []byte {
	return append(strconv.AppendUint(append(b, traceIDField+`"`...), uint64(id), 10), '"')
}

func appendTime(b []byte, unixNano int64) []byte {
	return append(time.Unix(0, unixNano).UTC().AppendFormat(append(b, '"'), time.RFC3339Nano), '"')
}

func appendText(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(s) // a string always encodes
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), s...), '"')
}

// boundedText cuts s to maxTextBytes of valid UTF-8.
func boundedText(s string) string {
	return strings.ToValidUTF8(s[:min(len(s), maxTextBytes)], "?")
}

// lineHolds reports whether id is among those that line stands for.
func lineHolds(line []byte, id message.ID) bool {
	_, rest, ok := bytes.Cut(line, []byte(idField))
	first, rest := cutNumber(rest)
	count := uint64(1)
	if rest, several := bytes.CutPrefix(rest, []byte(`"`+countField)); several {
		count, _ = cutNumber(rest)
	}
	return ok && first <= uint64(id) && uint64(id)-first < count
}

func cutNumber(b []byte) (n uint64, rest []byte) {
	for ; len(b) > 0 && '0' <= b[0] && b[0] <= '9'; b = b[1:] {
		n = n*10 + uint64(b[0]-'0')
	}
	return n, b
}
