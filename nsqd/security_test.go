package main

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nsqio/go-nsq"

	"example.com/strand/internal/certs/certstest"
	"example.com/strand/internal/cli"
	"example.com/strand/internal/peer"
	"example.com/strand/internal/proctest"
)

// publishWith publishes with the stock client, over TLS unless secure is nil.
func publishWith(address, secret string, secure *tls.Config) error {
	config := nsq.NewConfig()
	config.AuthSecret, config.TlsV1, config.TlsConfig, config.DialTimeout = secret, secure != nil, secure, time.Minute
	producer, err := nsq.NewProducer(address, config)
	if err != nil {
		return err
	}
	defer producer.Stop()
	producer.SetLogger(nil, nsq.LogLevelError)
	return producer.Publish("t", []byte("body"))
}

// overHTTPS returns the name in the server's certificate, and the status of a request.
func overHTTPS(t *testing.T, address string, secure *tls.Config) (name string, status int) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}}
	resp, err := client.Get("https://" + address + "/stats")
	must(t, err)
	defer resp.Body.Close()
	return resp.TLS.PeerCertificates[0].Subject.CommonName, resp.StatusCode
}

func TestTLSIsRequiredAndRenewed(t *testing.T) {
	t.Parallel()
	ca := certstest.New(t.TempDir())
	old, renewed, client := ca.Issue("old"), ca.Issue("renewed"), ca.Client(ca.Issue("client"))
	p := proctest.Start(t, t.TempDir(), "--tls-cert", old.CertFile, "--tls-key", old.KeyFile,
		"--tls-root-ca-file", ca.File, "--tls-client-auth-policy=require-verify")
	must(t, publishWith(p.TCPAddress, "", client))
	if publishWith(p.TCPAddress, "", nil) == nil || publishWith(p.TCPAddress, "", ca.Client()) == nil {
		t.Error("a client without a certificate published")
	}
	contains(t, answer(t, http.StatusForbidden, http.MethodPost, p.HTTPAddress, "/pub?topic=t", "x"), "TLS_REQUIRED")
	if name, status := overHTTPS(t, p.HTTPSAddress, client); name != "old" || status != http.StatusOK {
		t.Errorf("got %d from %q", status, name)
	}

	must(t, os.Rename(renewed.CertFile, old.CertFile))
	must(t, os.Rename(renewed.KeyFile, old.KeyFile))
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if name, _ := overHTTPS(t, p.HTTPSAddress, client); name == "renewed" {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the certificate was never renewed")
		}
	}
	client.VerifyConnection = func(s tls.ConnectionState) error {
		if name := s.PeerCertificates[0].Subject.CommonName; name != "renewed" {
			return fmt.Errorf("the TCP door shows %q", name)
		}
		return nil
	}
	must(t, publishWith(p.TCPAddress, "", client))
}

func TestStockAddressesLetNobodyIn(t *testing.T) {
	dir, everywhere := t.TempDir(), []string{"--tcp-address=0.0.0.0:0", "--http-address=0.0.0.0:0"}
	exits(t, proctest.Launch(t, dir, append(everywhere, "--lookupd-tcp-address=127.0.0.1:1")...), cli.ExitUsage,
		"--tcp-address 0.0.0.0:0 is not loopback", peer.MakeSecret, "--cluster-secret-file")
	isEmpty(t, dir)

	p := proctest.Start(t, dir, everywhere...)
	contains(t, p.Stderr(), "no client from another machine can get in")
	_, port, err := net.SplitHostPort(p.HTTPAddress)
	must(t, err)
	web := net.JoinHostPort("127.0.0.1", port)
	req, err := http.NewRequest(http.MethodPost, "http://"+web+"/pub?topic=t", strings.NewReader("x"))
	must(t, err)
	req.Header.Set("X-Forwarded-For", "192.0.2.1")
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	if resp.Body.Close(); resp.StatusCode != http.StatusUnauthorized {
		t.Errorf("a client from elsewhere got %s", resp.Status)
	}

	call(t, http.MethodPost, web, "/user/create?user=ann", "a password")
	p.Terminate()
	if log := p.Restart().Stderr(); strings.Contains(log, "can get in") {
		t.Errorf("there is a user, but:\n%s", log)
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	const hidden = "hunter2"
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("secret") != "token-"+hidden {
			http.Error(w, "no such secret as "+r.FormValue("secret"), http.StatusForbidden)
			return
		}
		_, _ = io.WriteString(w, `{"ttl":60,"identity":"shop","authorizations":[{"topic":".*","channels":[".*"],"permissions":["publish"]}]}`)
	}))
	defer server.Close()
	roots, secret := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	must(t, os.WriteFile(secret, []byte(strings.Repeat(hidden, 5)), 0o600))
	p := proctest.Start(t, t.TempDir(), "--log-level=debug", "--cluster-secret-file", secret, "--cluster-leadership-password", hidden,
		"--tls-root-ca-file", roots, "--auth-http-address", "https://me:"+hidden+"@"+server.Listener.Addr().String()+"/auth")

	call(t, http.MethodPost, p.HTTPAddress, "/user/create?user=ann&role=administrator", hidden)
	must(t, publishWith(p.TCPAddress, "ann:"+hidden, nil))
	must(t, publishWith(p.TCPAddress, "token-"+hidden, nil))
	shown := refused(t, http.MethodGet, p.HTTPAddress, "/config/auth_http_addresses", "")
	for _, wrong := range []string{"ann:x" + hidden, hidden, hidden + ":ann"} {
		if publishWith(p.TCPAddress, wrong, nil) == nil {
			t.Errorf("%q got in", wrong)
		}
	}
	for _, path := range []string{"/stats", "/stats?format=json", "/users", "/config/cluster_secret_file", "/debug/pprof/cmdline"} {
		shown += call(t, http.MethodGet, p.HTTPAddress, path, "")
	}
	server.Close()
	shown += fmt.Sprint(publishWith(p.TCPAddress, "unasked-"+hidden, nil))
	if p.Terminate(); strings.Contains(shown+p.Stderr(), hidden) {
		t.Errorf("a secret is in:\n%s", shown)
	}
}
