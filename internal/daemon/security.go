package daemon

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/certs"
	"example.com/strand/internal/peer"
)

// TLSRequirement says which doors refuse a client without TLS.
type TLSRequirement string

// NSQ's values of --tls-required.
const (
	TLSOptional   TLSRequirement = "false"
	TLSOnTCP      TLSRequirement = "tcp-https" // plain HTTP is still served
	TLSEverywhere TLSRequirement = "true"
)

// Security is the settings that say who gets in, and what is encrypted. Start from DefaultSecurity.
type Security struct {
	ClusterSecretFile string

	TLS          certs.Config
	TLSRequired  TLSRequirement
	HTTPSAddress string // served only if there is a certificate; may be empty

	Guest         bool     // a client on loopback needs no credentials
	AnonymousFrom []string // ranges or addresses
	HTTPHosts     []string // names for this server, beside those in its addresses

	AuthServers []string
	AuthMethod  string
}

// DefaultSecurity returns the defaults, under which only this machine gets in.
func DefaultSecurity() Security {
	return Security{TLS: certs.Config{MinVersion: tls.VersionTLS12}, TLSRequired: TLSOptional, Guest: true, AuthMethod: "get"}
}

// requirement follows NSQ: asking for client certificates is pointless if a client may skip TLS.
func (s *Security) requirement() TLSRequirement {
	if s.TLS.ClientAuthPolicy != "" && s.TLSRequired == TLSOptional {
		return TLSEverywhere
	}
	return s.TLSRequired
}

func (s *Security) check() error {
	for _, host := range s.HTTPHosts {
		if !isHost(host) {
			return Require(false, "--http-host", "a name with no port, such as queue.example.com", host)
		}
	}
	switch {
	case s.TLSRequired != TLSOptional && s.TLS.Cert == "":
		return fmt.Errorf("%w: --tls-required needs --tls-cert and --tls-key", ErrConfig)
	case s.requirement() == TLSEverywhere && s.TLS.Cert != "" && s.HTTPSAddress == "":
		return fmt.Errorf("%w: --tls-required and --tls-client-auth-policy turn plain HTTP away, and so need --https-address", ErrConfig)
	}
	return CheckAddress("--https-address", cmp.Or(s.HTTPSAddress, ":0"), "4152")
}

// CheckPeers refuses a cluster that has no secret, unless it is all on loopback and trusts loopback.
// others are the addresses that flag gave.
func (s *Security) CheckPeers(tcpAddress, broadcast, flag string, others []string) error {
	if s.ClusterSecretFile != "" {
		return nil
	}
	needsSecret := func(why string) error {
		return fmt.Errorf("%w: %s, so the cluster needs a secret: make one with %s, "+
			"copy it to every machine, and give each nsqd and nsqlookupd --cluster-secret-file cluster.secret", ErrConfig, why, peer.MakeSecret)
	}
	refuse := func(flag, value string) error { return needsSecret(flag + " " + value + " is not loopback") }
	if host, _, _ := split(tcpAddress); !isLoopback(host) {
		return refuse("--tcp-address", tcpAddress)
	}
	if broadcast != "" && !isLoopback(broadcast) {
		return refuse("--broadcast-address", broadcast)
	}
	for _, address := range others {
		if host, _, _ := split(address); !isLoopback(host) {
			return refuse(flag, address)
		}
	}
	if !s.Guest {
		return needsSecret("--guest=false would still let anyone on loopback act as a member")
	}
	return nil
}

// isLoopback looks up no name, as the answer may change.
func isLoopback(host string) bool {
	return net.ParseIP(host).IsLoopback() || strings.EqualFold(host, "localhost")
}

// Open checks the settings, and reads the files that they name.
func (s *Security) Open(logger *slog.Logger) (*Defences, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	d := &Defences{settings: *s, logger: logger}
	var err error
	if d.Key, err = peer.LoadKey(s.ClusterSecretFile, logger); err != nil {
		return nil, fmt.Errorf("%w: --cluster-secret-file %s: %w", ErrConfig, s.ClusterSecretFile, err)
	}
	server := s.TLS
	if len(s.AuthServers) > 0 && server.ClientAuthPolicy != certs.RequireVerify {
		server.RootCA = "" // it is there for the auth servers
	}
	if d.TLS, err = certs.Open(server, logger); err == nil {
		d.auth, err = s.authConfig(logger)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return d, nil
}

func (s *Security) authConfig(logger *slog.Logger) (c auth.Config, err error) {
	c = auth.Config{NoGuest: !s.Guest, Servers: s.AuthServers, ServerMethod: s.AuthMethod, Logger: logger}
	if err := c.Check(); err != nil {
		return c, err
	}
	for _, text := range s.AnonymousFrom {
		prefix, err := parseRange(text)
		if err != nil {
			return c, fmt.Errorf("--anonymous-from must be a range such as 10.1.0.0/16, or one address, not %q: %w", text, err)
		}
		c.Anonymous = append(c.Anonymous, prefix)
	}
	if len(s.AuthServers) == 0 || s.TLS.RootCA == "" {
		return c, nil
	}
	roots, err := certs.LoadRoots(s.TLS.RootCA)
	c.Client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, IdleConnTimeout: time.Minute}}
	return c, err
}

// parseRange refuses 10.1.2.3/8, which is more likely a slip than a wish to admit all of 10.0.0.0/8.
func parseRange(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Unmap().Prefix(address.Unmap().BitLen())
	}
	switch prefix, err := netip.ParsePrefix(text); {
	case err != nil:
		return prefix, errors.New("it is neither")
	case prefix.Addr().Is4In6():
		return prefix, errors.New("write an IPv4 range as IPv4")
	case prefix != prefix.Masked():
		return prefix, fmt.Errorf("that range is written %s", prefix.Masked())
	default:
		return prefix, nil
	}
}
