package httpapi_test

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/httpapi"
)

func basic(secret string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(secret)) }

func TestWaysIn(t *testing.T) {
	d := startDoors(t)
	d.from(here).act("/topic/create?topic=t", "/channel/create?topic=t&channel=c")
	d.from(afar).get("/lookup?topic=t").fails(401, "UNAUTHORIZED", "--anonymous-from") // nobody could get in from there
	d.user("root", catalog.RoleAdministrator, "", catalog.Permission{})
	open := d.doors(auth.Config{Anonymous: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}, httpapi.Access{})
	local, cached := d.from(here), d.from(afar).with("Authorization", basic("root:"+password))

	// Credentials.
	local.get("/whoami").has("", `{"user":"guest","role":"administrator","vhost":"/","permissions":{}}`)
	cached.get("/whoami").has("user", `"root"`)
	local.with("Authorization", "bearer  root:"+password).get("/whoami").has("user", `"root"`)
	local.with("Authorization", basic("guest:guest")).get("/whoami").has("user", `"guest"`)
	d.from(afar).with("Authorization", basic("guest:guest")).get("/whoami").fails(401, "UNAUTHORIZED", "loopback")
	for _, bad := range []string{"", "Bearer", "Bearer ", "Basic !", "Digest x", basic(":")} {
		local.with("Authorization", bad).get("/whoami").fails(401, "UNAUTHORIZED", "user:password")
	}
	d.doors(auth.Config{NoGuest: true}, httpapi.Access{}).from(here).get("/stats").fails(401, "UNAUTHORIZED", "--guest=false")

	// A stranger learns where to connect, and no more.
	d.from(afar).get("/lookup?topic=t").has("channels", "[]", "producers.#", "1", "producers.0.hostname", `"127.0.0.1"`)
	cached.get("/lookup?topic=t").has("channels", `["c"]`)
	d.from(afar).get("/lookup?topic=t&vhost=none").fails(404, "TOPIC_NOT_FOUND", `"t"`)
	if there, not := d.from(afar).get("/channels?topic=t"), d.from(afar).get("/channels?topic=u"); there.body != not.body {
		t.Errorf("a stranger gets %s and %s", there.body, not.body)
	}

	// An anonymous range.
	open.from(afar).post("/pub?topic=made", "m").is("OK")
	open.from(afar).get("/nodes").has("producers.0.topics", "[]")
	for _, path := range []string{"/stats", "/topics", "/messages?topic=t"} {
		open.from(afar).get(path).fails(403, "FORBIDDEN", "publish and consume")
	}
	open.from(afar).post("/topic/empty?topic=t", "").fails(403, "FORBIDDEN", "publish and consume")

	// Proxies.
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "x-forwarded-proto", "X-Real-IP", "Via", "CF-Connecting-IP", "X-Envoy-Internal"} {
		local.with(name, "127.0.0.1").get("/stats").fails(401, "UNAUTHORIZED", "proxy")
		local.with(name, "", "Authorization", basic("guest:guest")).get("/stats").fails(401, "UNAUTHORIZED", "proxy")
		open.from(afar).with(name, "192.0.2.1").post("/pub?topic=t", "m").fails(401, "UNAUTHORIZED", "proxy")
		cached.with(name, "x").get("/stats").ok()
	}
	local.with("X-Nsqext-Client-IP", "x").post("/pub_ext?topic=t", "m").is("OK")
	for head, want := range map[string]string{"Connection: close\r\n": " 401 ", "": " 200 "} {
		if got := d.raw("GET /topics HTTP/1.0\r\n" + head + "\r\n"); !strings.Contains(got, want) {
			t.Errorf("HTTP/1.0 with %q: %s", head, got)
		}
	}
	if got := d.raw("POST /pub?topic=t HTTP/1.1\r\nHost: localhost\r\nVia: x\r\nContent-Length: 9\r\n\r\n"); !strings.Contains(got, " 401 ") {
		t.Errorf("before the body: %s", got)
	}

	// Pages of other origins.
	for _, c := range []caller{local, cached} {
		for _, mark := range [][]string{
			{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "null"},
			{"Origin", "http://127.0.0.1:3000"}, {"Referer", "https://page.invalid/"},
		} {
			c.with(mark...).get("/stats").fails(403, "FORBIDDEN", "another origin")
			c.with(mark...).post("/topic/delete?topic=t", "").fails(403, "FORBIDDEN", "another origin")
		}
		browser := c.with("User-Agent", "Mozilla/5.0", "Accept-Language", "en")
		for _, mark := range [][]string{{"Sec-Fetch-Site", "none"}, {"Sec-Fetch-Site", "same-origin"}, {"Referer", "http://127.0.0.1:4151/"}} {
			browser.with(mark...).get("/messages?topic=t").ok()
		}
		browser.get("/stats").ok()
		browser.get("/messages?topic=t").fails(403, "FORBIDDEN", "HTTPS")
		browser.get("/debug/pprof/profile").fails(403, "FORBIDDEN", "HTTPS")
	}

	// DNS rebinding.
	for _, host := range []string{"localhost:4151", "LOCALHOST.", "[::1]:4151", "10.0.0.1", "Queue.Example:80"} {
		local.with("Host", host).get("/stats").ok()
	}
	for _, host := range []string{"page.invalid:4151", "localhost.page.invalid", "127.0.0.1.page.invalid", "."} {
		page := []string{"Host", host, "Sec-Fetch-Site", "same-origin"}
		local.with(page...).get("/stats").fails(401, "UNAUTHORIZED", "--http-host")
		local.with(page...).with("Authorization", basic("guest:guest")).get("/lookup?topic=t").fails(401, "UNAUTHORIZED", "--http-host")
		open.from(afar).with(page...).post("/pub?topic=t", "m").fails(401, "UNAUTHORIZED", "--http-host")
		cached.with(page...).get("/stats").ok()
	}
	local.get("/stats?format=json&topic=t").has("topics.0.message_count", "1")
}

