package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func readAll(input string) (string, error) {
	var got []string
	err := readEvents(strings.NewReader(input), func(line int, order string, body []byte) error {
		got = append(got, fmt.Sprintf("%d:%s:%d", line, order, len(body)))
		return nil
	})
	return strings.Join(got, " "), err
}

func TestReadEvents(t *testing.T) {
	long := `{"order_id":"b","note":"` + strings.Repeat("x", 1<<20) + `"}`
	got, err := readAll("\ufeff{\"order_id\":\"a\"}\r\n\r\n \t\n" + long + "\n" + `{"order_id": 12345678901234567890123}`)
	if want := "1:a:16 4:b:1048602 5:12345678901234567890123:37"; err != nil || got != want {
		t.Fatalf("got %q and %v, want %q", got, err, want)
	}
}

func TestABadLineIsNamed(t *testing.T) {
	for _, line := range []string{`{`, `[1]`, `null`, `{}`, `{"order_id":""}`, `{"order_id":null}`, `{"order_id":true}`, `{"order_id":1} x`} {
		if _, err := readAll(`{"order_id":1}` + "\n\n" + line); err == nil || !strings.HasPrefix(err.Error(), "line 3: ") {
			t.Errorf("%s: got %v, want an error for line 3", line, err)
		}
	}
}

func FuzzReadEvents(f *testing.F) {
	f.Add([]byte("\ufeff{\"order_id\":1}\r\n{\"order_id\":\"a\"}"))
	f.Fuzz(func(t *testing.T, input []byte) {
		err := readEvents(bytes.NewReader(input), func(_ int, order string, body []byte) error {
			if order == "" || !bytes.Contains(input, body) {
				t.Errorf("got order %q and body %q", order, body)
			}
			return nil
		})
		if err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("%v names no line", err)
		}
	})
}
