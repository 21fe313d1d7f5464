package daemon

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/netip"
	"slices"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

// Defences is a Security whose files have been read.
type Defences struct {
	Key *peer.Key   // nil without a secret
	TLS *tls.Config // nil without a certificate

	settings Security
	auth     auth.Config
	logger   *slog.Logger
}

// TLSRequired says which doors refuse a client without TLS.
func (d *Defences) TLSRequired() TLSRequirement { return d.settings.requirement() }

// ListenHTTPS returns nil if there is no certificate or no address.
func (d *Defences) ListenHTTPS(p *Parts) (net.Listener, error) {
	if d.TLS == nil || d.settings.HTTPSAddress == "" {
		return nil, nil
	}
	return p.Listen("--https-address", d.settings.HTTPSAddress)
}

// Hosts returns the names by which HTTP clients may call a server with these addresses.
func (d *Defences) Hosts(broadcast string, addresses ...string) []string {
	hosts := append(slices.Clone(d.settings.HTTPHosts), broadcast)
	for _, address := range append(addresses, d.settings.HTTPSAddress) {
		if host, _, _ := split(address); isHost(host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// Guard returns the guard of the doors that p serves from now on.
func (d *Defences) Guard(p *Parts, state *catalog.State) *auth.Guard {
	guard := auth.New(d.auth, state)
	p.OnClose(func() error {
		guard.Close()
		return nil
	})
	return guard
}

// Advise warns of settings that let nobody in, or everybody. doors are the clients' listeners, or nil.
func (d *Defences) Advise(state *catalog.State, doors ...net.Listener) {
	exposed := slices.IndexFunc(doors, func(l net.Listener) bool { return l != nil && !bound(l).IP.IsLoopback() })
	switch {
	case slices.ContainsFunc(d.auth.Anonymous, func(p netip.Prefix) bool { return p.Bits() == 0 }):
		d.logger.Warn("--anonymous-from lets anyone who can connect publish and consume")
	case len(d.auth.Anonymous) > 0 || len(d.auth.Servers) > 0 || len(state.Access().Users()) > 0:
	case d.auth.NoGuest:
		d.logger.Warn("nobody can get in: there are no users, and --guest=false; make a user with POST /user/create where guest is allowed")
	case exposed >= 0:
		d.logger.Warn("listening beyond loopback, but no client from another machine can get in: "+
			"make a user with POST /user/create from this machine, or give --anonymous-from or --auth-http-address", "address", doors[exposed].Addr().String())
	}
}
