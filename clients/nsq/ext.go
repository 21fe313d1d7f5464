package nsq

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"unicode/utf8"

	"example.com/strand/internal/message"
)

// The values of Message.ExtVer.
const (
	NoExtVer         uint8 = 0
	JSONHeaderExtVer uint8 = 4
)

// MsgExt is a message's headers.
type MsgExt struct {
	TraceID     uint64
	DispatchTag string
	// Custom["##key"] is the order key, in calls that take none.
	Custom map[string]string
}

// ToJson returns the headers as a JSON object.
func (e *MsgExt) ToJson() []byte {
	data, _ := json.Marshal(e.fields()) // strings always marshal
	return data
}

func (e *MsgExt) fields() map[string]string {
	fields := map[string]string{}
	if e == nil {
		return fields
	}
	maps.Copy(fields, e.Custom)
	if e.TraceID != 0 {
		fields[message.HeaderTraceID] = strconv.FormatUint(e.TraceID, 10)
	}
	if e.DispatchTag != "" {
		fields[message.HeaderDispatchTag] = e.DispatchTag
	}
	return fields
}

// label gives r the headers, and the key and trace id that they name.
func (e *MsgExt) label(r *message.Record) error {
	if e == nil {
		return nil
	}
	fields := e.fields()
	for name, value := range fields {
		if !utf8.ValidString(name) || !utf8.ValidString(value) { // JSON would alter them
			return fmt.Errorf("%w: %.80q is not UTF-8 text", message.ErrHeaders, name)
		}
	}
	key := r.Key
	headers, _ := json.Marshal(fields) // strings always marshal
	if err := r.SetHeaders(headers); err != nil {
		return err
	}
	if len(key) > 0 && !bytes.Equal(key, r.Key) {
		return fmt.Errorf("%w: %s differs from the call's key", message.ErrHeaders, message.HeaderKey)
	}
	return nil
}

// GetJsonExt returns the message's headers, or an error if it has none. A value
// that is not a string appears as its JSON text.
func (m *Message) GetJsonExt() (*MsgExt, error) {
	if m.ExtVer != JSONHeaderExtVer {
		return nil, errors.New("the message has no JSON headers")
	}
	var fields map[string]json.RawMessage
	if len(m.ExtBytes) > 0 {
		if err := json.Unmarshal(m.ExtBytes, &fields); err != nil {
			return nil, fmt.Errorf("%w: %w", message.ErrHeaders, err)
		}
	}
	ext := &MsgExt{TraceID: m.GetTraceID(), Custom: make(map[string]string, len(fields))}
	for name, raw := range fields {
		text := string(raw)
		_ = json.Unmarshal(raw, &text) // anything but a string leaves text alone
		ext.Custom[name] = text
	}
	ext.DispatchTag = ext.Custom[message.HeaderDispatchTag]
	if id, err := strconv.ParseUint(ext.Custom[message.HeaderTraceID], 10, 64); err == nil {
		ext.TraceID = id
	}
	return ext, nil
}
