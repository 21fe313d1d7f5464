// Package node wires a standalone node: its data folder, controller, broker and doors.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/httpapi"
	"example.com/strand/internal/nsqserver"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/watermark"
)

// ReadyMessage is logged, with the addresses, once the node is serving.
const ReadyMessage = "ready"

// Node is a running standalone node.
type Node struct {
	tcp, http, lookup net.Listener // lookup may be nil
	broker            *broker.Broker
	failed            chan error
	close             func() error
	undo              []func() error // run in reverse by Close
}

// Start returns once the node is serving. ctx bounds only the start.
func Start(ctx context.Context, c Config) (*Node, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	n := &Node{failed: make(chan error, 1)}
	n.close = sync.OnceValue(n.unwind)
	// Listening comes first, so that a port in use touches no data.
	if err := n.listen(&c); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	if err := n.open(ctx, &c); err != nil {
		return nil, errors.Join(fmt.Errorf("--data-path %s: %w", c.DataPath, err), n.Close())
	}
	n.serve(&c)

	attrs := []any{"version", Version, "tcp", n.TCPAddress(), "http", n.HTTPAddress()}
	if n.lookup != nil {
		attrs = append(attrs, "lookup", n.LookupAddress())
	}
	c.Broker.Logger.Info(ReadyMessage, append(attrs, "broadcast", n.broker.Self().BroadcastAddress, "data", c.DataPath)...)
	return n, nil
}

func (n *Node) onClose(f func() error) { n.undo = append(n.undo, f) }

func (n *Node) listen(c *Config) (err error) {
	if n.tcp, err = n.bind("--tcp-address", c.TCPAddress); err != nil {
		return err
	}
	if n.http, err = n.bind("--http-address", c.HTTPAddress); err != nil {
		return err
	}
	if c.AllInOne {
		n.lookup, err = n.bind("--lookup-http-address", c.LookupHTTPAddress)
	}
	return err
}

func (n *Node) bind(flag, address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	n.onClose(func() error {
		_ = l.Close() // its door, if it got one, has done so already
		return nil
	})
	return l, nil
}

func (n *Node) open(ctx context.Context, c *Config) error {
	self, err := n.describe(c)
	if err != nil {
		return err
	}
	lock, err := lockFolder(c.DataPath)
	if err != nil {
		return err
	}
	n.onClose(lock.Close)
	disk, err := vfs.OpenDisk(c.DataPath)
	if err != nil {
		return err
	}
	n.onClose(disk.Close)

	// Whatever refuses the folder comes before the first write to it.
	if self.ID, err = readIdentity(disk); err != nil {
		return err
	}
	if err := checkWhole(disk); err != nil {
		return err
	}
	// On a full disk this frees the reserve, which the controller needs to start.
	guard, err := watermark.New(disk, c.MinFreeDisk, c.Broker.Logger)
	if err != nil {
		return err
	}
	if self.ID == 0 {
		if self.ID, err = createIdentity(disk); err != nil {
			return err
		}
	}
	ctl, err := controller.Open(ctx, controller.Config{Dir: filepath.Join(c.DataPath, catalogDir), ID: self.ID, Logger: c.Broker.Logger})
	if err != nil {
		return err
	}
	n.onClose(ctl.Close)
	if n.broker, err = broker.Open(ctx, c.Broker, self, ctl, disk, guard); err != nil {
		return err
	}
	n.onClose(n.broker.Close)
	return nil
}

// describe returns the node as others should know it, but for its id.
func (n *Node) describe(c *Config) (catalog.Node, error) {
	hostname, err := os.Hostname()
	return catalog.Node{
		Hostname: hostname, BroadcastAddress: cmp.Or(c.BroadcastAddress, defaultBroadcast(bound(n.tcp).IP, hostname)),
		TCPPort: bound(n.tcp).Port, HTTPPort: bound(n.http).Port, Version: Version,
	}, err
}

func bound(l net.Listener) *net.TCPAddr { return l.Addr().(*net.TCPAddr) }

func defaultBroadcast(listening net.IP, hostname string) string {
	if listening.IsUnspecified() {
		return hostname
	}
	return listening.String()
}

// lookupAt says how to reach the lookup API on l. Clients add the answer to
// their rotation, so it must not name a host at which l does not listen.
func (n *Node) lookupAt(l net.Listener) catalog.Node {
	self, address := n.broker.Self(), bound(l)
	if self.HTTPPort = address.Port; address.IP.IsLoopback() {
		self.BroadcastAddress = address.IP.String()
	}
	return self
}

type door interface {
	Serve(net.Listener) error
	Close()
}

func (n *Node) serve(c *Config) {
	logger := c.Broker.Logger
	doors := map[net.Listener]door{
		n.tcp:  nsqserver.New(n.broker, c.TCP),
		n.http: httpapi.NewServer(httpapi.NodeHandler(n.broker, n.lookupAt(n.http)), logger),
	}
	if n.lookup != nil {
		doors[n.lookup] = httpapi.NewServer(httpapi.LookupHandler(n.broker, n.lookupAt(n.lookup), logger), logger)
	}
	var wg sync.WaitGroup
	for l, d := range doors {
		wg.Go(func() {
			if err := d.Serve(l); err != nil {
				select {
				case n.failed <- fmt.Errorf("serving %s: %w", l.Addr(), err):
				default:
				}
			}
		})
	}
	n.onClose(func() error {
		for _, d := range doors {
			wg.Go(d.Close)
		}
		wg.Wait()
		return nil
	})
}

// TCPAddress returns where the NSQ protocol is served.
func (n *Node) TCPAddress() string { return n.tcp.Addr().String() }

// HTTPAddress returns where nsqd's HTTP API, and the lookup API, are served.
func (n *Node) HTTPAddress() string { return n.http.Addr().String() }

// LookupAddress returns where the lookup API alone is served, or "" without Config.AllInOne.
func (n *Node) LookupAddress() string {
	if n.lookup == nil {
		return ""
	}
	return n.lookup.Addr().String()
}

// Broker returns the node's broker.
func (n *Node) Broker() *broker.Broker { return n.broker }

// Failed yields an error if a door stops taking connections before Close.
func (n *Node) Failed() <-chan error { return n.failed }

// Close answers the publishes under way, writes what is queued and releases
// the data folder. It may be called again.
func (n *Node) Close() error { return n.close() }

func (n *Node) unwind() (err error) {
	for _, undo := range slices.Backward(n.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
