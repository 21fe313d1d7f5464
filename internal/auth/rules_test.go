package auth

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

func TestWhoGetsIn(t *testing.T) {
	everywhere := []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}
	served := Config{Servers: []string{"127.0.0.1:1"}} // which no case asks
	proxied := Origin{Addr: local.Addr, HTTP: true, Proxied: true}
	for i, tc := range []struct {
		config Config
		origin Origin
		secret Secret
		err    error
		text   string // the name and vhost, or part of the error
	}{
		{Config{}, local, "", nil, "guest /"},
		{Config{}, from("::1"), "", nil, "guest /"},
		{Config{}, from("::ffff:127.0.0.9"), "guest:guest", nil, "guest /"},
		{Config{}, local, "shop/guest:guest", nil, "guest shop"},
		{Config{}, remote, "", ErrNoCredentials, "--anonymous-from"},
		{Config{}, Origin{}, "", ErrNoCredentials, "not loopback"},
		{Config{}, from("0.0.0.0"), "", ErrNoCredentials, "not loopback"},
		{Config{}, remote, "guest:guest", ErrBadLogin, "only from loopback"},
		{Config{}, proxied, "", ErrNoCredentials, "proxy"},
		{Config{}, proxied, "guest:guest", ErrBadLogin, "proxy"},
		{Config{}, proxied, "ann:pw", nil, "ann /"},
		{Config{}, local, "guest:other", ErrBadLogin, "wrong user or password"},
		{Config{}, local, "ann:other", ErrBadLogin, "wrong user or password"},
		{Config{}, local, "ann:", ErrBadLogin, "wrong user or password"},
		{Config{}, local, "pw", ErrBadLogin, "user:password"},
		{Config{}, remote, "shop/ann:pw", nil, "ann shop"},
		{Config{NoGuest: true}, local, "", ErrNoCredentials, "--guest=false"},
		{Config{NoGuest: true}, local, "guest:guest", ErrNoCredentials, "--guest=false"},
		{Config{NoGuest: true, Anonymous: everywhere}, local, "", nil, "anonymous /"},
		{Config{Anonymous: everywhere}, local, "", nil, "guest /"},
		{Config{Anonymous: everywhere}, proxied, "", ErrNoCredentials, "proxy"},
		{Config{Anonymous: office}, from("::ffff:192.0.2.9"), "", nil, "anonymous /"},
		{Config{Anonymous: office}, from("192.0.3.1"), "", ErrNoCredentials, "192.0.3.1"},
		{Config{Anonymous: office}, remote, "anonymous:x", ErrBadLogin, "wrong"},
		{served, local, "", ErrNoCredentials, "--auth-http-address"},
		{served, local, "guest:guest", ErrNoCredentials, "--auth-http-address"},
		{served, Origin{Addr: local.Addr, HTTP: true}, "", nil, "guest /"},
		{served, remote, "ann:other", ErrBadLogin, "wrong"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			s, err := newRig(t, tc.config).staffed().Login(t.Context(), tc.origin, tc.secret)
			if tc.err != nil {
				is(t, err, tc.err, tc.text, "docs/security.md")
				return
			}
			is(t, err, nil)
			equal(t, s.Name()+" "+string(s.Vhost()), tc.text)
		})
	}
}

func TestDiscovery(t *testing.T) {
	r := newRig(t, Config{})
	is(t, r.MayDiscover(local), nil)
	is(t, r.MayDiscover(remote), ErrNoCredentials)
	equal(t, r.TakesSecrets(), false)
	is(t, r.staffed().MayDiscover(remote), nil)
	equal(t, r.TakesSecrets(), true)
	is(t, newRig(t, Config{Anonymous: office}).MayDiscover(from("198.51.100.1")), nil)
	is(t, newRig(t, Config{Servers: []string{"127.0.0.1:1"}}).MayDiscover(remote), nil)
}

// allowed has a letter for each act that s may do, in their order, and a dash for each other.
func allowed(s *Session, vhost message.Vhost, topic string) string {
	letters := []byte("-dpcnirhgma-")
	for act := range letters {
		if s.May(Need{Act: Act(act), Vhost: vhost, Topic: topic}) != nil {
			letters[act] = '-'
		} else if letters[act] == '-' {
			letters[act] = '?'
		}
	}
	return strings.TrimPrefix(strings.TrimSuffix(string(letters), "-"), "-")
}

func TestWhoMayDoWhat(t *testing.T) {
	r := newRig(t, Config{Anonymous: office}).staffed()
	guest, anonymous := r.login(local, ""), r.login(remote, "")
	root, mon, ann := r.login(remote, "root:pw"), r.login(remote, "mon:pw"), r.login(remote, "shop/ann:pw")
	for _, tc := range []struct {
		session *Session
		vhost   message.Vhost
		topic   string
		want    string
	}{
		{guest, "", "t", "dpcnirhgma"},
		{guest, "shop", "", "dpcnirhgma"},
		{root, "shop", "t", "dpcnirhgma"},
		{root, "lab", "t", "--------ma"},
		{anonymous, "", "t", "dpcn------"},
		{anonymous, "shop", "t", "----------"},
		{mon, "/", "r", "d---i---m-"},
		{mon, "shop", "t", "d---i---m-"},
		{mon, "shop", "r", "d---ir--m-"},
		{ann, "", "c", "d--ni--g--"},
		{ann, "", "w", "dp--i-----"},
		{ann, "", "r", "d-c-irh---"},
		{ann, "", "t", "d---------"},
		{ann, "", "", "d---i-----"},
		{ann, "/", "w", "----------"},
	} {
		for range 2 {
			if got := allowed(tc.session, tc.vhost, tc.topic); got != tc.want {
				t.Errorf("%s, on %q in %q: got %s, want %s", tc.session.Name(), tc.topic, tc.vhost, got, tc.want)
			}
		}
	}
	is(t, ann.May(Need{Act: Publish, Topic: "r"}), ErrForbidden, `"ann" may not publish to topic "r" in vhost "shop"`, "write pattern")
	is(t, ann.May(Need{Act: Discover, Vhost: "lab"}), ErrForbidden)
	is(t, root.May(Need{Act: Discover, Vhost: "lab"}), catalog.ErrVhostNotFound)
}

