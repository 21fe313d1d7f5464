package nsqserver

import (
	"crypto/tls"
	"time"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/quota"
)

// Config is what the door lets a client negotiate. Start from DefaultConfig.
type Config struct {
	Version              string // semver, because NSQ's tools parse it
	MaxHeartbeatInterval time.Duration
	Snappy, Deflate      bool
	MaxDeflateLevel      int

	Guard       *auth.Guard // must be set
	Quota       *quota.Node // must be set
	TLS         *tls.Config // nil offers no TLS
	TLSRequired bool
}

// DefaultConfig returns the defaults, with no Version, Guard or Quota.
func DefaultConfig() Config {
	return Config{MaxHeartbeatInterval: time.Minute, Snappy: true, Deflate: true, MaxDeflateLevel: 6}
}
