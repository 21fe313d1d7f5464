package load

import (
	"strings"
	"testing"
	"time"
)

func TestOrderChecker(t *testing.T) {
	type step struct {
		key, sequence uint32
		held          bool // its handler has not returned
	}
	for name, c := range map[string]struct {
		steps []step
		want  string // from the last step
	}{
		"keys interleave":    {steps: []step{{0, 0, false}, {1, 0, true}, {0, 1, false}}},
		"the latest repeats": {steps: []step{{0, 0, false}, {0, 0, false}, {0, 1, true}, {0, 1, false}}},
		"skip":               {[]step{{0, 0, false}, {0, 2, false}}, "got message 2 when 1 was due"},
		"first is missing":   {[]step{{1, 1, false}}, "got message 1 when 0 was due"},
		"step back":          {[]step{{0, 0, false}, {0, 1, false}, {0, 0, false}}, "got message 0 when 2 was due"},
		"overlap":            {[]step{{0, 0, true}, {0, 1, false}}, "before 0 was finished"},
		"unknown key":        {[]step{{2, 0, false}}, "never published"},
	} {
		t.Run(name, func(t *testing.T) {
			checker := newOrderChecker(2)
			for i, s := range c.steps {
				err := checker.begin(s.key, s.sequence)
				if i == len(c.steps)-1 && c.want != "" {
					wantError(t, err, c.want)
					return
				}
				if err != nil {
					t.Fatalf("step %d: %v", i, err)
				}
				if !s.held {
					checker.end(s.key)
				}
			}
		})
	}
}

func TestPercentiles(t *testing.T) {
	var s Samples
	for i := range 200 {
		s.Add(time.Duration(200 - i))
	}
	if p50, p99 := s.Take(); p50 != 100 || p99 != 198 {
		t.Errorf("of 1 to 200: p50 %d and p99 %d, want 100 and 198", p50, p99)
	}
	s.Add(7)
	if p50, p99 := s.Take(); p50 != 7 || p99 != 7 {
		t.Errorf("of one fresh sample: p50 %d and p99 %d, want 7", p50, p99)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one with %q", err, want)
	}
}
