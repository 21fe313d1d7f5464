package deadletter

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

func TestALetterKeepsAllButItsTerms(t *testing.T) {
	original := message.Record{
		Key: []byte("k"), TraceID: 7, Headers: []byte(`{"n":1.50}`), Body: []byte("b"),
		Terms: message.Terms{Delay: time.Hour, TTL: time.Second, Channel: 3},
	}
	stored := original.AppendTo(nil)
	for count := 1; count <= 2; count++ {
		letter, history, err := New(stored, message.Death{Topic: "t", Channel: "c", Reason: message.Expired})
		if err != nil || letter.Count != 1 || len(history) != 1 || history[0].Count != count {
			t.Fatalf("%+v, %+v, %v", letter, history, err)
		}
		for r := range message.Records(letter.Records) {
			if string(r.Key) != "k" || r.TraceID != 7 || string(r.Body) != "b" || r.Terms != (message.Terms{}) ||
				!strings.HasPrefix(string(r.Headers), `{"n":1.50,"##deaths":[`) {
				t.Fatalf("%+v with %s", r, r.Headers)
			}
		}
		stored = letter.Records
	}
	if _, _, err := New(stored[:3], message.Death{}); !errors.Is(err, message.ErrMalformed) {
		t.Fatal(err)
	}
}

func TestTakes(t *testing.T) {
	type history = []message.Death
	died := func(topic string, reason message.Reason) message.Death {
		return message.Death{Topic: topic, Reason: reason}
	}
	var long history
	for i := range message.MaxDeaths {
		long = append(long, died(fmt.Sprint(i), message.Expired))
	}
	work := &catalog.Topic{Name: "work", Extended: true}
	for name, tc := range map[string]struct {
		target  *catalog.Topic
		history history
		want    bool
	}{
		"a first death":               {work, history{died("wait", message.Expired)}, true},
		"a missing target":            {nil, history{died("wait", message.Rejected)}, false},
		"a target with no headers":    {&catalog.Topic{Name: "work"}, history{died("wait", message.Rejected)}, false},
		"a loop of policies":          {work, history{died("wait", message.Expired), died("work", message.AttemptLimit)}, false},
		"a loop with a rejection":     {work, history{died("wait", message.Expired), died("work", message.Rejected)}, true},
		"a loop closed by hand":       {work, history{died("wait", message.ByOperator), died("work", message.Expired)}, true},
		"a rejection before the loop": {work, history{died("wait", message.Expired), died("work", message.LengthLimit), died("work", message.Rejected)}, false},
		"a long way":                  {work, long[1:], true},
		"a way too long to remember":  {work, long, false},
		"a long way with a rejection": {work, slices.Concat(long[1:], history{died("a", message.Rejected)}), true},
	} {
		if got := Takes(tc.target, tc.history); got != tc.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}
