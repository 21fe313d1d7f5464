package auth

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const goodAnswer = `{"ttl":60,"identity":"billing","identity_url":"http://id.example/b","other":1,"authorizations":[
	{"topic":"^out","channels":[".*"],"permissions":["publish"]},
	{"topic":"^in","channels":["^a$","b"],"permissions":["subscribe","publish"]},
	{"topic":"","channels":["^tap$"],"permissions":["subscribe"]}]}`

func answering(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func failing(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.String(), status) }
}

// mock returns the address of an auth server on loopback.
func mock(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// inMemory stands in for the network where time is fake.
type inMemory http.HandlerFunc

func (h inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if h(w, r); r.Context().Err() != nil {
		return nil, r.Context().Err()
	}
	return w.Result(), nil
}

func servedInMemory(t *testing.T, handler inMemory, addresses ...string) *rig {
	return newRig(t, Config{Servers: addresses, Client: &http.Client{Transport: handler}})
}

func TestServerRequests(t *testing.T) {
	asked := make(chan string, 1)
	address := mock(t, func(w http.ResponseWriter, r *http.Request) {
		var posted url.Values
		_ = json.NewDecoder(r.Body).Decode(&posted)
		asked <- strings.TrimSpace(fmt.Sprintln(r.Method, r.URL, r.Header.Get("Content-Type"), posted.Encode()))
		_, _ = io.WriteString(w, goodAnswer)
	})
	const fields = "common_name=app&remote_ip=192.0.2.1&secret=shop%2Fx%3A%26+y&tls=true"
	for want, config := range map[string]Config{
		"GET /auth?" + fields:                   {Servers: []string{address}},
		"GET /check?a=1&" + fields:              {Servers: []string{"http://" + address + "/check?a=1"}, ServerMethod: "GET"},
		"POST /auth application/json " + fields: {Servers: []string{address}, ServerMethod: "post"},
	} {
		is(t, config.Check(), nil)
		s := newRig(t, config).login(Origin{Addr: remote.Addr, TLS: true, CommonName: "app"}, "shop/x:& y")
		equal(t, <-asked, want)
		equal(t, fmt.Sprintln(s.Name(), s.Vhost(), s.Role(), s.IdentityURL(), s.PermissionCount()), "billing / none http://id.example/b 3\n")
	}
}

func TestAnEchoedSecretIsNotShown(t *testing.T) {
	const secret = "open: sesame/1"
	for _, echo := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret)} {
		answer := strings.NewReplacer("billing", "for "+echo, "/b", "/?token="+echo).Replace(goodAnswer)
		s := servedInMemory(t, inMemory(answering(answer)), "a:1").login(remote, secret)
		equal(t, s.Name()+s.IdentityURL(), hidden+hidden)
	}
}

func TestConfigCheck(t *testing.T) {
	for _, config := range []Config{{ServerMethod: "put"}, {Servers: []string{""}}, {Servers: []string{"ftp://a"}}, {Servers: []string{"http://a:sesame@b:c"}}} {
		if err := config.Check(); err == nil || !strings.Contains(err.Error(), "--auth-http-") || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%+v: %v", config, err)
		}
	}
}

func TestGrants(t *testing.T) {
	s := newRig(t, Config{Servers: []string{mock(t, answering(goodAnswer))}}).staffed().login(remote, "token")
	equal(t, allowed(s, "", "out"), "dp-n------")
	equal(t, allowed(s, "shop", "out"), "----------")
	is(t, s.May(Need{Act: Publish, Topic: "in"}), ErrForbidden, "auth server") // none of its channel patterns matches ""
	for channel, want := range map[string]error{"a": nil, "abc": nil, "tap": nil, "aa": ErrForbidden} {
		is(t, s.May(Need{Act: Consume, Topic: "in", Channel: channel}), want)
	}
	is(t, s.May(Need{Act: Consume, Topic: "out", Channel: "a"}), ErrForbidden)
}

func TestBadAnswers(t *testing.T) {
	elsewhere := mock(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	raw := func(format string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(conn, format, r.URL)
			conn.Close()
		}
	}
	altered := func(old, with string) http.HandlerFunc { return answering(strings.Replace(goodAnswer, old, with, 1)) }
	for _, tc := range []struct {
		handler http.HandlerFunc
		want    error
		logged  string
	}{
		{failing(http.StatusForbidden), ErrBadLogin, "wrong user"},
		{failing(http.StatusUnauthorized), ErrBadLogin, "wrong user"},
		{answering(`{"ttl":1}`), ErrForbidden, "nothing"},
		{failing(http.StatusInternalServerError), ErrUnavailable, "status 500"},
		{raw("HTTP/1.1 307 x\r\nLocation: http://" + elsewhere + "%s\r\n\r\n"), ErrUnavailable, "status 307"},
		{raw("%s\r\n"), ErrUnavailable, "did not answer in HTTP"},
		{raw("HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n%s"), ErrUnavailable, "hung up"},
		{answering("sesame"), ErrUnavailable, "not a JSON object"},
		{answering(goodAnswer + strings.Repeat(" ", maxAnswerBytes)), ErrUnavailable, "over 262144 bytes"},
		{altered("60", "0"), ErrUnavailable, "ttl"},
		{altered("billing", strings.Repeat("b", 2000)), ErrUnavailable, "identity"},
		{altered("^out", "sesame("), ErrUnavailable, "authorization 1 has a pattern"},
		{altered("^a$", "sesame("), ErrUnavailable, "authorization 2 has a pattern"},
		{altered("publish", "sesame"), ErrUnavailable, "permission other"},
	} {
		r := newRig(t, Config{Servers: []string{mock(t, tc.handler)}})
		err := r.attempt(remote, "sesame")
		is(t, err, tc.want)
		if log := r.logged(); strings.Contains(log+err.Error(), "sesame") || !strings.Contains(log, tc.logged) || strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("got %v, and the log should have %q: %s", err, tc.logged, log)
		}
	}
	equal(t, newRig(t, Config{Servers: []string{mock(t, altered("billing", "sesame"))}}).login(remote, "sesame").Name(), hidden)
}

