package httpapi

import "example.com/strand/internal/catalog"

// policyRow is a channel's policy as users see it.
type policyRow struct {
	TTLMillis        int64            `json:"ttl_ms"`
	MaxMessages      int64            `json:"max_messages"`
	MaxBytes         int64            `json:"max_bytes"`
	Overflow         catalog.Overflow `json:"overflow"`
	MaxAttempts      int              `json:"max_attempts"`
	BackoffMillis    int64            `json:"backoff_ms"`
	MaxBackoffMillis int64            `json:"max_backoff_ms"`
	ExpiresMillis    int64            `json:"expires_ms"`
	DeadLetter       string           `json:"dead_letter"`
}

func policyRowOf(p catalog.Policy) policyRow {
	return policyRow{
		p.TTL.Milliseconds(), p.MaxMessages, p.MaxBytes, p.Overflow, p.MaxAttempts,
		p.Backoff.Milliseconds(), p.MaxBackoff.Milliseconds(), p.Expires.Milliseconds(), p.DeadLetter,
	}
}
