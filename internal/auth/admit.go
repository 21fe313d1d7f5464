package auth

import (
	"fmt"
	"net/netip"
	"slices"

	"example.com/strand/internal/catalog"
)

const howToLogIn = "log in with the secret [vhost/]user:password (NSQ's AUTH, or HTTP Basic or Bearer)"

var (
	errBadLogin    = fmt.Errorf("%w: wrong user or password; a secret is [vhost/]user:password; %s", ErrBadLogin, seeDocs)
	errRemoteGuest = fmt.Errorf("%w: guest is admitted only from loopback, and not through a proxy; log in as a user; %s", ErrBadLogin, seeDocs)
)

// admit decides who a client with no credentials is.
func (c *Config) admit(o Origin) (identity, error) {
	var why string
	switch {
	case o.Proxied:
		why = "a request that came through a proxy is neither guest nor anonymous; " + howToLogIn
	case o.local() && !c.NoGuest && (o.HTTP || len(c.Servers) == 0):
		return identity{kind: guest, name: catalog.Guest}, nil
	case slices.ContainsFunc(c.Anonymous, func(p netip.Prefix) bool { return p.Contains(o.ip()) }):
		return identity{kind: anonymous, name: catalog.Anonymous}, nil
	case o.local() && c.NoGuest:
		why = "this server runs with --guest=false; " + howToLogIn
	case len(c.Servers) > 0:
		why = "this server runs with --auth-http-address; give a secret that its auth server knows, or " + howToLogIn
	default:
		why = fmt.Sprintf("%s is not loopback; %s, or have the server admit your address with --anonymous-from", o.ip(), howToLogIn)
	}
	return identity{}, fmt.Errorf("%w: %s; %s", ErrNoCredentials, why, seeDocs)
}

func (c *Config) takesSecrets(a *catalog.Access) bool { return a.HasUsers() || len(c.Servers) > 0 }

// mayDiscover lets anyone find nodes once there is a way in for remote
// clients, because stock consumers send no credentials when they look.
func (c *Config) mayDiscover(a *catalog.Access, o Origin) error {
	if c.takesSecrets(a) || len(c.Anonymous) > 0 {
		return nil
	}
	_, err := c.admit(o)
	return err
}
