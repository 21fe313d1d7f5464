package nsqserver_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	gonsq "github.com/nsqio/go-nsq"
	youzan "github.com/youzan/go-nsq"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/certs"
	"example.com/strand/internal/certs/certstest"
	"example.com/strand/internal/daemon"
	"example.com/strand/internal/message"
	"example.com/strand/internal/node"
	"example.com/strand/internal/wire"
)

var askForTLS = identify(`{"feature_negotiation":true,"tls_v1":true}`)

func withTLS(ca *certstest.CA, policy string) func(*node.Config) {
	return func(c *node.Config) { c.Security.TLS, c.Security.HTTPSAddress = ca.Config(policy), "127.0.0.1:0" }
}

// secure does the handshake. From then on the client must write to what it returns.
func (c *raw) secure(config *tls.Config) *tls.Conn {
	c.t.Helper()
	c.send(askForTLS)
	c.frame(wire.FrameResponse)
	conn := tls.Client(c.TCPConn, config)
	c.in = bufio.NewReader(conn)
	c.response(wire.OK)
	return conn
}

func TestTLSUpgrade(t *testing.T) {
	var log logbook
	ca := certstest.New(t.TempDir())
	s := start(t, withTLS(ca, ""), log.keep)

	t.Run("once", func(t *testing.T) {
		c := s.dial(t)
		_, err := io.WriteString(c.secure(ca.Client()), cmd("PUB t", "x")+askForTLS)
		must(t, err)
		c.response(wire.OK)
		c.dismissed(wire.Invalid, "TLS starts once")
	})
	t.Run("not after a publish", func(t *testing.T) {
		c := s.dial(t, cmd("PUB t", "x"))
		c.send(askForTLS)
		c.dismissed(wire.Invalid, "before AUTH or any publish")
	})
	t.Run("commands sent ahead in the clear", func(t *testing.T) {
		c := s.dial(t)
		c.send(askForTLS + cmd("PUB early", "x"))
		c.frame(wire.FrameResponse)
		if err := tls.Client(c.TCPConn, ca.Client()).HandshakeContext(t.Context()); err == nil {
			t.Fatal("the handshake went through")
		}
		equal(t, "logged", strings.Contains(log.String(), "a TLS handshake failed"), true)
		sameSet(t, s.topicNames(), []string{"t"})
	})
}

func TestStalledTLSHandshakeDoesNotHoldUpShutdown(t *testing.T) {
	s := start(t, withTLS(certstest.New(t.TempDir()), ""))
	c := s.dial(t)
	c.send(askForTLS)
	c.frame(wire.FrameResponse)
	s.closePromptly()
}

func TestHandshakeIsBounded(t *testing.T) {
	s := start(t, withTLS(certstest.New(t.TempDir()), ""), func(c *node.Config) { c.Quota.HandshakeTimeout = time.Second })
	s.addUser("/", "u", catalog.RoleNone, everything)
	guest, stranger := s.dial(t), s.remote(auth.Config{}).dial(t, asClassic)
	guest.send(askForTLS)
	guest.frame(wire.FrameResponse)
	stranger.send("NOP\n")
	guest.closed()
	stranger.dismissed(wire.Invalid, "--handshake-timeout")
}

func TestTLSRequired(t *testing.T) {
	s := start(t, withTLS(certstest.New(t.TempDir()), ""), func(c *node.Config) { c.Security.TLSRequired = daemon.TLSOnTCP })
	commands := []string{identify(`{"feature_negotiation":true}`), identify(`{"tls_v1":true}`), "AUTH\n", "PUB t\n"}
	for verb, u := range uses("t", 0) {
		if verb != "NOP" && !u.native {
			commands = append(commands, u.command)
		}
	}
	for _, command := range commands {
		c := s.dial(t)
		c.send(command)
		c.dismissed(wire.Invalid, "--tls-required")
	}
	equal(t, "topics", len(s.topicNames()), 0)
}

// stockSettings are what both stock clients are given.
type stockSettings struct {
	secret          string
	tls             *tls.Config
	snappy, deflate bool
}

func (o stockSettings) classic(c *gonsq.Config) {
	c.AuthSecret, c.TlsV1, c.TlsConfig, c.Snappy, c.Deflate = o.secret, o.tls != nil, o.tls, o.snappy, o.deflate
}

func (o stockSettings) youzan(c *youzan.Config) {
	c.AuthSecret, c.TlsV1, c.TlsConfig, c.Snappy, c.Deflate = o.secret, o.tls != nil, o.tls, o.snappy, o.deflate
}

// stockClient is one client library. consume reads channel c of topic t, and logs its errors to lines.
type stockClient struct {
	publish func(s *server, o stockSettings, bodies [][]byte) error
	consume func(s *server, o stockSettings, lines logLines, bodies chan<- string)
}

