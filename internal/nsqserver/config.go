package nsqserver

import "time"

// Config is what the door lets a client negotiate. Start from DefaultConfig.
type Config struct {
	Version              string // semver, because NSQ's tools parse it
	MaxHeartbeatInterval time.Duration
	Snappy, Deflate      bool
	MaxDeflateLevel      int
}

// DefaultConfig returns the defaults, with no Version.
func DefaultConfig() Config {
	return Config{MaxHeartbeatInterval: time.Minute, Snappy: true, Deflate: true, MaxDeflateLevel: 6}
}
