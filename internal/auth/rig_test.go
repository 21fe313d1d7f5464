package auth

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
)

func from(ip string) Origin { return Origin{Addr: netip.AddrPortFrom(netip.MustParseAddr(ip), 7)} }

var (
	local  = from("127.0.0.1")
	remote = from("192.0.2.1")
	office = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
)

// rig is a Guard whose hashes are "$" and the password, and take a millisecond to check.
type rig struct {
	*Guard
	t      testing.TB
	hashes atomic.Int64

	logMu sync.Mutex
	log   bytes.Buffer
}

func newRig(t testing.TB, config Config) *rig {
	r := &rig{t: t}
	config.Logger = slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelWarn}))
	r.Guard = New(config, catalog.New())
	t.Cleanup(r.Close)
	r.checkPassword = func(ctx context.Context, hash catalog.PasswordHash, password Secret) error {
		r.hashes.Add(1)
		if err := sleep(ctx, time.Millisecond); err != nil || string(hash) == "$"+string(password) {
			return err
		}
		return errBadLogin
	}
	return r
}

// staffed adds the vhost shop and some users, whose password is pw.
func (r *rig) staffed() *rig {
	r.apply(catalog.CreateVhost{Name: "shop"},
		catalog.CreateUser{Name: "root", Hash: "$pw", Role: catalog.RoleAdministrator},
		catalog.CreateUser{Name: "mon", Hash: "$pw", Role: catalog.RoleMonitor},
		catalog.CreateUser{Name: "ann", Hash: "$pw"},
		catalog.SetPermission{User: "mon", Vhost: "shop", Permission: catalog.Permission{Configure: ".*", Write: ".*", Read: "^r"}},
		catalog.SetPermission{User: "ann", Vhost: "shop", Permission: catalog.Permission{Configure: "^c", Write: "^w", Read: "^r|^$"}})
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	return r.log.String()
}

func (r *rig) apply(commands ...catalog.Command) {
	r.t.Helper()
	for _, c := range commands {
		if err := r.catalog.Apply(c); err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *rig) login(o Origin, secret Secret) *Session {
	r.t.Helper()
	s, err := r.Login(r.t.Context(), o, secret)
	if err != nil {
		r.t.Fatalf("%s from %v: %v", string(secret), o, err)
	}
	return s
}

func (r *rig) attempt(o Origin, secret Secret) error {
	_, err := r.Login(r.t.Context(), o, secret)
	return err
}

// connect returns a channel that has a value once onChange has run.
func (r *rig) connect(s *Session) (changed chan struct{}, release func()) {
	r.t.Helper()
	changed = make(chan struct{}, 1)
	release, err := s.Connect(func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	is(r.t, err, nil)
	return changed, release
}

func is(t testing.TB, err, want error, texts ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("%q lacks %q", err, text)
		}
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
