package message

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

func death(channel string, reason Reason) Death {
	return Death{Topic: "t", Channel: channel, Reason: reason, Time: time.Unix(1e9, 5).UTC(), ID: NewID(1023, 7), Attempts: 3}
}

func history(headers []byte) (lines []string) {
	for _, d := range Deaths(headers) {
		lines = append(lines, fmt.Sprint(d.Channel, " ", d.Reason, " ", d.Count))
	}
	return lines
}

func TestWithDeathCountsAndKeepsTheRest(t *testing.T) {
	const theirs = `{"big":12345678901234567890,"\u0061":"<\u00e9>","o":{ "x": 1.0 }`
	headers := []byte(theirs + `}`)
	for _, d := range []Death{death("a", Rejected), death("b", Rejected), death("a", Expired), death("a", Rejected)} {
		headers = WithDeath(headers, d)
	}
	if got := strings.Join(history(headers), ", "); got != "a rejected 2, a expired 1, b rejected 1" {
		t.Errorf("history: %s", got)
	}
	if !strings.HasPrefix(string(headers), theirs+`,"##deaths":[`) || new(Record).SetHeaders(headers) != nil {
		t.Errorf("headers: %s", headers)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var short []byte
	long := []byte(headersOfSize(MaxHeadersBytes))
	for i := range 2 * MaxDeaths {
		d := death(fmt.Sprint(i), Rejected)
		short = WithDeath(short, d)
		d.Topic, d.Channel, d.Detail = strings.Repeat("t", 255), fmt.Sprintf("%255d", i), strings.Repeat("\x00", 1000)
		long = WithDeath(long, d)
	}
	if got := history(short); len(got) != MaxDeaths || got[0] != "31 rejected 1" {
		t.Errorf("history: %q", got)
	}
	if got := Deaths(long); len(long) > math.MaxUint16 || len(got) < 2 || len(got[0].Detail) != MaxDetailBytes {
		t.Errorf("%d deaths in %d bytes", len(got), len(long))
	}
}

func FuzzWithDeath(f *testing.F) {
	for text := range goodHeaders {
		f.Add([]byte(text[:min(len(text), 100)]), "why")
	}
	f.Add(WithDeath([]byte(`{"a":1}`), death("c", Rejected)), "\xff"+strings.Repeat("é", 200))
	f.Add([]byte(`{"##deaths":[{"time":"2000-01-01T00:00:00+24:00"}]}`), "")
	f.Add([]byte(`{"##deaths":[{"topic":"t","channel":"c","reason":"rejected","count":9223372036854775807}]}`), "")
	f.Fuzz(func(t *testing.T, headers []byte, detail string) {
		if new(Record).SetHeaders(headers) != nil {
			return
		}
		want := death("c", Rejected)
		want.Detail = detail
		out := WithDeath(headers, want)
		before, after := map[string]json.RawMessage{}, map[string]json.RawMessage{}
		_ = json.Unmarshal(headers, &before) // there may be none
		err := json.Unmarshal(out, &after)
		if before[HeaderDeaths] = after[HeaderDeaths]; err != nil || !reflect.DeepEqual(before, after) || len(out) > math.MaxUint16 {
			t.Fatalf("got %q, %v", out, err)
		}
		got := Deaths(out)[0]
		if want.Count, want.Detail = max(got.Count, 1), CutDetail(detail); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}
