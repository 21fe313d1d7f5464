package catalog

import (
	"fmt"
	"time"

	"example.com/strand/internal/message"
)

// LongestBackoff bounds a policy's back-off, also where it names no MaxBackoff.
const LongestBackoff = 72 * time.Hour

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
	DeadLetter string        `json:"dead_letter,omitzero"` // a topic's local name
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

// Check returns an ErrInvalid that names the first field that is out of range.
func (p *Policy) Check() error {
	if err := p.check(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

func (p *Policy) check() error {
	switch {
	case p.TTL < 0 || p.TTL > message.MaxTTL:
		return fmt.Errorf("ttl must be 0 to %v, not %v", message.MaxTTL, p.TTL)
	case p.MaxMessages < 0:
		return fmt.Errorf("max_messages cannot be negative (%d)", p.MaxMessages)
	case p.MaxBytes < 0:
		return fmt.Errorf("max_bytes cannot be negative (%d)", p.MaxBytes)
	case p.Overflow != "" && p.Overflow != DropOldest && p.Overflow != Refuse && p.Overflow != RefuseAndDeadLetter:
		return fmt.Errorf("overflow must be %s, %s or %s, not %.40q", DropOldest, Refuse, RefuseAndDeadLetter, p.Overflow)
	case p.MaxAttempts < 0 || p.MaxAttempts > message.MaxAttempts:
		return fmt.Errorf("max_attempts must be 0 to %d, not %d", message.MaxAttempts, p.MaxAttempts)
	case p.Backoff < 0 || p.Backoff > LongestBackoff:
		return fmt.Errorf("backoff must be 0 to %v, not %v", LongestBackoff, p.Backoff)
	case p.MaxBackoff != 0 && (p.MaxBackoff < p.Backoff || p.MaxBackoff > LongestBackoff):
		return fmt.Errorf("max_backoff must be from backoff (%v) to %v, not %v", p.Backoff, LongestBackoff, p.MaxBackoff)
	case p.Expires != 0 && (p.Expires < time.Second || p.Expires > message.MaxTTL):
		return fmt.Errorf("expires must be 1s to %v, not %v", message.MaxTTL, p.Expires)
	case p.DeadLetter == "":
		return nil
	case message.Ephemeral(p.DeadLetter):
		return fmt.Errorf("dead_letter cannot be %.80q: an ephemeral topic may lose its messages", p.DeadLetter)
	}
	if err := message.CheckName(p.DeadLetter); err != nil {
		return fmt.Errorf("dead_letter: topic %w", err)
	}
	return nil
}

// checkIn is Check for a channel of the named topic.
func (p *Policy) checkIn(topic string) error {
	if p.DeadLetter != "" && p.DeadLetter == message.LocalName(topic) {
		return fmt.Errorf("%w: dead_letter cannot be the channel's own topic, %q, as every channel would get the message again", ErrInvalid, p.DeadLetter)
	}
	return p.Check()
}
