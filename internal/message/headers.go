package message

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

// Reserved header names. No other name may begin with reservedPrefix.
const (
	HeaderKey         = "##key"
	HeaderTraceID     = "##trace_id"
	HeaderDispatchTag = "##client_dispatch_tag"
	HeaderDelay       = "##delay" // milliseconds
	HeaderTTL         = "##ttl"   // milliseconds
	HeaderDeaths      = "##deaths"

	reservedPrefix = "##"
)

var reservedNames = [...]string{HeaderKey, HeaderTraceID, HeaderDispatchTag, HeaderDelay, HeaderTTL, HeaderDeaths}

// Limits on what headers hold.
const (
	MaxHeadersDepth = 32 // of objects and arrays, the outermost included
	MaxTagBytes     = 100
)

// Reasons for refusing headers.
var (
	ErrHeaders = errors.New("invalid headers")
	ErrTraceID = errors.New("invalid trace id")
)

// ViewHeaders opens well-formed headers for reading. The strings that it yields share their memory.
func ViewHeaders(headers []byte) gjson.Result { return gjson.Parse(view(headers)) }

func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// SetHeaders checks headers and stores them in r, along with the order key,
// trace id, delay and TTL that they name. Stock consumers disconnect on a header
// that they cannot parse, so none may be stored. An error leaves r as it was.
func (r *Record) SetHeaders(headers []byte) error {
	if len(headers) == 0 {
		return nil
	}
	object := ViewHeaders(headers)
	switch {
	case len(headers) > MaxHeadersBytes:
		return fmt.Errorf("%w: %d bytes is over the limit of %d", ErrHeaders, len(headers), MaxHeadersBytes)
	case !object.IsObject() || !gjson.Valid(view(headers)):
		return fmt.Errorf("%w: not a JSON object", ErrHeaders)
	case !utf8.Valid(headers):
		return fmt.Errorf("%w: not UTF-8", ErrHeaders)
	}
	next := *r
	var seen [len(reservedNames)]bool
	for name, value := range object.ForEach {
		if err := checkValue(value, 1); err != nil {
			return fmt.Errorf("%w: %.80q %w", ErrHeaders, name.Str, err)
		}
		if !strings.HasPrefix(name.Str, reservedPrefix) {
			continue
		}
		i := slices.Index(reservedNames[:], name.Str)
		if i < 0 {
			return fmt.Errorf("%w: %.80q is unknown, and names that begin with %s are reserved", ErrHeaders, name.Str, reservedPrefix)
		} else if seen[i] {
			return fmt.Errorf("%w: %s appears twice", ErrHeaders, name.Str) // parsers differ on which counts
		}
		seen[i] = true
		if err := next.setReserved(name.Str, value); errors.Is(err, ErrTraceID) {
			return err
		} else if err != nil {
			return fmt.Errorf("%w: %s: %w", ErrHeaders, name.Str, err)
		}
	}
	next.Headers = headers
	*r = next
	return nil
}

// checkValue refuses valid JSON that a consumer's parser might not take.
func checkValue(value gjson.Result, depth int) error {
	if math.IsInf(value.Num, 0) {
		return errors.New("holds a number that is out of range")
	}
	if value.Type != gjson.JSON {
		return nil
	}
	if depth == MaxHeadersDepth {
		return fmt.Errorf("nests more than %d deep", MaxHeadersDepth)
	}
	for _, inner := range value.ForEach {
		if err := checkValue(inner, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *Record) setReserved(name string, value gjson.Result) (err error) {
	switch name {
	case HeaderTraceID:
		id, err := strconv.ParseUint(value.Str, 10, 64) // Str is empty unless it is a string
		if err != nil {
			return fmt.Errorf("%w: %s must be a decimal number in a string", ErrTraceID, HeaderTraceID)
		}
		r.TraceID = TraceID(id)
	case HeaderDelay:
		r.Delay, err = millisOf(value)
	case HeaderTTL:
		r.TTL, err = millisOf(value)
	case HeaderDeaths:
		_, err = parseDeaths(value.Raw)
	default:
		if value.Type != gjson.String {
			return errors.New("must be a string")
		}
		if name == HeaderDispatchTag {
			return CheckTag(value.Str)
		}
		if value.Str != "" {
			r.Key = []byte(value.Str)
		}
	}
	return err
}

func millisOf(value gjson.Result) (time.Duration, error) {
	if value.Type == gjson.String {
		return ParseMillis(value.Str)
	}
	return ParseMillis(value.Raw)
}

// ParseMillis reads a delay or a TTL.
func ParseMillis(text string) (time.Duration, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > MaxTTL.Milliseconds() {
		return 0, fmt.Errorf("%.24q is not a whole number of milliseconds from 0 to ten years", text)
	}
	return time.Duration(n) * time.Millisecond, nil
}

// CheckTag returns an error unless tag can be a dispatch tag. The empty one is no tag.
func CheckTag(tag string) error {
	if len(tag) > MaxTagBytes {
		return fmt.Errorf("a tag of %d bytes is over the limit of %d", len(tag), MaxTagBytes)
	}
	if !utf8.ValidString(tag) || strings.ContainsFunc(tag, unicode.IsControl) {
		return fmt.Errorf("tag %q is not printable text", tag)
	}
	return nil
}

// DispatchTag returns the tag that stored headers name, if any.
func DispatchTag(headers []byte) string {
	return strings.Clone(reservedValue(headers, HeaderDispatchTag).Str)
}

// NamesTrace reports whether stored headers have a trace id, even one of zero.
func NamesTrace(headers []byte) bool { return reservedValue(headers, HeaderTraceID).Exists() }

func reservedValue(headers []byte, name string) gjson.Result {
	// Most headers lack it, and only an escape could hide it from a plain search.
	if strings.Contains(view(headers), name) || bytes.IndexByte(headers, '\\') >= 0 {
		for key, value := range ViewHeaders(headers).ForEach {
			if key.Str == name {
				return value
			}
		}
	}
	return gjson.Result{}
}
