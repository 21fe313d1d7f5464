// Package certstest makes an authority and certificates, for tests and
// benchmarks. It panics if that fails.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"example.com/strand/internal/certs"
)

// CA is a certificate authority.
type CA struct {
	File string // its certificate, as PEM
	Pool *x509.CertPool
	dir  string
	own  Pair
}

// Pair is a certificate and its key, in memory and in PEM files.
type Pair struct {
	tls.Certificate
	CertFile, KeyFile string
}

// New makes an authority that keeps its files under dir, which must exist.
func New(dir string) *CA {
	ca := &CA{dir: dir, Pool: x509.NewCertPool()}
	ca.own = ca.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	ca.File = ca.own.CertFile
	ca.Pool.AddCert(ca.own.Leaf)
	return ca
}

// Issue makes a certificate that serves a client, or a server at localhost, 127.0.0.1 or ::1.
func (ca *CA) Issue(commonName string) Pair {
	return ca.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: commonName},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// Config returns the settings of a server with a new certificate. policy is its ClientAuthPolicy.
func (ca *CA) Config(policy string) certs.Config {
	pair := ca.Issue("server")
	c := certs.Config{Cert: pair.CertFile, Key: pair.KeyFile, ClientAuthPolicy: policy}
	if policy == certs.RequireVerify {
		c.RootCA = ca.File
	}
	return c
}

// Server opens Config.
func (ca *CA) Server(policy string) *tls.Config {
	return must(certs.Open(ca.Config(policy), slog.New(slog.DiscardHandler)))
}

// Client returns the settings of a client that trusts the authority, and shows own if it is asked.
func (ca *CA) Client(own ...Pair) *tls.Config {
	c := &tls.Config{RootCAs: ca.Pool, ServerName: "localhost"}
	for _, pair := range own {
		c.Certificates = append(c.Certificates, pair.Certificate)
	}
	return c
}

func (ca *CA) sign(template *x509.Certificate) Pair {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	parent, signer := ca.own.Leaf, ca.own.PrivateKey
	if parent == nil {
		parent, signer = template, key
	}
	dir := must(os.MkdirTemp(ca.dir, "tls"))
	p := Pair{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	save(p.CertFile, "CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)))
	save(p.KeyFile, "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
	p.Certificate = must(tls.LoadX509KeyPair(p.CertFile, p.KeyFile))
	return p
}

func save(path, kind string, der []byte) {
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
