// Package auth holds the rules by which every door lets clients in and lets them act.
//
// A door gives a Guard each client's Origin and Secret, and asks the Session that it
// gets before each operation. The decisions are in admit.go and rules.go, and do no I/O.
package auth

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
)

// Reasons for turning a client away. The errors that wrap them are fit to show to it.
var (
	ErrNoCredentials      = errors.New("login required")
	ErrBadLogin           = errors.New("login failed")
	ErrForbidden          = errors.New("access refused")
	ErrRateLimited        = errors.New("too many logins")
	ErrUnavailable        = errors.New("auth server unavailable")
	ErrTooManyConnections = errors.New("too many connections")
)

const seeDocs = "see docs/security.md"

// Config says who gets in apart from the catalog's users. The zero value admits guest from loopback.
type Config struct {
	NoGuest   bool
	Anonymous []netip.Prefix // the ranges that may publish and consume with no credentials

	// Servers are external auth servers, each a host:port or a whole URL.
	Servers      []string
	ServerMethod string       // get, the default, or post
	Client       *http.Client // for Servers; nil is a plain one that uses no proxy

	Logger *slog.Logger // nil logs nothing
}

// Check returns an error that names the flag which is wrong.
func (c Config) Check() error {
	if m := strings.ToUpper(c.ServerMethod); m != "" && m != http.MethodGet && m != http.MethodPost {
		return fmt.Errorf("--auth-http-request-method must be get or post, not %.40q", c.ServerMethod)
	}
	for _, address := range c.Servers {
		if _, err := endpoint(address); err != nil {
			return err
		}
	}
	return nil
}

// Origin is where a client comes from.
type Origin struct {
	Addr netip.AddrPort
	// HTTP marks the HTTP door, where an auth server does not displace guest.
	HTTP bool
	// Proxied says that Addr is a proxy's, and so earns no trust.
	Proxied    bool
	TLS        bool
	CommonName string // of a verified client certificate
}

func (o Origin) ip() netip.Addr { return o.Addr.Addr().Unmap().WithZone("") }

func (o Origin) local() bool { return !o.Proxied && o.ip().IsLoopback() }

func (o Origin) attrs() []slog.Attr {
	attrs := []slog.Attr{slog.String("from", o.Addr.String())}
	if o.Proxied {
		attrs = append(attrs, slog.Bool("proxied", true))
	}
	if o.CommonName != "" {
		attrs = append(attrs, slog.String("common_name", o.CommonName))
	}
	return attrs
}