func TestSeveralServers(t *testing.T) {
	broken, strict := mock(t, failing(http.StatusBadGateway)), mock(t, failing(http.StatusForbidden))
	newRig(t, Config{Servers: []string{broken, strict, mock(t, answering(goodAnswer))}}).login(remote, "token")
	is(t, newRig(t, Config{Servers: []string{strict, broken}}).attempt(remote, "token"), ErrBadLogin)
}

func TestHangingServersAreLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := servedInMemory(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Host != "d" {
				<-r.Context().Done()
			}
			_, _ = io.WriteString(w, goodAnswer)
		}, "a", "b", "c", "d")
		began := time.Now()
		is(t, r.attempt(remote, "sesame"), ErrUnavailable)
		r.login(remote, "sesame")
		equal(t, time.Since(began), LoginTimeout)
		if log := r.logged(); strings.Contains(log, "sesame") || !strings.Contains(log, "auth server a: it did not answer in time") {
			t.Error(log)
		}
	})
}

func TestGrantIsRenewed(t *testing.T) {
	for status, want := range map[int]error{http.StatusForbidden: ErrBadLogin, http.StatusBadGateway: ErrUnavailable} {
		synctest.Test(t, func(t *testing.T) {
			var asked atomic.Int64
			script := []http.HandlerFunc{answering(goodAnswer), answering(strings.Replace(goodAnswer, "^out", "^new", 1)), failing(status)}
			r := servedInMemory(t, func(w http.ResponseWriter, r *http.Request) { script[min(asked.Add(1)-1, 2)](w, r) }, "a")
			s, need := r.login(remote, "token"), Need{Act: Publish, Topic: "out"}
			changed, _ := r.connect(s)
			r.connect(r.login(remote, "token"))
			gone, release := r.connect(r.login(remote, "token"))
			release()
			is(t, s.May(need), nil)

			began := time.Now()
			<-changed
			synctest.Wait()
			equal(t, time.Since(began), time.Minute)
			equal(t, asked.Load(), 2)
			is(t, s.May(need), ErrForbidden)
			is(t, s.Err(), nil)

			<-changed
			is(t, s.Err(), want)
			is(t, s.May(Need{Act: Publish, Topic: "new"}), want)
			is(t, r.attempt(remote, "token"), want)
			equal(t, len(gone), 0)
		})
	}
}

func TestGrantIsRememberedForItsOrigin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := servedInMemory(t, func(w http.ResponseWriter, r *http.Request) {
			if q := r.URL.Query(); q.Get("remote_ip") != "192.0.2.1" || q.Get("tls") != "true" || !strings.HasPrefix(q.Get("secret"), "token") {
				w.WriteHeader(http.StatusForbidden)
			}
			time.Sleep(time.Millisecond)
			_, _ = io.WriteString(w, goodAnswer)
		}, "a")
		secure := Origin{Addr: remote.Addr, TLS: true}
		r.login(secure, "token")
		together(500, func(i int) { // a gateway with many clients
			if err := r.attempt(secure, Secret(fmt.Sprint("token", i))); err != nil {
				t.Error(err)
			}
		})
		time.Sleep(time.Minute)
		r.bar(secure)
		r.login(secure, "token") // though it has expired, and its source is barred

		time.Sleep(failureRate.interval)
		is(t, r.attempt(remote, "token"), ErrBadLogin)
		is(t, r.attempt(Origin{Addr: local.Addr, TLS: true}, "token"), ErrBadLogin)
	})
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte(goodAnswer))
	f.Add([]byte(strings.Replace(goodAnswer, "60", "9223372036854775807", 1)))
	f.Fuzz(func(t *testing.T, body []byte) {
		now := time.Now()
		id, err := readAnswer(body, "sesame", now)
		if err == nil && (!id.grant.expires.After(now) || id.grant.expires.Sub(now) > longestTTL) || strings.Contains(fmt.Sprint(id.name, err), "sesame") {
			t.Fatalf("%q gave %+v, %v", body, id, err)
		}
	})
}
