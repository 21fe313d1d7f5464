package catalog

import "time"

// Policy is the rules that a user has set for a channel. Zero is none, in every field.
type Policy struct {
	TTL time.Duration `json:"ttl_ns,omitzero"` // from when a message is first due

	// These bound, in each partition, the messages that are neither in flight nor delayed.
	MaxMessages int64    `json:"max_messages,omitzero"`
	MaxBytes    int64    `json:"max_bytes,omitzero"` // of their bodies
	Overflow    Overflow `json:"overflow,omitzero"`

	MaxAttempts int `json:"max_attempts,omitzero"`
	// Backoff is the least delay after a failed attempt. It doubles with each, up to MaxBackoff.
	Backoff    time.Duration `json:"backoff_ns,omitzero"`
	MaxBackoff time.Duration `json:"max_backoff_ns,omitzero"`

	Expires    time.Duration `json:"expires_ns,omitzero"`  // with no consumer, until the channel is deleted
	DeadLetter string        `json:"dead_letter,omitzero"` // a topic
}

// Overflow says what a channel does at its length limit.
type Overflow string

// The choices of Overflow. With none, a full channel refuses.
const (
	DropOldest          Overflow = "drop_oldest"
	Refuse              Overflow = "refuse"
	RefuseAndDeadLetter Overflow = "refuse_dead_letter"
)

// Limited reports whether there is a length limit.
func (p *Policy) Limited() bool { return p.MaxMessages > 0 || p.MaxBytes > 0 }

// Refuses reports whether the length limit can turn a publish away.
func (p *Policy) Refuses() bool { return p.Limited() && p.Overflow != DropOldest }
