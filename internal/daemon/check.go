package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"time"

	"example.com/strand/internal/quota"
)

// ErrConfig reports settings that a server refuses. The error names the flag and a valid value.
var ErrConfig = errors.New("bad configuration")

// Require refuses got unless ok. want completes "flag must be".
func Require(ok bool, flag, want, got string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%w: %s must be %s, not %q", ErrConfig, flag, want, got)
}

// Within refuses a value out of range.
func Within[T ~int | ~int64](flag string, value, least, most T) error {
	return Require(least <= value && value <= most, flag, fmt.Sprintf("from %v to %v", least, most), fmt.Sprint(value))
}

// CheckQuota checks the limits on connections and their memory.
func CheckQuota(q quota.Config) error {
	const leastBytes, mostBytes = 1 << 20, 1 << 50
	return cmp.Or(
		Within("--max-connections", q.MaxConnections, 1, 1<<30),
		Within("--handshake-timeout", q.HandshakeTimeout, time.Second, time.Hour),
		Within("--max-receiving-bytes", q.ReceivingBytes, leastBytes, mostBytes),
		Within("--max-unconfirmed-bytes", q.UnconfirmedBytes, leastBytes, mostBytes),
		Within("--max-sending-bytes", q.SendingBytes, leastBytes, mostBytes),
		Within("--max-compression-bytes", q.CompressionBytes, 0, mostBytes),
	)
}

// CheckAddress checks an address to listen on. It refuses "", which net.Listen
// would take for every interface.
func CheckAddress(flag, address, usualPort string) error {
	_, _, ok := split(address)
	return Require(ok, flag, "host:port, such as 127.0.0.1:"+usualPort, address)
}

// CheckRemote checks addresses to dial.
func CheckRemote(flag string, addresses []string, usualPort string) error {
	for _, address := range addresses {
		if !IsRemote(address) {
			return Require(false, flag, "a host:port that can be dialled, such as 127.0.0.1:"+usualPort, address)
		}
	}
	return nil
}

// IsRemote reports whether address names one host and one port.
func IsRemote(address string) bool {
	host, port, ok := split(address)
	return ok && port != 0 && isHost(host)
}

// CheckBroadcast checks --broadcast-address, which may be empty.
func CheckBroadcast(host string) error {
	return Require(host == "" || isHost(host), "--broadcast-address", "a host that clients can dial, with no port, such as 127.0.0.1", host)
}

func split(address string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.ParseUint(digits, 10, 16)
	}
	return host, port, err == nil
}

var hostnamePattern = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,253}$`)

func isHost(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return !ip.IsUnspecified()
	}
	return hostnamePattern.MatchString(host)
}