func TestChangesReachOpenSessions(t *testing.T) {
	for _, tc := range []struct {
		secret Secret
		cmd    catalog.Command
		err    error // of Err
		may    error
	}{
		{"shop/ann:pw", catalog.DeleteUser{Name: "ann"}, ErrBadLogin, ErrBadLogin},
		{"shop/ann:pw", catalog.UpdateUser{Name: "ann", Hash: "$new"}, ErrBadLogin, ErrBadLogin},
		{"shop/ann:pw", catalog.Batch{Commands: []catalog.Command{
			catalog.DeleteUser{Name: "ann"}, catalog.CreateUser{Name: "ann", Hash: "$new", Role: catalog.RoleAdministrator},
		}}, ErrBadLogin, ErrBadLogin},
		{"shop/ann:pw", catalog.SetPermission{User: "ann", Vhost: "shop"}, nil, ErrForbidden},
		{"shop/ann:pw", catalog.ClearPermission{User: "ann", Vhost: "shop"}, ErrForbidden, ErrForbidden},
		{"shop/ann:pw", catalog.DeleteVhost{Name: "shop"}, ErrForbidden, ErrForbidden},
		{"shop/root:pw", catalog.UpdateUser{Name: "root", Role: catalog.RoleMonitor}, nil, ErrForbidden},
		{"shop/guest:guest", catalog.DeleteVhost{Name: "shop"}, catalog.ErrVhostNotFound, catalog.ErrVhostNotFound},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, Config{}).staffed()
			s, need := r.login(local, tc.secret), Need{Act: Publish, Topic: "w"}
			changed, _ := r.connect(s)
			bystander, _ := r.connect(r.login(local, ""))
			gone, release := r.connect(s)
			release()
			is(t, s.May(need), nil)

			r.apply(tc.cmd)
			is(t, s.May(need), tc.may)
			is(t, s.Err(), tc.err)
			synctest.Wait()
			equal(t, [3]int{len(changed), len(bystander), len(gone)}, [3]int{1, 0, 0})
		})
	}
}

func TestConnectionLimit(t *testing.T) {
	r := newRig(t, Config{}).staffed()
	r.apply(catalog.UpdateVhost{Name: "shop", MaxConnections: new(2)})
	s := r.login(remote, "shop/ann:pw")
	refusal := func(s *Session) error { _, err := s.Connect(func() {}); return err }
	_, release := r.connect(s)
	r.connect(r.login(remote, "shop/root:pw"))
	r.connect(r.login(local, ""))
	is(t, refusal(s), ErrTooManyConnections, "max_connections")
	release()
	release()
	r.connect(s)
	is(t, refusal(s), ErrTooManyConnections)
	is(t, refusal(r.login(remote, "ann:pw")), ErrForbidden, `vhost "/"`)
}

func TestMemoNeverChangesAnAnswer(t *testing.T) {
	r := newRig(t, Config{}).staffed()
	s := r.login(remote, "shop/ann:pw")
	pattern := rapid.SampledFrom([]string{"", "a", "b", "."})
	rapid.Check(t, func(t *rapid.T) {
		r.apply(catalog.UpdateUser{Name: "ann", Role: rapid.SampledFrom([]catalog.Role{"none", "monitor", "administrator"}).Draw(t, "role")},
			catalog.SetPermission{User: "ann", Vhost: "shop", Permission: catalog.Permission{Write: pattern.Draw(t, "write"), Read: pattern.Draw(t, "read")}})
		for range 40 {
			n := Need{Act(rapid.IntRange(0, 11).Draw(t, "act")), rapid.SampledFrom([]message.Vhost{"shop", "/"}).Draw(t, "vhost"), pattern.Draw(t, "topic"), ""}
			if got, want := s.May(n), s.identity.Load().may(r.catalog.Access(), n); (got == nil) != (want == nil) {
				t.Fatalf("%+v: got %v, want %v", n, got, want)
			}
		}
	})
}

func BenchmarkMay(b *testing.B) {
	r := newRig(b, Config{}).staffed()
	for _, secret := range []Secret{"", "shop/ann:pw"} {
		for _, topics := range []int{1, 100} {
			s, needs := r.login(local, secret), make([]Need, topics)
			for i := range needs {
				needs[i] = Need{Act: Publish, Topic: fmt.Sprint("work", i)}
			}
			b.Run(fmt.Sprintf("user=%s/topics=%d", s.Name(), topics), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					if err := s.May(needs[i%topics]); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
