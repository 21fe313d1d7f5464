package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func headersOfSize(n int) string { return `{"a":"` + strings.Repeat("x", n-8) + `"}` }

var headerCases = []struct {
	text  string
	key   string
	trace TraceID
	err   error
}{
	{text: ``},
	{text: `{}`},
	{text: ` {"a":1,"b":[null]} `},
	{text: `{"##KEY":"k"}`},
	{text: `{"##key":"caf\u00e9"}`, key: "café"},
	{text: `{"##key":"k","##trace_id":"18446744073709551615"}`, key: "k", trace: 1<<64 - 1},
	{text: headersOfSize(MaxHeadersBytes)},
	{text: headersOfSize(MaxHeadersBytes + 1), err: ErrHeaders},
	{text: `null`, err: ErrHeaders},
	{text: `[]`, err: ErrHeaders},
	{text: `"a"`, err: ErrHeaders},
	{text: `{"a":`, err: ErrHeaders},
	{text: `{}{}`, err: ErrHeaders},
	{text: `{"##key":7}`, err: ErrHeaders},
	{text: `{"##trace_id":7}`, err: ErrTraceID},
	{text: `{"##trace_id":null}`, err: ErrTraceID},
	{text: `{"##trace_id":""}`, err: ErrTraceID},
	{text: `{"##trace_id":"-1"}`, err: ErrTraceID},
	{text: `{"##trace_id":"18446744073709551616"}`, err: ErrTraceID},
}

func TestSetHeaders(t *testing.T) {
	for _, tc := range headerCases {
		var got Record
		err := got.SetHeaders([]byte(tc.text))
		want := Record{Key: []byte(tc.key), TraceID: tc.trace, Headers: []byte(tc.text)}
		if !errors.Is(err, tc.err) || err == nil && !same(got, want) {
			t.Errorf("%.60s: key %q, trace %d, %v", tc.text, got.Key, got.TraceID, err)
		}
	}
}

func TestSetHeadersKeepsWhatTheyDoNotName(t *testing.T) {
	r := Record{Key: []byte("k"), TraceID: 5}
	if err := r.SetHeaders([]byte(`{"a":"b"}`)); err != nil || string(r.Key) != "k" || r.TraceID != 5 {
		t.Fatalf("%+v, %v", r, err)
	}
}

func FuzzSetHeaders(f *testing.F) {
	for _, tc := range headerCases {
		if len(tc.text) < 100 {
			f.Add([]byte(tc.text))
		}
	}
	f.Fuzz(func(t *testing.T, headers []byte) {
		var r Record
		switch err := r.SetHeaders(headers); {
		case err != nil:
			if r.Headers != nil || !errors.Is(err, ErrHeaders) && !errors.Is(err, ErrTraceID) {
				t.Fatalf("stored %q after %v", r.Headers, err)
			}
		case !bytes.Equal(r.Headers, headers):
			t.Fatalf("stored %q", r.Headers)
		case len(headers) > 0 && (!json.Valid(headers) || bytes.TrimSpace(headers)[0] != '{'):
			t.Fatal("stored what is not a JSON object")
		}
	})
}
