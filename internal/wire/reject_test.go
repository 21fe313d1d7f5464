package wire

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"example.com/strand/internal/message"
)

func rejectBody(t testing.TB, id message.ID, r message.Rejection) []byte {
	command := AppendReject(nil, id, r)
	if string(command[:4]) != "REJ\n" || int(binary.BigEndian.Uint32(command[4:])) != len(command)-8 {
		t.Fatalf("got %q", command)
	}
	return command[8:]
}

func TestRejectFormat(t *testing.T) {
	want := message.Rejection{Reason: message.AttemptLimit, Detail: "why", Tentative: true, Delay: 258 * time.Millisecond}
	body := rejectBody(t, 7, want)
	if string(body) != "\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x01\x02\x03why" {
		t.Errorf("got %q", body)
	}
	if id, got, err := ParseReject(body); id != 7 || got != want || err != nil {
		t.Errorf("got %d, %+v, %v", id, got, err)
	}
}

func TestLongDetailIsCutBetweenCharacters(t *testing.T) {
	_, got, err := ParseReject(rejectBody(t, 1, message.Rejection{Detail: strings.Repeat("€", 100), Delay: -time.Second}))
	if want := (message.Rejection{Reason: message.Rejected, Detail: strings.Repeat("€", 85)}); got != want || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzParseReject(f *testing.F) {
	f.Add(rejectBody(f, 7, message.Rejection{Detail: "why", Tentative: true}))
	f.Add([]byte(strings.Repeat("\xff", 16) + "\x01\xff"))
	f.Add([]byte(strings.Repeat("\xff", 17)))
	f.Add(make([]byte, 16))
	f.Add(make([]byte, MaxRejectBytes+1))
	f.Fuzz(func(t *testing.T, body []byte) {
		id, r, err := ParseReject(body)
		if errors.Is(err, ErrMalformed) {
			return
		}
		if err != nil || r.Delay < 0 || len(r.Detail) > message.MaxDetailBytes || !utf8.ValidString(r.Detail) {
			t.Fatalf("got %+v, %v", r, err)
		}
		if sameID, again, err := ParseReject(rejectBody(t, id, r)); sameID != id || again != r || err != nil {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
	})
}
