// Package node wires an nsqd: its data folder, controller, broker and doors.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/auth"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/daemon"
	"example.com/strand/internal/datadir"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/httpapi"
	"example.com/strand/internal/nsqserver"
	"example.com/strand/internal/quota"
	"example.com/strand/internal/statsd"
	"example.com/strand/internal/watermark"
)

// ReadyMessage is logged, with the addresses, once the node is serving.
const ReadyMessage = daemon.ReadyMessage

// Node is a running nsqd.
type Node struct {
	tcp, http     net.Listener
	https, lookup net.Listener // may be nil
	defences      *daemon.Defences
	guard         *auth.Guard
	quota         *quota.Node
	broker        *broker.Broker
	quorum        httpapi.Quorum // nil if standalone
	web           web
	parts         *daemon.Parts
}

// Start returns once the node is serving. ctx bounds only the start.
func Start(ctx context.Context, c Config) (*Node, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	defences, err := c.Security.Open(c.Broker.Logger)
	if err != nil {
		return nil, err
	}
	n := &Node{parts: daemon.New(c.Broker.Logger), defences: defences, quota: quota.New(c.Quota)}
	// Listening comes first, so that a port in use touches no data.
	if err := n.listen(&c); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.serveWeb(c.Broker.Logger)
	if err := n.open(ctx, &c); err != nil {
		return nil, errors.Join(fmt.Errorf("--data-path %s: %w", c.DataPath, err), n.Close())
	}
	if err := n.serve(ctx, &c); err != nil {
		return nil, errors.Join(err, n.Close())
	}

	defences.Advise(n.broker.Catalog(), n.tcp, n.http, n.https, n.lookup)
	attrs := []any{"version", Version, "tcp", n.TCPAddress(), "http", n.HTTPAddress()}
	if n.lookup != nil {
		attrs = append(attrs, "lookup", n.LookupAddress())
	}
	if n.https != nil {
		attrs = append(attrs, "https", n.HTTPSAddress())
	}
	c.Broker.Logger.Info(ReadyMessage, append(attrs, "broadcast", n.broker.Self().BroadcastAddress, "node", n.broker.Self().ID, "data", c.DataPath)...)
	return n, nil
}

func (n *Node) listen(c *Config) (err error) {
	if n.tcp, err = n.parts.Listen("--tcp-address", c.TCPAddress); err != nil {
		return err
	}
	if n.http, err = n.parts.Listen("--http-address", c.HTTPAddress); err != nil {
		return err
	}
	if n.https, err = n.defences.ListenHTTPS(n.parts); err != nil {
		return err
	}
	if c.AllInOne {
		n.lookup, err = n.parts.Listen("--lookup-http-address", c.LookupHTTPAddress)
	}
	return err
}

func (n *Node) open(ctx context.Context, c *Config) error {
	self, err := daemon.Describe(c.BroadcastAddress, n.tcp, n.http)
	if err != nil {
		return err
	}
	self.TCPPort, self.Zone = cmp.Or(c.BroadcastTCPPort, self.TCPPort), c.Zone
	self.HTTPPort = cmp.Or(c.BroadcastHTTPPort, self.HTTPPort)
	folder, err := datadir.Open(c.DataPath, datadir.Nsqd)
	if err != nil {
		return err
	}
	n.parts.OnClose(folder.Close)

	// Whatever refuses the folder comes before the first write to it.
	if err := checkFolder(folder, len(c.Lookupds) > 0); err != nil {
		return err
	}
	warnOfNSQData(c.DataPath, c.Broker.Logger)
	identity := folder.Identity
	identity.Node = cmp.Or(identity.Node, datadir.NewID[catalog.NodeID]())
	var ctl admin.Controller
	if len(c.Lookupds) > 0 {
		if ctl, err = n.join(ctx, c, identity); err != nil {
			return err
		}
		identity.Cluster, c.Broker.Dial = ctl.Catalog().Cluster(), n.defences.Key.Dial
	}
	// On a full disk this frees the reserve, which a standalone controller needs to start.
	guard, err := watermark.New(folder.Disk, c.MinFreeDisk, c.Broker.Logger)
	if err == nil && identity != folder.Identity {
		err = folder.Save(identity)
	}
	if err == nil && ctl == nil {
		ctl, err = n.standAlone(ctx, c, identity.Node)
	}
	if err != nil {
		return err
	}
	if len(c.Lookupds) > 0 {
		n.parts.OnClose(keepMark(folder, ctl.Catalog(), c.Broker.Logger))
	}
	self.ID, c.Broker.OpenDelays, c.Broker.PeerKey = identity.Node, delay.Bolt(folder.Disk), n.defences.Key
	if c.Broker.Trace, err = openTrace(c, self, folder.Disk, guard); err != nil {
		return err
	}
	n.onClose(c.Broker.Trace.Close) // after the broker, whose last steps it logs
	if n.broker, err = broker.Open(ctx, c.Broker, self, ctl, folder.Disk, guard); err != nil {
		return err
	}
	n.parts.OnClose(n.broker.Close)
	n.watchBroker(c.Broker.Logger)
	return nil
}

