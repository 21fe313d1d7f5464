package message

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Reason says why a message left a channel without being finished by a consumer.
type Reason string

// The reasons for which a message becomes a dead letter.
const (
	Rejected     Reason = "rejected"     // by a consumer
	AttemptLimit Reason = "max_attempts" // the channel's, or a consumer's
	Expired      Reason = "expired"
	LengthLimit  Reason = "max_length"
	ByOperator   Reason = "operator"
)

// MaxDetailBytes bounds what a consumer can say about a rejection.
const MaxDetailBytes = 256

// Rejection is a consumer's refusal of a message.
type Rejection struct {
	Reason Reason // Rejected or AttemptLimit
	Detail string
	// Tentative marks an attempt limit that the user did not choose. On a channel that is
	// ordered, or has a limit of its own, the message is requeued after Delay instead.
	Tentative bool
	Delay     time.Duration
}

// Death is what a dead letter records of the times that it died in one channel for one reason.
// All but Count is of the latest.
type Death struct {
	Topic    string    `json:"topic"`
	Channel  string    `json:"channel"`
	Reason   Reason    `json:"reason"`
	Detail   string    `json:"detail,omitzero"`
	Time     time.Time `json:"time"`
	Count    int       `json:"count"`
	ID       ID        `json:"id,string,omitzero"` // none if it was refused
	Attempts uint16    `json:"attempts"`
}

// MaxDeaths bounds a dead letter's history.
const MaxDeaths = 16

// CutDetail makes text valid UTF-8 of at most MaxDetailBytes.
func CutDetail(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), MaxDetailBytes)], "")
}

func parseDeaths(text string) (deaths []Death, err error) {
	if json.Unmarshal([]byte(text), &deaths) != nil || len(deaths) > MaxDeaths {
		return nil, fmt.Errorf("not a list of at most %d deaths, as a broker writes it", MaxDeaths)
	}
	return deaths, nil
}

// Deaths returns the history in stored headers, latest first.
func Deaths(headers []byte) []Death {
	value := reservedValue(headers, HeaderDeaths)
	if !value.Exists() {
		return nil
	}
	deaths, _ := parseDeaths(value.Raw) // SetHeaders let no bad one in
	return deaths
}

// DeadLetters reports whether some well-formed records have all died, and none is being sent back.
func DeadLetters(records []byte) bool {
	for r := range Records(records) {
		if r.Channel != 0 || !reservedValue(r.Headers, HeaderDeaths).Exists() {
			return false
		}
	}
	return true
}

// WithDeath returns a copy of stored headers, which may be empty, with d first in
// their history. It replaces an earlier death in the same channel for the same
// reason, and sets d.Count to one more than that had. Other values keep their exact text.
//
// The result may pass MaxHeadersBytes. The oldest deaths are forgotten to keep it
// within what a message frame can carry.
func WithDeath(headers []byte, d Death) []byte {
	d.Count, d.Detail, d.Time = 1, CutDetail(d.Detail), d.Time.UTC()
	deaths := []Death{d}
	for _, old := range Deaths(headers) {
		if old.Topic == d.Topic && old.Channel == d.Channel && old.Reason == d.Reason {
			deaths[0].Count = min(max(old.Count, 1), math.MaxInt32-1) + 1
		} else if len(deaths) < MaxDeaths {
			deaths = append(deaths, old)
		}
	}
	out := []byte{'{'}
	for name, value := range ViewHeaders(headers).ForEach {
		if name.Str != HeaderDeaths {
			out = fmt.Appendf(out, "%s:%s,", name.Raw, value.Raw)
		}
	}
	out = append(out, `"`+HeaderDeaths+`":`...)
	for ; ; deaths = deaths[:len(deaths)-1] {
		// A time that a publisher wrote may parse and yet not encode.
		if list, err := json.Marshal(deaths); err == nil && len(out)+len(list) < math.MaxUint16 {
			return slices.Concat(out, list, []byte{'}'})
		} else if len(deaths) == 0 {
			return slices.Clone(headers)
		}
	}
}
