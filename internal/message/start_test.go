package message

import (
	"errors"
	"strings"
	"testing"
)

var goodStarts = map[string]Start{
	"start":                            {Kind: StartOldest},
	"special:0":                        {Kind: StartOldest},
	"end":                              {Kind: StartEnd},
	"special:-1":                       {Kind: StartEnd},
	"offset:0":                         {StartOffset, 0},
	"msgcount:0":                       {StartOffset, 0},
	"msgcount:12":                      {StartOffset, 11},
	"virtual_queue:4096":               {StartPosition, 4096},
	"timestamp:1700000000":             {StartTime, 1700000000e9},
	"time:1970-01-01T01:00:01.5+01:00": {StartTime, 15e8},
}

// badStarts has a part of each one's error.
var badStarts = map[string]string{
	"":                          "none of",
	"soon":                      `"soon"`,
	"special:1":                 `"special:1"`,
	"offset":                    "whole number",
	"offset:-1":                 `"-1"`,
	"virtual_queue:x\n":         `"x\n"`,
	"timestamp:1700000000000":   "0 to 9223372036", // milliseconds, by mistake
	"time:yesterday":            "RFC 3339",
	"time:1969-12-31T23:59:59Z": "1970",
	"time:9999-01-01T00:00:00Z": "2262",
}

func TestParseStart(t *testing.T) {
	for text, want := range goodStarts {
		if got, err := ParseStart(text); got != want || err != nil {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for text, cause := range badStarts {
		if got, err := ParseStart(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}

func FuzzParseStart(f *testing.F) {
	addShort(f, goodStarts)
	addShort(f, badStarts)
	f.Fuzz(func(t *testing.T, text []byte) {
		s, err := ParseStart(string(text))
		if err != nil {
			if !errors.Is(err, ErrStart) || s != (Start{}) || len(err.Error()) > 1000 || strings.ContainsAny(err.Error(), "\r\n") {
				t.Fatalf("%v, %q", s, err)
			}
			return
		}
		if again, err := ParseStart(s.String()); again != s || err != nil || s.Value < 0 || strings.Contains(s.String(), " ") {
			t.Fatalf("%+v came back as %+v, %v", s, again, err)
		}
	})
}
