package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/certs"
	"example.com/strand/internal/certs/certstest"
	"example.com/strand/internal/peer"
)

func TestClusterBeyondLoopbackNeedsASecret(t *testing.T) {
	for _, c := range []struct{ tcp, broadcast, other, want string }{
		{"127.0.0.2:1", "", "[::1]:1", ""},
		{"localhost:1", "localhost", "localhost:2", ""},
		{":1", "127.0.0.1", "127.0.0.1:1", "--tcp-address :1 "},
		{"0.0.0.0:1", "", "127.0.0.1:1", "--tcp-address 0.0.0.0:1 "},
		{"127.0.0.1:1", "a.invalid", "127.0.0.1:1", "--broadcast-address a.invalid "},
		{"127.0.0.1:1", "", "192.0.2.1:1", "--peer 192.0.2.1:1 "},
	} {
		others := []string{"127.0.0.1:9", c.other}
		err := new(DefaultSecurity()).CheckPeers(c.tcp, c.broadcast, "--peer", others)
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), peer.MakeSecret)) {
			t.Errorf("%+v: %v", c, err)
		}
		if err := (&Security{ClusterSecretFile: "f"}).CheckPeers(c.tcp, c.broadcast, "--peer", others); err != nil {
			t.Errorf("%+v, with a secret: %v", c, err)
		}
	}
}

func TestClusterWithoutGuestNeedsASecret(t *testing.T) {
	s := DefaultSecurity()
	s.Guest = false
	if err := s.CheckPeers("127.0.0.1:1", "", "--peer", nil); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), "--guest=false") {
		t.Errorf("got %v", err)
	}
}

func TestRefusedSecurity(t *testing.T) {
	ca := certstest.New(t.TempDir())
	for want, edit := range map[string]func(*Security){
		"--cluster-secret-file absent": func(s *Security) { s.ClusterSecretFile = "absent" },
		"--tls-required needs":         func(s *Security) { s.TLSRequired = TLSOnTCP },
		"need --https-address":         func(s *Security) { s.TLS = ca.Config(certs.Require) },
		"need --tls-cert":              func(s *Security) { s.TLS.RootCA = ca.File },
		"--https-address must":         func(s *Security) { s.HTTPSAddress = "4152" },
		"--http-host must":             func(s *Security) { s.HTTPHosts = []string{"a:80"} },
		"--anonymous-from must":        func(s *Security) { s.AnonymousFrom = []string{"office"} },
		"is written 10.0.0.0/8":        func(s *Security) { s.AnonymousFrom = []string{"10.1.2.3/8"} },
		"as IPv4":                      func(s *Security) { s.AnonymousFrom = []string{"::ffff:10.0.0.0/104"} },
		"--auth-http-request-method":   func(s *Security) { s.AuthMethod = "put" },
		"--tls-root-ca-file absent":    func(s *Security) { s.AuthServers, s.TLS.RootCA = []string{"127.0.0.1:1"}, "absent" },
	} {
		s := DefaultSecurity()
		edit(&s)
		if _, err := s.Open(slog.Default()); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestWhatSettingsComeTo(t *testing.T) {
	var log strings.Builder
	s := DefaultSecurity()
	s.TLS, s.HTTPSAddress = certstest.New(t.TempDir()).Config(certs.RequireVerify), "127.0.0.1:0"
	s.AnonymousFrom = []string{"192.0.2.7", "2001:db8::/32", "0.0.0.0/0"}
	d, err := s.Open(slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	d.Advise(catalog.New())
	if got := fmt.Sprintln(d.TLSRequired(), d.auth.Anonymous); got != "true [192.0.2.7/32 2001:db8::/32 0.0.0.0/0]\n" || !strings.Contains(log.String(), "lets anyone") {
		t.Errorf("got %s and %q", got, &log)
	}
}

func TestANameThatIsLoopbackHereDrawsAWarning(t *testing.T) {
	for _, c := range []struct {
		address, ip string
		warns       bool
	}{{"a:1", "127.0.1.1", true}, {"a:1", "192.0.2.1", false}, {"localhost:1", "127.0.0.1", false}, {"[::1]:1", "::1", false}, {":1", "::", false}} {
		var log strings.Builder
		New(slog.New(slog.NewTextHandler(&log, nil))).warnIfHidden("--tcp-address", c.address, &net.TCPAddr{IP: net.ParseIP(c.ip), Port: 1})
		if strings.Contains(log.String(), "--tcp-address "+c.address+" is loopback") != c.warns {
			t.Errorf("%s at %s: got %q", c.address, c.ip, &log)
		}
	}
}
