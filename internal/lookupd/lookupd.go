// Package lookupd wires an nsqlookupd: its data folder, its Raft member and its HTTP door.
package lookupd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"sync"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/daemon"
	"example.com/strand/internal/datadir"
	"example.com/strand/internal/httpapi"
	"example.com/strand/internal/placement"
	"example.com/strand/internal/quota"
)

// Lookupd is a running nsqlookupd.
type Lookupd struct {
	tcp, http net.Listener
	https     net.Listener // may be nil
	defences  *daemon.Defences
	self      catalog.Node // as others dial it
	folder    *datadir.Folder
	member    *controller.Member
	ready     chan struct{}
	parts     *daemon.Parts
}

// Start returns once the ports are served. Ready follows when a majority of the members runs.
func Start(c Config) (*Lookupd, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	defences, err := c.Security.Open(c.Logger)
	if err != nil {
		return nil, err
	}
	l := &Lookupd{ready: make(chan struct{}), parts: daemon.New(c.Logger), defences: defences}
	// Listening comes first, so that a port in use touches no data.
	if err := l.listen(&c); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	if err := l.open(&c); err != nil {
		return nil, errors.Join(fmt.Errorf("--data-path %s: %w", c.DataPath, err), l.Close())
	}
	l.serve(&c)
	return l, nil
}

func (l *Lookupd) listen(c *Config) (err error) {
	if l.tcp, err = l.parts.Listen("--tcp-address", c.TCPAddress); err != nil {
		return err
	}
	if l.http, err = l.parts.Listen("--http-address", c.HTTPAddress); err != nil {
		return err
	}
	if l.https, err = l.defences.ListenHTTPS(l.parts); err != nil {
		return err
	}
	if l.self, err = daemon.Describe(c.BroadcastAddress, l.tcp, l.http); err != nil {
		return err
	}
	l.self.TCPPort = cmp.Or(c.BroadcastTCPPort, l.self.TCPPort)
	return c.checkPeersInclude(l.self.TCPAddress())
}

func (l *Lookupd) open(c *Config) (err error) {
	if l.folder, err = datadir.Open(c.DataPath, datadir.Nsqlookupd); err != nil {
		return err
	}
	l.parts.OnClose(l.folder.Close)
	if err := claim(l.folder); err != nil {
		return err
	}
	web := daemon.At(l.self, l.http)
	l.member, err = controller.OpenMember(controller.MemberConfig{
		Dir: filepath.Join(c.DataPath, catalogDir), Cluster: l.folder.Identity.Cluster,
		Listener: l.tcp, Address: l.self.TCPAddress(), HTTPAddress: net.JoinHostPort(web.BroadcastAddress, strconv.Itoa(web.HTTPPort)),
		Peers: c.Peers, Key: l.defences.Key, Placement: placement.Config{ReplaceAfter: c.ReplaceAfter}, Logger: c.Logger,
	})
	if err != nil {
		return err
	}
	l.self.ID = l.member.ID()
	l.parts.OnClose(l.member.Close)
	l.parts.Watch(l.member.Failed())
	return nil
}

func (l *Lookupd) serve(c *Config) {
	cluster := struct {
		*admin.Admin
		httpapi.Membership
		httpapi.Quorum
	}{admin.New(l.member, admin.Remote(l.member, l.defences.Key.Dial, l.self.ID)), l.member, l.member}
	access := httpapi.Access{
		Guard: l.defences.Guard(l.parts, l.member.Catalog()), Hosts: l.defences.Hosts(l.self.BroadcastAddress, c.HTTPAddress),
		TLSRequired: l.defences.TLSRequired() == daemon.TLSEverywhere, HTTPSPort: daemon.PortOf(l.https),
	}
	api := httpapi.LookupHandler(cluster, daemon.At(l.self, l.http), access, c.Logger)
	api = httpapi.WithSettings(l.fresh(api, access), c.Settings, access, c.Logger)
	quotas := quota.New(c.Quota)
	doors := map[net.Listener]daemon.Door{l.http: httpapi.NewServer(api, quotas, c.Logger)}
	if l.https != nil {
		doors[tls.NewListener(l.https, l.defences.TLS)] = httpapi.NewServer(api, quotas, c.Logger)
	}
	l.parts.Serve(doors)

	var waiting sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	waiting.Go(func() {
		select {
		case <-l.member.Ready():
			l.becomeReady(c)
		case <-ctx.Done():
		}
	})
	l.parts.OnClose(func() error {
		cancel()
		waiting.Wait()
		return nil
	})
}

func (l *Lookupd) becomeReady(c *Config) {
	id := datadir.Identity{Cluster: l.member.Catalog().Cluster()}
	if l.folder.Identity != id {
		if err := l.folder.Save(id); err != nil {
			l.parts.Fail(fmt.Errorf("--data-path %s: %w", c.DataPath, err))
			return
		}
	}
	l.defences.Advise(l.member.Catalog(), l.http, l.https)
	close(l.ready)
	attrs := []any{"version", daemon.Version, "tcp", l.TCPAddress(), "http", l.HTTPAddress()}
	if l.https != nil {
		attrs = append(attrs, "https", daemon.AddressOf(l.https))
	}
	c.Logger.Info(daemon.ReadyMessage, append(attrs, "broadcast", l.self.TCPAddress(), "member", l.self.ID, "cluster", id.Cluster, "data", c.DataPath)...)
}

// fresh brings the catalog up to date before each request. A member that has
// none turns requests away, or it would deny that topics exist.
func (l *Lookupd) fresh(api http.Handler, access httpapi.Access) http.Handler {
	notReady := httpapi.NotReady(access, "this nsqlookupd is waiting for a leader; its log says why")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-l.ready:
		default:
			if r.URL.Path == "/ping" || l.member.Catalog().Cluster() == 0 {
				notReady.ServeHTTP(w, r)
				return
			}
		}
		l.member.Sync(r.Context())
		api.ServeHTTP(w, r)
	})
}

// TCPAddress returns where members and nodes are served.
func (l *Lookupd) TCPAddress() string { return l.tcp.Addr().String() }

// HTTPAddress returns where the lookup API is served.
func (l *Lookupd) HTTPAddress() string { return l.http.Addr().String() }

// Ready is closed once the member knows a leader and has the catalog.
func (l *Lookupd) Ready() <-chan struct{} { return l.ready }

// Failed yields an error if the member cannot go on, as when it has been removed.
func (l *Lookupd) Failed() <-chan error { return l.parts.Failed() }

// Close hands over the leadership and releases the data folder. It may be called again.
func (l *Lookupd) Close() error { return l.parts.Close() }
