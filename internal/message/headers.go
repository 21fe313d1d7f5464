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
	var fields map[string]any // as stock Go consumers decode it
	if err := json.Unmarshal(headers, &fields); err != nil || fields == nil {
		return fmt.Errorf("%w: not a JSON object, or a number is out of range", ErrHeaders)
	}
	if value, ok := fields[HeaderKey]; ok {
		key, ok := value.(string)
		if !ok {
			return fmt.Errorf("%w: %s must be a string", ErrHeaders, HeaderKey)
		}
		if key != "" {
			r.Key = []byte(key)
		}
	}
	if value, ok := fields[HeaderTraceID]; ok {
		text, _ := value.(string) // anything else stays empty, and fails below
		id, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return fmt.Errorf("%w: %s must be a decimal number in a string", ErrTraceID, HeaderTraceID)
		}
		r.TraceID = TraceID(id)
	}
	r.Headers = headers
	return nil
}
