package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"
)

func headersOfSize(n int) string { return `{"a":"` + strings.Repeat("x", n-8) + `"}` }

func headersOfDepth(n int) string {
	return `{"a":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + `}`
}

var goodHeaders = map[string]Record{
	``:                                {},
	`{}`:                              {},
	"\r\n {\"a\":1,\"b\":[null]}\r\n": {},
	`{"a":{"##other":1}}`:             {},
	`{"#a":1,"a":1,"a":2}`:            {},
	`{"##key":"caf\u00e9"}`:           {Key: []byte("café")},
	`{"\u0023#key":"k"}`:              {Key: []byte("k")},
	`{"##key":"k","##trace_id":"18446744073709551615"}`: {Key: []byte("k"), TraceID: 1<<64 - 1},
	`{"##delay":"1500","##ttl":20}`:                     {Terms: Terms{Delay: 1500 * time.Millisecond, TTL: 20 * time.Millisecond}},
	`{"##delay":0,"##client_dispatch_tag":"blue"}`:      {},
	`{"##deaths":[{"topic":"t","id":"7"}]}`:             {},
	headersOfSize(MaxHeadersBytes):                      {},
	headersOfDepth(MaxHeadersDepth):                     {},
}

// badHeaders has a part of each one's error.
var badHeaders = map[string]string{
	headersOfSize(MaxHeadersBytes + 1):      "32767",
	headersOfDepth(MaxHeadersDepth + 1):     "32 deep",
	headersOfDepth(16000):                   "32 deep",
	`null`:                                  "not a JSON object",
	`[]`:                                    "not a JSON object",
	`"a"`:                                   "not a JSON object",
	`{"a":`:                                 "not a JSON object",
	`{}{}`:                                  "not a JSON object",
	"{\"a\":\"\xff\"}":                      "UTF-8",
	`{"a":[{"b":-1e999}]}`:                  `"a" holds a number`,
	`{"##KEY":"k"}`:                         `"##KEY" is unknown`,
	`{"##key":"k","##\n":1}`:                `"##\n" is unknown`,
	`{"##key":7}`:                           "##key: must be a string",
	`{"##key":"a","##key":"b"}`:             "twice",
	`{"##trace_id":7}`:                      "invalid trace id",
	`{"##trace_id":null}`:                   "invalid trace id",
	`{"##trace_id":""}`:                     "invalid trace id",
	`{"##trace_id":"-1"}`:                   "invalid trace id",
	`{"##trace_id":"18446744073709551616"}`: "invalid trace id",
	`{"##delay":-1}`:                        `##delay: "-1"`,
	`{"##delay":"5s"}`:                      `##delay: "5s"`,
	`{"##delay":9223372036854775807}`:       "ten years",
	`{"##ttl":1.5}`:                         `##ttl: "1.5"`,
	`{"##ttl":null}`:                        `##ttl: "null"`,
	`{"##client_dispatch_tag":1}`:           "must be a string",
	`{"##client_dispatch_tag":"a\nb"}`:      "printable",
	`{"##client_dispatch_tag":"` + strings.Repeat("x", 101) + `"}`: "101 bytes",
	`{"##deaths":"none"}`: "##deaths",
	`{"##deaths":[` + strings.Repeat("{},", MaxDeaths) + `{}]}`: "at most 16",
}

func TestSetHeaders(t *testing.T) {
	for text, want := range goodHeaders {
		var got Record
		want.Headers = []byte(text)
		if err := got.SetHeaders([]byte(text)); err != nil || !same(got, want) {
			t.Errorf("%.60s: key %q, trace %d, %+v, %v", text, got.Key, got.TraceID, got.Terms, err)
		}
	}
	for text, cause := range badHeaders {
		var got Record
		if err := got.SetHeaders([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) || !same(got, Record{}) {
			t.Errorf("%.60s: key %q, %v; want %q", text, got.Key, err, cause)
		}
	}
}

func TestSetHeadersKeepsWhatTheyDoNotName(t *testing.T) {
	headers := []byte(`{"a":"b"}`)
	r := Record{Key: []byte("k"), TraceID: 5, Headers: headers, Terms: Terms{Delay: 1, TTL: 2}}
	want := r
	if err := r.SetHeaders(headers); err != nil || !same(r, want) {
		t.Fatalf("%+v, %v", r, err)
	}
}

func TestDispatchTag(t *testing.T) {
	for text, want := range map[string]string{
		``:                                        "",
		`{"a":"##client_dispatch_tag"}`:           "",
		`{"a":{"##client_dispatch_tag":"x"}}`:     "",
		`{"a":1,"##client_dispatch_tag":"x"}`:     "x",
		`{"##client\u005fdispatch_tag":"\u0078"}`: "x",
	} {
		headers := []byte(text)
		got := DispatchTag(headers)
		if clear(headers); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

var usualHeaders = []byte(`{"##trace_id":"123456789","region":"eu-west","kind":"order.paid","n":12,"user":{"tier":"gold"}}`)

func TestUsualHeadersCostNoAllocation(t *testing.T) {
	var r Record
	if n := testing.AllocsPerRun(10, func() { _, _ = r.SetHeaders(usualHeaders), DispatchTag(usualHeaders) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func BenchmarkSetHeaders(b *testing.B) {
	var r Record
	for b.Loop() {
		if err := r.SetHeaders(usualHeaders); err != nil {
			b.Fatal(err)
		}
	}
}

// Whatever is stored, a stock Go consumer can parse, and finds the same trace id and reserved names in.
func FuzzSetHeaders(f *testing.F) {
	addShort(f, goodHeaders)
	addShort(f, badHeaders)
	f.Fuzz(func(t *testing.T, headers []byte) {
		var r Record
		if err := r.SetHeaders(headers); err != nil || len(headers) == 0 {
			if !same(r, Record{}) || err != nil && !errors.Is(err, ErrHeaders) && !errors.Is(err, ErrTraceID) {
				t.Fatalf("stored %+v after %v", r, err)
			}
			return
		}
		var fields map[string]any
		if err := json.Unmarshal(headers, &fields); err != nil || fields == nil || !bytes.Equal(r.Headers, headers) {
			t.Fatalf("stored %q: %v", r.Headers, err)
		}
		value, named := fields[HeaderTraceID]
		text, _ := value.(string)
		if id, err := strconv.ParseUint(text, 10, 64); named != NamesTrace(headers) || named && err != nil || TraceID(id) != r.TraceID {
			t.Fatalf("trace id %d, where a consumer sees %v", r.TraceID, value)
		}
		if key, _ := fields[HeaderKey].(string); (key == "") != (r.Key == nil) {
			t.Fatalf("key %q, where a consumer sees %q", r.Key, key)
		}
	})
}

func addShort[V any](f *testing.F, cases map[string]V) {
	for text := range cases {
		if len(text) < 100 {
			f.Add([]byte(text))
		}
	}
}