// raw sends text to the real port, and returns the start of the answer.
func (f *fixture) raw(text string) string {
	conn, err := net.Dial("tcp", f.address)
	if err != nil {
		f.t.Fatal(err)
	}
	defer conn.Close()
	answer := make([]byte, len("HTTP/1.1 200 "))
	if _, err = io.WriteString(conn, text); err == nil {
		_, err = io.ReadFull(conn, answer)
	}
	if err != nil {
		f.t.Fatal(err)
	}
	return string(answer)
}

func TestTLSRequired(t *testing.T) {
	access := httpapi.Access{TLSRequired: true, HTTPSPort: 4152}
	d := start(t).doors(auth.Config{}, access)
	for _, h := range []http.Handler{d.nsqd, d.lookupd, httpapi.NotReady(access, "")} {
		for _, path := range []string{"/info", "/lookup?topic=t", "/config/log_level"} {
			r := d.from(here).at(h).get(path)
			r.fails(403, "TLS_REQUIRED", "4152")
			r.has("https_port", "4152")
		}
	}
	d.from(here).get("/ping").is("OK")
	d.from(here).post("https://localhost/pub?topic=t", "m").is("OK")
	d.from(here).get("https://localhost/listlookup").has("lookupdnodes", "[]")
}

func TestOnlyThisMachineHearsWhyNotReady(t *testing.T) {
	local := caller{t, httpapi.NotReady(httpapi.Access{}, "the reason"), here, nil}
	local.get("/stats").fails(503, "NOT_READY", "the reason")
	local.with("Sec-Fetch-Site", "cross-site").get("/stats").fails(403, "FORBIDDEN", "origin")
	for _, c := range []caller{{t, local.handler, afar, nil}, local.with("Via", "x"), local.with("Host", "page.invalid"), local.with("Origin", "null")} {
		c.get("/ping").fails(503, "NOT_READY", "is starting")
	}
}

func TestAuthServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("secret") != "token" {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, `{"ttl":60,"identity":"app","authorizations":[{"topic":"^t$","channels":[".*"],"permissions":["publish"]}]}`)
	}))
	defer server.Close()
	d := start(t).doors(auth.Config{Servers: []string{server.URL}}, httpapi.Access{})
	d.user("app", catalog.RoleAdministrator, "/", onAll("."))
	app := d.from(afar).with("Authorization", "Bearer token")
	app.post("/pub?topic=t", "m").is("OK")
	app.get("/lookup?topic=t").has("producers.#", "1")
	app.get("/whoami").has("user", `"app"`, "role", `"none"`, "permissions", "{}")
	app.post("/pub?topic=u", "m").fails(403, "FORBIDDEN", "auth server")
	app.with("Authorization", "Bearer other").get("/whoami").fails(503, "AUTH_UNAVAILABLE", "--auth-http-address")
	d.from(here).get("/whoami").has("user", `"guest"`)
}
