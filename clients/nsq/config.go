package nsq

import (
	"crypto/tls"
	"errors"
	"fmt"
	"hash"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spaolacci/murmur3"

	"example.com/strand/internal/filter"
	"example.com/strand/internal/message"
)

// AutoMaxAttempts is the default MaxAttempts, and above any count of attempts.
// A message becomes a dead letter when its handler fails on the 15th attempt or
// later, unless its channel is ordered or has an attempt limit of its own.
const AutoMaxAttempts uint16 = message.MaxAttempts + 1 + autoAttempts

const autoAttempts = 15

// Config holds the options of a producer or a consumer, which copy it. Start
// from NewConfig. It prints, logs and encodes as JSON without its secrets.
type Config struct {
	// PubTimeout is how long a publish keeps trying.
	PubTimeout time.Duration
	// MaxQueuedBytes bounds a producer's unconfirmed messages. Calls wait while
	// it is reached.
	MaxQueuedBytes int
	// Hasher maps an order key to a partition, and is murmur3 by default. All
	// producers of a topic must agree on it.
	Hasher hash.Hash32
	// EnableTrace gives each PublishOrdered message its key's hash as trace id.
	EnableTrace bool

	// EnableOrdered makes a consumer's channel hand out one message per key at
	// a time. The channel stays that way.
	EnableOrdered bool
	// MaxInFlight caps the messages that a consumer holds unacknowledged. Zero
	// means two for each handler.
	MaxInFlight int
	// MaxAttempts is how many deliveries of a message reach the handler, on any
	// channel. The message then goes to its FailedMessageLogger and becomes a dead
	// letter. Zero means no limit. NewConfig sets AutoMaxAttempts.
	MaxAttempts uint16
	// DesiredTag makes a consumer get the messages with that dispatch tag, and no others.
	DesiredTag string
	// ExtFilter is the filter of a consumer's channel, which skips what does not
	// match. All the channel's consumers must have the same.
	ExtFilter Filter
	// MsgTimeout is how long a handler has before the broker delivers its
	// message again. Zero means the broker's default.
	MsgTimeout time.Duration
	// DefaultRequeueDelay follows a message's first failure. It doubles with
	// each attempt, up to MaxRequeueDelay.
	DefaultRequeueDelay time.Duration
	MaxRequeueDelay     time.Duration
	// DrainTimeout is how long a stopping consumer waits for its handlers.
	DrainTimeout time.Duration

	// LookupdSeeds are the lookup addresses that ConnectToSeeds uses.
	LookupdSeeds []string
	// LookupdPollInterval is how often a consumer looks for new nodes. It looks
	// at once when it loses one.
	LookupdPollInterval time.Duration
	// DialTimeout bounds a lookup, and a connection's dial and handshake.
	DialTimeout time.Duration
	// ReadTimeout and WriteTimeout are how long a connection may be silent or
	// blocked before it is replaced. Zero means no limit.
	ReadTimeout  time.Duration
	WriteTimeout time.Duration
	// HeartbeatInterval must be below ReadTimeout.
	HeartbeatInterval time.Duration
	// LocalAddr is the address to dial nodes from. Nil lets the system choose.
	LocalAddr net.Addr
	// At most one of Snappy and Deflate compresses the connections.
	Snappy       bool
	Deflate      bool
	DeflateLevel int
	// ClientID, Hostname and UserAgent label the client in the broker's stats.
	ClientID  string
	Hostname  string
	UserAgent string
	// Logger receives the client's log until SetLogger is called. Nil means
	// slog.Default.
	Logger *slog.Logger

	// Username and Password are the login, and Vhost is where the topics are: "/"
	// if empty. With no login, a broker on the same machine takes the client for guest.
	Username string
	Password string
	Vhost    string
	// AuthSecret stands for all three, as [vhost/]user:password, or is whatever
	// the broker's auth server takes.
	AuthSecret string
	// TlsV1 puts every connection and lookup inside TLS, or fails.
	TlsV1 bool
	// TlsConfig needs TlsV1. Nil trusts the system's authorities. Unless it has a
	// ServerName, each server must prove the name by which it was dialled.
	TlsConfig *tls.Config
	// The files that Set has been given for a client certificate.
	certFile, keyFile string

	// SampleRate is not supported, and Validate refuses it when set.
	SampleRate int32

	// These tune machinery that this client does not have, and have no effect.
	BackoffMultiplier       time.Duration
	MaxBackoffDuration      time.Duration
	LowRdyIdleTimeout       time.Duration
	LowRdyTimeout           time.Duration
	RDYRedistributeInterval time.Duration
	LookupdPollJitter       float64
	OutputBufferSize        int64
	OutputBufferTimeout     time.Duration
	PubStrategy             int
	PubMaxRetry             int
	ProducerPoolSize        int
	EnableMultiplexing      bool
}

