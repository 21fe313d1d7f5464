package node

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/daemon"
	"example.com/strand/internal/httpapi"
	"example.com/strand/internal/message"
	"example.com/strand/internal/nsqserver"
	"example.com/strand/internal/quota"
	"example.com/strand/internal/statsd"
	"example.com/strand/internal/wire"
)

// Version is the version that a node reports.
const Version = daemon.Version

// Config is a node's settings. Start from DefaultConfig.
type Config struct {
	DataPath string

	// Addresses are host:port. Port 0 takes any that is free.
	TCPAddress  string
	HTTPAddress string
	// AllInOne also serves the lookup API on LookupHTTPAddress.
	AllInOne          bool
	LookupHTTPAddress string
	// BroadcastAddress is the host that lookups name. If empty, it is that of
	// TCPAddress, or the machine's name when listening on every interface.
	BroadcastAddress string

	// These are the ports that others are told to dial. Zero is that of TCPAddress or HTTPAddress.
	BroadcastTCPPort, BroadcastHTTPPort int

	// Lookupds are the TCP addresses of a cluster's controllers. With none the node is standalone.
	Lookupds []string
	// Zone names what the node may fail together with. Replicas are spread over zones.
	Zone string

	// MinFreeDisk is how many bytes publishes must leave free. Zero chooses by the disk's size.
	MinFreeDisk int64

	// TraceMaxBytes bounds the trace log. Zero chooses by the disk's size.
	TraceMaxBytes     int64
	TraceOTLPEndpoint string

	Security daemon.Security
	Quota    quota.Config
	Settings httpapi.Settings // what /config serves; nil leaves it out
	Statsd   statsd.Config
	Broker   broker.Config // its Logger is the whole node's
	TCP      nsqserver.Config
}

// DefaultConfig returns the defaults, under which only this machine can connect.
func DefaultConfig() Config {
	c := Config{
		DataPath:          "data",
		TCPAddress:        "127.0.0.1:4150",
		HTTPAddress:       "127.0.0.1:4151",
		LookupHTTPAddress: "127.0.0.1:4161",
		Security:          daemon.DefaultSecurity(),
		Quota:             quota.DefaultConfig(),
		Statsd:            statsd.DefaultConfig(),
		Broker:            broker.DefaultConfig(),
		TCP:               nsqserver.DefaultConfig(),
	}
	c.TCP.Version, c.Security.HTTPSAddress = Version, "127.0.0.1:4152"
	return c
}

// check returns the first refusal, which names the flag and a valid value.
func (c *Config) check() error {
	const (
		mostBytes = 1 << 50
		mostCount = 1 << 30
		longest   = 100 * 365 * 24 * time.Hour // leaves room to add it to a clock
	)
	for _, address := range c.Lookupds {
		if err := daemon.CheckAddress("--lookupd-tcp-address", address, "4160"); err != nil {
			return err
		}
	}
	traces := c.traceConfig()
	if err := traces.Check(); err != nil {
		return fmt.Errorf("%w: %w", daemon.ErrConfig, err)
	}
	b := &c.Broker
	return cmp.Or(
		daemon.Require(c.DataPath != "", "--data-path", "a folder, such as ./data", c.DataPath),
		daemon.CheckAddress("--tcp-address", c.TCPAddress, "4150"),
		daemon.CheckAddress("--http-address", c.HTTPAddress, "4151"),
		daemon.CheckAddress("--lookup-http-address", c.LookupHTTPAddress, "4161"),
		daemon.CheckBroadcast(c.BroadcastAddress),
		daemon.Within("--broadcast-tcp-port", c.BroadcastTCPPort, 0, math.MaxUint16),
		daemon.Within("--broadcast-http-port", c.BroadcastHTTPPort, 0, math.MaxUint16),
		daemon.Require(c.Zone == "" || message.CheckName(c.Zone) == nil, "--zone", "up to 64 letters, digits, dots, dashes and underscores", c.Zone),
		daemon.Within("--catch-up-rate", b.CatchUpRate, 1<<20, mostBytes),
		daemon.Within("--max-msg-size", b.MaxMsgSize, 1, wire.MaxBodyBytes),
		daemon.Within("--max-body-size (which is at least --max-msg-size)", b.MaxBodySize, b.MaxMsgSize, wire.MaxBodyBytes),
		daemon.Within("--max-rdy-count", b.MaxRdyCount, 1, mostCount),
		daemon.Within("--msg-timeout", b.MsgTimeout, time.Millisecond, longest),
		daemon.Within("--max-msg-timeout (which is at least --msg-timeout)", b.MaxMsgTimeout, b.MsgTimeout, longest),
		daemon.Within("--max-req-timeout", b.MaxReqTimeout, 0, message.MaxTTL),
		daemon.Within("--max-heartbeat-interval", c.TCP.MaxHeartbeatInterval, time.Second, longest),
		daemon.Within("--max-deflate-level", c.TCP.MaxDeflateLevel, 1, 9),
		daemon.Within("--max-bytes-per-file", b.SegmentBytes, 4<<10, 1<<30),
		daemon.Within("--retention", b.Retention, 0, longest),
		daemon.Within("--min-free-disk", c.MinFreeDisk, 0, mostBytes),
		daemon.Within("--cache-bytes", b.CacheBytes, 0, mostBytes),
		daemon.Within("--max-held-messages", b.MaxHeldMessages, 1, mostCount),
		daemon.Within("--req-to-end-threshold", b.ReqToEndThreshold, time.Millisecond, longest),
		daemon.Within("--max-delayed-in-memory", b.MaxDelayedInMemory, 1, mostCount),
		daemon.Within("--max-confirm-win", b.MaxConfirmWin, 1, mostCount),
		daemon.CheckQuota(c.Quota),
		c.Statsd.Check(),
		c.checkPeers(),
	)
}

func (c *Config) checkPeers() error {
	if len(c.Lookupds) == 0 {
		return nil
	}
	return c.Security.CheckPeers(c.TCPAddress, c.BroadcastAddress, "--lookupd-tcp-address", c.Lookupds)
}
