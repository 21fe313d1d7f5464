package nsq_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/certs/certstest"
	"example.com/strand/internal/wire"
)

func asAnn(c *nsq.Config) { c.Username, c.Password, c.Vhost = "ann", "hunter2", "shop" }

func TestTheSecretNeverShows(t *testing.T) {
	var out bytes.Buffer
	for _, cfg := range []*nsq.Config{config(asAnn), config(func(c *nsq.Config) { c.AuthSecret = "ann:hunter2" })} {
		p, err := nsq.NewTopicProducerMgr(nil, cfg)
		must(t, err)
		p.Stop()
		c, err := nsq.NewConsumer("t", "c", cfg)
		must(t, err)
		echo := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.Header.Get("Authorization"), http.StatusBadGateway)
		})
		admin, err := nsq.NewAdminWithConfig(echo, cfg)
		must(t, err)
		_, proxyErr := admin.Users(t.Context())
		mentions(t, proxyErr, "Bearer [hidden]")

		cfg.LookupdSeeds = []string{"ftp://ann:hunter2@localhost"}
		for _, v := range []any{cfg, *cfg, struct{ C nsq.Config }{*cfg}, p, c, admin, p.ConnectToNSQLookupds(cfg.LookupdSeeds)} {
			fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s\n", v)
			slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
			slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		}
		must(t, json.NewEncoder(&out).Encode(cfg))
		cfg.Username = "ann:hunter2"
		fmt.Fprint(&out, cfg.Validate())
	}
	if i := strings.Index(out.String(), "hunter2"); i >= 0 {
		t.Fatalf("it shows after %q", out.String()[max(i-100, 0):i])
	}
	equal(t, "the rest is printed", strings.Contains(out.String(), "Username:ann Password:[hidden]"), true)
}

func TestADeniedClientLeavesTheServerAlone(t *testing.T) {
	t.Parallel()
	var asked atomic.Int64
	lookup := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer shop/ann:hunter2" {
			asked.Add(1)
		}
		w.WriteHeader(http.StatusUnauthorized)
	})
	began := time.Now()
	p, c := lookingUp(t, lookup, asAnn), newConsumer(t, 1, ignore, asAnn)
	_ = c.ConnectToNSQLookupd(lookup)
	eventually(t, "each has tried again", func() bool {
		failsWith(t, p.Publish("t", []byte("a")), nsq.ErrRefused, nsq.ErrBadLogin)
		return asked.Load() >= 6
	})
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Fatalf("two clients tried six times in %v", took)
	}
}

func TestANodesLastWordLeavesNothingInDoubt(t *testing.T) {
	for code, want := range map[wire.Code]error{wire.AuthFailed: nsq.ErrBadLogin, wire.AuthError: nil} {
		m := newMock(t)
		p := newProducer(t, m.address, asAnn)
		loggedIn := func() *peer {
			peer := m.accept()
			peer.expect("AUTH")
			equal(t, "the secret", string(peer.body()), "shop/ann:hunter2")
			peer.respondJSON(wire.Authorized{})
			peer.route(partitions(1, 1))
			return peer
		}
		first := background(func() error { return p.Publish("t", []byte("a")) })
		peer := loggedIn()
		peer.batch()
		second := background(func() error { return p.Publish("t", []byte("b")) })
		peer.batch()
		peer.refuse(code)
		peer.expectHangUp()
		if want != nil {
			m.greeted().refuse(code)
			failsWith(t, receive(t, first), nsq.ErrRefused, want)
			failsWith(t, receive(t, second), nsq.ErrRefused, want)
			continue
		}
		peer = loggedIn()
		for _, result := range []<-chan error{first, second} {
			peer.batch()
			peer.confirm(1)
			must(t, receive(t, result))
		}
	}
}

func TestAFullNodeIsAskedAgainAboutABatchInDoubt(t *testing.T) {
	t.Parallel()
	m := newMock(t)
	p := newProducer(t, m.address)
	result := background(func() error { return p.Publish("t", []byte("a")) })
	peer := m.routed(partitions(1, 1))
	sent := peer.batch()
	peer.hangUp()
	m.greeted().refuse(wire.TooManyConnections)
	peer = m.routed(partitions(1, 1))
	equal(t, "the retry", peer.batch(), sent)
	peer.confirm(1)
	must(t, receive(t, result))
}

func TestNothingLeadsOutOfTLS(t *testing.T) {
	ca := certstest.New(t.TempDir())
	secure := func(c *nsq.Config) { c.TlsV1, c.TlsConfig = true, ca.Client() }
	m := newMock(t)
	p := newProducer(t, m.address, asAnn, secure)
	pinged := background(p.Ping)
	rest, err := io.ReadAll(m.accept().r)
	must(t, err)
	equal(t, "sent in the clear", string(rest), "")
	is(t, receive(t, pinged), nsq.ErrTLS)

	plain := "http://" + serveHTTP(t, func(http.ResponseWriter, *http.Request) { t.Error("a plain server was called") })
	is(t, p.ConnectToNSQLookupd(plain), nsq.ErrTLS)
	redirecting := httptest.NewUnstartedServer(http.RedirectHandler(plain, http.StatusTemporaryRedirect))
	redirecting.TLS = ca.Server("")
	redirecting.StartTLS()
	defer redirecting.Close()
	_, err = newAdmin(t, redirecting.Listener.Addr().String(), asAnn, secure).Users(t.Context())
	mentions(t, err, "307")
}
