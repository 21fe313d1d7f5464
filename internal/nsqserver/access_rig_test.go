package nsqserver_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/node"
	"example.com/strand/internal/nsqserver"
	"example.com/strand/internal/quota"
	"example.com/strand/internal/wire"
)

const (
	password               = "open-sesame"
	shop     message.Vhost = "shop"
)

var (
	// elsewhere is the range, set aside for tests, that remote clients seem to come from.
	elsewhere = netip.MustParsePrefix("198.18.0.0/15")

	everything   = catalog.Permission{Configure: ".*", Write: ".*", Read: ".*"}
	passwordHash = sync.OnceValues(func() (catalog.PasswordHash, error) { return auth.HashPassword(context.Background(), password) })
)

// farListener gives each connection an address of its own in elsewhere.
type farListener struct {
	net.Listener
	accepted atomic.Uint32
}

type farConn struct {
	net.Conn
	from net.Addr
}

func (l *farListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	n := l.accepted.Add(1)
	return farConn{conn, &net.TCPAddr{IP: net.IPv4(198, 18, byte(n>>8), byte(n)), Port: 1}}, nil
}

func (c farConn) RemoteAddr() net.Addr { return c.from }
func (c farConn) CloseWrite() error    { return c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

// serveFar opens another door to the node, whose clients all seem remote.
func (s *server) serveFar(l net.Listener, rules auth.Config) {
	config := s.config.TCP
	rules.Logger = s.config.Broker.Logger
	config.Guard = auth.New(rules, s.Broker().Catalog())
	config.Quota = quota.New(s.config.Quota)
	door := nsqserver.New(s.Broker(), config)
	var serving sync.WaitGroup
	serving.Go(func() { _ = door.Serve(&farListener{Listener: l}) })
	s.t.Cleanup(func() { door.Close(); serving.Wait(); config.Guard.Close() })
}

// remote returns the node as a remote client finds it.
func (s *server) remote(rules auth.Config) *server {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(s.t, err)
	s.serveFar(l, rules)
	far := *s
	far.tcp = l.Addr().String()
	return &far
}

func (s *server) apply(commands ...catalog.Command) {
	s.t.Helper()
	for _, command := range commands {
		must(s.t, s.Broker().Propose(context.Background(), command))
	}
}

// addUser makes the vhost too, and returns the user's secret.
func (s *server) addUser(vhost message.Vhost, name string, role catalog.Role, p catalog.Permission) string {
	s.t.Helper()
	hash, err := passwordHash()
	must(s.t, err)
	s.apply(catalog.CreateVhost{Name: vhost}, catalog.CreateUser{Name: name, Hash: hash, Role: role}, catalog.SetPermission{User: name, Vhost: vhost, Permission: p})
	return string(vhost) + "/" + name + ":" + password
}

func (s *server) topicNames() (names []string) {
	for _, t := range s.Broker().Catalog().Topics() {
		names = append(names, t.Name)
	}
	return names
}

func (c *raw) login(secret string) (a wire.Authorized) {
	c.t.Helper()
	c.send(cmd("AUTH", secret))
	must(c.t, json.Unmarshal(c.frame(wire.FrameResponse), &a))
	return a
}

// dialAs logs in, and then sends commands that must each be answered with OK.
func (s *server) dialAs(t testing.TB, secret string, commands ...string) *raw {
	t.Helper()
	c := s.dial(t)
	c.login(secret)
	c.ok(commands...)
	return c
}

func (c *raw) dismissed(code wire.Code, cause string) {
	c.t.Helper()
	c.refused(code, cause)
	c.closed()
}

// logbook keeps all that a node logs.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) keep(c *node.Config) {
	c.Broker.Logger = slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
