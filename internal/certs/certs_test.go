package certs_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/certs"
	"example.com/strand/internal/certs/certstest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.pem")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func open(t *testing.T, c certs.Config) (*tls.Config, *bytes.Buffer) {
	t.Helper()
	var log bytes.Buffer
	server, err := certs.Open(c, slog.New(slog.NewTextHandler(&log, nil)))
	must(t, err)
	return server, &log
}

// shake returns the name in the server's certificate.
func shake(server, client *tls.Config) (string, error) {
	near, far := net.Pipe()
	defer near.Close()
	_ = near.SetDeadline(time.Now().Add(time.Minute)) // both sides may be stuck in a write
	served := make(chan error)
	go func() {
		err := tls.Server(far, server).Handshake()
		far.Close()
		served <- err
	}()
	conn := tls.Client(near, client)
	_, _ = io.Copy(io.Discard, conn) // with the handshake, and any session ticket
	if err := errors.Join(conn.Handshake(), <-served); err != nil {
		return "", err
	}
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName, nil
}

func TestRefusals(t *testing.T) {
	if server, _ := open(t, certs.Config{MinVersion: tls.VersionTLS13}); server != nil {
		t.Error("TLS without a certificate")
	}
	ca := certstest.New(t.TempDir())
	one, other := ca.Issue("one"), ca.Issue("other")
	cert, key := one.CertFile, one.KeyFile
	for want, c := range map[string]certs.Config{
		"given together":           {Cert: cert},
		"need --tls-cert":          {ClientAuthPolicy: certs.Require},
		`not "verify"`:             {Cert: cert, Key: key, ClientAuthPolicy: "verify"},
		"needs --tls-root-ca-file": {Cert: cert, Key: key, ClientAuthPolicy: certs.RequireVerify},
		"--tls-key missing.pem":    {Cert: cert, Key: "missing.pem"},
		"does not match":           {Cert: cert, Key: other.KeyFile},
		"switched":                 {Cert: key, Key: cert},
		"not in PEM form":          {Cert: write(t, string(one.Leaf.Raw)), Key: key},
		"cut short":                {Cert: write(t, read(t, cert)+read(t, ca.File)[:100]), Key: key},
		"passphrase":               {Cert: cert, Key: write(t, strings.ReplaceAll(read(t, key), "PRIVATE KEY", "ENCRYPTED PRIVATE KEY"))},
		"holds no certificate":     {Cert: cert, Key: key, RootCA: key},
		"over 4 MiB":               {Cert: write(t, strings.Repeat("x", 5<<20)), Key: key},
	} {
		if _, err := certs.Open(c, slog.Default()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestHandshakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := certstest.New(t.TempDir())
		own, foreign, old := ca.Client(ca.Issue("own")), ca.Client(certstest.New(t.TempDir()).Issue("foreign")), ca.Client()
		old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
		windows := ca.Config("")
		for _, path := range []*string{&windows.Cert, &windows.Key} {
			*path = write(t, "\ufeff"+strings.ReplaceAll(read(t, *path), "\n", "\r\n")+"\r\n")
		}
		lenient := ca.Config("")
		lenient.MinVersion = tls.VersionTLS10
		for name, tc := range map[string]struct {
			server certs.Config
			client *tls.Config
			ok     bool
		}{
			"BOM and CRLF":     {windows, ca.Client(), true},
			"TLS 1.1":          {ca.Config(""), old, false},
			"TLS 1.1, asked":   {lenient, old, true},
			"require, none":    {ca.Config(certs.Require), ca.Client(), false},
			"require, foreign": {ca.Config(certs.Require), foreign, true},
			"verify, foreign":  {ca.Config(certs.RequireVerify), foreign, false},
			"verify, own":      {ca.Config(certs.RequireVerify), own, true},
		} {
			server, _ := open(t, tc.server)
			if _, err := shake(server, tc.client); (err == nil) != tc.ok {
				t.Errorf("%s: got %v", name, err)
			}
		}

		c := ca.Config("")
		time.Sleep(2 * 365 * 24 * time.Hour)
		if _, log := open(t, c); !strings.Contains(log.String(), "not valid now") {
			t.Errorf("no warning of an expired certificate: %s", log)
		}
	})
}

func TestRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		ca, live := certstest.New(dir), filepath.Join(dir, "live")
		first, second, third := ca.Issue("first"), ca.Issue("second"), ca.Issue("third")
		must(t, os.Symlink(filepath.Dir(first.CertFile), live))
		c := certs.Config{Cert: filepath.Join(live, "cert.pem"), Key: filepath.Join(live, "key.pem")}
		server, log := open(t, c)
		expect := func(name string, warnings int) {
			t.Helper()
			for range 3 {
				time.Sleep(time.Second)
				if got, err := shake(server, ca.Client()); got != name || strings.Count(log.String(), "keeping the old") != warnings {
					t.Fatalf("got %q, %v, want %q and %d warnings in:\n%s", got, err, name, warnings, log)
				}
			}
		}
		expect("first", 0)
		must(t, os.WriteFile(c.Cert, []byte(read(t, second.CertFile)[:200]), 0o600))
		expect("first", 1)
		must(t, os.Rename(second.CertFile, c.Cert))
		expect("first", 2)
		must(t, os.Rename(second.KeyFile, c.Key))
		expect("second", 2)
		must(t, os.Remove(live))
		expect("second", 3)
		must(t, os.Symlink(filepath.Dir(third.CertFile), live))
		expect("third", 3)
	})
}

func TestReplacedAuthorityEndsResumedSessionsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, next := certstest.New(t.TempDir()), certstest.New(t.TempDir())
		c := ca.Config(certs.RequireVerify)
		server, _ := open(t, c)
		old := ca.Client(ca.Issue("old"))
		old.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		_, err := shake(server, old)
		must(t, err)

		must(t, os.Rename(next.File, c.RootCA))
		time.Sleep(time.Second)
		if _, err := shake(server, old); err == nil {
			t.Error("a client of the old authority got in")
		}
		_, err = shake(server, ca.Client(next.Issue("new")))
		must(t, err)
	})
}
