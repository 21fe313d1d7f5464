package lookupd

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"example.com/strand/internal/daemon"
	"example.com/strand/internal/httpapi"
	"example.com/strand/internal/quota"
)

// Config is an nsqlookupd's settings. Start from DefaultConfig.
type Config struct {
	DataPath string

	// Addresses are host:port. Port 0 takes any that is free.
	TCPAddress  string
	HTTPAddress string
	// BroadcastAddress is the host that others dial. If empty, it is that of
	// TCPAddress, or the machine's name when listening on every interface.
	BroadcastAddress string
	// BroadcastTCPPort is the port that others dial. If zero, it is that of TCPAddress.
	BroadcastTCPPort int
	// Peers are the members' broadcast addresses, this one's included. None means alone.
	Peers []string

	// ReplaceAfter is how long a node may be down before others take its replicas.
	ReplaceAfter time.Duration

	Security daemon.Security
	Quota    quota.Config
	Settings httpapi.Settings // what /config serves; nil leaves it out
	Logger   *slog.Logger
}

// DefaultConfig returns the defaults, under which only this machine can connect.
func DefaultConfig() Config {
	return Config{
		DataPath:     "lookupd-data",
		TCPAddress:   "127.0.0.1:4160",
		HTTPAddress:  "127.0.0.1:4161",
		ReplaceAfter: time.Minute,
		Security:     daemon.DefaultSecurity(),
		Quota:        quota.DefaultConfig(),
		Logger:       slog.Default(),
	}
}

// check returns the first refusal, which names the flag and a valid value.
func (c *Config) check() error {
	const longest = 100 * 365 * 24 * time.Hour // leaves room to add it to a clock
	return cmp.Or(
		daemon.Require(c.DataPath != "", "--data-path", "a folder, such as ./lookupd-data", c.DataPath),
		daemon.CheckAddress("--tcp-address", c.TCPAddress, "4160"),
		daemon.CheckAddress("--http-address", c.HTTPAddress, "4161"),
		daemon.CheckBroadcast(c.BroadcastAddress),
		daemon.Within("--broadcast-tcp-port", c.BroadcastTCPPort, 0, math.MaxUint16),
		daemon.CheckRemote("--peer", c.Peers, "4160"),
		daemon.Within("--replace-after", c.ReplaceAfter, time.Millisecond, longest),
		daemon.CheckQuota(c.Quota),
		c.Security.CheckPeers(c.TCPAddress, c.BroadcastAddress, "--peer", c.Peers),
	)
}

func (c *Config) checkPeersInclude(self string) error {
	if len(c.Peers) == 0 || slices.Contains(c.Peers, self) {
		return nil
	}
	return fmt.Errorf("%w: --peer must include this member's own address, %s (which --broadcast-address and --broadcast-tcp-port set), but names only %s",
		daemon.ErrConfig, self, strings.Join(c.Peers, ", "))
}
