package nsqserver

import (
	"crypto/tls"
	"time"

	"example.com/strand/internal/auth"
)

// Config is what the door lets a client negotiate. Start from DefaultConfig.
type Config struct {
	Version              string // semver, because NSQ's tools parse it
	MaxHeartbeatInterval time.Duration
	Snappy, Deflate      bool
	MaxDeflateLevel      int

	Guard       *auth.Guard // must be set
	TLS         *tls.Config // nil offers no TLS
	TLSRequired bool
}

// DefaultConfig returns the defaults, with no Version or Guard.
func DefaultConfig() Config {
	return Config{MaxHeartbeatInterval: time.Minute, Snappy: true, Deflate: true, MaxDeflateLevel: 6}
}
