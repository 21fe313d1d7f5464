package message

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// Reserved header names.
const (
	HeaderKey         = "##key"
	HeaderTraceID     = "##trace_id"
	HeaderDispatchTag = "##client_dispatch_tag"
)

// Reasons for refusing headers.
var (
	ErrHeaders = errors.New("invalid headers")
	ErrTraceID = errors.New("invalid trace id")
)

// SetHeaders checks headers and stores them in r, along with the order key and
// trace id that they name. Stock consumers disconnect on a header that they
// cannot parse, so none may be stored.
func (r *Record) SetHeaders(headers []byte) error {
	if len(headers) == 0 {
		return nil
	}
	if len(headers) > MaxHeadersBytes {
		return fmt.Errorf("%w: %d bytes is over the limit of %d", ErrHeaders, len(headers), MaxHeadersBytes)
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(headers, &fields); err != nil || fields == nil {
		return fmt.Errorf("%w: not a JSON object", ErrHeaders)
	}
	if raw, ok := fields[HeaderKey]; ok {
		var key string
		if json.Unmarshal(raw, &key) != nil {
			return fmt.Errorf("%w: %s must be a string", ErrHeaders, HeaderKey)
		}
		r.Key = []byte(key)
	}
	if raw, ok := fields[HeaderTraceID]; ok {
		var text string
		_ = json.Unmarshal(raw, &text) // anything but a string stays empty, and fails below
		id, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return fmt.Errorf("%w: %s must be a decimal number in a string", ErrTraceID, HeaderTraceID)
		}
		r.TraceID = TraceID(id)
	}
	r.Headers = headers
	return nil
}