// PubStrategyType names a value of Config.PubStrategy, which has no effect.
type PubStrategyType int

// The strategies in Youzan's API.
const (
	PubRR PubStrategyType = iota
	PubDynamicLoad
)

// NewConfig returns the default options.
func NewConfig() *Config {
	hostname, _ := os.Hostname() // only a label
	short, _, _ := strings.Cut(hostname, ".")
	return &Config{
		PubTimeout:          10 * time.Second,
		MaxQueuedBytes:      32 << 20,
		Hasher:              murmur3.New32(),
		MaxAttempts:         AutoMaxAttempts,
		DefaultRequeueDelay: 100 * time.Millisecond,
		MaxRequeueDelay:     15 * time.Minute,
		DrainTimeout:        30 * time.Second,
		LookupdPollInterval: 15 * time.Second,
		DialTimeout:         5 * time.Second,
		ReadTimeout:         2 * time.Minute,
		WriteTimeout:        10 * time.Second,
		HeartbeatInterval:   30 * time.Second,
		DeflateLevel:        6,
		ClientID:            short,
		Hostname:            hostname,
		UserAgent:           "strand-go",
	}
}

// Validate returns an error that names each option with a bad value.
func (c *Config) Validate() error {
	if c == nil {
		return errors.New("the Config is nil: use NewConfig")
	}
	var errs []error
	need := func(ok bool, option string, value any, want string) {
		if !ok {
			errs = append(errs, fmt.Errorf("invalid %s %v: %s", option, value, want))
		}
	}
	const positive, notNegative = "must be above zero, as NewConfig sets it", "must not be negative"
	need(c.PubTimeout > 0, "PubTimeout", c.PubTimeout, positive)
	need(c.MaxQueuedBytes > 0, "MaxQueuedBytes", c.MaxQueuedBytes, positive)
	need(c.DrainTimeout > 0, "DrainTimeout", c.DrainTimeout, positive)
	need(c.LookupdPollInterval > 0, "LookupdPollInterval", c.LookupdPollInterval, positive)
	need(c.DialTimeout > 0, "DialTimeout", c.DialTimeout, positive)
	need(c.MaxInFlight >= 0, "MaxInFlight", c.MaxInFlight, notNegative)
	need(c.DefaultRequeueDelay >= 0, "DefaultRequeueDelay", c.DefaultRequeueDelay, notNegative)
	need(c.MaxRequeueDelay >= 0, "MaxRequeueDelay", c.MaxRequeueDelay, notNegative)
	need(c.WriteTimeout >= 0, "WriteTimeout", c.WriteTimeout, notNegative)
	need(c.MsgTimeout == 0 || c.MsgTimeout >= time.Second, "MsgTimeout", c.MsgTimeout, "must be zero or at least 1s")
	need(c.HeartbeatInterval >= time.Second, "HeartbeatInterval", c.HeartbeatInterval, "must be at least 1s")
	need(c.ReadTimeout == 0 || c.ReadTimeout > c.HeartbeatInterval, "ReadTimeout", c.ReadTimeout,
		"must be zero or above HeartbeatInterval")
	need(c.DeflateLevel >= 1 && c.DeflateLevel <= 9, "DeflateLevel", c.DeflateLevel, "must be 1 to 9")
	need(!c.Snappy || !c.Deflate, "Snappy", c.Snappy, "cannot be combined with Deflate")
	if err := message.CheckTag(c.DesiredTag); err != nil {
		errs = append(errs, fmt.Errorf("invalid DesiredTag: %w", err))
	}
	if _, err := filter.Parse([]byte(c.ExtFilter)); err != nil {
		errs = append(errs, fmt.Errorf("ExtFilter: %w", err))
	}
	need(c.TlsV1 || c.TlsConfig == nil, "TlsV1", c.TlsV1, "must be true, or TlsConfig would be ignored")
	need((c.certFile == "") == (c.keyFile == ""), "tls_cert", c.certFile, "tls_cert and tls_key go together")
	need(c.SampleRate == 0, "SampleRate", c.SampleRate, "Strand does not support it")
	return errors.Join(append(errs, c.checkLogin())...)
}

// requeueDelay is the pause after a message's given attempt has failed.
func (c *Config) requeueDelay(attempts uint16) time.Duration {
	return doubled(c.DefaultRequeueDelay, int(attempts)-1, c.MaxRequeueDelay)
}
