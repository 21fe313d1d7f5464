package nsq_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/certs"
	"example.com/strand/internal/certs/certstest"
	"example.com/strand/internal/node"
)

func tlsNodeConfig(dir, policy string) (node.Config, *certstest.CA) {
	cfg, ca := nodeConfig(dir), certstest.New(dir)
	cfg.DataPath += "/data"
	cfg.Security.TLS, cfg.Security.HTTPSAddress = ca.Config(policy), "127.0.0.1:0"
	return cfg, ca
}

func exampleTLSBroker() (httpsAddress, caFile string, stop func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	cfg, ca := tlsNodeConfig(dir, "")
	n, err := node.Start(context.Background(), cfg)
	check(err)
	return n.HTTPSAddress(), ca.File, func() { check(errors.Join(n.Close(), os.RemoveAll(dir))) }
}

func startConfigured(t *testing.T, cfg node.Config) *node.Node {
	t.Helper()
	n, err := node.Start(context.Background(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	return n
}

func newAdmin(t *testing.T, address string, options ...option) *nsq.Admin {
	t.Helper()
	admin, err := nsq.NewAdminWithConfig(address, config(options...))
	must(t, err)
	return admin
}

func lookingUp(t *testing.T, address string, options ...option) *nsq.TopicProducerMgr {
	t.Helper()
	p, err := nsq.NewTopicProducerMgr(nil, config(options...))
	must(t, err)
	t.Cleanup(func() { _ = p.StopContext(t.Context()) })
	must(t, p.ConnectToNSQLookupd(address))
	return p
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %q", err, want)
	}
}

// turnedAway checks what each kind of client hears, at a node's TCP and HTTP addresses.
func turnedAway(t *testing.T, tcp, web string, want error, options ...option) {
	t.Helper()
	p := newProducer(t, tcp, options...)
	is(t, p.Ping(), want)
	failsWith(t, p.Publish("t", []byte("a")), nsq.ErrRefused, want)
	failsWith(t, lookingUp(t, web, options...).Publish("t", []byte("a")), nsq.ErrRefused, want)
	is(t, newConsumer(t, 1, ignore, options...).ConnectToNSQD(tcp, -1), want)
	c := newConsumer(t, 1, ignore, options...)
	if err := c.ConnectToNSQLookupd(web); err != nil { // a busy machine can outlast its patience
		is(t, err, want)
	}
	eventually(t, "the consumer knows why", func() bool { return errors.Is(c.Err(), want) })
	is(t, newAdmin(t, web, options...).CreateTopic(t.Context(), "t", nsq.TopicOptions{}), want)
}

func ignore(*nsq.Message) error { return nil }

var everything = nsq.Permission{Configure: ".", Write: ".", Read: "."}

func TestUsers(t *testing.T) {
	t.Parallel()
	cfg, ca := tlsNodeConfig(t.TempDir(), "")
	n, ctx := startConfigured(t, cfg), t.Context()
	secure := func(c *nsq.Config) { c.TlsV1, c.TlsConfig = true, ca.Client() }
	admin := newAdmin(t, n.HTTPSAddress(), secure)
	// tenant makes a user and a vhost of one name.
	tenant := func(t *testing.T, name string, p nsq.Permission) option {
		password := "a:/ " + name + " "
		must(t, admin.CreateVhost(ctx, name, nsq.VhostLimits{}))
		must(t, admin.CreateUser(ctx, name, password, ""))
		must(t, admin.SetPermission(ctx, name, name, p))
		return func(c *nsq.Config) { secure(c); c.Username, c.Password, c.Vhost = name, password, name }
	}

	t.Run("messages pass through TLS, in their vhost", func(t *testing.T) {
		login := tenant(t, "ann", everything)
		large := make([]byte, 300<<10)
		for _, compression := range []string{"enable_trace", "snappy", "deflate"} {
			compress := func(c *nsq.Config) { must(t, c.Set(compression, true)) }
			got := make(chan int, 2)
			c := newConsumer(t, 1, func(m *nsq.Message) error { got <- len(m.Body); return nil }, login, compress)
			must(t, c.ConnectToNSQLookupd(n.HTTPSAddress()))
			must(t, lookingUp(t, n.HTTPSAddress(), login, compress).MultiPublish("t", [][]byte{large, []byte("a")}))
			equal(t, "bytes", receive(t, got)+receive(t, got), len(large)+1)
			must(t, c.StopContext(ctx))
		}
		_, err := newAdmin(t, n.HTTPSAddress(), login).Policy(ctx, "t", "c")
		must(t, err)
		_, err = admin.Policy(ctx, "t", "c")
		mentions(t, err, "TOPIC_NOT_FOUND")
	})

	t.Run("a wrong password is not taken for guest", func(t *testing.T) {
		turnedAway(t, n.TCPAddress(), n.HTTPAddress(), nsq.ErrBadLogin, func(c *nsq.Config) { c.AuthSecret = "ann:wrong" })
	})

	t.Run("rights come and go under load", func(t *testing.T) {
		login := tenant(t, "bob", everything)
		p := lookingUp(t, n.HTTPSAddress(), login)
		var stored, denied [2]atomic.Int64
		var stop atomic.Bool
		var publishing sync.WaitGroup
		defer publishing.Wait()
		defer stop.Store(true)
		for i := range 8 {
			publishing.Go(func() {
				for topic := i % 2; !stop.Load(); time.Sleep(time.Millisecond) {
					switch err := p.Publish([]string{"t", "other"}[topic], []byte("a")); {
					case err == nil:
						stored[topic].Add(1)
					case errors.Is(err, nsq.ErrRefused) && (errors.Is(err, nsq.ErrForbidden) || errors.Is(err, nsq.ErrBadLogin)):
						denied[topic].Add(1)
					default:
						t.Error(err)
					}
				}
			})
		}
		grows := func(what string, count *atomic.Int64) {
			t.Helper()
			before := count.Load()
			eventually(t, what, func() bool { return count.Load() > before+20 })
		}
		c := newConsumer(t, 1, ignore, login)
		must(t, c.ConnectToNSQD(n.TCPAddress(), -1))
		grows("t takes messages", &stored[0])

		for _, p := range []nsq.Permission{{Write: "other", Read: "."}, {Write: "other"}} {
			must(t, admin.SetPermission(ctx, "bob", "bob", p))
			grows("t is denied", &denied[0])
			grows("the other topic goes on", &stored[1])
		}
		equal(t, "denials of the other topic", denied[1].Load(), 0)
		eventually(t, "the consumer is put out", func() bool { return errors.Is(c.Err(), nsq.ErrForbidden) })

		must(t, admin.ClearPermission(ctx, "bob", "bob"))
		grows("the vhost is closed", &denied[1])
		must(t, admin.SetPermission(ctx, "bob", "bob", everything))
		grows("t takes messages again", &stored[0])
		eventually(t, "the consumer is back", func() bool { return c.Err() == nil && c.Stats().Connections == 1 })

		must(t, admin.DeleteUser(ctx, "bob"))
		grows("the user is gone", &denied[1])
		eventually(t, "the consumer is put out", func() bool { return errors.Is(c.Err(), nsq.ErrBadLogin) })
		stop.Store(true)
		publishing.Wait()
		for i, topic := range []string{"t", "other"} {
			var count int64
			for _, err := range newAdmin(t, n.HTTPAddress(), func(c *nsq.Config) { c.Vhost = "bob" }).MessagesSince(ctx, topic, time.Unix(1, 0)) {
				must(t, err)
				count++
			}
			equal(t, "messages in "+topic, count, stored[i].Load())
		}
	})

	t.Run("a full vhost", func(t *testing.T) {
		login := tenant(t, "cy", everything)
		must(t, admin.SetVhostLimits(ctx, "cy", nsq.VhostLimits{MaxConnections: 1}))
		first, second := newProducer(t, n.TCPAddress(), login), newProducer(t, n.TCPAddress(), login)
		must(t, first.Publish("t", []byte("a")))
		failsWith(t, second.Publish("t", []byte("a")), nsq.ErrRefused, nsq.ErrTooManyConnections)
		first.Stop()
		eventually(t, "there is room", func() bool { return second.Publish("t", []byte("a")) == nil })
	})

	t.Run("administering", func(t *testing.T) {
		tenant(t, "di", nsq.Permission{Read: "^r"})
		must(t, admin.SetPassword(ctx, "di", "new"))
		must(t, admin.SetRole(ctx, "di", nsq.RoleMonitor))
		must(t, admin.SetVhostLimits(ctx, "di", nsq.VhostLimits{MaxTopics: 3, MaxConnections: 4}))
		monitor := newAdmin(t, n.HTTPAddress(), func(c *nsq.Config) { c.AuthSecret = "di:new" })
		me, err := monitor.WhoAmI(ctx)
		must(t, err)
		equal(t, "the user", fmt.Sprint(me), "{di monitor map[di:{  ^r}]}")
		users, err := monitor.Users(ctx)
		must(t, err)
		equal(t, "the last user", fmt.Sprint(users[len(users)-1]), fmt.Sprint(me))
		vhosts, err := monitor.Vhosts(ctx)
		must(t, err)
		equal(t, "the last vhost", fmt.Sprint(vhosts[len(vhosts)-1]), "{di {3 4} 0}")
		is(t, monitor.DeleteVhost(ctx, "di"), nsq.ErrForbidden)
		must(t, admin.DeleteVhost(ctx, "di"))
	})

	t.Run("a certificate is checked", func(t *testing.T) {
		stranger := certstest.New(t.TempDir())
		turnedAway(t, n.TCPAddress(), n.HTTPSAddress(), nsq.ErrTLS, secure, func(c *nsq.Config) { c.TlsConfig = stranger.Client() })
		turnedAway(t, n.TCPAddress(), n.HTTPSAddress(), nsq.ErrTLS, secure, func(c *nsq.Config) { c.TlsConfig.ServerName = "other.test" })
	})
}

func TestAVhostInTheAddressIsNotPassedOver(t *testing.T) {
	for _, c := range []struct {
		address, secret string
		ok              bool
	}{
		{"http://127.0.0.1:1/?vhost=shop", "", false},
		{"http://127.0.0.1:1/?vhost=shop", "app:shop/x", false},
		{"http://127.0.0.1:1/?vhost=shop", "shop/eu/app:x", false},
		{"http://127.0.0.1:1/?vhost=/", "shop/app:x", false},
		{"http://127.0.0.1:1/?vhost=shop", "shop/app:x/y", true},
		{"http://127.0.0.1:1/?vhost=/", "a/token", true},
	} {
		cfg := nsq.NewConfig()
		cfg.AuthSecret = c.secret
		if _, err := nsq.NewAdminWithConfig(c.address, cfg); (err == nil) != c.ok {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestNoLogin(t *testing.T) {
	t.Parallel()
	cfg := nodeConfig(t.TempDir())
	open, err := node.Start(t.Context(), cfg)
	must(t, err)
	must(t, errors.Join(newAdmin(t, open.HTTPAddress()).CreateUser(t.Context(), "ann", "secret", nsq.RoleNone), open.Close()))
	cfg.Security.Guest = false
	n := startConfigured(t, cfg)
	turnedAway(t, n.TCPAddress(), n.HTTPAddress(), nsq.ErrNoCredentials)
	mentions(t, newProducer(t, n.TCPAddress()).Ping(), "E_AUTH_FIRST")
	turnedAway(t, n.TCPAddress(), n.HTTPAddress(), nsq.ErrTLS, func(c *nsq.Config) { c.TlsV1 = true })
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	cfg, ca := tlsNodeConfig(t.TempDir(), certs.RequireVerify)
	n, own := startConfigured(t, cfg), ca.Issue("client")
	turnedAway(t, n.TCPAddress(), n.HTTPAddress(), nsq.ErrTLS)
	turnedAway(t, n.TCPAddress(), n.HTTPSAddress(), nsq.ErrTLS)
	is(t, newProducer(t, n.TCPAddress(), func(c *nsq.Config) { c.TlsV1, c.TlsConfig = true, ca.Client() }).Ping(), nsq.ErrTLS)
	p := lookingUp(t, n.HTTPSAddress(), func(c *nsq.Config) {
		for option, value := range map[string]any{
			"tls_v1": true, "tls_root_ca_file": ca.File, "tls_cert": own.CertFile, "tls_key": own.KeyFile, "tls_min_version": "tls1.3",
		} {
			must(t, c.Set(option, value))
		}
	})
	must(t, p.Publish("t", []byte("a")))
}
