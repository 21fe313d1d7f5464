package nsqserver_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/node"
	"example.com/strand/internal/wire"
)

func TestWhoIsAskedToLogIn(t *testing.T) {
	s := start(t, new(logbook).keep)
	far, admitted := s.remote(auth.Config{}), s.remote(auth.Config{Anonymous: []netip.Prefix{elsewhere}})
	if err := far.classicProducer().Ping(); err == nil || !strings.Contains(err.Error(), "--anonymous-from") {
		t.Fatalf("with no way in, got %v", err)
	}
	c := s.remote(auth.Config{Anonymous: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}).dial(t)
	c.send(asClassic)
	c.dismissed(wire.AuthFirst, "--anonymous-from")

	secret := s.addUser("/", "u", catalog.RoleNone, everything)
	equal(t, "loopback", s.dial(t).negotiate(`"client_id":"x"`).AuthRequired, false)
	equal(t, "anonymous", admitted.dial(t).negotiate(`"client_id":"x"`).AuthRequired, false)
	equal(t, "remote", far.dial(t).negotiate(`"client_id":"x"`).AuthRequired, true)
	equal(t, "answer", far.dial(t).login(secret), wire.Authorized{Identity: "u", PermissionCount: 1})
	equal(t, "guest", s.dial(t).login("guest:guest").Identity, "guest")

	c = far.dial(t)
	c.send(cmd("AUTH", "guest:guest"))
	c.dismissed(wire.AuthFailed, "only from loopback")

	c = admitted.dial(t, cmd("PUB t", "x"), "SUB t c\n")
	client := s.consumers("t")[0]
	equal(t, "stats", fmt.Sprint(client.Authed, " ", client.AuthIdentity), "false anonymous")
	c.send("INTERNAL_CREATE_TOPIC wide 9\n")
	c.refused(wire.Unauthorized, "may only publish and consume")
}

func TestAuthRefusals(t *testing.T) {
	var log logbook
	s := start(t, log.keep)
	secret := s.addUser(shop, "u", catalog.RoleNone, everything)
	s.addUser("/", "root", catalog.RoleAdministrator, everything)
	for name, tc := range map[string]struct {
		first, command string
		code           wire.Code
		cause          string
	}{
		"after a publish":  {cmd("PUB t", "x"), cmd("AUTH", secret), wire.Invalid, "before any publish"},
		"after SUB":        {"SUB t c\n", cmd("AUTH", secret), wire.Invalid, "before any publish"},
		"as an argument":   {asClassic, "AUTH " + secret + "\n", wire.Invalid, "as a body"},
		"with no size":     {asClassic, "AUTH\n" + password, wire.BadBody, "a secret of 1 to 16384 bytes"},
		"empty":            {asClassic, cmd("AUTH", ""), wire.BadBody, "a secret of 1 to"},
		"too long":         {asClassic, "AUTH\n" + i32(auth.MaxSecretBytes+1), wire.BadBody, "a secret of 1 to"},
		"is never guest":   {asClassic, cmd("AUTH", password) + cmd("PUB t", "x"), wire.AuthFailed, "wrong user or password"},
		"an unknown vhost": {asClassic, cmd("AUTH", "none/u:"+password), wire.Unauthorized, "no permission in that vhost"},
		"administrator's":  {asClassic, cmd("AUTH", "none/root:"+password), wire.Unauthorized, `"none"`},
	} {
		t.Run(name, func(t *testing.T) {
			c := s.dial(t, tc.first)
			c.send(tc.command)
			c.dismissed(tc.code, tc.cause)
		})
	}
	equal(t, "stored", s.stored("t"), 1)
	if text := log.String(); strings.Contains(text, password) || !strings.Contains(text, "login refused") {
		t.Fatal(text)
	}
}

func TestVhostLimitsItsConnections(t *testing.T) {
	s := start(t)
	secret := s.addUser(shop, "u", catalog.RoleNone, everything)
	s.apply(catalog.UpdateVhost{Name: "/", MaxConnections: new(1)}, catalog.UpdateVhost{Name: shop, MaxConnections: new(1)})
	s.dial(t, cmd("PUB t", "x"))
	c := s.dial(t, asClassic)
	c.send(cmd("PUB t", "x"))
	c.dismissed(wire.TooManyConnections, "max_connections")

	first := s.dialAs(t, secret)
	c = s.dial(t)
	c.send(cmd("AUTH", secret))
	c.dismissed(wire.TooManyConnections, "max_connections")
	must(t, first.CloseWrite())
	first.closed()
	s.dialAs(t, secret)
}

