package trace

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
)

// MinBytes is the least that Config.MaxBytes can be.
const MinBytes = 1 << 20

// Config says where events go.
type Config struct {
	// Dir is the log's own folder. It is made at the first event.
	Dir string
	// MaxBytes bounds the files in Dir, indexes included. An event takes about 250 bytes.
	MaxBytes int64
	// Admit, if set, is asked before each write. If it refuses, those events are dropped.
	Admit func(bytes int) error
	// Node names this node in its events.
	Node string
	// OTLPEndpoint is the URL of a collector's OTLP/HTTP receiver, or empty for none.
	OTLPEndpoint string
	Logger       *slog.Logger
}

// DefaultConfig keeps over ten million events. Dir must be set.
func DefaultConfig() Config {
	return Config{MaxBytes: 3 << 30, Logger: slog.Default()}
}

// Check reports the first setting that cannot work.
func (c *Config) Check() error {
	if c.MaxBytes < MinBytes {
		return fmt.Errorf("--trace-max-bytes is %d: it must be at least %d", c.MaxBytes, MinBytes)
	}
	if c.OTLPEndpoint == "" {
		return nil
	}
	_, err := tracesURL(c.OTLPEndpoint)
	return err
}

// tracesURL adds OTLP's usual path to an endpoint that has none.
func tracesURL(endpoint string) (*url.URL, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		// The endpoint is not repeated, as it may hold a password.
		return nil, errors.New("--trace-otlp-endpoint must be the URL of an OTLP/HTTP receiver, such as http://127.0.0.1:4318")
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = "/v1/traces"
	}
	return u, nil
}
