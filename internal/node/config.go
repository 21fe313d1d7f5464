package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/nsqserver"
	"example.com/strand/internal/wire"
)

// Version is Strand's version. Clients and consoles parse it as semver.
const Version = "0.1.0"

// ErrConfig reports a Config that Start refuses.
var ErrConfig = errors.New("bad configuration")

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

	// MinFreeDisk is how many bytes publishes must leave free. Zero chooses by the disk's size.
	MinFreeDisk int64

	Broker broker.Config // its Logger is the whole node's
	TCP    nsqserver.Config
}

// DefaultConfig returns the defaults, under which only this machine can connect.
func DefaultConfig() Config {
	c := Config{
		DataPath:          "data",
		TCPAddress:        "127.0.0.1:4150",
		HTTPAddress:       "127.0.0.1:4151",
		LookupHTTPAddress: "127.0.0.1:4161",
		Broker:            broker.DefaultConfig(),
		TCP:               nsqserver.DefaultConfig(),
	}
	c.TCP.Version = Version
	return c
}

// check returns the first refusal, which names the flag and a valid value.
func (c *Config) check() error {
	const (
		mostBytes = 1 << 50
		mostCount = 1 << 30
		longest   = 100 * 365 * 24 * time.Hour // leaves room to add it to a clock
	)
	b := &c.Broker
	return cmp.Or(
		require(c.DataPath != "", "--data-path", "a folder, such as ./data", c.DataPath),
		checkAddress("--tcp-address", c.TCPAddress, "4150"),
		checkAddress("--http-address", c.HTTPAddress, "4151"),
		checkAddress("--lookup-http-address", c.LookupHTTPAddress, "4161"),
		require(c.BroadcastAddress == "" || isHost(c.BroadcastAddress),
			"--broadcast-address", "a host that clients can dial, with no port, such as 127.0.0.1", c.BroadcastAddress),
		within("--max-msg-size", b.MaxMsgSize, 1, wire.MaxBodyBytes),
		within("--max-body-size (which is at least --max-msg-size)", b.MaxBodySize, b.MaxMsgSize, wire.MaxBodyBytes),
		within("--max-rdy-count", b.MaxRdyCount, 1, mostCount),
		within("--msg-timeout", b.MsgTimeout, time.Millisecond, longest),
		within("--max-msg-timeout (which is at least --msg-timeout)", b.MaxMsgTimeout, b.MsgTimeout, longest),
		within("--max-req-timeout", b.MaxReqTimeout, 0, longest),
		within("--max-heartbeat-interval", c.TCP.MaxHeartbeatInterval, time.Second, longest),
		within("--max-deflate-level", c.TCP.MaxDeflateLevel, 1, 9),
		within("--max-bytes-per-file", b.SegmentBytes, 4<<10, 1<<30),
		within("--retention", b.Retention, 0, longest),
		within("--min-free-disk", c.MinFreeDisk, 0, mostBytes),
		within("--cache-bytes", b.CacheBytes, 0, mostBytes),
		within("--max-held-messages", b.MaxHeldMessages, 1, mostCount),
	)
}

func require(ok bool, flag, want, got string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%w: %s must be %s, not %q", ErrConfig, flag, want, got)
}

func within[T ~int | ~int64](flag string, value, least, most T) error {
	return require(least <= value && value <= most, flag, fmt.Sprintf("from %v to %v", least, most), fmt.Sprint(value))
}

// checkAddress refuses "", which net.Listen would take for every interface.
func checkAddress(flag, address, usualPort string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return require(err == nil, flag, "host:port, such as 127.0.0.1:"+usualPort, address)
}

var hostnamePattern = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,253}$`)

func isHost(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return !ip.IsUnspecified()
	}
	return hostnamePattern.MatchString(host)
}