func TestRevocationReachesOpenConnections(t *testing.T) {
	s := start(t)
	other, err := auth.HashPassword(t.Context(), "another")
	must(t, err)
	for name, tc := range map[string]struct {
		revoke catalog.Command
		code   wire.Code
		cause  string
	}{
		"deleted":  {catalog.DeleteUser{Name: "deleted"}, wire.AuthFailed, "has been deleted"},
		"password": {catalog.UpdateUser{Name: "password", Hash: other}, wire.AuthFailed, "has changed"},
		"cleared":  {catalog.ClearPermission{User: "cleared", Vhost: "/"}, wire.Unauthorized, "no permission"},
		"demoted":  {catalog.UpdateUser{Name: "demoted", Role: catalog.RoleMonitor}, wire.Unauthorized, "monitor"},
		"narrowed": {catalog.SetPermission{User: "narrowed", Vhost: "/", Permission: catalog.Permission{Read: "kept"}}, wire.Unauthorized, "pattern"},
	} {
		t.Run(name, func(t *testing.T) {
			secret, sub := s.addUser("/", name, catalog.RoleNone, everything), "SUB "+name+" c\n"
			stock, producer := s.dialAs(t, secret, cmd("PUB "+name, "held")), s.dialAs(t, secret, asNative)
			midway := s.dialAs(t, secret)
			idle, busy, bystander := s.dialAs(t, secret, sub), s.dialAs(t, secret, asPartitioned, sub), s.dialAs(t, secret, "SUB kept c\n")
			busy.send("RDY 10\n")
			busy.expect("held", 1)
			midway.send(asNative, "PUB "+name+"\n", i32(2), "x")
			midway.response(wire.OK)

			s.apply(tc.revoke)
			s.publish(name, "later")
			idle.dismissed(tc.code, tc.cause)
			busy.dismissed(tc.code, tc.cause)
			if name == "narrowed" || name == "demoted" { // the vhost is still open to them
				stock.send(cmd("PUB "+name, "x"))
				stock.refused(tc.code, tc.cause)
				midway.send("y")
				midway.refused(tc.code, tc.cause)
			} else {
				producer.dismissed(wire.AuthFailed, tc.cause)
				midway.dismissed(wire.AuthFailed, tc.cause)
			}
			stock.closed()
			if name == "narrowed" {
				bystander.send("CLS\n")
				bystander.response(wire.CloseWait)
			}
			sameSet(t, s.consume(name, 2), []string{"held", "later"})
			equal(t, "stored", s.stored(name), 2)
		})
	}
}

// authServer grants the secret "token", for a second at a time, topic t and its channel c.
type authServer struct {
	*httptest.Server
	status atomic.Int32
	asked  atomic.Int32
}

func newAuthServer(t *testing.T) *authServer {
	a := new(authServer)
	a.status.Store(http.StatusOK)
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.asked.Add(1); r.FormValue("secret") != "token" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.WriteHeader(int(a.status.Load()))
		_, _ = fmt.Fprintf(w, `{"ttl":1,"identity":"tls=%s name=%s","identity_url":"/me","authorizations":[
			{"topic":"^t$","channels":["^$"],"permissions":["publish"]},{"topic":"^t$","channels":["^c$"],"permissions":["subscribe"]}]}`,
			r.FormValue("tls"), r.FormValue("common_name"))
	}))
	t.Cleanup(a.Close)
	return a
}

func (a *authServer) use(c *node.Config) {
	c.Security.AuthServers = []string{a.Listener.Addr().String()}
}

func TestAuthServerIsAskedAgainAtItsTTL(t *testing.T) {
	for status, code := range map[int32]wire.Code{http.StatusForbidden: wire.AuthFailed, http.StatusInternalServerError: wire.AuthError} {
		t.Run(string(code), func(t *testing.T) {
			a := newAuthServer(t)
			s := start(t, a.use, new(logbook).keep)
			c := s.dial(t, asNative)
			equal(t, "auth_required on loopback", c.negotiate(`"client_id":"x"`).AuthRequired, true)
			equal(t, "answer", c.login("token"), wire.Authorized{Identity: "tls=false name=", IdentityURL: "/me", PermissionCount: 2})
			c.ok("SUB t c\n")
			stranger := s.dialAs(t, "token")
			stranger.send("SUB t another\n")
			stranger.dismissed(wire.Unauthorized, "has not granted")

			asked := a.asked.Load()
			eventually(t, "the grant is renewed", func() bool { return a.asked.Load() > asked })
			c.ok(cmd("PUB t", "x"))
			a.status.Store(status)
			c.dismissed(code, "")
		})
	}
}
