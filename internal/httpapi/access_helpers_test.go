package httpapi_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/httpapi"
	"example.com/strand/internal/message"
)

const (
	password = "correct horse"
	here     = "127.0.0.1:5000"
	afar     = "192.0.2.1:5000"
)

var passwordHash = sync.OnceValues(func() (catalog.PasswordHash, error) { return auth.HashPassword(context.Background(), password) })

func (f *fixture) commit(cmds ...catalog.Command) {
	f.t.Helper()
	for _, cmd := range cmds {
		if err := f.node.Broker().Announce(f.t.Context(), cmd); err != nil {
			f.t.Fatal(err)
		}
	}
}

// user makes one with the common password, and with a permission in vhost unless that is empty.
func (f *fixture) user(name string, role catalog.Role, vhost message.Vhost, p catalog.Permission) {
	f.t.Helper()
	hash, err := passwordHash()
	if err != nil {
		f.t.Fatal(err)
	}
	if f.commit(catalog.CreateUser{Name: name, Hash: hash, Role: role}); vhost != "" {
		f.commit(catalog.CreateVhost{Name: vhost}, catalog.SetPermission{User: name, Vhost: vhost, Permission: p})
	}
}

func onAll(pattern string) catalog.Permission {
	return catalog.Permission{Configure: pattern, Write: pattern, Read: pattern}
}

// doors are a real node's handlers, called with addresses of the test's choice.
type doors struct {
	*fixture
	nsqd, lookupd http.Handler
	log           *logBuffer
	outside       *outside
}

// outside stands for what the routes can change apart from the node, and notes each change.
type outside struct{ changes []string }

func (o *outside) Setting(string) (any, error)                     { return "info", nil }
func (o *outside) SetLogLevel(text string) error                   { return o.note(text) }
func (o *outside) Members(context.Context) []controller.MemberInfo { return nil }
func (o *outside) AddMember(_ context.Context, at string) error    { return o.note(at) }
func (o *outside) RemoveMember(_ context.Context, at string) error { return o.note(at) }

func (o *outside) note(change string) error {
	o.changes = append(o.changes, change)
	return nil
}

type logBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Buffer.Write(p)
}

// take returns what has been logged since it was last called.
func (l *logBuffer) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.Reset()
	return l.String()
}

func (f *fixture) doors(config auth.Config, access httpapi.Access) *doors {
	d, b := &doors{fixture: f, log: new(logBuffer), outside: new(outside)}, f.node.Broker()
	config.Logger = slog.New(slog.NewTextHandler(d.log, &slog.HandlerOptions{Level: slog.LevelError}))
	access.Guard = auth.New(config, b.Catalog())
	f.t.Cleanup(access.Guard.Close)
	cluster := struct {
		httpapi.Cluster
		httpapi.Membership
	}{b, d.outside}
	d.nsqd = httpapi.WithSettings(httpapi.NodeHandler(b, b, b.Self(), access), d.outside, access, config.Logger)
	d.lookupd = httpapi.WithSettings(httpapi.LookupHandler(cluster, b.Self(), access, config.Logger), d.outside, access, config.Logger)
	return d
}

func startDoors(t *testing.T) *doors {
	return start(t).doors(auth.Config{}, httpapi.Access{Hosts: []string{"queue.example"}})
}

// caller calls a handler from an address, with headers that are names and values in turn.
type caller struct {
	t       *testing.T
	handler http.Handler
	from    string
	headers []string
}

func (d *doors) from(address string) caller { return caller{d.t, d.nsqd, address, nil} }

// as logs in from afar. login is [vhost/]user.
func (d *doors) as(login string) caller {
	return d.from(afar).with("Authorization", "Bearer "+login+":"+password)
}

func (c caller) with(headers ...string) caller {
	c.headers = slices.Concat(c.headers, headers)
	return c
}

func (c caller) at(h http.Handler) caller {
	c.handler = h
	return c
}

func (c caller) do(method, target string, body io.Reader) response {
	req := httptest.NewRequest(method, target, body)
	req.Host, req.RemoteAddr = "127.0.0.1:4151", c.from
	req.Header.Set("Accept", acceptV1)
	for i := 0; i < len(c.headers); i += 2 {
		if c.headers[i] == "Host" {
			req.Host = c.headers[i+1]
		} else {
			req.Header.Set(c.headers[i], c.headers[i+1])
		}
	}
	w := httptest.NewRecorder()
	c.handler.ServeHTTP(w, req)
	r := response{c.t, method + " " + target + " from " + c.from + " " + strings.Join(c.headers, " "), w.Code, w.Header(), w.Body.String()}
	if r.header.Get("X-Content-Type-Options") != "nosniff" {
		c.t.Errorf("%s: no nosniff", r.call)
	}
	return r
}

func (c caller) get(path string) response { return c.do(http.MethodGet, path, nil) }

func (c caller) post(path, body string) response {
	return c.do(http.MethodPost, path, strings.NewReader(body))
}

func (c caller) act(paths ...string) {
	c.t.Helper()
	for _, path := range paths {
		c.post(path, "").ok()
	}
}

func (r response) ok() response {
	r.t.Helper()
	if r.status != http.StatusOK {
		r.t.Errorf("%s: got %d %s", r.call, r.status, r.body)
	}
	return r
}

func (r response) lacks(parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if strings.Contains(r.body, part) {
			r.t.Errorf("%s: %q is in:\n%s", r.call, part, r.body)
		}
	}
}