// watchBroker passes on why the broker cannot go on. Removal is no error, as an operator asked for it.
func (n *Node) watchBroker(logger *slog.Logger) {
	var watching sync.WaitGroup
	stop := make(chan struct{})
	watching.Go(func() {
		select {
		case err := <-n.broker.Failed():
			if id := n.broker.Self().ID; n.broker.Catalog().View().Removed.Has(id) {
				logger.Info("stopping, as this node was removed from the cluster", "node", id)
				err = nil
			}
			n.parts.Fail(err)
		case <-stop:
		}
	})
	n.parts.OnClose(func() error {
		close(stop)
		watching.Wait()
		return nil
	})
}

func (n *Node) join(ctx context.Context, c *Config, identity datadir.Identity) (admin.Controller, error) {
	n.web.shut("this nsqd is waiting for a majority of the nsqlookupds; its log says why")
	client, err := controller.Join(ctx, controller.JoinConfig{
		Addresses: c.Lookupds, Node: identity.Node, Cluster: identity.Cluster, Seen: identity.Catalog,
		Dial: n.defences.Key.Dial, Logger: c.Broker.Logger,
	})
	if err == nil {
		n.quorum = client
		n.parts.OnClose(client.Close)
		n.parts.Watch(client.Failed())
	}
	return client, err
}

func (n *Node) standAlone(ctx context.Context, c *Config, id catalog.NodeID) (admin.Controller, error) {
	ctl, err := controller.Open(ctx, controller.Config{Dir: filepath.Join(c.DataPath, catalogDir), ID: id, Logger: c.Broker.Logger})
	if err == nil {
		n.parts.OnClose(ctl.Close)
	}
	return ctl, err
}

// serve opens the TCP door first, since other nodes need it while the logs are read.
func (n *Node) serve(ctx context.Context, c *Config) error {
	n.web.shut("this nsqd is reading its logs")
	n.guard = n.defences.Guard(n.parts, n.broker.Catalog())
	c.TCP.Guard, c.TCP.TLS, c.TCP.TLSRequired = n.guard, n.defences.TLS, n.defences.TLSRequired() != daemon.TLSOptional
	c.TCP.Quota = n.quota
	n.parts.Serve(map[net.Listener]daemon.Door{n.tcp: nsqserver.New(n.broker, c.TCP)})
	select {
	case <-n.broker.Loaded():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	n.openWeb(c)
	if c.Statsd.Address != "" {
		n.onClose(statsd.Start(c.Statsd, n.broker))
	}
	n.onClose(n.broker.HandOver)
	return nil
}

func (n *Node) onClose(stop func()) {
	n.parts.OnClose(func() error {
		stop()
		return nil
	})
}

// TCPAddress returns where the NSQ protocol is served.
func (n *Node) TCPAddress() string { return n.tcp.Addr().String() }

// HTTPAddress returns where nsqd's HTTP API, and the lookup API, are served.
func (n *Node) HTTPAddress() string { return n.http.Addr().String() }

// HTTPSAddress returns where they are served over TLS, or "" if they are not.
func (n *Node) HTTPSAddress() string { return daemon.AddressOf(n.https) }

// LookupAddress returns where the lookup API alone is served, or "" without Config.AllInOne.
func (n *Node) LookupAddress() string { return daemon.AddressOf(n.lookup) }

// Broker returns the node's broker.
func (n *Node) Broker() *broker.Broker { return n.broker }

// Failed yields an error if a door stops taking connections before Close, or the cluster refuses the node.
// It yields nil once the node has been removed from its cluster.
func (n *Node) Failed() <-chan error { return n.parts.Failed() }

// Close hands over what the node leads, answers the publishes under way, writes what is queued and releases
// the data folder. It may be called again.
func (n *Node) Close() error { return n.parts.Close() }
