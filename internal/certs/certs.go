// Package certs makes a server's tls.Config from NSQ's flags. Files that are
// renewed take effect without a restart.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// recheckEvery bounds how often handshakes make the server read its files.
const recheckEvery = time.Second

// The values of Config.ClientAuthPolicy, beside "", which asks for no certificate.
const (
	Require       = "require"        // any certificate, so it says nothing of who the client is
	RequireVerify = "require-verify" // one that Config.RootCA signed
)

var policies = map[string]tls.ClientAuthType{"": tls.NoClientCert, Require: tls.RequireAnyClientCert, RequireVerify: tls.RequireAndVerifyClientCert}

// Config is NSQ's TLS flags. The zero value means no TLS.
type Config struct {
	Cert, Key, RootCA string // paths of PEM files
	ClientAuthPolicy  string
	MinVersion        uint16 // zero is TLS 1.2
}

func (c Config) check() error {
	_, known := policies[c.ClientAuthPolicy]
	switch {
	case !known:
		return fmt.Errorf("--tls-client-auth-policy must be %s or %s, not %q", Require, RequireVerify, c.ClientAuthPolicy)
	case (c.Cert == "") != (c.Key == ""):
		return errors.New("--tls-cert and --tls-key must be given together")
	case c.Cert == "" && (c.ClientAuthPolicy != "" || c.RootCA != ""):
		return errors.New("--tls-client-auth-policy and --tls-root-ca-file need --tls-cert and --tls-key")
	case c.ClientAuthPolicy == RequireVerify && c.RootCA == "":
		return fmt.Errorf("--tls-client-auth-policy=%s needs --tls-root-ca-file, or anyone with a certificate from a public authority would pass", RequireVerify)
	}
	return nil
}

// Open reads the files, and returns nil if c names none. The result serves
// through GetConfigForClient, so changes to its other fields have no effect.
func Open(c Config, logger *slog.Logger) (*tls.Config, error) {
	if err := c.check(); err != nil || c.Cert == "" {
		return nil, err
	}
	s := &server{config: c, logger: logger, checked: time.Now()}
	s.pair = renewable[tls.Certificate]{files: []file{{"--tls-cert", c.Cert}, {"--tls-key", c.Key}}, parse: s.parsePair}
	if _, err := s.pair.refresh(); err != nil {
		return nil, err
	}
	if c.RootCA != "" {
		s.roots = renewable[*x509.CertPool]{files: []file{{"--tls-root-ca-file", c.RootCA}}, parse: parseRoots}
		if _, err := s.roots.refresh(); err != nil {
			return nil, err
		}
		if c.ClientAuthPolicy != RequireVerify {
			logger.Warn("clients are not checked against --tls-root-ca-file without --tls-client-auth-policy=" + RequireVerify)
		}
	}
	s.publish()
	least := s.current.Load().MinVersion
	if least < tls.VersionTLS12 {
		logger.Warn("--tls-min-version admits versions of TLS that are no longer safe", "least", tls.VersionName(least))
	}
	return &tls.Config{MinVersion: least, GetConfigForClient: s.forClient}, nil
}

type server struct {
	config  Config
	logger  *slog.Logger
	current atomic.Pointer[tls.Config]

	mu      sync.Mutex
	checked time.Time
	pair    renewable[tls.Certificate]
	roots   renewable[*x509.CertPool] // may have no files
}

func (s *server) forClient(*tls.ClientHelloInfo) (*tls.Config, error) {
	if s.mu.TryLock() { // a slow disk holds up one handshake only
		defer s.mu.Unlock()
		if time.Since(s.checked) >= recheckEvery {
			s.renew("certificate", s.pair.refresh)
			s.renew("authorities", s.roots.refresh)
			s.checked = time.Now()
		}
	}
	return s.current.Load(), nil
}

func (s *server) renew(what string, refresh func() (bool, error)) {
	switch changed, err := refresh(); {
	case err != nil:
		s.logger.Warn("keeping the old TLS "+what, "error", err)
	case changed:
		s.publish()
		s.logger.Info("renewed the TLS " + what)
	}
}

func (s *server) publish() {
	s.current.Store(&tls.Config{
		Certificates: []tls.Certificate{s.pair.value},
		ClientCAs:    s.roots.value,
		ClientAuth:   policies[s.config.ClientAuthPolicy],
		MinVersion:   cmp.Or(s.config.MinVersion, tls.VersionTLS12),
	})
}

func (s *server) parsePair(contents [][]byte) (tls.Certificate, error) {
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return pair, err
	}
	if now := time.Now(); now.Before(pair.Leaf.NotBefore) || now.After(pair.Leaf.NotAfter) {
		s.logger.Warn("the TLS certificate is not valid now, so clients will refuse it", "file", s.config.Cert, "from", pair.Leaf.NotBefore, "until", pair.Leaf.NotAfter)
	}
	return pair, nil
}

func parseRoots(contents [][]byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(contents[0]) {
		return nil, errors.New("it holds no certificate")
	}
	return pool, nil
}

// LoadRoots reads the authorities in --tls-root-ca-file once, for checking another server.
func LoadRoots(path string) (*x509.CertPool, error) {
	roots := renewable[*x509.CertPool]{files: []file{{"--tls-root-ca-file", path}}, parse: parseRoots}
	_, err := roots.refresh()
	return roots.value, err
}