var stockClients = map[string]stockClient{
	"nsqio": {
		func(s *server, o stockSettings, bodies [][]byte) error {
			return s.classicProducer(o.classic).MultiPublish("t", bodies)
		},
		func(s *server, o stockSettings, lines logLines, bodies chan<- string) {
			c := s.classicConsumer("t", "c", func(m *gonsq.Message) error { bodies <- string(m.Body); return nil }, o.classic)
			c.SetLogger(lines, gonsq.LogLevelError)
			must(s.t, c.ConnectToNSQD(s.TCPAddress()))
		},
	},
	"youzan": {
		func(s *server, o stockSettings, bodies [][]byte) error {
			p, err := youzan.NewProducer(s.TCPAddress(), youzanConfig(o.youzan))
			must(s.t, err)
			defer p.Stop()
			p.SetLogger(nil, youzan.LogLevelError)
			return p.MultiPublish("t", bodies)
		},
		func(s *server, o stockSettings, lines logLines, bodies chan<- string) {
			c := s.newYouzanConsumer("c", 4, func(m *youzan.Message) error { bodies <- string(m.Body); return nil }, o.youzan,
				func(c *youzan.Config) { c.MaxInFlight = 50 })
			c.SetLogger(lines, youzan.LogLevelError)
			must(s.t, c.ConnectToNSQD(s.TCPAddress(), 0))
		},
	},
}

func TestStockClientsLogIn(t *testing.T) {
	t.Parallel()
	ca := certstest.New(t.TempDir())
	named := ca.Client(ca.Issue("till"))
	for name, tc := range map[string]struct {
		stockSettings
		policy   string
		vhost    message.Vhost // of the user; none for the auth server
		identity string
		refusal  string // of the same client with the secret "wrong", or else with no certificate
	}{
		"secret":       {stockSettings{}, "", "/", "u", "E_AUTH_FAILED"},
		"TLS in vhost": {stockSettings{tls: ca.Client()}, "", shop, "u", "E_AUTH_FAILED"},
		"TLS, snappy":  {stockSettings{tls: ca.Client(), snappy: true}, "", shop, "u", "E_AUTH_FAILED"},
		"TLS, deflate": {stockSettings{tls: ca.Client(), deflate: true}, "", shop, "u", "E_AUTH_FAILED"},
		"auth server":  {stockSettings{}, "", "", "tls=false name=", "E_AUTH_FAILED"},
		"verified":     {stockSettings{tls: named}, certs.RequireVerify, "", "tls=true name=till", "certificate required"},
		"not verified": {stockSettings{tls: named}, certs.Require, "", "tls=true name=", "certificate required"},
	} {
		for library, client := range stockClients {
			t.Run(name+"/"+library, func(t *testing.T) {
				a, o, topic := newAuthServer(t), tc.stockSettings, "t"
				s := start(t, a.use, withTLS(ca, tc.policy), new(logbook).keep)
				if o.secret = "token"; tc.vhost != "" {
					o.secret, topic = s.addUser(tc.vhost, "u", catalog.RoleNone, everything), tc.vhost.Topic("t")
				}
				wrong := o
				if tc.policy == "" {
					wrong.secret = "wrong"
				} else {
					wrong.tls = ca.Client()
				}
				want := append(numbered("m", 100), strings.Repeat("large ", 40000))
				if err := client.publish(s, wrong, asBytes(want)); err == nil || !strings.Contains(err.Error(), tc.refusal) {
					t.Fatalf("got %v, want %s", err, tc.refusal)
				}
				must(t, client.publish(s, o, asBytes(want)))
				lines, bodies := make(logLines, 100), make(chan string, 200)
				client.consume(s, o, lines, bodies)
				sameSet(t, receiveN(t, bodies, len(want)), want)
				s.awaitDrained(topic)

				c := s.consumers(topic)[0]
				equal(t, "stats", fmt.Sprint(c.Authed, c.AuthIdentity, c.AuthIdentityURL == "/me", c.Snappy, c.Deflate, c.TLSVersion == "TLS 1.3", c.TLSCipherSuite != ""),
					fmt.Sprint(true, tc.identity, tc.vhost == "", o.snappy, o.deflate, o.tls != nil, o.tls != nil))

				if tc.policy != "" {
					return // to wait out a TTL once is enough
				}
				if a.status.Store(http.StatusForbidden); tc.vhost != "" {
					s.apply(catalog.DeleteUser{Name: "u"})
				}
				for !strings.Contains(receive(t, lines), string(wire.AuthFailed)) {
				}
				eventually(t, "the consumer is gone", func() bool { return len(s.consumers(topic)) == 0 })
			})
		}
	}
}
