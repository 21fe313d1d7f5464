package nsq

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"example.com/strand/internal/message"
)

// The values of Message.ExtVer.
const (
	NoExtVer         uint8 = 0
	JSONHeaderExtVer uint8 = 4
)

// The headers that mean something to the broker. It refuses any other name that begins with ##.
const (
	HeaderKey         = message.HeaderKey         // the order key, in calls that take none
	HeaderTraceID     = message.HeaderTraceID     // MsgExt.TraceID
	HeaderDispatchTag = message.HeaderDispatchTag // MsgExt.DispatchTag
	HeaderDelay       = message.HeaderDelay       // MsgExt.Delay, in milliseconds
	HeaderTTL         = message.HeaderTTL         // MsgExt.TTL, in milliseconds
	HeaderDeaths      = message.HeaderDeaths      // see Message.Deaths
)

// MsgExt is a message's headers, and the terms of its delivery.
type MsgExt struct {
	TraceID uint64
	// DispatchTag sends the message to a consumer with that Config.DesiredTag.
	DispatchTag string
	Custom      map[string]string

	// Delay is as in DeferredPublish. TTL, unless zero, is how long after that the
	// message expires. Neither is a header, so a consumer does not see them.
	Delay, TTL time.Duration
}

// ToJson returns the headers as a JSON object.
func (e *MsgExt) ToJson() []byte { return marshalHeaders(e.headers(nil)) }

type header struct{ name, value string }

// headers appends them to list, sorted by name. A field outranks Custom.
func (e *MsgExt) headers(list []header) []header {
	if e == nil {
		return list
	}
	if e.TraceID != 0 {
		list = append(list, header{HeaderTraceID, strconv.FormatUint(e.TraceID, 10)})
	}
	if e.DispatchTag != "" {
		list = append(list, header{HeaderDispatchTag, e.DispatchTag})
	}
	for name, value := range e.Custom {
		if (e.TraceID == 0 || name != HeaderTraceID) && (e.DispatchTag == "" || name != HeaderDispatchTag) {
			list = append(list, header{name, value})
		}
	}
	slices.SortFunc(list, func(a, b header) int { return strings.Compare(a.name, b.name) })
	return list
}

func marshalHeaders(list []header) []byte {
	size := len("{}")
	for _, h := range list {
		size += len(h.name) + len(h.value) + len(`"":"",`)
	}
	data := append(make([]byte, 0, size), '{')
	for i, h := range list {
		if i > 0 {
			data = append(data, ',')
		}
		data = appendQuoted(append(appendQuoted(data, h.name), ':'), h.value)
	}
	return append(data, '}')
}

// appendQuoted leaves to package json any text that it might escape.
func appendQuoted(data []byte, text string) []byte {
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' || b == '<' || b == '>' || b == '&' {
			quoted, _ := json.Marshal(strings.Clone(text)) // a string always marshals; the copy keeps the list on the stack
			return append(data, quoted...)
		}
	}
	return append(append(append(data, '"'), text...), '"')
}

// label gives r the terms, the headers, and whatever those name.
func (e *MsgExt) label(r *message.Record) error {
	if e == nil {
		return nil
	}
	r.Delay, r.TTL = e.Delay, e.TTL
	if e.TraceID == 0 && e.DispatchTag == "" && len(e.Custom) == 0 && r.Terms != (message.Terms{}) {
		return nil // a topic that takes no headers still takes these
	}
	list := e.headers(make([]header, 0, 8))
	ordinary := message.CheckTag(e.DispatchTag) == nil
	for _, h := range list {
		if !utf8.ValidString(h.name) || !utf8.ValidString(h.value) { // JSON would alter them
			return fmt.Errorf("%w: %.80q is not UTF-8 text", message.ErrHeaders, strings.Clone(h.name))
		}
		if strings.HasPrefix(h.name, "##") {
			_, custom := e.Custom[h.name]
			ordinary = ordinary && !custom
		}
	}
	headers := marshalHeaders(list)
	if ordinary && len(headers) <= message.MaxHeadersBytes { // reading them back would tell nothing new
		r.Headers, r.TraceID = headers, cmp.Or(message.TraceID(e.TraceID), r.TraceID)
		return nil
	}
	key := r.Key
	if err := r.SetHeaders(headers); err != nil {
		return err
	}
	if len(key) > 0 && !bytes.Equal(key, r.Key) {
		return fmt.Errorf("%w: %s differs from the call's key", message.ErrHeaders, message.HeaderKey)
	}
	if e.Delay != 0 && e.Delay != r.Delay || e.TTL != 0 && e.TTL != r.TTL {
		return fmt.Errorf("%w: %s or %s differs from the field of that name", message.ErrHeaders, HeaderDelay, HeaderTTL)
	}
	return nil
}

// GetJsonExt returns the message's headers, or an error if it has none. A value
// that is not a string appears as its JSON text.
func (m *Message) GetJsonExt() (*MsgExt, error) {
	if m.ExtVer != JSONHeaderExtVer {
		return nil, errors.New("the message has no JSON headers")
	}
	custom, err := headerTexts(m.ExtBytes)
	if err != nil {
		return nil, err
	}
	ext := &MsgExt{TraceID: m.GetTraceID(), Custom: custom}
	ext.DispatchTag = ext.Custom[message.HeaderDispatchTag]
	if id, err := strconv.ParseUint(ext.Custom[message.HeaderTraceID], 10, 64); err == nil {
		ext.TraceID = id
	}
	return ext, nil
}

func headerTexts(headers []byte) (map[string]string, error) {
	var fields map[string]json.RawMessage
	if len(headers) > 0 {
		if err := json.Unmarshal(headers, &fields); err != nil {
			return nil, fmt.Errorf("%w: %w", message.ErrHeaders, err)
		}
	}
	texts := make(map[string]string, len(fields))
	for name, raw := range fields {
		text := string(raw)
		_ = json.Unmarshal(raw, &text) // anything but a string leaves text alone
		texts[name] = text
	}
	return texts, nil
}
