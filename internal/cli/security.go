package cli

import (
	"crypto/tls"
	"errors"
	"strconv"
	"strings"

	"example.com/strand/internal/daemon"
	"example.com/strand/internal/quota"
)

// Security defines the flags that say who gets in, and what is encrypted.
func (f *Flags) Security(s *daemon.Security) {
	f.security = s
	f.Text(&s.ClusterSecretFile, "cluster-secret-file", "file with the secret that a cluster's programs share; needed beyond loopback, or with --guest=false")

	f.Toggle(&s.Guest, "guest", "let a client on loopback in with no credentials, as an administrator")
	f.List(&s.AnonymousFrom, "anonymous-from", "range, such as 10.1.0.0/16, that may publish and consume with no credentials; repeat it for each")
	f.List(&s.HTTPHosts, "http-host", "another name by which HTTP clients call this server; repeat it for each")
	f.List(&s.AuthServers, "auth-http-address", "host:port or URL of an NSQ auth server; repeat it for each")
	f.secret["auth-http-address"] = true // a URL may hold a password
	f.Text(&s.AuthMethod, "auth-http-request-method", "get or post")

	f.Text(&s.HTTPSAddress, "https-address", "host:port for the HTTP API over TLS, if there is a certificate")
	f.Text(&s.TLS.Cert, "tls-cert", "PEM file of the certificate and its chain; read again when renewed")
	f.Text(&s.TLS.Key, "tls-key", "PEM file of the certificate's key")
	f.Text(&s.TLS.RootCA, "tls-root-ca-file", "PEM file of the authorities for clients' and auth servers' certificates")
	f.Text(&s.TLS.ClientAuthPolicy, "tls-client-auth-policy", "require or require-verify, to ask clients for certificates")
	f.Var(tlsVersion{value[uint16]{&s.TLS.MinVersion, parseTLSVersion, formatTLSVersion}}, "tls-min-version", "tls1.0, tls1.1, tls1.2 or tls1.3")
	f.Var(requirement{value[daemon.TLSRequirement]{&s.TLSRequired, parseRequirement, func(r daemon.TLSRequirement) string { return string(r) }}},
		"tls-required", "true, false, or tcp-https to keep plain HTTP")
}

// Connections defines the limits on clients that every server has.
func (f *Flags) Connections(q *quota.Config) {
	f.Count(&q.MaxConnections, "max-connections", "most clients that are logged in, on all doors")
	f.Period(&q.HandshakeTimeout, "handshake-timeout", "time for a client to finish TLS and log in")
}

// checkHTTPS tells an address that was asked for from the default, which waits for a certificate.
func (f *Flags) checkHTTPS() error {
	if s := f.security; s != nil && f.Given("https-address") && s.HTTPSAddress != "" && s.TLS.Cert == "" {
		return errors.New("--https-address needs --tls-cert and --tls-key")
	}
	return nil
}

type requirement struct{ value[daemon.TLSRequirement] }

func (requirement) IsBoolFlag() bool { return true }

func parseRequirement(text string) (daemon.TLSRequirement, error) {
	if strings.EqualFold(text, string(daemon.TLSOnTCP)) {
		return daemon.TLSOnTCP, nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		return "", errors.New("want true, false or tcp-https")
	}
	return daemon.TLSRequirement(strconv.FormatBool(on)), nil
}

type tlsVersion struct{ value[uint16] }

func (v tlsVersion) Get() any { return v.String() }

func parseTLSVersion(text string) (uint16, error) {
	if text == "" { // as in NSQ's sample file
		return tls.VersionTLS12, nil
	}
	for version := uint16(tls.VersionTLS10); version <= tls.VersionTLS13; version++ {
		if strings.EqualFold(text, formatTLSVersion(version)) {
			return version, nil
		}
	}
	return 0, errors.New("want tls1.0, tls1.1, tls1.2 or tls1.3")
}

func formatTLSVersion(version uint16) string {
	return strings.Replace(tls.VersionName(version), "TLS ", "tls", 1)
}
