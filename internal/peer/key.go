package peer

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"os"
)

const (
	// Anyone can see the public key and try guesses against it, so a secret must be beyond guessing.
	minSecretBytes = 32
	maxSecretBytes = 4 << 10

	// MakeSecret is a shell command that makes a secret file.
	MakeSecret = "(umask 077; head -c 32 /dev/urandom | base64 > cluster.secret)"
)

// Key is what a cluster's programs prove to each other. All derive the same
// Ed25519 key from one secret, and each side of a TLS 1.3 handshake checks that
// the other signed with it.
//
// A nil *Key is that of a program with no secret, which has plain peers on loopback only.
type Key struct{ tls *tls.Config }

// LoadKey is NewKey for a file. An empty path gives nil.
func LoadKey(path string, logger *slog.Logger) (*Key, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	secret, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().Perm()&0o006 != 0 {
		logger.Warn("the cluster's secret is open to every user of this machine: run chmod o-rw on it", "file", path)
	}
	return NewKey(secret)
}

// NewKey ignores white space and a byte order mark, which editors add and change.
func NewKey(secret []byte) (*Key, error) {
	if len(secret) > maxSecretBytes {
		return nil, fmt.Errorf("the secret is over %d bytes", maxSecretBytes)
	}
	secret = bytes.Join(bytes.Fields(bytes.TrimPrefix(secret, []byte("\ufeff"))), nil)
	if len(secret) < minSecretBytes {
		return nil, fmt.Errorf("the secret must be at least %d random characters; make one with: %s", minSecretBytes, MakeSecret)
	}
	seed, err := hkdf.Key(sha256.New, secret, nil, "strand peer key 1", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	// The certificate only carries the key. It has no names or dates to go wrong.
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	if err != nil {
		return nil, err
	}
	return &Key{&tls.Config{
		MinVersion:         tls.VersionTLS13,
		Certificates:       []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true, // VerifyConnection takes the place of a chain
		VerifyConnection: func(s tls.ConnectionState) error {
			if len(s.PeerCertificates) == 0 || !public.Equal(s.PeerCertificates[0].PublicKey) {
				return errOtherSecret
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}}, nil
}
