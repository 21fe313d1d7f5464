package message

import "time"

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
